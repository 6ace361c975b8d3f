// What the views show, and what the user has chosen.

const NARROWEST_SPAN = 0.5;
const LAST_CALLS = 8;
const POLL_MS = 250;
const REFRESH_MS = 1500;
const SCOPE_DELAY_MS = 120; // a zoom that goes on does not start to count at each step
const SCOPE_COLUMNS = 2000; // of the sample from which a scope is estimated
const MOST_UNASKED_INSTRUCTIONS = 2e9; // to count exactly without a click

const PROGRAM_HUE = 30;
const LIBC_HUE = 205;
const LIBRARY_HUES = [135, 275, 172, 330, 85, 238];

function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1) >>> 0;
  return hash;
}

/** A function has a shade of its module's hue: orange for a program, blue for libc, others for the rest. */
function colourOf(name, module) {
  const isProgram = !/\.so\b|^\[/.test(module),
    hash = hashOf(name);
  const libraryHue = /^libc[.-]/.test(module) ? LIBC_HUE : LIBRARY_HUES[hashOf(module) % LIBRARY_HUES.length];
  const hue = (isProgram ? PROGRAM_HUE : libraryHue) + ((hash >>> 24) % 40) - 20;
  return `hsl(${hue} ${isProgram ? 90 : 58}% ${68 + ((hash >>> 16) % 12)}%)`;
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

const threadTitle = ({ name, tid }) => [name ?? 'thread', tid >= 0 ? tid : ''].join(' ').trim();

/** The views hear of changes through on(): summary, progress, view, calls, selection, search, profile, theme and failure. */
class Report extends EventTarget {
  functions = [];
  from = 0; // the span in view
  to = 1;
  span = 1; // of the whole recording
  selected = null; // a function
  call = null; // the selected one
  chosenThreads = null; // or all
  query = '';
  pattern = null;
  matches = null; // by function, while there is a search
  wholeProfiles = null; // by weight, once the recording has been read
  latencies = null;
  lastCalls = []; // before a crash
  scope = {}; // what `profile` counts
  isCounting = false;
  countProgress = 0;
  instructionCount = 0; // about as many as the scope has, unless that is the whole run
  #profiles = null; // makes the scope's profile for a weight
  #polls = 0;
  #scopeTask = this.task();

  /** Gives the number of functions that are known after it. */
  addFunctions({ functions, modules }) {
    functions.name.forEach((name, i) => {
      const id = functions.first + i,
        path = modules[functions.module[i]],
        module = baseName(path);
      this.functions[id] ??= { id, name, path, module, colour: colourOf(name, module) };
      if (this.matches) this.matches[id] = this.#isMatch(this.functions[id]);
    });
    return this.functions.length;
  }

  /** Takes the first summary. Then follow() takes the rest. */
  async open(source) {
    this.source = source;
    this.#takeSummary(await source.summary());
    this.weight = this.weights[0];
    this.profile = new Profile(this.weight, { tree: columnsOf({ children: new Map() }) }, [], 'estimated');
    this.on('view selection', () => this.#rescope());
  }

  async follow() {
    for (let shownAt = 0; !this.summary.done;) {
      const summary = await this.#poll(),
        now = performance.now();
      // Drawing takes processor time from the reading, so the longer that lasts, the less often it is done.
      if (!summary.done && now - shownAt < Math.min(REFRESH_MS, now / 5)) continue;
      shownAt = now;
      this.#takeSummary(summary);
      this.#rescope(true);
    }
    this.latencies = new Latencies((await this.source.latency()).latency);
    if (this.summary.crash) this.lastCalls = await this.#findLastCalls(this.summary.crash);
    this.emit('summary');
    this.#rescope(true);
  }

  /** The whole run's exact profiles come last. Until then they are estimated like those of any span. */
  async followCount() {
    for (let { summary } = this; !summary.counted; summary = await this.#poll()) {
      this.countProgress = summary.progress;
      this.emit('progress');
    }
    const whole = await this.source.whole();
    this.wholeProfiles = Object.fromEntries(
      this.weights.map(weight => [weight, new Profile(weight, weighed(whole, weight), this.functions)]),
    );
    this.emit('progress');
    if (this.scope.isWhole && !this.scope.threads) this.#rescope(true);
    else this.emit('profile');
  }

  /** Often at first, for a short recording. */
  async #poll() {
    await sleep(Math.min(POLL_MS, 20 * 1.5 ** this.#polls++));
    const summary = await this.source.summary();
    if (summary.failure) throw new Error(summary.failure);
    return summary;
  }

  /** Those that began last before a moment of a thread, in that order. */
  async #findLastCalls({ thread, at }) {
    const lanes = [[thread, 0, this.threads[thread].levels]];
    for (let length = 64; ; length *= 8) {
      const from = Math.max(0, at - length),
        calls = await this.source.calls({ from, to: at }, SCOPE_COLUMNS, lanes),
        found = calls.beginning(thread, from, at);
      if (found.length >= LAST_CALLS || !from) return found.slice(-LAST_CALLS).map(i => calls.call(i));
    }
  }

  #takeSummary(summary) {
    const wasWhole = this.isWhole;
    this.summary = summary;
    this.threads = summary.threads;
    this.weights = summary.sampled ? ['samples'] : ['instructions', ...(summary.timed ? ['time'] : [])];
    this.units = summary.timed ? TIME_UNITS : COUNT_UNITS;
    // One more, for a call that takes no time at the very end. Until all is read, room is left for the rest.
    this.span = summary.span / (summary.done ? 1 : Math.max(summary.progress, 0.02)) + 1;
    this.emit('summary');
    this.show(wasWhole ? 0 : this.from, wasWhole ? this.span : this.to);
  }

  on(changes, listener) {
    for (const change of changes.split(' ')) this.addEventListener(change, listener);
  }

  emit(change) {
    this.dispatchEvent(new Event(change));
  }

  task() {
    return new Latest(error => {
      this.failure = error;
      this.emit('failure');
    });
  }

  get isWhole() {
    return this.to - this.from >= this.span;
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, NARROWEST_SPAN), this.span);
    this.from = clamp((from + to - length) / 2, 0, this.span - length);
    this.to = this.from + length;
    this.emit('view');
  }

  select(chosen, call = this.call) {
    this.selected = chosen;
    this.call = call;
    this.emit('selection');
  }

  selectCall(call) {
    this.select(this.functions[call?.function] ?? null, call);
  }

  chooseThreads(threads) {
    this.chosenThreads = threads?.length ? threads.toSorted((a, b) => a - b) : null;
    this.emit('selection');
  }

  weigh(weight) {
    this.weight = weight;
    if (this.#profiles) this.#showProfiles(this.#profiles);
  }

  #isMatch({ name, module }) {
    return this.pattern.test(name) || this.pattern.test(module);
  }

  search(query) {
    this.query = query;
    this.pattern = patternOf(query.trim());
    this.matches = this.pattern && this.functions.map(each => this.#isMatch(each));
    this.emit('search');
  }

  /** A search hides and dims the other functions, but not while the user looks into a call. */
  get filter() {
    return this.call ? null : this.matches;
  }

  /** The ids of the functions that match the search, or else of the selected one. */
  get marked() {
    if (this.matches) return this.functions.filter(({ id }) => this.matches[id]).map(({ id }) => id);
    return this.selected ? [this.selected.id] : [];
  }

  /** A length on the timeline's axis. */
  format(length) {
    return this.summary.timed ? duration(length) : counted(Math.round(length), 'instruction', rounded);
  }

  /** In seconds on the recording's clock, as --time takes it. */
  clock(at) {
    return seconds(BigInt(this.summary.origin) + BigInt(Math.round(at)));
  }

  describeSpan({ from, to }) {
    const place = at => position(at, (to - from) / 100, to, this.units);
    return `${this.format(to - from)}, from ${place(from)} to ${place(to)}`;
  }

  describeScope(scope = this.scope) {
    const { call, threads } = scope;
    if (call) return `this call of ${this.functions[call.function].name}`;
    const span = scope.isWhole ? 'the whole run' : `the ${this.format(scope.to - scope.from)} in view`;
    if (!threads) return span;
    return `${span} of ${threads.length > 1 ? `${threads.length} threads` : threadTitle(this.threads[threads[0]])}`;
  }

  #wantedScope() {
    const { call, from, to, isWhole, chosenThreads: threads } = this;
    if (call) return { call, from: call.start, to: call.end, threads: [call.thread] };
    return { from, to, threads, isWhole };
  }

  #rescope(again = false) {
    const scope = this.#wantedScope(),
      key = JSON.stringify(scope);
    if (key === this.scopeKey && !again) return;
    this.scopeKey = key;
    this.isCounting = false;
    if (scope.isWhole && !scope.threads && this.wholeProfiles) {
      this.#scopeTask.cancel();
      this.#showProfiles(weight => this.wholeProfiles[weight], scope);
    } else {
      this.#scopeTask.run(signal => this.#count(scope, signal), scope.call || again ? 0 : SCOPE_DELAY_MS);
    }
  }

  #showProfiles(profiles, scope = this.scope) {
    this.#profiles = profiles;
    this.scope = scope;
    this.profile = profiles(this.weight);
    this.emit('profile');
  }

  /** First from the calls that the timeline would show, which is quick, and then by decoding the span. */
  async #count(scope, signal) {
    const lanes = scope.threads?.map(thread => [thread, 0, this.threads[thread].levels]);
    const calls = await this.source.calls(scope, SCOPE_COLUMNS, lanes, signal);
    signal.throwIfAborted();
    const precision = calls.isComplete ? 'exact' : calls.step ? 'estimated' : 'partial';
    const isMissing = scope.call && calls.indexOf(scope.call) === undefined;
    const treeOf = weight =>
      isMissing
        ? this.#loneCall(scope.call, weight)
        : calls.paths(scope, weight === 'instructions' ? weight : 'time');
    const profiles = weight =>
      new Profile(
        this.summary.sampled ? 'time' : weight,
        { tree: treeOf(weight) },
        this.functions,
        precision,
      );

    const isExactCall = scope.call && calls.isComplete && !isMissing;
    const first = profiles('instructions');
    this.instructionCount = first.total;
    const isComing = scope.isWhole && !scope.threads;
    this.isCounting = isComing || (this.canCount(scope) && first.total < MOST_UNASKED_INSTRUCTIONS);
    this.#showProfiles(weight => (weight === 'instructions' ? first : profiles(weight)), scope);
    if (this.isCounting && !isComing) await this.#decode(scope, signal, isExactCall && treeOf);
  }

  #loneCall({ function: id, start, end, instructions }, weight) {
    return {
      function: [id],
      depth: [0],
      self: [weight === 'instructions' ? instructions : end - start],
      calls: [1],
    };
  }

  /** A span may hold the edges of the calls beside a call, so a call's own tree is better where it is known. */
  async #decode(scope, signal, exactTreeOf = null) {
    const answer = await this.source.profile(scope, signal);
    const dataOf = weight => {
      const data = weighed(answer, weight);
      if (!scope.call) return data;
      const tree = exactTreeOf ? exactTreeOf(weight) : new Tree(data.tree).below(scope.call);
      const within = new Set(tree?.function);
      const lines = data.lines.filter(line => within.has(line.function));
      return tree ? { ...data, rows: null, tree, lines } : data;
    };
    this.isCounting = false;
    this.#showProfiles(weight => new Profile(weight, dataOf(weight), this.functions), scope);
  }

  /** Without time, a span cannot be decoded on its own. */
  canCount(scope) {
    return this.source.isLive && this.summary.done && Boolean(this.summary.timed || scope.isWhole);
  }

  countExactly() {
    this.isCounting = true;
    this.emit('profile');
    this.#scopeTask.run(signal => this.#decode(this.scope, signal));
  }
}
