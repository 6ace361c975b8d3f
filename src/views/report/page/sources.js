// Where the data comes from: this file, or `retread view`. Both sources give answers of the same form, which
// docs/view.md describes. Those that only a server can give are null in a file.

const inflate = bytes =>
  new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate')));

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text),
    bytes = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

function readVarints(bytes, count) {
  const values = new Float64Array(count);
  for (let i = 0, at = 0; i < count; i++)
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128)
      values[i] += ((byte = bytes[at++]) & 127) * scale;
  return values;
}

/** A section's first part is JSON, in which {"part": N, "count": M} stands for the M numbers of part N. */
async function unpackSection(text) {
  const parts = await Promise.all(text.split(',').map(part => inflate(fromBase64(part)).arrayBuffer()));
  const expand = value => {
    if (value?.part) return readVarints(new Uint8Array(parts[value.part]), value.count);
    if (value?.constructor === Object) for (const key in value) value[key] = expand(value[key]);
    return value;
  };
  return expand(JSON.parse(new TextDecoder().decode(parts[0])));
}

async function unpack(text) {
  return Object.assign(...(await Promise.all(text.split(';').map(unpackSection))));
}

/** One weight's part of an answer that has profiles. */
const weighed = ({ paths, lines }, weight) => ({ ...paths[weight], ...lines[weight], files: lines.files });

class FileSource {
  isLive = false;
  #data;
  #calls;

  constructor(data, addFunctions) {
    this.#data = data;
    this.#calls = new Calls(data.timeline);
    addFunctions(data);
  }

  async summary() {
    return this.#data;
  }
  async latency() {
    return this.#data;
  }
  async whole() {
    return this.#data;
  }
  async calls() {
    return this.#calls;
  }
  async profile() {
    return null;
  }
  async instructions() {
    return null;
  }
  async source() {
    return null;
  }

  async density(ids, span) {
    const calls = this.#calls,
      wanted = new Set(ids),
      step = Math.max(1, span / 1024),
      counts = new Array(1025).fill(0);
    for (let i = 0; i < calls.count; i++)
      if (wanted.has(calls.function[i])) counts[Math.floor(calls.start[i] / step)]++;
    return { start: 0, step, counts };
  }

  /** The first call of these functions after `cursor`, or with a step of -1, the last before it. */
  async find(ids, cursor, step) {
    const calls = this.#calls,
      wanted = new Set(ids),
      found = [];
    for (let i = 0; i < calls.count; i++) if (wanted.has(calls.function[i])) found.push(i);
    found.sort((a, b) => calls.start[a] - calls.start[b] || compareCalls(calls.call(a), calls.call(b)));
    const isPast = place => Math.sign(compareCalls(calls.call(found[place]), cursor)) >= (step > 0 ? 1 : 0);
    const place = (bisect(0, found.length, isPast) - (step < 0) + found.length) % found.length;
    return { call: calls.call(found[place]), number: place + 1, count: found.length };
  }
}

class ServerSource {
  isLive = true;
  #addFunctions;
  #known = 0; // functions; an answer names only the later ones

  constructor(addFunctions) {
    this.#addFunctions = addFunctions;
  }

  /** The server stops working on a question when `signal` closes its connection. */
  async #ask(question, parameters = {}, signal = null) {
    const pairs = Object.entries({ ...parameters, known: this.#known }).filter(([, value]) => value != null);
    const response = await fetch(`${question}?${pairs.map(pair => pair.join('=')).join('&')}`, { signal });
    if (!response.ok) throw new Error(await response.text());
    const answer = await response.json();
    this.#known = this.#addFunctions(answer);
    return answer;
  }

  #span({ from, to }) {
    return { from: Math.max(0, Math.floor(from)), to: Math.ceil(to) };
  }

  /** Rising ids as ranges: the gap before each, and its length. */
  #set(ids) {
    const numbers = [];
    ids.forEach((id, i) => {
      if (id === ids[i - 1] + 1) numbers[numbers.length - 1]++;
      else numbers.push(id - (i ? ids[i - 1] + 1 : 0), 1);
    });
    return numbers;
  }

  summary() {
    return this.#ask('summary');
  }

  latency() {
    return this.#ask('latency');
  }

  whole() {
    return this.#ask('whole');
  }

  /** `lanes` has a thread, its first depth and a number of depths for each thread that is wanted. */
  async calls(span, width, lanes, signal) {
    const parameters = { ...this.#span(span), width: Math.round(width), lanes: lanes?.flat() };
    return new Calls((await this.#ask('calls', parameters, signal)).timeline);
  }

  profile(scope, signal) {
    return this.#ask('profile', { ...this.#span(scope), threads: scope.threads }, signal);
  }

  instructions(span, thread, signal) {
    return this.#ask('instructions', { ...this.#span(span), thread }, signal);
  }

  source(id, signal) {
    return this.#ask('source', { function: id }, signal);
  }

  density(ids, span, signal) {
    return this.#ask('density', { functions: this.#set(ids) }, signal);
  }

  find(ids, { start, end, thread, depth, twin = 0 }, step, signal) {
    const cursor =
      thread < 0
        ? { at: Math.max(0, Math.ceil(start)) }
        : { at: start, thread, depth, twin: start === end ? twin : null };
    return this.#ask('find', { functions: this.#set(ids), ...cursor, backward: Number(step < 0) }, signal);
  }
}

/** Runs one task at a time: a new one cancels the one before. */
class Latest {
  #controller = null;
  #onFailure;

  /** The page is busy while any task runs. */
  static #running = 0;

  constructor(onFailure) {
    this.#onFailure = onFailure;
  }

  cancel() {
    this.#controller?.abort();
  }

  async run(task, delay = 0) {
    this.cancel();
    const { signal } = (this.#controller = new AbortController());
    document.body.ariaBusy = ++Latest.#running > 0;
    try {
      if (delay) await sleep(delay);
      signal.throwIfAborted();
      await task(signal);
    } catch (error) {
      if (!signal.aborted) this.#onFailure(error);
    } finally {
      document.body.ariaBusy = --Latest.#running > 0;
    }
  }
}
