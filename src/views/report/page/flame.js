// The flame graph, with callers above their callees.

const NARROWEST_BAR = 0.4;

class Flame extends Chart {
  #focusPath = []; // the functions down to the bar that fills the width; it outlasts a change of weight
  #focus = -1; // that bar's node, or -1 for all
  #cursor = -1; // the node that the keys are on
  #bars = [];
  #scope = null;

  constructor(report) {
    super(report, $('#flame .chart'));
    report.on('profile', () => this.#takeProfile());
    report.on('search', () => this.#reveal(id => report.matches?.[id]));
    report.on('selection', () => this.#reveal(id => id === report.selected?.id));
    this.canvas.addEventListener('click', event => {
      const node = this.hitBy(event)?.node;
      if (node === undefined) return;
      const { top } = this;
      this.#pick(node);
      this.top = top;
      this.focus(node);
    });
    const tree = () => report.profile.tree;
    const beside = step => () => {
      const { row } = this.#bars.find(bar => bar.node === this.#cursor) ?? { row: 0 };
      const inRow = this.#bars.filter(bar => bar.row === row).sort((a, b) => a.left - b.left);
      this.#pick(inRow[inRow.findIndex(bar => bar.node === this.#cursor) + step]?.node);
    };
    onKeys(this.scroller, {
      arrowleft: beside(-1),
      arrowright: beside(1),
      arrowup: () => this.#pick(tree().parent[this.#cursor]),
      arrowdown: () => {
        const isAbove = ({ node, isAbove }) => (isAbove || node < 0) && node === this.#cursor;
        const isOnPath = this.#focus >= 0 && this.#bars.some(isAbove);
        const path = isOnPath && this.#focusPath.slice(0, (tree().depth[this.#cursor] ?? -1) + 2);
        this.#pick(path ? tree().follow(path) : tree().children(this.#cursor)[0]);
      },
      enter: () => this.focus(this.#cursor),
    });
    $('#unfocus').onclick = () => this.focus(-1);
    this.#takeProfile();
  }

  #takeProfile() {
    const { scope, profile } = this.report,
      isNewRoot = !isSameCall(scope.call, this.#scope?.call) && (scope.call || this.#scope?.call);
    if (isNewRoot) this.#focusPath = [];
    if (isNewRoot) this.top = 0;
    this.#scope = scope;
    this.#cursor = this.#focus = profile.tree.follow(this.#focusPath);
    this.#explain();
  }

  focus(node) {
    this.#focus = node;
    this.#focusPath = this.report.profile.tree.path(node);
    if (node < 0) this.top = 0;
    this.#explain();
  }

  #pick(node) {
    if (node === undefined) return;
    const { report } = this,
      { tree } = report.profile,
      y = ((tree.depth[node] ?? -1) + 1) * ROW;
    this.#cursor = node;
    report.select(report.functions[tree.function[node]] ?? null);
    this.top = clamp(this.top, y + ROW - this.height, y);
    announce(
      this.describe({ node })
        .filter(line => typeof line === 'string')
        .join(', '),
    );
  }

  #explain() {
    const { profile, functions } = this.report,
      { tree, total } = profile,
      node = this.#focus;
    $('#unfocus').disabled = node < 0;
    $('#focus').textContent =
      node < 0
        ? `all ${profile.format(total)}`
        : `${profile.format(tree.total[node])} (${percent(tree.total[node], total)}) in ${functions[tree.function[node]].name}`;
    $('#flame-note').textContent = sentences(
      profile.precision === 'partial' && 'Calls that this report leaves out count towards their callers.',
      tree.least && `Paths below ${profile.format(tree.least)} are left out; their callers include them.`,
      tree.levels &&
        tree.depth.includes(tree.levels - 1) &&
        `A path deeper than ${exact(tree.levels)} frames keeps its outermost ones and its last.`,
    );
    this.redraw();
  }

  /** Scrolls to the widest bar of the functions that pass a test, unless it is in view. */
  #reveal(passes) {
    const { tree } = this.report.profile,
      isInView = ({ row }) => row * ROW >= this.top && (row + 1) * ROW <= this.top + this.height;
    const found = this.#bars
      .filter(({ node }) => node >= 0 && node < tree.count && passes(tree.function[node]))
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
      this.drawEmpty(this.report.summary.done ? `Nothing ran in ${this.report.describeScope()}.` : '');
      return;
    }
    const { top, height, pen } = this;
    pen.fillStyle = theme.band;
    pen.fillRect(0, -top, this.width, ROW - 1);
    pen.fillStyle = theme.ink;
    this.drawLabel(this.report.describeScope(), 4, -top, this.width);
    for (const { node, row, left, right, isAbove } of this.#bars) {
      const y = row * ROW - top;
      if (node >= 0 && y > -ROW && y < height)
        this.drawBar(functions[profile.tree.function[node]], left, right, y, isAbove ? 0.6 : 1);
      if (node === this.#cursor && this.scroller.matches(':focus-visible'))
        this.drawFrame(left, right, y, theme.ink);
    }
  }

  hitAt(x, y) {
    const row = Math.floor((y + this.top) / ROW);
    return this.#bars.find(bar => bar.row === row && bar.left <= x && x < bar.right);
  }

  describe({ node }) {
    const { profile, functions } = this.report,
      { tree } = profile;
    if (node < 0) return [this.report.describeScope(), profile.format(profile.total, exact)];
    const shown = functions[tree.function[node]];
    const share = weight => `${profile.format(weight, exact)} (${percent(weight, profile.total)})`;
    return [
      shown.name,
      faint(shown.module),
      `total ${share(tree.total[node])}`,
      `self ${share(tree.self[node])}`,
      profile.precision === 'exact' &&
        tree.calls[node] &&
        `${counted(tree.calls[node], 'call')} on this path`,
    ];
  }
}
