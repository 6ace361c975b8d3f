// Keeps the zoom, the selection and the search in the page's address, after the #.

const ADDRESS_DELAY_MS = 200; // browsers limit how often the address may change

function addressOf(report) {
  const { selected, call, chosenThreads, functions } = report,
    fields = new URLSearchParams();
  const setFunction = (key, { name, module }) => fields.set(key, `${module}/${name}`);
  if (!report.isWhole)
    fields.set('span', [report.from, report.to].map(at => Number(at.toFixed(2))).join('_'));
  if (selected) setFunction('function', selected);
  if (call) {
    const { thread, depth, start, end, instructions, flags, twin = 0 } = call;
    fields.set('call', [report.threads[thread].tid, depth, start, end, instructions, flags, twin].join('_'));
    if (functions[call.function] !== selected) setFunction('of', functions[call.function]);
  }
  if (chosenThreads) fields.set('threads', chosenThreads.map(thread => report.threads[thread].tid).join('_'));
  if (report.query) fields.set('search', report.query);
  if (report.weight !== report.weights[0]) fields.set('weight', report.weight);
  return String(fields);
}

/** An address may have been typed or come from another recording: what does not fit is left out. */
function goToAddress(report, timeline, address) {
  const fields = new URLSearchParams(address);
  const numbers = (key, count) => {
    const values = fields.get(key)?.split('_').map(Number) ?? [];
    return values.every(Number.isSafeInteger) || key === 'span' ? values.slice(0, count) : [];
  };
  const functionOf = key =>
    report.functions.find(({ name, module }) => `${module}/${name}` === fields.get(key));
  const threadOf = tid => report.threads.findIndex(thread => thread.tid === tid);

  const [from, to] = numbers('span', 2);
  if (Number.isFinite(to - from) && from < to) report.show(from, to);
  else report.show(0, report.span);

  // Each of these makes the tables anew, so only what differs is set.
  const weight = report.weights.find(each => each === fields.get('weight')) ?? report.weights[0],
    query = fields.get('search') ?? '',
    threads = [...new Set(numbers('threads').map(threadOf))].filter(thread => thread >= 0);
  if (weight !== report.weight) report.weigh(weight);
  if (query !== report.query) report.search(query);
  if (String(threads) !== String(report.chosenThreads ?? [])) report.chooseThreads(threads);

  const [tid, depth, start, end, instructions, flags, twin] = numbers('call', 7),
    thread = threadOf(tid),
    called = functionOf('of') ?? functionOf('function');
  const fits = called && flags >= 0 && depth >= 0 && depth < report.threads[thread]?.levels;
  const call = { thread, depth, function: called?.id, start, end, instructions, flags, twin };
  const selected = functionOf('function') ?? null,
    selectedCall = fits && 0 <= start && start <= end ? call : null;
  if (selected !== report.selected || selectedCall || report.call) report.select(selected, selectedCall);
  if (report.call) timeline.reveal(report.call);
}

/** The first address waits until the whole recording is known, unless the user has moved on by then. */
function keepAddress(report, timeline, whenRead) {
  let pending = location.hash.slice(1);
  const writing = report.task();
  const write = () =>
    history.replaceState(null, '', `#${addressOf(report)}`.replace(/^#$/, location.pathname));

  whenRead.then(() => {
    if (pending && !addressOf(report)) goToAddress(report, timeline, pending);
    pending = '';
  });
  report.on('view selection search profile', () => {
    if (!pending && addressOf(report) !== location.hash.slice(1)) writing.run(write, ADDRESS_DELAY_MS);
    else writing.cancel();
  });
  addEventListener('hashchange', () => goToAddress(report, timeline, location.hash.slice(1)));
}
