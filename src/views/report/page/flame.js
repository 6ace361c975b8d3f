// The flame graph, with callers above their callees.

const NARROWEST_BAR = 0.4;

class Flame extends Chart {
  #focus = -1; // the path that fills the width, or -1 for all
  #bars = [];

  constructor(report) {
    super(report, $('#flame'));
    report.on('weight', () => this.focus(-1));
    report.on('search', () => this.#reveal(id => report.matches?.[id]));
    report.on('selection', () => this.#reveal(id => id === report.selected?.id));
    this.canvas.addEventListener('click', event => {
      const node = this.hitBy(event)?.node;
      if (node === undefined) return;
      const { top } = this;
      report.select(report.functions[report.profile.tree.function[node]] ?? null);
      this.top = top;
      this.focus(node);
    });
    $('#unfocus').onclick = () => this.focus(-1);
    this.focus(-1);
  }

  focus(node) {
    const { profile, functions } = this.report,
      { tree, total } = profile;
    this.#focus = node;
    $('#unfocus').disabled = node < 0;
    $('#focus').textContent =
      node < 0
        ? `all ${profile.format(total)}`
        : `${profile.format(tree.total[node])} (${percent(tree.total[node], total)}) in ${functions[tree.function[node]].name}`;
    $('#flame-note').textContent = [
      tree.least && `Paths below ${profile.format(tree.least)} are left out; their callers include them.`,
      tree.depth.includes(tree.levels - 1) &&
        `A path deeper than ${exact(tree.levels)} frames keeps its outermost ones and its last.`,
    ]
      .filter(line => line)
      .join(' ');
    if (node < 0) this.top = 0;
    this.redraw();
  }

  /** Scrolls to the widest bar of the functions that pass a test, unless it is in view. */
  #reveal(passes) {
    const { tree } = this.report.profile,
      isInView = ({ row }) => row * ROW >= this.top && (row + 1) * ROW <= this.top + this.height;
    const found = this.#bars
      .filter(({ node }) => node >= 0 && passes(tree.function[node]))
      .sort((a, b) => tree.total[b.node] - tree.total[a.node]);
    if (found.length && !isInView(found[0])) this.top = found[0].row * ROW - this.height / 2;
  }

  #layOut() {
    const { tree, total } = this.report.profile,
      focus = this.#focus,
      { width } = this;
    const origin = tree.left[focus] ?? 0,
      scale = width / (tree.total[focus] ?? total);
    const bars = [{ node: -1, row: 0, left: 0, right: width }];
    for (let node = tree.parent[focus]; node >= 0; node = tree.parent[node])
      bars.push({ node, row: tree.depth[node] + 1, left: 0, right: width, isAbove: true });
    for (let node = Math.max(focus, 0), end = tree.after[focus] ?? tree.count; node < end;) {
      const left = (tree.left[node] - origin) * scale,
        right = left + tree.total[node] * scale;
      const isVisible = right - left >= NARROWEST_BAR;
      if (isVisible) bars.push({ node, row: tree.depth[node] + 1, left, right });
      node = isVisible ? node + 1 : tree.after[node];
    }
    this.#bars = bars;
    this.contentHeight = (bars.reduce((most, bar) => Math.max(most, bar.row), 0) + 1) * ROW;
  }

  draw() {
    const { profile, functions } = this.report;
    this.#layOut();
    if (!profile.total) {
      this.drawEmpty('There are no call paths to show.');
      return;
    }
    const { top, height, pen } = this;
    pen.fillStyle = theme.band;
    pen.fillRect(0, -top, this.width, ROW - 1);
    pen.fillStyle = theme.ink;
    this.drawLabel('all', 4, -top, this.width);
    for (const { node, row, left, right, isAbove } of this.#bars) {
      const y = row * ROW - top;
      if (node >= 0 && y > -ROW && y < height)
        this.drawBar(functions[profile.tree.function[node]], left, right, y, isAbove ? 0.6 : 1);
    }
  }

  hitAt(x, y) {
    const row = Math.floor((y + this.top) / ROW);
    return this.#bars.find(bar => bar.row === row && bar.left <= x && x < bar.right);
  }

  describe({ node }) {
    const { profile, functions } = this.report,
      { tree } = profile;
    if (node < 0) return ['all', profile.format(profile.total, exact)];
    const shown = functions[tree.function[node]];
    const share = weight => `${profile.format(weight, exact)} (${percent(weight, profile.total)})`;
    return [
      shown.name,
      faint(shown.module),
      `total ${share(tree.total[node])}`,
      `self ${share(tree.self[node])}`,
      tree.calls[node] && `${counted(tree.calls[node], 'call')} on this path`,
    ];
  }
}
