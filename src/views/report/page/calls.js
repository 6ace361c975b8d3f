// The calls of one answer, by lane. A lane is one depth of one thread.

/** The first index in [low, high) that passes a test which the later ones all pass, or `high`. */
function bisect(low, high, passes) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * A call, as the views pass it around, has these fields and `instructions` and `flags`. Calls that take no time
 * can agree in all of them, so each of those also has `twin`: how many such came before it in its lane.
 */
const CALL_FIELDS = ['thread', 'depth', 'function', 'start', 'end'];
const twinOf = call => (call.start === call.end ? (call.twin ?? 0) : Number.MAX_SAFE_INTEGER);
const compareCalls = (a, b) =>
  a.start - b.start || a.thread - b.thread || a.depth - b.depth || twinOf(a) - twinOf(b);
const isSameCall = (a, b) =>
  Boolean(a && b) && CALL_FIELDS.every(field => a[field] === b[field]) && !compareCalls(a, b);
const NO_CALLS = { thread: [], depth: [], function: [], end: [], duration: [], instructions: [], flags: [] };

const SPREAD = 0.95;

/**
 * The columns hold each thread's calls in the order in which they ended, so a caller follows its callees.
 * Unless `least` or `step` is set, they are all there. With `least`, shorter calls may be missing. With
 * `step`, only those are there that were open at a moment `phase` + N * `step`.
 */
class Calls {
  #threads = new Map(); // to its least depth, its number of lanes and its first lane

  constructor(data) {
    Object.assign(this, { least: 0, step: 0, phase: 0, markers: [], waits: [], ...data });
    const count = (this.count = this.depth.length);
    this.start = new Float64Array(count);
    this.end = new Float64Array(count);
    for (let i = 0, end = 0; i < count; i++) {
      this.end[i] = end = data.end[i] + (this.thread[i] === this.thread[i - 1] ? end : 0);
      this.start[i] = end - this.duration[i];
    }
    this.isComplete = !this.least && !this.step;
    this.markersOf = Map.groupBy(this.markers, marker => marker.thread);
    this.waitsOf = Map.groupBy(this.waits, wait => wait.thread);
    this.#makeLanes();
    this.left = this.start.slice();
    this.right = this.end.slice();
    for (let i = 0; i < count; i++) if (!this.duration[i] && this.#isLeaf(i)) i = this.#spread(i);
    this.byLane.forEach((i, place) => {
      const before = this.byLane[place - 1];
      if (this.thread[before] === this.thread[i] && this.depth[before] === this.depth[i])
        this.left[i] = Math.max(this.left[i], this.right[before]);
    });
  }

  #isLeaf(i) {
    return this.thread[i - 1] !== this.thread[i] || this.depth[i - 1] <= this.depth[i];
  }

  /**
   * The calls that the clock did not notice would be drawn on top of each other. So those of one moment, from
   * `first` on, share the unit of time that follows it. Gives the last call that ends at that moment.
   */
  #spread(first) {
    const { thread, depth, start, end, left, right } = this,
      time = end[first],
      lefts = []; // by depth: where the first callee of the next call above it is drawn
    let last = first,
      leaves = 0;
    for (let i = first; thread[i] === thread[first] && end[i] === time; last = i++)
      leaves += this.#isLeaf(i) && start[i] === time;
    for (let i = first, done = 0; i <= last; i++) {
      const here = time + (SPREAD * done) / leaves;
      if (start[i] === time) left[i] = this.#isLeaf(i) ? here : (lefts[depth[i] + 1] ?? here);
      done += this.#isLeaf(i) && start[i] === time;
      right[i] = time + (SPREAD * done) / leaves;
      lefts.length = Math.min(lefts.length, depth[i] + 1);
      lefts[depth[i]] ??= left[i];
    }
    return last;
  }

  #makeLanes() {
    const { count, thread, depth } = this,
      lanes = new Uint32Array(count);
    let laneCount = 0;
    for (let first = 0, end = 0; first < count; first = end) {
      let least = Infinity,
        most = 0;
      for (; end < count && thread[end] === thread[first]; end++) {
        least = Math.min(least, depth[end]);
        most = Math.max(most, depth[end]);
      }
      for (let i = first; i < end; i++) lanes[i] = laneCount + depth[i] - least;
      this.#threads.set(thread[first], { least, most, firstLane: laneCount });
      laneCount += most - least + 1;
    }
    this.laneStarts = new Uint32Array(laneCount + 1);
    for (const lane of lanes) this.laneStarts[lane + 1]++;
    for (let lane = 0; lane < laneCount; lane++) this.laneStarts[lane + 1] += this.laneStarts[lane];
    const free = this.laneStarts.slice();
    this.byLane = new Uint32Array(count);
    lanes.forEach((lane, i) => (this.byLane[free[lane]++] = i));
  }

  /** The indices of a lane's calls, in order of time. */
  lane(thread, depth) {
    const own = this.#threads.get(thread);
    if (!own || depth < own.least || depth > own.most) return [];
    const lane = own.firstLane + depth - own.least;
    return this.byLane.subarray(this.laneStarts[lane], this.laneStarts[lane + 1]);
  }

  levels(thread) {
    return (this.#threads.get(thread)?.most ?? -1) + 1;
  }

  call(i) {
    const fields = [...CALL_FIELDS, 'instructions', 'flags'];
    if (i === undefined) return null;
    const call = Object.fromEntries(fields.map(field => [field, this[field][i]]));
    if (this.duration[i]) return call;
    const lane = this.lane(call.thread, call.depth);
    const first = bisect(0, lane.length, place => this.start[lane[place]] >= call.start);
    return { ...call, twin: bisect(first, lane.length, place => lane[place] >= i) - first };
  }

  /** Where a call is drawn. It need not be one of these. */
  extent(call) {
    const i = this.indexOf(call);
    if (i !== undefined) return [this.left[i], this.right[i]];
    return [call.start, call.end > call.start ? call.end : call.start + SPREAD];
  }

  /** The place in a lane of the first call that ends at `time` or later. */
  seek(lane, time) {
    return bisect(0, lane.length, place => this.right[lane[place]] >= time);
  }

  /** The index of a lane's call that is open at `time`, or comes within `slack` of it. */
  indexAt(thread, depth, time, slack = 0) {
    const lane = this.lane(thread, depth),
      i = lane[this.seek(lane, time - slack)];
    return this.left[i] <= time + slack ? i : undefined;
  }

  /** The innermost call that is open at `time` and lasts at least `least`. */
  innermostAt(thread, time, least = 0) {
    const isTooDeep = depth => !(this.duration[this.indexAt(thread, depth, time)] >= least);
    const depth = bisect(this.#threads.get(thread)?.least ?? 0, this.levels(thread), isTooDeep) - 1;
    return this.indexAt(thread, depth, time);
  }

  indexOf(call) {
    const lane = this.lane(call.thread, call.depth);
    for (let place = this.seek(lane, call.end); this.end[lane[place]] <= call.end; place++)
      if (isSameCall(this.call(lane[place]), call)) return lane[place];
    return undefined;
  }

  /** The indices of a thread's calls that begin in a span, in that order. */
  beginning(thread, from, to) {
    const found = [];
    for (let i = 0; i < this.count; i++)
      if (this.thread[i] === thread && this.start[i] >= from && this.start[i] <= to) found.push(i);
    const isWithin = (i, other) => i < other && this.firstWithin(other) <= i;
    return found.sort(
      (a, b) => this.start[a] - this.start[b] || (isWithin(a, b) ? 1 : isWithin(b, a) ? -1 : a - b),
    );
  }

  /** The first index of the calls within call `i`, which come just before it. */
  firstWithin(i) {
    let first = i;
    while (this.thread[first - 1] === this.thread[i] && this.depth[first - 1] > this.depth[i]) first--;
    return first;
  }

  caller(call) {
    const lane = this.lane(call.thread, call.depth - 1),
      i = lane[this.seek(lane, this.extent(call)[1])];
    return this.start[i] <= call.start ? this.call(i) : null;
  }

  longestCallee(call) {
    const lane = this.lane(call.thread, call.depth + 1),
      [left, right] = this.extent(call);
    let best;
    for (let place = this.seek(lane, left); this.right[lane[place]] <= right; place++)
      if (this.right[lane[place]] > left && !(this.duration[best] >= this.duration[lane[place]]))
        best = lane[place];
    return this.call(best);
  }

  /** The next call in the same lane, or with a step of -1, the one before. */
  neighbour(call, step) {
    const lane = this.lane(call.thread, call.depth),
      i = this.indexOf(call);
    if (i !== undefined) return this.call(lane[lane.indexOf(i) + step]);
    return this.call(lane[this.seek(lane, call.end) - (step < 0)]);
  }

  /**
   * Call paths in the form of a profile's tree, for a span or for one call. A call that is missing counts
   * towards its caller, except where the calls are a sample, which gives an estimate.
   */
  paths({ from, to, threads, call }, weight) {
    const { depth, start, end, duration, instructions, step, phase } = this;
    const last = call ? this.indexOf(call) : this.count - 1,
      first = call ? this.firstWithin(last) : 0;
    const moments = time => Math.floor((clamp(time, from, to) - phase) / step);
    const timeIn = step
      ? i => step * (moments(end[i]) - moments(start[i]))
      : i => clamp(end[i], from, to) - clamp(start[i], from, to);

    const root = { children: new Map() },
      open = [];
    const close = () => {
      const frame = open.pop(),
        share = frame.ownTime > 0 ? frame.timeIn / frame.ownTime : 1;
      frame.node.self += Math.max(0, weight === 'time' ? frame.timeIn : frame.ownInstructions * share);
    };
    for (let i = last; i >= first; i--) {
      while (open.length && (open.at(-1).depth >= depth[i] || this.thread[i] !== this.thread[i + 1])) close();
      const caller = open.at(-1);
      if (caller?.depth === depth[i] - 1) {
        caller.ownTime -= duration[i];
        caller.ownInstructions -= instructions[i];
      }
      if (end[i] < from || start[i] > to || (threads && !threads.includes(this.thread[i]))) continue;
      const { children } = caller?.node ?? root,
        id = this.function[i];
      if (!children.has(id)) children.set(id, { id, self: 0, calls: 0, children: new Map() });
      const node = children.get(id),
        time = timeIn(i);
      node.calls += start[i] >= from && !(this.flags[i] & (INFERRED | RESUMED));
      if (caller) caller.timeIn -= time;
      open.push({
        node,
        depth: depth[i],
        timeIn: time,
        ownTime: duration[i],
        ownInstructions: instructions[i],
      });
    }
    while (open.length) close();
    return columnsOf(root);
  }
}

/** Lists a tree of objects depth first. The totals are left to class Tree. */
function columnsOf(root) {
  const columns = { function: [], depth: [], self: [], calls: [] };
  for (const pending = [[root, -1]]; pending.length;) {
    const [node, depth] = pending.pop();
    for (const child of node.children.values()) pending.push([child, depth + 1]);
    if (node === root) continue;
    columns.function.push(node.id);
    columns.depth.push(depth);
    columns.self.push(Math.round(node.self));
    columns.calls.push(node.calls);
  }
  return columns;
}
