// What the flame graph and the tables show: call paths, functions and lines, by one weight.

/** Call paths, depth first. Each one's descendants follow it, up to `after`. */
class Tree {
  constructor(columns) {
    Object.assign(this, columns);
    const count = (this.count = this.depth.length),
      open = [];
    this.parent = new Int32Array(count);
    this.after = new Int32Array(count).fill(count);
    for (let node = 0; node < count; node++) {
      while (open.length > this.depth[node]) this.after[open.pop()] = node;
      this.parent[node] = open.at(-1) ?? -1;
      open.push(node);
    }
    if (!this.total) {
      this.total = Float64Array.from(this.self);
      for (let node = count; node--;)
        if (this.parent[node] >= 0) this.total[this.parent[node]] += this.total[node];
    }

    // The heaviest sibling comes first. In this order a parent is also placed before its children.
    const order = Uint32Array.from(this.depth.keys()).sort((a, b) => this.total[b] - this.total[a] || a - b);
    const free = new Float64Array(count + 1);
    this.left = new Float64Array(count);
    for (const node of order) {
      free[node + 1] = this.left[node] = free[this.parent[node] + 1];
      free[this.parent[node] + 1] += this.total[node];
    }
  }

  /** Heaviest first. The outermost paths are the children of -1. */
  children(node) {
    const found = [];
    for (let child = node + 1; child < (this.after[node] ?? this.count); child = this.after[child])
      found.push(child);
    return found.sort((a, b) => this.left[a] - this.left[b]);
  }

  /** The functions from the outermost to that of `node`. */
  path(node) {
    const functions = [];
    for (; node >= 0; node = this.parent[node]) functions.push(this.function[node]);
    return functions.reverse();
  }

  /** The node that has as much of a path as this tree holds. */
  follow(path) {
    let node = -1;
    for (const id of path) {
      const child = this.children(node).find(each => this.function[each] === id && this.total[each]);
      if (child === undefined) break;
      node = child;
    }
    return node;
  }

  /** The columns of the part below the heaviest node that a call may stand for. */
  below(call) {
    let top = -1;
    for (let node = 0; node < this.count; node++)
      if (this.depth[node] === call.depth && this.function[node] === call.function)
        top = this.total[top] >= this.total[node] ? top : node;
    if (top < 0) return null;
    const part = key => [key, this[key].slice(top, this.after[top])];
    const columns = Object.fromEntries(['function', 'depth', 'self', 'total', 'calls'].map(part));
    columns.calls[0] = 1;
    return { ...columns, depth: columns.depth.map(depth => depth - call.depth), least: this.least };
  }

  /** The columns of a table of functions. Recursion counts once. */
  rows() {
    const rows = new Map();
    for (let node = 0; node < this.count; node++) {
      const id = this.function[node];
      if (!rows.has(id)) rows.set(id, { function: id, self: 0, total: 0, calls: 0, after: 0 });
      const row = rows.get(id);
      row.self += this.self[node];
      row.calls += this.calls[node];
      if (node < row.after) continue;
      row.total += this.total[node];
      row.after = this.after[node];
    }
    return [...rows.values()];
  }

  /** A function's callers and callees as [function, weight], heaviest first. Recursion counts once. */
  neighbours(id) {
    const callers = new Map(),
      callees = new Map();
    const add = (side, other, node) => {
      const { weight, after } = side.get(other) ?? { weight: 0, after: 0 };
      if (node >= after) side.set(other, { weight: weight + this.total[node], after: this.after[node] });
    };
    for (let node = 0; node < this.count; node++) {
      const caller = this.function[this.parent[node]];
      if (this.function[node] === id && caller !== undefined) add(callers, caller, node);
      if (caller === id) add(callees, this.function[node], node);
    }
    return [callers, callees].map(side =>
      [...side].map(([other, { weight }]) => [other, weight]).sort((a, b) => b[1] - a[1]),
    );
  }
}

/** One object for each place in some columns of equal length. */
function recordsOf(columns) {
  const keys = Object.keys(columns);
  return Array.from(columns[keys[0]], (_, i) => Object.fromEntries(keys.map(key => [key, columns[key][i]])));
}

/**
 * `data` has a tree, and may have rows and lines. `precision` is 'exact', 'estimated' (from a sample of the
 * calls), or 'partial' (short calls count towards their callers).
 */
class Profile {
  #tree;

  constructor(weight, data, functions, precision = 'exact') {
    Object.assign(this, { weight, data, precision });
    const rows = data.rows ? recordsOf(data.rows) : this.tree.rows();
    this.rows = new Map(rows.map(row => [row.function, { ...row, function: functions[row.function] }]));
    this.total = rows.reduce((sum, row) => sum + row.self, 0);
    this.lines = data.lines?.map(line => ({
      ...line,
      function: functions[line.function],
      file: data.files[line.file].path,
      refusal: data.files[line.file].refusal,
    }));
  }

  get tree() {
    return (this.#tree ??= new Tree(this.data.tree));
  }

  format(value, number = rounded) {
    return this.weight === 'time' ? duration(value) : counted(value, this.weight.slice(0, -1), number);
  }
}

/** How long each function's calls took in the whole run. */
class Latencies {
  #spikes = null;

  constructor({ buckets, longest }) {
    Object.assign(this, { buckets, longest });
  }

  /** Both tables are in order of function, and each of their rows describes one call. */
  static #rowsOf(table, id) {
    const rows = [],
      first = bisect(0, table.function.length, i => table.function[i] >= id);
    for (let i = first; table.function[i] === id; i++) {
      const row = Object.fromEntries(Object.keys(table).map(key => [key, table[key][i]]));
      rows.push({ ...row, end: row.start + row.duration + row.paused });
    }
    return rows;
  }

  /** The longest call of each bucket that has any, with its `bucket` and the `count` of calls in it. */
  histogram(id) {
    return Latencies.#rowsOf(this.buckets, id);
  }

  /** The longest calls that took `factor` times their function's median, by how much longer they took. */
  spikes(factor) {
    if (this.#spikes) return this.#spikes;
    const spikes = [...new Set(this.buckets.function)].map(id => {
      const buckets = this.histogram(id),
        count = buckets.reduce((sum, bucket) => sum + bucket.count, 0);
      let below = 0;
      return {
        call: buckets.at(-1),
        count,
        median: buckets.find(bucket => (below += bucket.count) >= count / 2).duration,
      };
    });
    const excess = ({ call, median }) => call.duration - median;
    this.#spikes = spikes.filter(
      ({ call, count, median }) => count >= 20 && call.duration > factor * Math.max(1, median),
    );
    return this.#spikes.sort((a, b) => excess(b) - excess(a));
  }

  longestCalls(id) {
    return Latencies.#rowsOf(this.longest, id);
  }
}

/** The least duration in a bucket. From 4 on, four buckets share each power of two. */
const bucketStart = bucket => (bucket < 4 ? bucket : (4 + (bucket % 4)) * 2 ** (Math.floor(bucket / 4) - 1));
