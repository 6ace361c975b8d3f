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

const VALUE_SLACK_NS = 2000; // between a value's note and its call, apart from the recorder's pauses
const NO_RETURN = 0xf0; // the flags of a frame that did not end by returning

/** The recorded arguments and result of a call. Merged markers cannot tell them. */
function valuesOf(calls, call, { name }) {
  const markers = calls.markersOf.get(call.thread) ?? [],
    isOwn = ({ text }) => text.startsWith(`${name}(`);
  const distance = ({ at }, time) => {
    const between = { thread: call.thread, start: Math.min(time, at), end: Math.max(time, at) };
    return between.end - between.start - pausedIn(calls, between);
  };
  const textAt = (kind, time, mayFollow) => {
    const all = markers.filter(marker => marker.kind === kind),
      own = all.filter(isOwn);
    if (all.some(({ count }) => count > 1)) return '';
    const beside = [own.findLast(({ at }) => at <= time), mayFollow && own.find(({ at }) => at > time)];
    const [nearest] = beside.filter(marker => marker).sort((a, b) => distance(a, time) - distance(b, time));
    return nearest && distance(nearest, time) <= VALUE_SLACK_NS ? nearest.text.slice(name.length) : '';
  };
  const given = call.flags & (INFERRED | RESUMED) ? '' : textAt('arguments', call.start, false),
    returned = call.flags & NO_RETURN ? '' : textAt('result', call.end, true);
  return given || returned ? [name + (given + returned).replace(')(...)', ')')] : [];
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
