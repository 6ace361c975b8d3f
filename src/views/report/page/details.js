// The panel about the selected function, or else about the whole recording.

const MOST_ENTRIES = 6;
const MOST_LISTED_LINES = 40;

const heading = text => element('h3', {}, text);

/** A line with a share of `whole` that can be clicked. */
function entryOf(shown, weight, whole, onclick) {
  return element(
    'button',
    { className: 'entry', title: shown.name, onclick },
    meter('span', weight, whole),
    element('span', { className: 'clip' }, swatch(shown.colour), shown.name),
  );
}

function figuresOf(report, row) {
  const { profile } = report,
    amount = profile.weight === 'time' ? duration : rounded;
  const figures = [
    [`Self, ${percent(row.self, profile.total)}`, amount(row.self)],
    [`Total, ${percent(row.total, profile.total)}`, amount(row.total)],
  ];
  if (row.calls)
    figures.push(['Calls', exact(row.calls)], ['Total ÷ calls', amount(Math.round(row.total / row.calls))]);
  return element(
    'dl',
    { className: 'figures' },
    ...figures.map(([title, value]) =>
      element('div', {}, element('dt', {}, title), element('dd', {}, value)),
    ),
  );
}

function longestCallsOf({ calls, selected, sampled }, timeline) {
  const chips = calls
    .longest(selected.id)
    .slice(0, MOST_ENTRIES)
    .map(call => {
      const about = calls.about(call),
        title = `Show it in ${threadTitle(about.thread)}`;
      return element(
        'button',
        { title, onclick: () => timeline.goToCall(call) },
        calls.format(about.duration),
      );
    });
  return chips.length
    ? [heading(sampled ? 'Longest spans' : 'Longest calls'), element('div', { className: 'chips' }, ...chips)]
    : [];
}

function neighboursOf(report, row) {
  const side = (title, list) =>
    element(
      'div',
      {},
      heading(title),
      ...list
        .slice(0, MOST_ENTRIES)
        .map(([id, weight]) =>
          entryOf(report.functions[id], weight, row.total, () => report.select(report.functions[id])),
        ),
      list.length > MOST_ENTRIES && faint(`and ${exact(list.length - MOST_ENTRIES)} more`),
      !list.length && faint('none in the flame graph'),
    );
  const [callers, callees] = report.profile.tree.neighbours(row.function.id);
  return element('div', { className: 'sides' }, side('Called by', callers), side('Calls', callees));
}

/** The function's hottest lines, in the order of the source. */
function listingOf({ profile, selected }, row) {
  const own = profile.lines.filter(line => line.function === selected);
  const hottest = new Set([...own].sort((a, b) => b.self - a.self).slice(0, MOST_LISTED_LINES));
  return own
    .filter(line => hottest.has(line))
    .flatMap((line, i, lines) => [
      ...(line.file === lines[i - 1]?.file
        ? []
        : [element('h3', { title: line.file }, `Self by line: ${baseName(line.file)}`)]),
      element(
        'div',
        { className: 'listing' },
        meter('span', line.self, row.self, profile.format(line.self, exact)),
        faint(String(line.line)),
        element('code', { className: 'clip' }, line.text),
      ),
    ]);
}

function aboutFunction(report, timeline) {
  const { selected } = report,
    row = report.profile.rows.get(selected.id);
  return [
    element('h2', {}, selected.name),
    element('p', { className: 'faint clip', title: selected.path }, `in ${selected.module}`),
    ...(row ? [figuresOf(report, row)] : []),
    ...longestCallsOf(report, timeline),
    ...(row ? [neighboursOf(report, row), ...listingOf(report, row)] : []),
  ];
}

function aboutRecording({ profile }, searchFor) {
  const modules = new Map();
  for (const {
    function: { module, colour },
    self,
  } of profile.rows.values()) {
    if (!modules.has(module)) modules.set(module, { name: module, colour, self: 0 });
    modules.get(module).self += self;
  }
  const heaviest = [...modules.values()].sort((a, b) => b.self - a.self).slice(0, ROWS_AT_ONCE);
  return [
    element('h2', {}, 'Modules'),
    element(
      'p',
      { className: 'faint' },
      'Select a function in any view for its callers, longest calls and lines.',
    ),
    heading(`Self, by ${profile.weight}`),
    ...heaviest.map(module => entryOf(module, module.self, profile.total, () => searchFor(module.name))),
  ];
}

function showDetails(report, timeline, searchFor) {
  const update = () =>
    $('#details .scroll').replaceChildren(
      ...(report.selected ? aboutFunction(report, timeline) : aboutRecording(report, searchFor)),
    );
  report.on('selection weight', update);
  update();
}
