// Draws each thread's calls over time, and says what is under the pointer.

const NARROWEST_BUSY_BAR = 40; // a folded thread shows its innermost calls that are at least this wide
const NARROWEST_ARROW_WAIT = 12;
const CHOOSER = 26; // the width of the box at the end of a thread's head
const INFERRED = 1;
const RESUMED = 8;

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
const flagTexts = flags => FLAG_TEXTS.filter((text, bit) => (flags >> bit) & 1);

class TimelineChart extends Chart {
  tracks = new Tracks();
  base = new Calls(NO_CALLS); // of the whole run, which stands in where `calls` does not reach
  calls = this.base;
  currentTrack = null; // for the keys

  x(at) {
    return ((at - this.report.from) / (this.report.to - this.report.from)) * this.width;
  }

  timeAt(x) {
    return this.report.from + (x / this.width) * (this.report.to - this.report.from);
  }

  layOut() {
    this.tracks.update(this.report.threads, this.height, this.base);
    this.contentHeight = this.tracks.height;
  }

  /** A thread's name stays in view while any of its calls are. */
  #headOf(track) {
    return clamp(AXIS, track.top - this.top, track.bottom - this.top - THREAD_HEAD);
  }

  draw() {
    this.layOut();
    const { top, height, pen, calls, base, width } = this,
      ticks = this.#ticks(),
      tracks = this.tracks.between(top, top + height);
    pen.fillStyle = theme.band;
    for (const { x } of ticks) pen.fillRect(x, 0, 1, height);

    const [left, right] =
      calls === base ? [0, width] : [calls.from, calls.to].map(at => clamp(this.x(at), 0, width));
    for (const [part, from, to] of [
      [base, 0, left],
      [calls, left, right],
      [base, right, width],
    ]) {
      if (to - from < 1) continue;
      pen.save();
      pen.clip(new Path2D(`M${from} 0H${to}V${height}H${from}z`));
      for (const track of tracks) this.#drawTrack(part, track, from, to);
      pen.restore();
    }
    this.#drawSelectedCall();
    for (const track of tracks) this.#drawHead(track);
    for (const wait of calls.waits) this.#drawWaker(wait);
    this.#drawUnread();
    this.#drawCrash();
    this.#drawAxis(ticks);
    if (!this.report.threads.length && this.report.summary.done) this.drawEmpty(whyEmpty(this.report));
  }

  #drawTrack(calls, track, left, right) {
    const { top, height, tracks } = this,
      [first, end] = tracks.depthsBetween(track, top, top + height);
    if (track.state === 'folded') this.#drawFolded(calls, track, left, right);
    else
      for (let depth = first; depth < end; depth++)
        this.#drawLane(calls, calls.lane(track.index, depth), tracks.yOf(track, depth) - top, left, right);

    // While a thread waits, its calls are paler. While the recorder holds it, they are also striped.
    const pauses = (calls.markersOf.get(track.index) ?? []).filter(
      ({ held, at, last }) => held > (last - at) / 2,
    );
    for (const { start, end, at, last, held } of [...(calls.waitsOf.get(track.index) ?? []), ...pauses]) {
      const [from, to] = [start ?? at, end ?? last].map(time => clamp(this.x(time), 0, this.width));
      if (to - from < 2) continue;
      const area = [from, track.top + THREAD_HEAD - top, to - from, track.rows * ROW];
      this.pen.globalAlpha = held ? 0.5 : 0.35;
      this.pen.fillStyle = theme.panel;
      this.pen.fillRect(...area);
      this.pen.fillStyle = theme.stripes;
      if (held) this.pen.fillRect(...area);
      this.pen.globalAlpha = 1;
    }
  }

  /** Of the calls within one pixel it draws one, so the work depends on the width alone. */
  #drawLane(calls, lane, y, leftmost, rightmost) {
    const { left: start, right: end } = calls,
      { functions, matches, selected } = this.report,
      until = this.timeAt(rightmost);
    const isMarked = i => matches?.[calls.function[i]] || calls.function[i] === selected?.id;
    for (let place = calls.seek(lane, this.timeAt(leftmost)); start[lane[place]] <= until;) {
      const i = lane[place],
        left = Math.max(0, this.x(start[i])),
        right = Math.min(this.width + 1, this.x(end[i]));
      if (right - left >= 1) {
        this.drawBar(functions[calls.function[i]], left, right, y, calls.flags[i] & INFERRED ? 0.6 : 1);
        place++;
        continue;
      }
      const x = Math.floor(left),
        edge = this.timeAt(x + 1);
      const next = bisect(place + 1, lane.length, each => end[lane[each]] > edge);
      const marked = matches || selected ? lane.subarray(place, next).find(isMarked) : undefined;
      const pixels = clamp(Math.round(calls.step / (edge - this.timeAt(x))), 1, 3);
      this.drawBar(functions[calls.function[marked ?? i]], x, x + pixels, y, marked === undefined ? 0.75 : 1);
      place = next;
    }
  }

  #busyAt(calls, track, x) {
    const time = this.timeAt(x + 0.5),
      least = this.timeAt(NARROWEST_BUSY_BAR) - this.timeAt(0);
    return calls.innermostAt(track.index, time, least) ?? calls.innermostAt(track.index, time);
  }

  #drawFolded(calls, track, left, right) {
    const y = track.top + THREAD_HEAD - this.top,
      functionAt = x => calls.function[this.#busyAt(calls, track, x)];
    for (let x = Math.floor(left), end; x < right; x = end) {
      const id = functionAt(x);
      for (end = x + 1; end < right && functionAt(end) === id;) end++;
      if (id !== undefined) this.drawBar(this.report.functions[id], x, end, y);
    }
  }

  /** It is drawn even if the calls around it are left out. */
  #drawSelectedCall() {
    const { call, functions } = this.report,
      track = this.tracks.list[call?.thread];
    if (!track || !this.tracks.shows(track, call.depth)) return;
    const y = this.tracks.yOf(track, call.depth) - this.top,
      [from, to] = this.calls.extent(call).map(at => this.x(at)),
      left = Math.max(-2, from),
      right = clamp(to, left + 4, this.width + 4);
    if (to < 0 || from > this.width) return;
    this.drawBar(functions[call.function], Math.max(0, left), right, y);
    this.drawFrame(left, right, y, theme.ink);
  }

  #drawHead(track) {
    const { pen, width, report } = this,
      y = this.#headOf(track),
      isCurrent = track === this.currentTrack && this.scroller.matches(':focus-visible');
    pen.fillStyle = isCurrent ? theme.dimmed : theme.band;
    pen.fillRect(0, y, width, THREAD_HEAD - 1);
    for (const wait of this.calls.waitsOf.get(track.index) ?? []) {
      const [from, to] = [wait.start, wait.end].map(at => clamp(this.x(at), -1, width + 1));
      pen.fillStyle = theme.stripes;
      pen.fillRect(from, y + 2, Math.max(0.5, to - from), THREAD_HEAD - 4);
    }
    this.#drawMarkers(track, y);

    const hidden = track.state === 'part' && track.thread.levels - track.rows;
    const title = threadTitle(track.thread) + (hidden ? `  (${counted(hidden, 'more level')})` : '');
    pen.fillStyle = isCurrent ? theme.dimmed : theme.band;
    pen.fillRect(0, y, Math.min(width / 2, pen.measureText(title).width) + 26, THREAD_HEAD - 7);
    pen.fillStyle = theme.ink;
    pen.fill(new Path2D(track.state === 'folded' ? `M8 ${y + 4}v8l6 -4z` : `M6 ${y + 5}h8l-4 6z`));
    this.drawLabel(title, 20, y, width / 2);
    if (report.threads.length < 2) return;
    const isChosen = report.chosenThreads?.includes(track.index);
    pen.fillStyle = isChosen ? theme.accent : theme.panel;
    pen.strokeStyle = isChosen ? theme.accent : theme.faint;
    pen.fillRect(width - 18, y + 3, 11, 11);
    pen.strokeRect(width - 17.5, y + 3.5, 10, 10);
    pen.strokeStyle = theme.panel;
    if (isChosen) pen.stroke(new Path2D(`M${width - 15.5} ${y + 8.5}l2.5 2.5l4 -5`));
  }

  /** Gaps that are too many to tell apart become bars, as high as they are dense. */
  #drawMarkers(track, y) {
    const { pen, width } = this,
      markers = this.calls.markersOf.get(track.index) ?? [],
      bottom = y + THREAD_HEAD - 1;
    const gaps = densityOf(markers, width, at => this.x(at)),
      isCrowded = gaps.reduce((sum, count) => sum + count, 0) > width / 20;
    if (isCrowded) drawDensity(pen, gaps, bottom, THREAD_HEAD - 4, theme.alarm);
    let drawn = NaN;
    for (const { kind, at, last } of markers) {
      const x = Math.round(this.x(at));
      if (x === drawn || this.x(last) < 0 || x > width || (isCrowded && kind === 'gap')) continue;
      drawn = x;
      pen.fillStyle = { gap: theme.alarm, signal: theme.alarm, pause: theme.faint }[kind] ?? theme.accent;
      if (kind === 'pause') pen.fillRect(x, bottom - 3, Math.max(1, this.x(last) - x), 3);
      else pen.fill(new Path2D(`M${x - 4} ${bottom - 6}h9l-4.5 7z`));
      if (['gap', 'snapshot', 'signal'].includes(kind))
        pen.fillRect(x, bottom, 1, track.bottom - this.top - bottom - THREAD_FOOT);
    }
  }

  #drawWaker({ thread, start, end, waker, woken }) {
    const [from, to] = [waker, thread].map(index => this.tracks.list[index]);
    if (!from || this.x(end) - this.x(start) < NARROWEST_ARROW_WAIT) return;
    const [x1, x2] = [this.x(woken), this.x(end)],
      [y1, y2] = [from, to].map(track => this.#headOf(track) + THREAD_HEAD / 2),
      { pen } = this;
    if (x2 < 0 || x1 > this.width) return;
    const back = Math.sign(y1 - y2) * 7;
    pen.strokeStyle = pen.fillStyle = theme.ink;
    pen.stroke(new Path2D(`M${x1} ${y1}C${x1} ${(y1 + y2) / 2} ${x2} ${(y1 + y2) / 2} ${x2} ${y2 + back}`));
    pen.fill(new Path2D(`M${x2} ${y2}l-3.5 ${back}h7zM${x1 - 2.5} ${y1}a2.5 2.5 0 1 0 0 -0.01z`));
  }

  #drawUnread() {
    const { summary } = this.report,
      x = Math.max(0, this.x(summary.span));
    if (summary.done) return;
    this.pen.fillStyle = theme.stripes;
    this.pen.globalAlpha = 0.35;
    this.pen.fillRect(x, 0, this.width - x, this.height);
    this.pen.globalAlpha = 1;
  }

  #drawCrash() {
    const { crash } = this.report.summary,
      track = this.tracks.list[crash?.thread],
      { pen } = this;
    if (!track || this.x(crash.at) > this.width || this.x(crash.at + 1) < 0) return;
    const x = Math.min(this.x(crash.at + 1), this.width) - 2,
      y = this.#headOf(track),
      width = pen.measureText(crash.signal).width + 10,
      left = x - width - (this.report.threads.length > 1 && x > this.width - CHOOSER ? CHOOSER : 0);
    pen.fillStyle = theme.alarm;
    pen.fillRect(x, y, 2, track.bottom - this.top - y);
    pen.fillRect(left, y, width, THREAD_HEAD - 1);
    pen.fillStyle = theme.panel;
    this.drawLabel(crash.signal, left + 5, y, width);
  }

  #ticks() {
    const { from, to, units } = this.report,
      ticks = [];
    const widest = this.pen.measureText(position(to, (to - from) / 20, to, units)).width;
    const least = Math.max(1, ((to - from) * Math.max(90, widest + 20)) / this.width),
      power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find(factor => power * factor >= least);
    for (let i = Math.ceil(from / step); i * step <= to && ticks.length < this.width; i++)
      ticks.push({ x: Math.round(this.x(i * step)), label: position(i * step, step, to, units) });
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
      track = y >= AXIS && this.tracks.at(y + top),
      time = this.timeAt(x),
      pixel = this.timeAt(x + 1) - time;
    if (!track) return null;
    const wait = calls.waitsOf.get(track.index)?.find(({ start, end }) => start <= time && time <= end);
    if (y < this.#headOf(track) + THREAD_HEAD) {
      if (x > this.width - CHOOSER && this.report.threads.length > 1) return { track, isChooser: true };
      const isNear = ({ at, last }) => this.x(at) - 5 < x && x < this.x(last) + 5;
      return { track, wait, marker: calls.markersOf.get(track.index)?.find(isNear) };
    }
    const row = Math.floor((y + top - track.top - THREAD_HEAD) / ROW);
    if (row >= track.rows) return null;
    const at = (moment, slack) => calls.indexAt(track.index, track.first + row, moment, slack);
    const i = track.state === 'folded' ? this.#busyAt(calls, track, x) : (at(time, 0) ?? at(time, 2 * pixel));
    return i === undefined ? null : { call: calls.call(i), wait };
  }

  describe({ call, marker, track, wait, isChooser }) {
    const { report } = this;
    if (isChooser)
      return ['Count only this thread', 'The flame graph and the tables follow the ticked threads.'];
    if (marker)
      return [
        [marker.kind, marker.text].filter(word => word).join(': '),
        marker.held && duration(marker.held),
        marker.count > 1 &&
          `and ${exact(marker.count - 1)} more within ${report.format(marker.last - marker.at)}`,
        faint(describeMoment(report, marker.at)),
      ];
    if (!call)
      return [
        threadTitle(track.thread),
        track.thread.pid >= 0 && `process ${track.thread.pid}`,
        describeWait(report, wait),
      ];
    const shown = report.functions[call.function];
    return [
      shown.name,
      faint(`${shown.module}, depth ${exact(call.depth)}`),
      describeCost(report, call),
      describePauses(pausedIn(this.calls, call)),
      faint(describeMoment(report, call.start)),
      ...valuesOf(this.calls, call, shown),
      ...flagTexts(call.flags),
      describeWait(report, wait),
    ];
  }
}

/** The number of gaps in each pixel. A marker that stands for many spreads them over its length. */
function densityOf(markers, width, xOf) {
  const counts = new Float64Array(Math.ceil(width));
  for (const { kind, at, last, count } of markers) {
    if (kind !== 'gap') continue;
    const [left, right] = [at, last].map(time => Math.floor(xOf(time)));
    for (let x = Math.max(0, left); x <= Math.min(right, width - 1); x++)
      counts[x] += count / (right - left + 1);
  }
  return counts;
}

function drawDensity(pen, counts, bottom, height, colour) {
  const most = Math.max(...counts);
  pen.fillStyle = colour;
  counts.forEach((count, x) => count && pen.fillRect(x, bottom, 1, -Math.max(2, (height * count) / most)));
}
