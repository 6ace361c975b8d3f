// The tabs of functions, hot lines, waits and gaps.

function shareColumn(report, title, key) {
  const cell = row => meter('td', key(row), report.profile.total, report.profile.format(key(row), exact));
  return { title, className: 'number', key, cell };
}

function numberColumn(title, key, format) {
  const cell = row =>
    textCell('number', key(row) < 0 ? '' : exact(key(row)), key(row) < 0 ? '–' : format(key(row)));
  return { title, className: 'number', key, cell };
}

function textColumn(title, className, key, tip = key) {
  return { title, className, key, cell: row => textCell(className, tip(row), key(row)) };
}

/** For a table whose rows each have a `function`. */
function functionTable(report, timeline, id, columns) {
  const table = new Table(id, columns, 'Self', {
    select: row => report.select(row.function),
    isSelected: row => row.function === report.selected,
    open: row => {
      const [longest] = report.latencies?.longestCalls(row.function.id) ?? [];
      if (longest) timeline.goToCall(longest);
    },
  });
  report.on('selection', () => table.markSelected());
  return table;
}

const isWholeRun = report => report.profile === report.wholeProfiles?.[report.weight];

function showFunctions(report, timeline) {
  // These are -1 where they are not known.
  const calls = row => (report.profile.precision === 'exact' ? row.calls : -1);
  const longest = row =>
    isWholeRun(report)
      ? (row.longest ??= report.latencies.longestCalls(row.function.id)[0]?.duration ?? -1)
      : -1;
  const table = functionTable(report, timeline, 'functions', [
    {
      title: 'Function',
      className: 'name',
      key: row => row.function.name,
      cell: ({ function: { name, colour } }) => textCell('name', name, swatch(colour), name),
    },
    textColumn(
      'Module',
      'module',
      row => row.function.module,
      row => row.function.path,
    ),
    shareColumn(report, 'Self', row => row.self),
    shareColumn(report, 'Total', row => row.total),
    ...(report.summary.sampled
      ? [numberColumn('Samples', row => (isWholeRun(report) ? row.self : -1), rounded)]
      : [
          numberColumn('Calls', calls, rounded),
          numberColumn('Longest', longest, report.summary.timed ? duration : rounded),
        ]),
  ]);
  report.on('search profile', () => {
    const { filter: matches, profile, summary } = report,
      nothing = report.threads.length ? `Nothing ran in ${report.describeScope()}.` : whyEmpty(report);
    table.table.classList.toggle('without-longest', !isWholeRun(report));
    table.show(
      [...profile.rows.values()].filter(row => matches?.[row.function.id] ?? true),
      !summary.done
        ? ''
        : profile.rows.size
          ? `No function matches${isWholeRun(report) ? '' : ` in ${report.describeScope()}`}.`
          : nothing,
    );
  });
}

function showLines(report, timeline) {
  const place = row => `${baseName(row.file)}:${row.line}`;
  // A file has lines for the whole run only.
  const shown = () => (report.profile.lines ? report.profile : report.wholeProfiles?.[report.weight]);
  const table = functionTable(report, timeline, 'lines', [
    {
      title: 'Self',
      className: 'number',
      key: row => row.self,
      cell: row => meter('td', row.self, shown().total, shown().format(row.self, exact)),
    },
    {
      title: 'Line',
      className: 'place',
      key: place,
      cell: row => textCell('place', `${row.file}:${row.line}`, element('bdi', {}, place(row))),
    },
    {
      title: 'Source',
      className: 'source',
      key: row => row.text?.trim() ?? row.function.name,
      cell: ({ text, refusal, function: { name } }) =>
        textCell(
          'source',
          `${text?.trim() ?? refusal ?? ''}\nin ${name}`.trim(),
          text ? element('code', {}, text) : faint(`in ${name}`),
        ),
    },
  ]);
  report.on('search profile', () => {
    const { filter: matches, pattern } = report,
      profile = shown();
    if (!profile) return table.show([], 'The lines come when the whole run has been counted.');
    const isWanted = row =>
      !matches || matches[row.function.id] || pattern.test(place(row)) || pattern.test(row.text ?? '');
    const unplaced = profile.total - profile.data.placed,
      hottestRefused = profile.lines.filter(line => line.refusal).sort((a, b) => b.self - a.self)[0];
    table.show(
      profile.lines.filter(isWanted),
      profile.lines.length
        ? 'No line matches.'
        : 'The code that ran has no line information. Build it with -g, or install its debug files.',
      sentences(
        profile !== report.profile && 'These lines are of the whole run.',
        hottestRefused && `${baseName(hottestRefused.file)} is not quoted: ${hottestRefused.refusal}.`,
        unplaced > profile.total / 1000 &&
          profile.lines.length &&
          `${percent(unplaced, profile.total)} is in code with no line information.`,
      ),
    );
  });
}

function showWaits(report, timeline) {
  const titleOf = thread => (thread === undefined ? '' : threadTitle(report.threads[thread]));
  const goTo = wait => {
    timeline.goToSpan(wait.start, wait.end);
    timeline.showThread(wait.thread);
  };
  const columns = [
    numberColumn('Wait', wait => wait.end - wait.start, duration),
    textColumn('Thread', 'name', wait => titleOf(wait.thread)),
    textColumn('In', 'place', wait => wait.name),
    textColumn('Woken by', 'name', wait => (wait.unfinished ? 'never' : titleOf(wait.waker))),
  ];
  const table = new Table('waits', columns, 'Wait', { select: goTo, open: goTo });
  let listed = null;
  report.on('calls summary', async () => {
    await null; // the timeline takes its calls of the whole run just after it has told of them
    if (listed === timeline.base) return;
    listed = timeline.base;
    $('[aria-controls=waits]').hidden = !listed.waits.length;
    const isPart = listed.waits.length < report.summary.wait_count;
    table.show(
      [...listed.waits],
      '',
      isPart ? `The longest of ${counted(report.summary.wait_count, 'wait')}.` : '',
    );
  });
}

const gapCountOf = ({ gaps, warnings }) => gaps.reduce((sum, { count }) => sum + count, warnings.length);

function showGaps(report, timeline) {
  const entry = (title, button, ...lines) =>
    element('div', { className: 'gap' }, button, element('b', {}, title), ...lines);
  const goToNext = cause => {
    const own = timeline.base.markers.filter(({ kind, text }) => kind === 'gap' && text === cause),
      middle = report.isWhole ? -1 : (report.from + report.to) / 2 + 1;
    const next = own.sort((a, b) => a.at - b.at).find(({ at }) => at > middle) ?? own[0];
    if (next) timeline.goToMoment(next.thread, next.at);
  };
  const entryOf = ({ cause, file, count, text }) =>
    entry(
      file ? `${baseName(file)}: ${counted(count, 'gap')}` : `${exact(count)} × ${cause}`,
      !report.summary.sampled &&
        element('button', { onclick: () => goToNext(cause) }, count > 1 ? 'Next' : 'Show'),
      element('p', {}, text),
    );
  const update = () => {
    const { summary } = report,
      total = gapCountOf(summary);
    const clean = summary.sampled
      ? 'No stack ended early.'
      : 'There are no gaps: all of the trace was decoded.';
    const entries = [
      ...summary.warnings.map(text => entry('warning', null, element('p', {}, text))),
      ...summary.gaps.toSorted((a, b) => !a.file - !b.file || b.count - a.count).map(entryOf),
    ];
    if (!total)
      entries.push(
        emptyNote(!summary.done ? 'None so far.' : report.threads.length ? clean : whyEmpty(report)),
      );
    $('#gaps').replaceChildren(oneTabStop(element('div', {}, ...entries.slice(0, 1000))));
    setTabCount('gaps', total, total ? 'alarm' : '');
  };
  report.on('summary', update);
  update();
}
