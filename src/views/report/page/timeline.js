// The timeline's mouse and keys, and fetching the calls that are in view.

const PATIENCE_MS = 100; // a younger request may still help while the view moves, so it is left to finish
const SPARE_DEPTHS = 24; // fetched above and below those in view
const BASE_DEPTHS = 64;
const BASE_THREADS = 100;

class Timeline extends TimelineChart {
  #fetching = this.report.task();
  #fetchingBase = this.report.task();
  #finding = this.report.task();
  #asked = ''; // the last request
  #askedAt = -Infinity; // when, while it is under way

  constructor(report) {
    super(report, $('#timeline .chart'));
    this.overview = new Overview(report, this);
    report.on('view', () => this.#showRange());
    // The server need not wait for the next frame, only for the rest of the action, which may also scroll.
    report.on('view', () => this.pen && queueMicrotask(() => this.#fetch()));
    report.on('summary', () => this.#fetchBase());
    this.#listenToPointer();
    this.#listenToKeys();
    this.#showRange();
    this.#fetchBase();
  }

  draw() {
    super.draw();
    this.overview.draw();
    performance.clearMarks('drawn');
    performance.mark('drawn', { detail: { from: this.calls.from } }); // for the benchmark
    this.#fetch();
  }

  #fetchBase() {
    const { report } = this;
    const lanes = report.threads.slice(0, BASE_THREADS).map((thread, index) => [index, 0, BASE_DEPTHS]);
    this.#fetchingBase.run(async signal => {
      const base = await report.source.calls({ from: 0, to: report.span }, 600, lanes, signal);
      if (this.calls === this.base) this.#take(base);
      this.base = base;
      this.redraw();
    });
  }

  #fetch() {
    const { report, tracks, top, height } = this,
      { from, to, source, summary } = report;
    if (!source.isLive) return;
    const lanes = tracks.between(top - height / 2, top + 1.5 * height).map(track => {
      const [first, end] = tracks.depthsBetween(track, top, top + height).map(depth => depth - (depth % 8));
      const least = Math.max(0, first - SPARE_DEPTHS);
      return [track.index, least, end + SPARE_DEPTHS - least];
    });
    const request = JSON.stringify([from, to, this.width, lanes, summary.progress, summary.done]);
    if (request === this.#asked || performance.now() - this.#askedAt < PATIENCE_MS) return;
    this.#asked = request;
    this.#askedAt = performance.now();
    setTimeout(() => this.#fetch(), PATIENCE_MS + 1);
    this.#fetching.run(async signal => {
      this.#take(await source.calls({ from, to }, this.width, lanes, signal));
      this.#askedAt = -Infinity;
      this.redraw();
    });
  }

  #take(calls) {
    this.calls = calls;
    this.#explain();
    this.report.emit('calls');
  }

  #explain() {
    const { calls, report } = this,
      { sampled, timed, call_count: all } = report.summary;
    $('#timeline-note').textContent = sentences(
      sampled && 'A bar is a run of samples that share a frame, not a call.',
      !timed && report.threads.length && 'The trace has no time: the axis counts each thread’s instructions.',
      calls.least &&
        `Has ${rounded(calls.count)} of ${counted(all, sampled ? 'bar' : 'call', rounded)}: ` +
          `all of ${report.format(calls.least)} or more${sampled ? '.' : ', and the last ones. “retread view” has them all.'}`,
    );
  }

  #showRange() {
    const { report } = this,
      { from, to, isWhole, summary } = report;
    $('#range').textContent = isWhole ? `all ${report.format(summary.span)}` : report.describeSpan(report);
    $('#range').title = summary.timed ? `--time ${report.clock(from)},${report.clock(to)}` : '';
    $('#zoom-all').disabled = $('#zoom-out').disabled = isWhole;
    this.redraw();
  }

  #listenToPointer() {
    const { canvas, report } = this;
    let dragged = false;
    canvas.addEventListener('wheel', event => this.#onWheel(event), { passive: false });
    canvas.addEventListener('pointerdown', down => {
      const { from, to } = report,
        { top } = this;
      dragged = false;
      drag(down, event => {
        const shift = ((down.clientX - event.clientX) / this.width) * (to - from);
        dragged = true;
        report.show(from + shift, to + shift);
        this.top = top + down.clientY - event.clientY;
      });
    });
    canvas.addEventListener('click', event => {
      if (dragged) return;
      const hit = this.hitBy(event);
      this.currentTrack = hit?.track ?? this.tracks.list[hit?.call?.thread] ?? this.currentTrack;
      if (hit?.isChooser) this.#choose(hit.track);
      else if (hit?.track) this.#fold(hit.track);
      else report.selectCall(hit?.call ?? null);
    });
    canvas.addEventListener('dblclick', event => {
      const call = this.hitBy(event)?.call;
      if (call) this.goToCall(call);
    });
    $('#zoom-in').onclick = () => this.zoom(0.5);
    $('#zoom-out').onclick = () => this.zoom(2);
    $('#zoom-all').onclick = () => report.show(0, report.span);
  }

  #onWheel(event) {
    const unit = event.deltaMode ? ROW : 1,
      across = event.deltaX * unit,
      down = event.deltaY * unit;
    event.preventDefault();
    showTip(event, null);
    if (event.shiftKey) this.top += down || across;
    else if (Math.abs(across) > Math.abs(down)) this.pan(across / this.width);
    else this.zoom(Math.exp(down / (event.ctrlKey ? 100 : 300)), event.offsetX / this.width);
  }

  #listenToKeys() {
    const { report } = this,
      current = () => (this.currentTrack ??= this.tracks.list[report.call?.thread ?? 0]);
    const move = next => () => {
      const track = current(),
        isOwn = track && report.call?.thread === track.index;
      this.#pick(isOwn ? next(report.call) : track && this.#middleCall(track));
    };
    const toThread = step => () => {
      const track = this.tracks.list[current()?.index + step];
      if (!track) return;
      this.currentTrack = track;
      this.#scrollTo(track, track.first);
      announce(threadTitle(track.thread));
      if (report.call) report.selectCall(this.#middleCall(track));
      this.redraw();
    };
    onKeys(this.scroller, {
      arrowleft: move(call => this.calls.neighbour(call, -1) ?? this.pan(-0.5)),
      arrowright: move(call => this.calls.neighbour(call, 1) ?? this.pan(0.5)),
      arrowup: move(call => this.calls.caller(call)),
      arrowdown: move(call => this.calls.longestCallee(call)),
      pageup: toThread(-1),
      pagedown: toThread(1),
      enter: () => report.call && this.goToCall(report.call),
      f: () => current() && this.#fold(current()),
      ' ': () => current() && this.#fold(current()),
      t: () => current() && this.#choose(current()),
    });
  }

  /** Where the keys start: the innermost call in the middle of the view that is easy to see. */
  #middleCall({ index, thread }) {
    const { calls } = this,
      [from, to] = [Math.max(this.report.from, thread.start), Math.min(this.report.to, thread.end)];
    const middle = (from + to) / 2;
    return calls.call(calls.innermostAt(index, middle, (to - from) / 2) ?? calls.innermostAt(index, middle));
  }

  /** Selects a call, and moves no more than is needed to show it. */
  #pick(call) {
    const { report } = this,
      length = report.to - report.from;
    if (!call) return;
    if (call.start > report.to - length / 50)
      report.show(call.start - 0.7 * length, call.start + 0.3 * length);
    if (call.end < report.from + length / 50) report.show(call.end - 0.3 * length, call.end + 0.7 * length);
    this.reveal(call);
    report.selectCall(call);
    announce(`${report.selected.name}, ${describeCost(report, call)}`);
  }

  #fold(track) {
    this.tracks.toggle(track);
    this.layOut();
    this.top = Math.min(this.top, track.top - AXIS);
    announce(`${threadTitle(track.thread)}: ${track.state}`);
    this.redraw();
  }

  #choose({ index }) {
    const chosen = this.report.chosenThreads ?? [];
    this.report.select(this.report.selected, null);
    this.report.chooseThreads(
      chosen.includes(index) ? chosen.filter(each => each !== index) : [...chosen, index],
    );
  }

  /** The place `anchor` of the way across stays where it is. */
  zoom(factor, anchor = this.#selectionAnchor()) {
    const { report } = this,
      length = report.to - report.from,
      wanted = Math.max(length * factor, NARROWEST_SPAN);
    const from = report.from + (length - wanted) * anchor;
    report.show(from, from + wanted);
  }

  #selectionAnchor() {
    const { call } = this.report,
      anchor = call && this.x((call.start + call.end) / 2) / this.width;
    return anchor > 0 && anchor <= 1 ? anchor : 0.5;
  }

  pan(share) {
    const { report } = this,
      shift = (report.to - report.from) * share;
    report.show(report.from + shift, report.to + shift);
  }

  #scrollTo(track, depth, rowsBelow = 1) {
    this.layOut();
    const y = this.tracks.yOf(track, depth);
    if (y < this.top + AXIS + THREAD_HEAD || y + rowsBelow * ROW > this.top + this.height)
      this.top = y - AXIS - THREAD_HEAD - Math.min(depth - track.first, 3) * ROW;
  }

  /** Unfolds and scrolls until a call's lane is in view. */
  reveal({ thread, depth }, rowsBelow = 1) {
    this.layOut();
    const track = (this.currentTrack = this.tracks.list[thread]),
      deepest = Math.min(depth + rowsBelow, track.thread.levels) - 1;
    if (![depth, deepest].every(each => this.tracks.shows(track, each))) this.tracks.set(track, 'open');
    this.#scrollTo(track, depth, deepest - depth + 1);
    this.redraw();
  }

  goToSpan(start, end) {
    const margin = (end - start) / 12;
    this.report.show(start - margin, end + margin);
  }

  goToCall(call) {
    this.goToSpan(call.start, Math.max(call.end, call.start + 1));
    this.reveal(call, 4);
    this.report.selectCall(call);
  }

  goToMoment(thread, at) {
    const { report } = this,
      half = Math.min(report.to - report.from, report.span / 20) / 2;
    report.show(at - half, at + half);
    this.showThread(thread);
  }

  showThread(thread) {
    this.#scrollTo(this.tracks.list[thread], this.tracks.list[thread].first);
  }

  /** Shows the last few calls before the signal, and selects the very last. */
  goToCrash() {
    const { report } = this,
      { at, thread } = report.summary.crash,
      last = report.lastCalls,
      start = Math.min(at, ...last.slice(-4).map(call => call.start));
    // The signal may come long after the last call, as the kernel and the recorder take their time.
    const end = Math.max(start, ...last.map(call => call.end));
    this.goToSpan(start, Math.min(at, end + (last.length ? (end - start) / 4 : Infinity)) + 1);
    if (last.length) this.reveal(last.at(-1));
    else this.showThread(thread);
    report.select(report.functions[last.at(-1)?.function] ?? null, last.at(-1) ?? null);
  }

  /**
   * Goes to the next call of the marked functions, or with a step of -1, to the one before. It starts from
   * the selected call if that is one of them, and else from the span in view. `tell` gets what was found.
   */
  goToMatch(step, tell) {
    const { report } = this,
      { marked, call, latencies } = report;
    const isOnMatch = marked.includes(call?.function) && call.end >= report.from && call.start <= report.to;
    const cursor = isOnMatch ? call : { start: step > 0 ? report.from : report.to, thread: -1, depth: 0 };
    if (!marked.length) return tell('no function matches');
    if (!latencies) return tell('wait until the recording has been read');
    this.#finding.run(async signal => {
      const found = await report.source.find(marked, cursor, step, signal);
      const rows = report.source.isLive ? new Map() : report.wholeProfiles[report.weight].rows;
      const missing = marked.reduce((sum, id) => sum + (rows.get(id)?.calls ?? 0), -found.count);
      const longest = marked
        .flatMap(id => latencies.longestCalls(id))
        .sort((a, b) => b.duration - a.duration);
      if (found.call ?? longest[0]) this.goToCall(found.call ?? longest[0]);
      if (found.call)
        tell(
          `${exact(found.number)} of ${exact(found.count)}` +
            (missing > 0 ? `; ${exact(missing)} more are too short for this report` : ''),
        );
      else if (longest[0])
        tell(`the longest of ${counted(Math.max(1, missing), 'call')}, all too short for this report`);
      else tell('no call was seen');
    });
  }
}
