// The header, the keys, and putting the views together.

function showHeading(report, gapCount) {
  const { data, calls, sampled } = report,
    { total, weight } = report.profile;
  const title = calls.threads.find(thread => thread.name)?.name ?? baseName(data.recording);
  const fact = (count, noun) =>
    element(
      'span',
      { title: exact(count) },
      element('b', {}, rounded(count)),
      ` ${noun}${count === 1 ? '' : 's'}`,
    );
  const badge = (text, explanation) => element('span', { className: 'badge', title: explanation }, text);

  document.title = `${title} – retread report`;
  $('#title').replaceChildren(title, faint(data.recording));
  $('#version').textContent = `retread ${data.version}`;
  $('#facts').replaceChildren(
    ...[
      calls.timed && element('span', {}, element('b', {}, duration(calls.span))),
      fact(total, weight.slice(0, -1)),
      !sampled &&
        fact(
          [...report.profile.rows.values()].reduce((sum, row) => sum + row.calls, 0),
          'call',
        ),
      fact(calls.threads.length, 'thread'),
      gapCount
        ? element(
            'a',
            { className: 'alarm', href: '#gaps', onclick: () => openTab('gaps') },
            counted(gapCount, 'gap'),
          )
        : element('span', {}, 'no gaps'),
      !calls.timed && badge('no time', 'The trace has no timing packets'),
      calls.timed &&
        data.emulated &&
        badge('time is emulated', 'An emulator recorded this: its time is a model, not a measurement'),
    ].filter(each => each),
  );
}

function showWeights(report) {
  const update = () =>
    report.profiles.forEach((profile, i) => {
      buttons[i].ariaPressed = profile === report.profile;
    });
  const buttons = report.profiles.map(profile =>
    element(
      'button',
      { title: 'What the flame graph and the tables count', onclick: () => report.weigh(profile) },
      profile.weight[0].toUpperCase() + profile.weight.slice(1),
    ),
  );
  $('#weights').append(...buttons);
  $('#weights').hidden = buttons.length < 2;
  report.on('weight', update);
  update();
}

function showFound({ matches, profile }) {
  const rows = matches ? [...profile.rows.values()].filter(row => matches[row.function.id]) : [];
  const self = rows.reduce((sum, row) => sum + row.self, 0);
  $('#found').textContent = matches
    ? `${counted(rows.length, 'function')}, ${percent(self, profile.total)} self`
    : '';
}

function enlarge(section) {
  for (const button of document.querySelectorAll('.enlarge')) {
    const own = button.closest('section');
    own.classList.toggle('enlarged', own === section);
    button.textContent = own === section ? 'Back' : 'Enlarge';
    button.onclick = () => enlarge(own === section ? null : own);
  }
}

function listenToKeys(report, timeline, flame, searchFor) {
  const zoomIn = () => timeline.zoom(1 / 1.5),
    zoomOut = () => timeline.zoom(1.5);
  const actions = new Map(
    Object.entries({
      w: zoomIn,
      '+': zoomIn,
      '=': zoomIn,
      s: zoomOut,
      '-': zoomOut,
      a: () => timeline.pan(-0.15),
      d: () => timeline.pan(0.15),
      0: () => {
        timeline.showAll();
        flame.focus(-1);
      },
      '/': () => {
        $('#search').focus();
        $('#search').select();
      },
      '?': () => $('#help').showModal(),
      escape: () => {
        searchFor('');
        $('#search').blur();
        report.select(null);
      },
    }),
  );
  addEventListener('keydown', event => {
    if (event.ctrlKey || event.metaKey || event.altKey || $('#help').open) return;
    const isTyping = event.target === $('#search') && event.key !== 'Escape';
    const action = !isTyping
      ? actions.get(event.key.toLowerCase())
      : event.key === 'Enter' && (() => timeline.goToMatch(event.shiftKey ? -1 : 1));
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function start(data) {
  readTheme();
  const report = new Report(data),
    timeline = new Timeline(report),
    flame = new Flame(report);
  const searchFor = query => report.search(($('#search').value = query));

  showFunctions(report, timeline);
  showLines(report, timeline);
  showHeading(report, showGaps(report, timeline));
  showWeights(report);
  showDetails(report, timeline, searchFor);
  openTab(report.profile.rows.size ? 'functions' : 'gaps');
  enlarge(null);
  listenToKeys(report, timeline, flame, searchFor);
  report.on('search weight', () => showFound(report));
  $('#search').oninput = event => report.search(event.target.value);
  $('#show-help').onclick = () => $('#help').showModal();
  matchMedia('(prefers-color-scheme: dark)').onchange = () => {
    readTheme();
    report.dispatchEvent(new Event('theme'));
  };
}

try {
  start(await unpack($('#data').textContent));
  await new Promise(requestAnimationFrame);
  performance.mark('shown');
} catch (error) {
  $('#facts').textContent = `This report is damaged, or the browser is from before 2024 (${error.message}).`;
  throw error;
} finally {
  document.body.ariaBusy = false;
}
