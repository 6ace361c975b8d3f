// Sentences that several views use.

function describeMoment(report, at) {
  if (!report.summary.timed) return `after ${counted(at, 'instruction')}`;
  return `at ${position(at, 1, at, report.units)}; clock ${report.clock(at)}`;
}

function describeCost({ summary }, { start, end, instructions }) {
  const time = summary.timed && duration(end - start);
  return [time, !summary.sampled && counted(instructions, 'instruction')].filter(cost => cost).join(', ');
}

function describeWait(report, wait) {
  if (!wait) return null;
  const ending = wait.waker === undefined ? '' : `, until ${threadTitle(report.threads[wait.waker])} woke it`;
  const length = duration(wait.end - wait.start);
  return `Waits ${wait.unfinished ? `to the end (${length})` : length} in ${wait.name}${ending}`;
}

/** The recorded arguments and result of a call. */
function valuesOf(calls, call, { name }) {
  const isOwn = ({ kind, at, count, text }) =>
    count === 1 && at === { arguments: call.start, result: call.end }[kind] && text.startsWith(`${name}(`);
  const texts = (calls.markersOf.get(call.thread) ?? [])
    .filter(isOwn)
    .map(({ text }) => text.slice(name.length));
  return texts.length ? [name + texts.join('').replace(')(...)', ')')] : [];
}

/** How long the software recorder held the thread within a call, as far as the markers tell. */
function pausedIn(calls, call) {
  if (call.paused !== undefined) return call.paused;
  const share = ({ at, last }) =>
    Math.max(0, Math.min(last, call.end) - Math.max(at, call.start)) / (last - at);
  const pauses = (calls.markersOf.get(call.thread) ?? []).filter(marker => marker.held);
  return Math.round(pauses.reduce((sum, marker) => sum + marker.held * share(marker), 0));
}

const describePauses = paused =>
  paused > 0 && `The recorder held the thread for ${duration(paused)} of that.`;

function whyEmpty({ summary: { outside, gaps } }) {
  if (outside)
    return `The span of --time is empty: the trace runs from ${seconds(BigInt(outside.first))} to ${seconds(BigInt(outside.last))}.`;
  return gaps.length
    ? 'No code was decoded. See the gaps.'
    : 'There is no trace in the chosen span and threads.';
}
