// The strip above the timeline: the whole recording, with the span on show, the gaps and the matches.

class Overview {
  #depths = [];
  #marks = [];

  constructor(report, timeline) {
    this.report = report;
    this.timeline = timeline;
    this.canvas = $('#overview');
    report.on('selection search', () => {
      this.#marks = [];
    });
    this.canvas.addEventListener('pointerdown', down => {
      const first = this.#timeAt(down),
        half = (timeline.to - timeline.from) / 2;
      timeline.show(first - half, first + half);
      drag(down, event => {
        const last = this.#timeAt(event);
        timeline.show(Math.min(first, last), Math.max(first, last));
      });
    });
    this.canvas.addEventListener('dblclick', () => timeline.showAll());
  }

  #timeAt(event) {
    return clamp(event.offsetX / this.timeline.width, 0, 1) * this.report.calls.span;
  }

  /** For each of `width` pixels, the mean number of open calls among those that pass a test. */
  #density(width, passes) {
    const { calls } = this.report,
      scale = width / calls.span;
    const changes = new Float64Array(width + 2);
    const change = (x, by) => {
      const pixel = Math.floor(x);
      changes[pixel] += by * (pixel + 1 - x);
      changes[pixel + 1] += by * (x - pixel);
    };
    for (let call = 0; call < calls.count; call++) {
      if (!passes(calls.function[call])) continue;
      change(calls.start[call] * scale, 1);
      change(calls.end[call] * scale, -1);
    }
    let sum = 0;
    return changes.slice(0, width).map(by => (sum += by));
  }

  draw() {
    const { report, timeline } = this,
      { calls, matches, selected } = report;
    const { width } = timeline,
      height = this.canvas.clientHeight,
      scale = width / calls.span;
    const pen = prepare(this.canvas, this.canvas.clientWidth, height);

    if (this.#depths.length !== width) this.#depths = this.#density(width, () => true);
    if (this.#marks.length !== width)
      this.#marks = this.#density(width, id => (matches ? matches[id] : id === selected?.id));
    const deepest = Math.max(1, ...this.#depths);
    pen.fillStyle = theme.relief;
    this.#depths.forEach((depth, x) => pen.fillRect(x, height - 4, 1, (-(height - 7) * depth) / deepest));
    pen.fillStyle = theme.accent;
    this.#marks.forEach((share, x) => {
      pen.globalAlpha = share > 1e-9 ? clamp(share, 0.25, 1) : 0;
      pen.fillRect(x, height - 3, 1, 3);
    });
    pen.globalAlpha = 1;
    pen.fillStyle = theme.alarm;
    for (const { kind, at } of calls.data.markers)
      if (kind === 'gap') pen.fillRect(Math.min(at * scale, width - 2), 0, 2, 6);

    if (timeline.to - timeline.from >= calls.span) return;
    const left = timeline.from * scale,
      span = Math.max(1, timeline.to * scale - left);
    pen.fillStyle = pen.strokeStyle = theme.accent;
    pen.strokeRect(left, 0.5, span, height - 1);
    pen.globalAlpha = 0.15;
    pen.fillRect(left, 0, span, height);
  }
}
