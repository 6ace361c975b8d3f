// Each thread's calls over time.

const AXIS = 20;
const THREAD_HEAD = 20;
const THREAD_FOOT = 5;
const FIRST_LEVELS = 12; // of each of several threads, until it is unfolded
const NARROWEST_SPAN = 8;
const INFERRED = 1;

// In the order of enum retread_frame_flag.
const FLAG_TEXTS = [
  'Inferred: its call was not seen',
  'Entered by a tail call',
  'Entered by a signal or an interrupt',
  'Resumed after a switch of stacks',
  'Unfinished at a gap, or at the end of the trace',
  'Left by longjmp, an exception or exec',
  'Suspended by a switch of stacks',
  'Aborted with its transaction',
];

const threadTitle = ({ name, tid }) => [name ?? 'thread', tid >= 0 ? tid : ''].join(' ').trim();

class Timeline extends Chart {
  #tracks;
  #nextMarked = null; // for each call, the first one from there on that is selected or matches
  #current = -1; // the call that was last gone to

  constructor(report) {
    super(report, $('#timeline'));
    const { threads } = (this.calls = report.calls);
    this.#tracks = threads.map(thread => ({
      thread,
      levels: threads.length > 1 ? Math.min(thread.levels, FIRST_LEVELS) : thread.levels,
    }));
    this.overview = new Overview(report, this);
    report.on('selection search', () => this.#findMarked());
    this.#listen();
    this.#explain();
    this.showAll();
  }

  #listen() {
    const { canvas, report } = this;
    let dragged = false;
    canvas.addEventListener(
      'wheel',
      event => {
        const unit = event.deltaMode ? ROW : 1,
          across = event.deltaX * unit,
          down = event.deltaY * unit;
        event.preventDefault();
        showTip(event, null);
        if (event.shiftKey) this.top += down || across;
        else if (Math.abs(across) > Math.abs(down)) this.pan(across / this.width);
        else this.zoom(Math.exp(down / (event.ctrlKey ? 100 : 300)), event.offsetX / this.width);
      },
      { passive: false },
    );
    canvas.addEventListener('pointerdown', down => {
      const { from, to, top } = this;
      dragged = false;
      drag(down, event => {
        const shift = ((down.clientX - event.clientX) / this.width) * (to - from);
        dragged = true;
        this.show(from + shift, to + shift);
        this.top = top + down.clientY - event.clientY;
      });
    });
    canvas.addEventListener('click', event => {
      if (dragged) return;
      const hit = this.hitBy(event);
      this.#current = hit?.call ?? -1;
      if (hit?.track) this.#fold(hit.track);
      else report.select(report.functions[this.calls.function[hit?.call]] ?? null);
    });
    canvas.addEventListener('dblclick', event => {
      const call = this.hitBy(event)?.call;
      if (call !== undefined) this.#showCall(call);
    });
    $('#zoom-in').onclick = () => this.zoom(0.5);
    $('#zoom-out').onclick = () => this.zoom(2);
    $('#zoom-all').onclick = () => this.showAll();
  }

  #explain() {
    const { calls } = this,
      { least, call_count: all, markers, marker_count: allMarkers } = calls.data;
    const { sampled } = this.report,
      length = calls.format(least) + (calls.timed ? '' : ' instructions');
    $('#timeline-note').textContent = [
      sampled && 'A span is a run of samples that share a frame, not a call.',
      !calls.timed && 'The trace has no time: the axis counts each thread’s instructions.',
      calls.count < all &&
        `Shows ${rounded(calls.count)} of ${counted(all, sampled ? 'span' : 'call', rounded)}: ` +
          `all of ${length} or more${sampled ? '' : ', and the last ones'}. ` +
          'A report with --time, --tid or --max-calls has the rest.',
      markers.length < allMarkers &&
        `Shows the first ${exact(markers.length)} of ${exact(allMarkers)} markers.`,
    ]
      .filter(line => line)
      .join(' ');
  }

  show(from, to) {
    const { calls } = this,
      span = Math.min(Math.max(to - from, NARROWEST_SPAN), calls.span);
    this.from = clamp((from + to - span) / 2, 0, calls.span - span);
    this.to = this.from + span;
    const whole = span >= calls.span,
      place = at => position(at, span / 100, this.to, calls.units);
    const length = calls.format(span) + (calls.timed ? '' : ' instructions');
    $('#range').textContent = whole
      ? `all ${length}`
      : `${length}, from ${place(this.from)} to ${place(this.to)}`;
    $('#range').title = calls.timed ? `--time ${calls.clock(this.from)},${calls.clock(this.to)}` : '';
    $('#zoom-all').disabled = $('#zoom-out').disabled = whole;
    this.redraw();
  }

  showAll() {
    this.show(0, this.calls.span);
  }

  /** The place `anchor` of the way across stays where it is. */
  zoom(factor, anchor = 0.5) {
    const span = this.to - this.from,
      wanted = Math.max(span * factor, NARROWEST_SPAN);
    const from = this.from + (span - wanted) * anchor;
    this.show(from, from + wanted);
  }

  pan(share) {
    const shift = (this.to - this.from) * share;
    this.show(this.from + shift, this.to + shift);
  }

  #showCall(call) {
    const start = this.calls.start[call],
      end = this.calls.end[call],
      margin = (end - start) / 12;
    this.show(start - margin, end + margin);
  }

  #scrollTo(thread, depth) {
    const track = this.#tracks.find(each => each.thread === thread);
    track.levels = Math.max(track.levels, Math.min(thread.levels, depth + FIRST_LEVELS));
    this.#layOut();
    const y = track.top + THREAD_HEAD + depth * ROW;
    if (y < this.top + AXIS + THREAD_HEAD || y > this.top + this.height / 2)
      this.top = y - AXIS - THREAD_HEAD - Math.min(depth, 3) * ROW;
  }

  goToCall(call) {
    const { thread, depth } = this.calls.about(call);
    this.#current = call;
    this.#showCall(call);
    this.#scrollTo(thread, depth);
    this.report.select(this.report.functions[this.calls.function[call]]);
  }

  goToMarker({ at, thread }) {
    const half = Math.min(this.to - this.from, this.calls.span / 20) / 2;
    this.show(at - half, at + half);
    this.#scrollTo(this.calls.threads[thread], 0);
  }

  /** Goes to the next matching call by time, or with a step of -1, to the one before. */
  goToMatch(step) {
    const { calls } = this,
      { matches } = this.report;
    const found = calls.where(id => matches?.[id]).sort((a, b) => calls.start[a] - calls.start[b] || a - b);
    const at = found.indexOf(this.#current);
    if (found.length) this.goToCall(found.at((at < 0 && step < 0 ? -1 : at + step) % found.length));
  }

  #fold(track) {
    track.levels = track.levels < track.thread.levels ? track.thread.levels : 1;
    this.#layOut();
    this.top = Math.min(this.top, track.top - AXIS);
    this.redraw();
  }

  #findMarked() {
    const { calls } = this,
      { matches, selected } = this.report;
    const next = (this.#nextMarked =
      matches || selected ? new Uint32Array(calls.count + 1).fill(calls.count) : null);
    for (let call = next ? calls.count : 0; call--;) {
      const id = calls.function[call];
      next[call] = matches?.[id] || id === selected?.id ? call : next[call + 1];
    }
  }

  #layOut() {
    let y = AXIS;
    for (const track of this.#tracks) {
      track.top = y;
      y = track.bottom = y + THREAD_HEAD + track.levels * ROW + THREAD_FOOT;
    }
    this.contentHeight = y;
  }

  #x(at) {
    return ((at - this.from) / (this.to - this.from)) * this.width;
  }

  /** A thread's name stays in view while any of its calls are. */
  #headOf(track, top) {
    return clamp(AXIS, track.top - top, track.bottom - top - THREAD_HEAD);
  }

  draw() {
    this.#layOut();
    const { top, height, calls } = this,
      ticks = this.#ticks();
    this.pen.fillStyle = theme.band;
    for (const { x } of ticks) this.pen.fillRect(x, 0, 1, height);
    for (const track of this.#tracks) {
      if (track.bottom < top || track.top > top + height) continue;
      const first = track.top + THREAD_HEAD - top,
        end = Math.min(track.levels, (height - first) / ROW);
      for (let depth = Math.max(0, Math.floor(-first / ROW)); depth < end; depth++)
        this.#drawLane(track.thread.firstLane + depth, first + depth * ROW);
      this.#drawHead(track, this.#headOf(track, top), track.bottom - top);
    }
    this.#drawAxis(ticks);
    this.overview.draw();
    if (!calls.count) this.drawEmpty('There are no calls to show.');
  }

  /** Of the calls within one pixel it draws one, so the work depends on the width alone. */
  #drawLane(lane, y) {
    const { calls, width, from, to } = this,
      { start, end } = calls,
      { functions } = this.report;
    const last = calls.laneStarts[lane + 1],
      pixel = (to - from) / width,
      scale = 1 / pixel;
    let call = bisect(calls.laneStarts[lane], last, each => end[each] >= from);
    while (call < last && start[call] <= to) {
      const left = Math.max(0, (start[call] - from) * scale),
        right = Math.min(width + 1, (end[call] - from) * scale);
      if (right - left >= 1) {
        const inferred = calls.data.flags[calls.source[call]] & INFERRED;
        this.drawBar(functions[calls.function[call]], left, right, y, inferred ? 0.6 : 1);
        if (call === this.#current) this.#outline(left, right, y);
        call++;
        continue;
      }
      const x = Math.floor(left),
        edge = from + (x + 1) * pixel;
      const next = bisect(call + 1, last, each => end[each] > edge);
      const marked = this.#nextMarked?.[call] < next;
      this.drawBar(
        functions[calls.function[marked ? this.#nextMarked[call] : call]],
        x,
        x + 1,
        y,
        marked ? 1 : 0.7,
      );
      call = next;
    }
  }

  #outline(left, right, y) {
    this.pen.strokeStyle = theme.ink;
    this.pen.strokeRect(left + 0.5, y + 0.5, Math.max(1, right - left - 2), ROW - 2);
  }

  #drawHead({ thread, levels }, y, bottom) {
    const { pen, width } = this,
      folded = thread.levels - levels;
    pen.fillStyle = theme.band;
    pen.fillRect(0, y, width, THREAD_HEAD - 2);
    let drawn = NaN;
    for (const { kind, at } of thread.markers) {
      const x = Math.round(this.#x(at));
      if (x === drawn || x < 0 || x > width) continue;
      drawn = x;
      pen.fillStyle = kind === 'gap' ? theme.alarm : theme.accent;
      pen.fill(new Path2D(`M${x - 4} ${y + THREAD_HEAD - 8}h9l-4.5 7z`));
      if (kind !== 'ptwrite') pen.fillRect(x, y + THREAD_HEAD - 2, 1, bottom - y - THREAD_HEAD);
    }
    pen.fillStyle = theme.ink;
    pen.fill(new Path2D(folded ? `M8 ${y + 5}v8l6 -4z` : `M6 ${y + 6}h8l-4 6z`));
    this.drawLabel(
      threadTitle(thread) + (folded ? `  (${counted(folded, 'more level')})` : ''),
      20,
      y,
      width,
    );
  }

  #ticks() {
    const { from, to, calls } = this,
      ticks = [];
    const least = Math.max(1, ((to - from) * 110) / this.width),
      power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find(factor => power * factor >= least);
    for (let i = Math.ceil(from / step); i * step <= to && ticks.length < this.width; i++)
      ticks.push({ x: Math.round(this.#x(i * step)), label: position(i * step, step, to, calls.units) });
    return ticks;
  }

  #drawAxis(ticks) {
    const { pen } = this;
    pen.fillStyle = theme.panel;
    pen.fillRect(0, 0, this.width, AXIS);
    for (const { x, label } of ticks) {
      pen.fillStyle = theme.rule;
      pen.fillRect(x, 4, 1, AXIS - 4);
      pen.fillStyle = theme.faint;
      if (x + 5 + pen.measureText(label).width < this.width) pen.fillText(label, x + 5, AXIS / 2 + 1);
    }
  }

  hitAt(x, y) {
    const { calls, top } = this,
      track = y >= AXIS && this.#tracks.find(each => each.bottom > y + top);
    if (!track) return null;
    if (y < this.#headOf(track, top) + THREAD_HEAD) {
      const marker = track.thread.markers.find(({ at }) => Math.abs(this.#x(at) - x) < 5);
      return marker ? { marker } : { track };
    }
    const depth = Math.floor((y + top - track.top - THREAD_HEAD) / ROW),
      lane = track.thread.firstLane + depth;
    if (depth >= track.levels) return null;
    const last = calls.laneStarts[lane + 1];
    for (const slack of [0, 2]) {
      const call = bisect(calls.laneStarts[lane], last, each => this.#x(calls.end[each]) >= x - slack);
      if (call < last && this.#x(calls.start[call]) <= x + slack) return { call };
    }
    return null;
  }

  describe({ call, marker, track }) {
    const { calls, report } = this;
    const moment = at =>
      faint(
        calls.timed
          ? `at ${position(at, 1, at, calls.units)}; clock ${calls.clock(at)}`
          : `after ${counted(at, 'instruction')}`,
      );
    if (track) return [threadTitle(track.thread), track.thread.pid >= 0 && `process ${track.thread.pid}`];
    if (marker) return [[marker.kind, marker.text].filter(word => word).join(': '), moment(marker.at)];

    const shown = report.functions[calls.function[call]],
      about = calls.about(call);
    const costs = [
      calls.timed && duration(about.duration) + (report.data.emulated ? ' (emulated)' : ''),
      !report.sampled && counted(about.instructions, 'instruction'),
    ];
    return [
      shown.name,
      faint(`${shown.module}, depth ${exact(about.depth)}`),
      costs.filter(cost => cost).join(', '),
      moment(calls.start[call]),
      ...FLAG_TEXTS.filter((text, bit) => (about.flags >> bit) & 1),
      about.omitted &&
        `${counted(about.omitted, 'short call')} within it ${about.omitted > 1 ? 'are' : 'is'} left out`,
    ];
  }
}
