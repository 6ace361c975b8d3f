// The header, the keys, and putting the views together.

function showHeading(report, timeline) {
  const { summary, threads } = report,
    { sampled, timed, crash, outside } = summary,
    gapCount = gapCountOf(summary);
  const title = threads.find(thread => thread.name)?.name ?? baseName(summary.recording);
  const fact = (count, noun) =>
    element(
      'span',
      { title: exact(count) },
      element('b', {}, rounded(count)),
      ` ${noun}${count === 1 ? '' : 's'}`,
    );
  const badge = (text, explanation) => element('span', { className: 'badge', title: explanation }, text);
  const alarm = (text, title, onclick) => element('button', { className: 'alarm', title, onclick }, text);
  const calls = [...(report.wholeProfiles?.[report.weight].rows.values() ?? [])].reduce(
    (sum, row) => sum + row.calls,
    0,
  );

  document.title = `${title} – retread`;
  $('#title').replaceChildren(title, faint(summary.recording));
  $('#version').textContent = `retread ${summary.version}`;
  Object.assign($('#progress'), {
    hidden: Boolean(report.wholeProfiles),
    value: summary.done ? report.countProgress : summary.progress,
  });
  const facts = [
    crash &&
      alarm(
        `${/^SIG(INT|TERM|KILL|HUP|PIPE)$/.test(crash.signal) ? 'Killed' : 'Crashed'}: ${crash.signal}`,
        'Go to the crash (C)',
        () => timeline.goToCrash(),
      ),
    timed && element('span', {}, element('b', {}, duration(summary.span))),
    sampled ? fact(summary.sample_count, 'sample') : fact(summary.instruction_count, 'instruction'),
    !sampled && fact(report.wholeProfiles ? calls : summary.call_count, 'call'),
    fact(threads.length, 'thread'),
    gapCount > 0 &&
      alarm(counted(gapCount, 'gap'), 'Show what could not be decoded', () =>
        ['flame', 'gaps'].forEach(openTab),
      ),
    !gapCount && summary.done && threads.length > 0 && element('span', {}, 'no gaps'),
    !summary.done &&
      badge(`reading: ${Math.floor(100 * summary.progress)}%`, 'What has been read can be browsed'),
    !timed && badge('no time', 'The trace has no timing packets'),
    timed &&
      summary.emulated &&
      badge(
        'emulated recording',
        'This was recorded in software, so its times differ from a native run. Latencies leave out the recorder’s pauses, which are striped.',
      ),
  ];
  if (!$('#facts').contains(document.activeElement))
    $('#facts').replaceChildren(...(outside ? [badge(whyEmpty(report), '')] : facts.filter(each => each)));
}

function showWeights(report) {
  const title = 'What the flame graph and the tables count';
  const buttons = report.weights.map(weight =>
    element(
      'button',
      { title, onclick: () => report.weigh(weight) },
      weight[0].toUpperCase() + weight.slice(1),
    ),
  );
  $('#weights').append(...buttons);
  $('#weights').hidden = buttons.length < 2;
  report.on('profile', () =>
    buttons.forEach((button, i) => (button.ariaPressed = report.weights[i] === report.weight)),
  );
}

/** Says what the flame graph and the tables count, and how well. */
function showScope(report) {
  const { scope, profile, isCounting } = report,
    isRough = profile.precision !== 'exact';
  const release = () => (scope.call ? report.select(report.selected, null) : report.chooseThreads(null));
  const roughness = profile.precision === 'partial' ? 'without short calls' : 'estimated';
  for (const label of document.querySelectorAll('.scope'))
    label.replaceChildren(
      element(
        'span',
        { className: 'clip' },
        'In ',
        element('b', {}, report.describeScope()),
        isRough && faint(` (${roughness}${isCounting ? '; counting…' : ''})`),
      ),
      ...(isRough && report.canCount(scope) && !isCounting
        ? [chip('Count exactly', 'Decode all of this span', () => report.countExactly())]
        : []),
      ...(scope.threads
        ? [chip(scope.call ? 'All calls' : 'All threads', 'Count the span in view (Esc)', release)]
        : []),
    );
}

function showSearch(report, timeline) {
  const [box, found] = [$('#search'), $('#found')];
  const count = () => {
    const { matches, weight } = report,
      profile = report.wholeProfiles?.[weight] ?? report.profile;
    const rows = matches ? [...profile.rows.values()].filter(row => matches[row.function.id]) : [];
    const self = rows.reduce((sum, row) => sum + row.self, 0);
    if (box.value !== report.query) box.value = report.query;
    found.textContent = matches
      ? `${counted(rows.length, 'function')}, ${percent(self, profile.total)} self`
      : '';
  };
  const step = event => timeline.goToMatch(event.shiftKey ? -1 : 1, text => (found.textContent = text));
  report.on('search selection', count);
  box.oninput = () => {
    report.search(box.value);
    report.select(report.selected, null);
  };
  onKeys(box, { enter: event => void step(event) });
  return step;
}

function enlarge(section) {
  for (const button of document.querySelectorAll('.enlarge')) {
    const own = button.closest('section');
    own.classList.toggle('enlarged', own === section);
    button.title = button.ariaLabel = own === section ? 'Show all panels' : 'Enlarge this panel';
    button.onclick = () => enlarge(own === section ? null : own);
  }
}

function listenToKeys(report, timeline, flame, stepToMatch) {
  const zoomIn = () => timeline.zoom(1 / 1.5),
    zoomOut = () => timeline.zoom(1.5);
  const actions = {
    w: zoomIn,
    '+': zoomIn,
    '=': zoomIn,
    s: zoomOut,
    '-': zoomOut,
    a: () => timeline.pan(-0.15),
    d: () => timeline.pan(0.15),
    n: stepToMatch,
    c: () => report.summary.crash && timeline.goToCrash(),
    0: () => {
      report.show(0, report.span);
      report.select(report.selected, null);
      flame.focus(-1);
    },
    '/': () => {
      $('#search').focus();
      $('#search').select();
    },
    '?': () => $('#help').showModal(),
    escape: event => {
      report.search('');
      if (event.target === $('#search')) timeline.scroller.focus();
      report.select(null, null);
      report.chooseThreads(null);
    },
  };
  const isForPage = event => !$('#help').open && (event.target !== $('#search') || event.key === 'Escape');
  const guarded = ([key, action]) => [key, event => isForPage(event) && void action(event)];
  onKeys(window, Object.fromEntries(Object.entries(actions).map(guarded)));
}

function showFailure(text) {
  Object.assign($('#failure'), { hidden: false, textContent: text });
}

async function start() {
  const report = new Report(),
    packed = $('#data').textContent.trim(),
    addFunctions = answer => report.addFunctions(answer);
  report.on('failure', () => {
    const isGone = !packed && report.failure instanceof TypeError;
    showFailure(
      isGone ? 'retread view no longer answers. Start it again for a new address.' : report.failure.message,
    );
  });
  await report.open(
    packed ? new FileSource(await unpack(packed), addFunctions) : new ServerSource(addFunctions),
  );

  readTheme();
  const timeline = new Timeline(report),
    flame = new Flame(report);
  for (const list of document.querySelectorAll('[role=tablist]')) {
    for (const tab of list.children) tab.onclick = () => openTab(tab.getAttribute('aria-controls'));
    oneTabStop(list, tab => tab.click());
  }
  openTab('flame');
  openTab(report.summary.gaps.length && !report.summary.call_count ? 'gaps' : 'functions');
  for (const show of [
    showFunctions,
    showLines,
    showWaits,
    showGaps,
    showInstructions,
    showDetails,
    showHeading,
    showWeights,
  ])
    show(report, timeline);
  report.on('summary progress', () => showHeading(report, timeline));
  report.on('profile', () => showScope(report));
  enlarge(null);
  listenToKeys(report, timeline, flame, showSearch(report, timeline));
  $('#show-help').onclick = () => $('#help').showModal();
  matchMedia('(prefers-color-scheme: dark)').onchange = () => {
    readTheme();
    report.emit('theme');
  };
  const reading = report.task().run(() => report.follow());
  const counting = report.task().run(async () => {
    await reading;
    performance.mark('read');
    await report.followCount();
    performance.mark('counted');
  });
  keepAddress(report, timeline, reading);
  if (packed) await counting;
}

window.isWhole = true;
try {
  await start();
  await new Promise(requestAnimationFrame);
  performance.mark('shown');
} catch (error) {
  $('#facts').textContent = '';
  showFailure(
    $('#data').textContent.trim()
      ? `This report is damaged, or the browser is from before 2024 (${error.message}).`
      : `retread view does not answer (${error.message}).`,
  );
  document.body.ariaBusy = false;
}
