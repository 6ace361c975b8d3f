// The report's data, which the files report*.c write as columns, in the shapes that the views need.

async function unpack(base64) {
  const text = atob(base64),
    bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'))).json();
}

/** The first index in [low, high) that passes a test which the later ones all pass, or `high`. */
function bisect(low, high, passes) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const MODULE_HUES = [30, 205, 135, 275, 172, 330, 85, 238];

/** A function has a shade of its module's hue. The heaviest modules choose first. */
function makeFunctions(data, rows) {
  const weights = data.modules.map(() => 0);
  rows.function.forEach((id, row) => {
    weights[data.functions.module[id]] += rows.self[row];
  });
  const hues = [];
  [...weights.keys()]
    .sort((a, b) => weights[b] - weights[a])
    .forEach((module, rank) => {
      hues[module] = MODULE_HUES[rank && 1 + ((rank - 1) % (MODULE_HUES.length - 1))];
    });

  return data.functions.name.map((name, id) => {
    const module = data.functions.module[id],
      path = data.modules[module];
    let hash = 0;
    for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1) >>> 0;
    const warm = hues[module] === MODULE_HUES[0];
    const hue = hues[module] + ((hash >>> 24) % 40) - 20,
      lightness = 68 + ((hash >>> 16) % 12);
    const colour = `hsl(${hue} ${warm ? 90 : 58}% ${lightness}%)`;
    return { id, name, path, module: baseName(path), longest: data.functions.longest[id], colour };
  });
}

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

    // The heaviest sibling comes first. In this order a parent is also placed before its children.
    const order = Uint32Array.from(this.depth.keys()).sort((a, b) => this.total[b] - this.total[a] || a - b);
    const free = new Float64Array(count + 1);
    this.left = new Float64Array(count);
    for (const node of order) {
      free[node + 1] = this.left[node] = free[this.parent[node] + 1];
      free[this.parent[node] + 1] += this.total[node];
    }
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

class Profile {
  #tree;

  constructor(weight, data, functions) {
    const { rows } = (this.data = data);
    this.weight = weight;
    this.rows = new Map(
      rows.function.map((id, row) => [
        id,
        { function: functions[id], self: rows.self[row], total: rows.total[row], calls: rows.calls[row] },
      ]),
    );
    this.total = rows.self.reduce((sum, self) => sum + self, 0);
    this.lines = data.lines.map(line => ({ ...line, function: functions[line.function] }));
  }

  get tree() {
    return (this.#tree ??= new Tree(this.data.tree));
  }

  format(value, number = rounded) {
    return this.weight === 'time' ? duration(value) : counted(value, this.weight.slice(0, -1), number);
  }
}

/** The timeline's calls, by lane and then by start. A lane is one depth of one thread. */
class Calls {
  constructor(data) {
    this.data = data;
    this.count = data.depth.length;
    this.timed = Boolean(data.timed);
    this.units = this.timed ? TIME_UNITS : COUNT_UNITS;
    this.threads = data.threads.map(thread => ({ ...thread, levels: 0, markers: [] }));
    this.#makeLanes();
    this.#fillLanes();
    for (const marker of data.markers) {
      this.threads[marker.thread].markers.push(marker);
      this.span = Math.max(this.span, marker.at);
    }
  }

  #makeLanes() {
    const { data, threads } = this;
    for (let i = 0; i < this.count; i++) {
      const thread = threads[data.thread[i]];
      thread.levels = Math.max(thread.levels, data.depth[i] + 1);
    }
    let lanes = 0;
    for (const thread of threads) {
      thread.firstLane = lanes;
      lanes += thread.levels;
    }
    this.laneStarts = new Uint32Array(lanes + 1);
    for (let i = 0; i < this.count; i++)
      this.laneStarts[threads[data.thread[i]].firstLane + data.depth[i] + 1]++;
    for (let lane = 0; lane < lanes; lane++) this.laneStarts[lane + 1] += this.laneStarts[lane];
  }

  #fillLanes() {
    const { data, threads, count } = this,
      free = this.laneStarts.slice();
    this.start = new Float64Array(count);
    this.end = new Float64Array(count);
    this.function = new Uint32Array(count);
    this.source = new Uint32Array(count);
    this.span = 1;
    for (let i = 0, start = 0; i < count; i++) {
      const call = free[threads[data.thread[i]].firstLane + data.depth[i]]++;
      start = data.start[i] + (data.thread[i] === data.thread[i - 1] ? start : 0);
      this.start[call] = start;
      this.end[call] = start + data.duration[i];
      this.function[call] = data.function[i];
      this.source[call] = i;
      this.span = Math.max(this.span, this.end[call]);
    }
  }

  about(call) {
    const { data } = this,
      i = this.source[call];
    return {
      thread: this.threads[data.thread[i]],
      depth: data.depth[i],
      duration: data.duration[i],
      instructions: data.instructions[i],
      flags: data.flags[i],
      omitted: data.omitted[i],
    };
  }

  /** The calls of the functions that pass a test. */
  where(passes) {
    const found = [];
    for (let call = 0; call < this.count; call++) if (passes(this.function[call])) found.push(call);
    return found;
  }

  /** A function's calls, longest first, as far down as none is missing. */
  longest(id) {
    const length = call => this.end[call] - this.start[call];
    return this.where(other => other === id)
      .filter(call => length(call) >= this.data.least)
      .sort((a, b) => length(b) - length(a));
  }

  format(length) {
    return this.timed ? duration(length) : rounded(Math.round(length));
  }

  /** In seconds on the recording's clock, as --time takes it. */
  clock(at) {
    const digits = String(BigInt(this.data.origin) + BigInt(Math.round(at))).padStart(10, '0');
    return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
  }
}

/** What the views show, and what the user has chosen. They hear of changes through on(). */
class Report extends EventTarget {
  selected = null;
  pattern = null;
  matches = null; // by function, while there is a search

  constructor(data) {
    super();
    const weights = ['instructions', 'time', 'samples'].filter(weight => data[weight]);
    this.data = data;
    this.sampled = Boolean(data.samples);
    this.functions = makeFunctions(data, data[weights[0]].rows);
    this.profiles = weights.map(weight => new Profile(weight, data[weight], this.functions));
    this.profile = this.profiles[0];
    this.calls = new Calls(data.timeline);
  }

  on(changes, listener) {
    for (const change of changes.split(' ')) this.addEventListener(change, listener);
  }

  select(chosen) {
    this.selected = chosen;
    this.dispatchEvent(new Event('selection'));
  }

  weigh(profile) {
    this.profile = profile;
    this.dispatchEvent(new Event('weight'));
  }

  search(query) {
    const pattern = (this.pattern = patternOf(query.trim()));
    this.matches =
      pattern && this.functions.map(({ name, module }) => pattern.test(name) || pattern.test(module));
    this.dispatchEvent(new Event('search'));
  }
}

/** Text between slashes is a regular expression, if it is a valid one. */
function patternOf(query) {
  if (!query) return null;
  try {
    if (/^\/.+\/$/.test(query)) return new RegExp(query.slice(1, -1), 'i');
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  return new RegExp(query.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'), 'i');
}
