// The instructions of the selected call, or of the span in view, with their source. They need a server.

const FEW_INSTRUCTIONS = 400; // with no more than these in view, the list comes to the front by itself
const LISTING_DELAY_MS = 60;

function showInstructions(report, timeline) {
  const tab = $('[aria-controls=instructions]'),
    fetching = report.task();
  let isChosen = false, // the user has picked a tab
    asked = '';

  const source = ({ isNewLine, file, line, source: text }) =>
    isNewLine && file
      ? textCell(
          'source',
          `${file}:${line}\n${text ?? ''}`,
          faint(`${baseName(file)}:${line} `),
          element('code', {}, text?.trim()),
        )
      : textCell('source', '');
  const name = ({ isNewFunction, function: { name: text, colour } }) =>
    textCell('function', text, swatch(colour), isNewFunction && text);
  const select = row => report.select(row.function);
  const table = new Table(
    'instructions',
    [
      { title: 'Function', className: 'function', cell: name },
      {
        title: 'Address',
        className: 'address',
        cell: row => textCell('address', row.address, element('code', {}, row.address.slice(-6))),
      },
      {
        title: 'Instruction',
        className: 'text',
        cell: row => textCell('text', row.text, element('code', {}, row.text)),
      },
      { title: 'Source', className: 'source', cell: source },
    ],
    null,
    { select, open: select },
  );

  /** A span's edges are only as fine as the clock, so a call's own instructions are found by its entry. */
  const within = async (rows, call, span, signal) => {
    const calls = await report.source.calls(
      span,
      1000,
      [[call.thread, 0, report.threads[call.thread].levels]],
      signal,
    );
    const own = calls
      .beginning(call.thread, span.from, call.start)
      .filter(i => calls.function[i] === call.function);
    const entries = [...rows.keys()].filter(i => rows[i].entry && rows[i].function === call.function);
    const first = entries[Math.max(0, own.indexOf(calls.indexOf(call)))] ?? entries.at(-1);
    const isSeen = first !== undefined && !(call.flags & (INFERRED | RESUMED));
    return isSeen ? rows.slice(first, first + call.instructions) : rows;
  };

  const fetchList = async (thread, span, call, signal) => {
    const answer = await report.source.instructions(span, thread, signal),
      rows = call ? await within(answer.instructions, call, span, signal) : answer.instructions;
    const isCut = call ? rows.length < call.instructions : answer.more;
    const what = call
      ? report.describeScope({ call })
      : `${threadTitle(report.threads[thread])} in the span in view`;
    $('#listed').textContent = `${isCut ? 'the first ' : ''}${exact(rows.length)} of ${what}`;
    table.show(
      rows.map((row, i) => {
        const isNewFunction = row.function !== rows[i - 1]?.function,
          isNewLine = isNewFunction || row.line !== rows[i - 1].line || row.file !== rows[i - 1].file;
        const className = isNewFunction ? 'new-function' : '';
        return { ...row, function: report.functions[row.function], isNewFunction, isNewLine, className };
      }),
      'The thread ran no instruction in this span.',
      rows.filter(row => row.refusal).map(row => `${baseName(row.file)} is not quoted: ${row.refusal}.`)[0],
    );
    setTabCount('instructions', null);
  };

  const update = () => {
    const { call, from, to, scope, summary } = report;
    const count = call?.instructions ?? report.instructionCount;
    const isClose = call ? to - from < 100 * (call.end - call.start + 1) : !report.isWhole;
    if (!isChosen && (call || !scope.call))
      openTab(count && count <= FEW_INSTRUCTIONS && isClose ? 'instructions' : 'flame');

    const thread =
      call?.thread ??
      report.chosenThreads?.[0] ??
      timeline.currentTrack?.index ??
      busyThread(report, timeline);
    const span = call ? { from: call.start, to: call.end } : { from, to };
    const request = JSON.stringify([thread, span, call, summary.done]);
    if (!isTabOpen('instructions') || !report.threads.length || request === asked) return;
    asked = request;
    fetching.run(signal => fetchList(thread, span, call, signal), LISTING_DELAY_MS);
  };

  tab.hidden = !report.source.isLive;
  if (tab.hidden) return;
  tab.parentNode.addEventListener('click', () => {
    isChosen = true;
    update();
  });
  report.on('profile', update);
}

/** The thread with the most calls in view. */
function busyThread(report, { calls }) {
  const counts = report.threads.map(() => 0);
  for (const thread of calls.thread) counts[thread]++;
  return counts.reduce((best, count, thread) => (count > counts[best] ? thread : best), 0);
}
