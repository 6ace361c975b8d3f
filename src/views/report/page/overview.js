// The strip above the timeline: the whole recording, with the span in view, the gaps and the matches.

class Overview {
  #depths = [];
  #depthsOf = null; // the calls that they were made from
  #marks = null; // how many calls of the marked functions start in each step of time
  #marked = '';

  constructor(report, timeline) {
    this.report = report;
    this.timeline = timeline;
    this.canvas = $('#overview');
    const marking = report.task();
    report.on('selection search summary', () => {
      const marked = report.latencies ? report.marked : [];
      if (String(marked) === this.#marked) return;
      this.#marked = String(marked);
      this.#marks = null;
      marking.run(async signal => {
        if (marked.length) this.#marks = await report.source.density(marked, report.span, signal);
        timeline.redraw();
      });
    });
    this.canvas.addEventListener('pointerdown', down => {
      const first = this.#timeAt(down),
        half = (report.to - report.from) / 2;
      report.show(first - half, first + half);
      drag(down, event => {
        const last = this.#timeAt(event);
        report.show(Math.min(first, last), Math.max(first, last));
      });
    });
    this.canvas.addEventListener('dblclick', () => report.show(0, report.span));
  }

  #timeAt(event) {
    return clamp(event.offsetX / this.timeline.width, 0, 1) * this.report.span;
  }

  /** For each of `width` pixels, the mean number of open calls. */
  #meanDepths(calls, width) {
    const scale = width / this.report.span,
      changes = new Float64Array(width + 2);
    const onGrid = time => (calls.step ? time - ((time - calls.phase + calls.step) % calls.step) : time);
    const change = (time, by) => {
      const x = clamp(onGrid(time) * scale, 0, width),
        pixel = Math.floor(x);
      changes[pixel] += by * (pixel + 1 - x);
      changes[pixel + 1] += by * (x - pixel);
    };
    for (let i = 0; i < calls.count; i++) {
      change(calls.start[i], 1);
      change(calls.end[i], -1);
    }
    let sum = 0;
    return changes.slice(0, width).map(by => (sum += by));
  }

  draw() {
    const { report } = this,
      { width, base } = this.timeline,
      height = this.canvas.clientHeight,
      scale = width / report.span;
    const pen = prepare(this.canvas, this.canvas.clientWidth, height);

    if (this.#depths.length !== width || this.#depthsOf !== base)
      this.#depths = this.#meanDepths(base, width);
    this.#depthsOf = base;
    const deepest = Math.max(1, ...this.#depths);
    pen.fillStyle = theme.relief;
    this.#depths.forEach((depth, x) => pen.fillRect(x, height - 4, 1, (-(height - 7) * depth) / deepest));
    this.#drawMarks(pen, scale, height);
    const gaps = densityOf(base.markers, width, at => Math.min(at * scale, width - 1));
    pen.scale(1, -1);
    drawDensity(pen, gaps, 0, 10, theme.alarm);
    pen.scale(1, -1);
    if (report.summary.crash)
      pen.fillRect(Math.min(report.summary.crash.at * scale, width - 2), 0, 2, height);

    if (report.isWhole) return;
    const span = Math.max(2, (report.to - report.from) * scale),
      left = Math.min(report.from * scale, width - span);
    pen.fillStyle = pen.strokeStyle = theme.accent;
    pen.strokeRect(left, 0.5, span, height - 1);
    pen.globalAlpha = 0.15;
    pen.fillRect(left, 0, span, height);
  }

  #drawMarks(pen, scale, height) {
    if (!this.#marks) return;
    const { start, step, counts } = this.#marks,
      most = Math.max(...counts);
    pen.fillStyle = theme.accent;
    counts.forEach((count, i) => {
      pen.globalAlpha = count ? 0.4 + (0.6 * count) / most : 0;
      pen.fillRect(
        Math.floor((start + i * step) * scale),
        height - 3,
        Math.max(2, Math.ceil(step * scale)),
        3,
      );
    });
    pen.globalAlpha = 1;
  }
}
