// The panel about the selected call and function, or else about the whole recording.

const MOST_ENTRIES = 6;
const FEWEST_BUCKETS = 12;
const SPIKE = 8; // times the median, from which a function's longest call is pointed out
const MOST_LISTED_LINES = 400;

const chip = (text, title, onclick) => element('button', { title, onclick }, text);
const chips = list => oneTabStop(element('div', { className: 'chips' }, ...list));

/** A line with a share of `whole` that can be clicked. */
function entryOf(shown, weight, whole, onclick) {
  return element(
    'button',
    { className: 'entry', title: shown.name, onclick },
    meter('span', weight, whole),
    element('span', { className: 'clip' }, swatch(shown.colour), shown.name),
  );
}

function figuresOf({ profile }, row) {
  const amount = profile.weight === 'time' ? duration : rounded;
  const figures = [
    [`Self, ${percent(row.self, profile.total)}`, amount(row.self)],
    [`Total, ${percent(row.total, profile.total)}`, amount(row.total)],
  ];
  if (row.calls && profile.precision === 'exact')
    figures.push(['Calls', exact(row.calls)], ['Total ÷ calls', amount(Math.round(row.total / row.calls))]);
  const figure = ([title, value]) => element('div', {}, element('dt', {}, title), element('dd', {}, value));
  return element('dl', { className: 'figures' }, ...figures.map(figure));
}

function aboutCall(report, timeline) {
  const { call } = report;
  const lines = [
    describePauses(pausedIn(timeline.calls, call)),
    ...valuesOf(timeline.calls, call, report.selected),
    ...flagTexts(call.flags),
  ].filter(line => line);
  return [
    element(
      'p',
      { id: 'call', title: describeMoment(report, call.start) },
      `This call: ${describeCost(report, call)}`,
      faint(`, in ${threadTitle(report.threads[call.thread])}`),
    ),
    ...lines.map(line => element('p', { className: 'faint' }, line)),
  ];
}

/** Each bar leads to the longest call in it. The heights are logarithms, or the rare slow calls would not show. */
function histogramOf(report, timeline) {
  const buckets = report.latencies?.histogram(report.selected.id) ?? [];
  if (buckets.reduce((sum, { count }) => sum + count, 0) < 2) return [];
  const format = report.summary.timed ? duration : rounded,
    all = buckets.reduce((sum, { count }) => sum + count, 0),
    most = Math.max(...buckets.map(({ count }) => count)),
    first = buckets[0].bucket,
    last = buckets.at(-1),
    columns = Math.max(FEWEST_BUCKETS, last.bucket - first + 1);
  const own =
    report.call?.function === report.selected.id
      ? report.call.end - report.call.start - pausedIn(timeline.calls, report.call)
      : NaN;
  const barOf = call => {
    const [least, end] = [call.bucket, call.bucket + 1].map(bucketStart);
    const title = `${counted(call.count, 'call')} of ${format(least)} to ${format(call.duration)}`;
    const className = least <= own && own < end ? 'selected' : '';
    const bar = element('button', {
      title,
      ariaLabel: title,
      className,
      onclick: () => timeline.goToCall(call),
    });
    bar.style.gridColumn = call.bucket - first + 1;
    bar.style.setProperty('--height', `${12 + (88 * Math.log(call.count)) / Math.log(Math.max(most, 2))}%`);
    return bar;
  };
  const chart = element('div', { className: 'histogram' }, ...buckets.map(barOf));
  chart.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
  const percentile = share => {
    let below = 0;
    return format(buckets.find(({ count }) => (below += count) >= share * all).duration);
  };
  const noun = report.summary.sampled ? 'bar' : 'call';
  return [
    heading(`${report.summary.timed ? 'Latency' : 'Instructions'} of all ${counted(all, noun)}`),
    oneTabStop(chart),
    element(
      'p',
      { className: 'scale faint' },
      faint(format(bucketStart(first))),
      faint(`median ≤ ${percentile(0.5)}, 99% ≤ ${percentile(0.99)}`),
      faint(format(bucketStart(first + columns))),
    ),
  ];
}

function longestCallsOf(report, timeline) {
  const calls = report.latencies?.longestCalls(report.selected.id) ?? [];
  const chipOf = call =>
    chip(
      (report.summary.timed ? duration : rounded)(call.duration),
      `Show it in ${threadTitle(report.threads[call.thread])}`,
      () => timeline.goToCall(call),
    );
  return calls.length > 0 && chips([faint('Longest'), ...calls.map(chipOf)]);
}

function neighboursOf(report, timeline, row) {
  const { functions, call } = report;
  const side = (title, entries) =>
    element(
      'div',
      {},
      heading(title),
      ...entries.slice(0, MOST_ENTRIES),
      entries.length > MOST_ENTRIES && faint(`and ${exact(entries.length - MOST_ENTRIES)} more`),
      !entries.length && faint(report.profile.precision === 'exact' ? 'none' : 'none that is known'),
    );
  const [callers, callees] = report.profile.tree
    .neighbours(row.function.id)
    .map(list =>
      list.map(([id, weight]) =>
        entryOf(functions[id], weight, row.total, () => report.select(functions[id])),
      ),
    );
  const isOwnCall = report.scope.call?.function === row.function.id,
    caller = isOwnCall && call && timeline.calls.caller(call);
  if (caller)
    callers.splice(
      0,
      Infinity,
      entryOf(functions[caller.function], 1, 1, () => timeline.goToCall(caller)),
    );
  return oneTabStop(
    element(
      'div',
      { className: 'sides' },
      side('Called by', callers),
      side(isOwnCall ? 'This call’s callees' : 'Calls', callees),
    ),
  );
}

/**
 * The function's lines in the order of the source, with their share of its own weight. `context` is the text
 * of the lines around them, where a server has given it.
 */
function listingOf(report, context) {
  const profile = report.profile.lines ? report.profile : report.wholeProfiles?.[report.weight];
  const isWhole = profile === report.wholeProfiles?.[report.weight],
    { selected, weight } = report;
  const own =
    context && isWhole
      ? context.lines.map(line => ({ ...line, self: line[weight] })).filter(line => line.self)
      : (profile?.lines.filter(line => line.function === selected) ?? []);
  const total = own.reduce((sum, line) => sum + line.self, 0),
    hottest = own.reduce((best, line) => (line.self > best.self ? line : best), own[0]);
  const rowOf = line =>
    element(
      'div',
      { className: `listing${line === hottest ? ' hottest' : ''}${line.self ? '' : ' idle'}` },
      line.self
        ? meter('span', line.self, total, profile.format(line.self, exact))
        : element('span', { className: 'meter' }),
      faint(String(line.line)),
      element('code', { className: 'clip', title: line.text ?? '' }, line.text),
    );
  const weightOf = lines => lines.reduce((sum, line) => sum + line.self, 0);
  const files = [...Map.groupBy(own, line => line.file)].sort((a, b) => weightOf(b[1]) - weightOf(a[1]));
  return files.flatMap(([file, lines]) => {
    const around = context?.lines.filter(line => line.file === file && line.text !== null) ?? [];
    const all = [
      ...new Map(
        [...around.map(line => ({ ...line, self: 0 })), ...lines].map(line => [line.line, line]),
      ).values(),
    ];
    const first = Math.max(0, all.sort((a, b) => a.line - b.line).indexOf(hottest) - MOST_LISTED_LINES / 2);
    const scope = report.describeScope(isWhole ? { isWhole } : report.scope);
    return [
      element('h3', { title: file }, `${baseName(file)}: self by line in ${scope}`),
      lines[0].refusal && element('p', { className: 'refusal' }, `Not quoted: ${lines[0].refusal}.`),
      ...all.slice(first, first + MOST_LISTED_LINES).map(rowOf),
    ];
  });
}

function aboutFunction(report, timeline) {
  const { selected, call } = report,
    row = report.profile.rows.get(selected.id),
    isOwnCall = call?.function === selected.id;
  return [
    ...(isOwnCall ? aboutCall(report, timeline) : []),
    !isOwnCall && heading(`${row ? 'In' : 'It did not run in'} ${report.describeScope()}`),
    row && !isOwnCall && figuresOf(report, row),
    row && neighboursOf(report, timeline, row),
    ...histogramOf(report, timeline),
    longestCallsOf(report, timeline),
  ];
}

function aboutCrash(report, timeline) {
  const { crash } = report.summary,
    nameOf = call => report.functions[call.function].name;
  const callChip = call => chip(nameOf(call), describeCost(report, call), () => timeline.goToCall(call));
  return [
    element(
      'p',
      { className: 'crash' },
      element('b', {}, crash.signal),
      ` ended ${threadTitle(report.threads[crash.thread])}`,
      crash.address && `, with a fault at ${crash.address}`,
    ),
    crash.cause && element('p', {}, crash.cause),
    crash.file &&
      element(
        'p',
        { title: crash.file },
        faint(`${baseName(crash.file)}:${crash.line} `),
        element('code', {}, crash.source?.trim()),
      ),
    crash.instruction && element('p', {}, element('code', {}, crash.instruction)),
    heading('The last calls'),
    chips(report.lastCalls.map(callChip)),
  ];
}

/** The functions whose longest call lost most time against their median one. */
function aboutSpikes(report, timeline) {
  const spikes = (report.summary.sampled ? [] : (report.latencies?.spikes(SPIKE) ?? [])).slice(
    0,
    MOST_ENTRIES,
  );
  const format = report.summary.timed ? duration : rounded;
  const entry = ({ call, median }) => {
    const { name, colour } = report.functions[call.function];
    return element(
      'button',
      {
        className: 'entry',
        title: `Go to the longest call of ${name}`,
        onclick: () => timeline.goToCall(call),
      },
      element('span', { className: 'clip fill' }, swatch(colour), name),
      element('b', {}, format(call.duration)),
      faint(`median ${format(median)}`),
    );
  };
  if (!spikes.length) return [];
  return [
    heading('Calls that took far longer than usual'),
    oneTabStop(element('div', { id: 'spikes' }, ...spikes.map(entry))),
  ];
}

function aboutModules(report) {
  const { profile } = report,
    modules = new Map();
  for (const {
    function: { module, colour },
    self,
  } of profile.rows.values()) {
    if (!modules.has(module)) modules.set(module, { name: module, colour, self: 0 });
    modules.get(module).self += self;
  }
  const heaviest = [...modules.values()].sort((a, b) => b.self - a.self).slice(0, ROWS_AT_ONCE);
  const entries = heaviest.map(module =>
    entryOf(module, module.self, profile.total, () => report.search(module.name)),
  );
  return [
    heading(`Modules, by ${profile.weight} in ${report.describeScope()}`),
    oneTabStop(element('div', {}, ...entries)),
    element(
      'p',
      { className: 'hint faint' },
      'Select a call or a function for its callees, latency and source.',
    ),
  ];
}

function showDetails(report, timeline) {
  const fetching = report.task(),
    [about, source] = [$('#about'), $('#source')];
  let shown,
    context = null; // the function, and the text around its lines

  let centred = ''; // the hottest line that was last scrolled to; while it stays, so does the user's scrolling

  /** Keeps the keys' place, since the elements are made anew. */
  const fill = (panel, parts) => {
    const buttons = () => [...panel.querySelectorAll('button')],
      place = buttons().indexOf(document.activeElement);
    panel.replaceChildren(...parts.filter(part => part));
    if (place >= 0)
      buttons()
        .at(Math.min(place, buttons().length - 1))
        ?.focus({ preventScroll: true });
  };

  const update = () => {
    const { selected, summary } = report,
      scrolled = selected && source.scrollTop; // reading it makes the browser lay out the page
    $('#details h2').replaceChildren(selected?.name ?? 'Overview');
    if ($('#details h2').title !== (selected?.name ?? '')) about.scrollTop = 0;
    $('#details h2').title = selected?.name ?? '';
    Object.assign($('#module'), { textContent: selected?.module ?? '', title: selected?.path ?? '' });
    fill(
      about,
      selected
        ? aboutFunction(report, timeline)
        : [
            ...(summary.crash ? aboutCrash(report, timeline) : []),
            ...aboutSpikes(report, timeline),
            ...aboutModules(report),
          ],
    );
    fill(source, selected ? listingOf(report, context) : []);
    source.hidden = !source.children.length;
    if (!selected) {
      centred = '';
      return;
    }
    const hottest = source.querySelector('.hottest');
    const place = `${selected?.id} ${hottest?.offsetTop} ${source.clientHeight}`;
    source.scrollTop =
      hottest && place !== centred ? hottest.offsetTop - source.clientHeight / 2 + ROW : scrolled;
    centred = place;
  };

  report.on('calls', () => report.call && timeline.calls.markers.length && update());
  report.on('selection summary profile', () => {
    const wanted = report.wholeProfiles && report.selected;
    if (wanted !== shown) {
      [shown, context] = [wanted, null];
      fetching.run(async signal => {
        context = wanted && (await report.source.source(wanted.id, signal));
        if (context) update();
      });
    }
    update();
  });
}
