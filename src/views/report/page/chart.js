// What the timeline and the flame graph share: a canvas over content of any height, bars, and the tooltip.

const ROW = 18;
const TALLEST_ELEMENT = 8e6; // browsers cut off taller ones
const BAR_INK = '#1b2130';
const WIDEST_FILLED_SELECTION = 24; // a selected function's wider bars get a frame, and keep their colour

const theme = {};

function readTheme() {
  const style = getComputedStyle(document.body);
  for (const name of ['panel', 'band', 'rule', 'ink', 'faint', 'accent', 'alarm', 'dimmed', 'relief', 'wait'])
    theme[name] = style.getPropertyValue(`--${name}`);
  theme.font = `11px ${style.fontFamily}`;

  const tile = element('canvas', { width: 6, height: 6 }),
    pen = tile.getContext('2d');
  pen.strokeStyle = theme.wait;
  pen.stroke(new Path2D('M-1 7l8 -8M-1 1l2 -2M5 7l2 -2'));
  theme.stripes = pen.createPattern(tile, 'repeat');
}

/** Clears a canvas and gives a context that draws in CSS pixels. */
function prepare(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = theme.font;
  pen.textBaseline = 'middle';
  return pen;
}

/** Calls `move` until the pointer that went down in `down` is released. A mere click does not count. */
function drag(down, move) {
  const target = down.currentTarget,
    done = new AbortController(),
    { signal } = done;
  let moved = false;
  target.setPointerCapture(down.pointerId);
  target.addEventListener(
    'pointermove',
    event => {
      moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
      if (moved) move(event);
    },
    { signal },
  );
  target.addEventListener('lostpointercapture', () => done.abort(), { signal });
}

function showTip(event, lines) {
  const tip = $('#tip');
  tip.hidden = !lines;
  if (!lines) return;
  const [title, ...rest] = lines.filter(line => line);
  tip.replaceChildren(element('b', {}, title), ...rest.map(line => element('div', {}, line)));
  const below = event.clientY + 18;
  tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8}px`;
}

/** A subclass has draw(), hitAt(x, y), and describe(hit), which gives the tooltip's lines. */
class Chart {
  #pending = false;
  #overflow = 0;
  #size = null; // while it is being painted, since asking the browser for each bar takes longer than drawing it

  constructor(report, scroller) {
    this.report = report;
    this.scroller = scroller;
    [this.canvas, this.spacer] = this.scroller.children;
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
    this.scroller.addEventListener('scroll', () => this.redraw());
    report.on('selection search theme', () => this.redraw());
    this.canvas.addEventListener('pointermove', event => {
      const hit = !event.buttons && this.hitBy(event);
      this.canvas.style.cursor = event.buttons ? 'grabbing' : hit ? 'pointer' : '';
      showTip(event, hit && this.describe(hit));
    });
    addEventListener('keydown', event => showTip(event, null));
    this.canvas.addEventListener('pointerleave', event => showTip(event, null));
    for (const change of ['focus', 'blur']) this.scroller.addEventListener(change, () => this.redraw());
  }

  get width() {
    return this.#size?.width ?? this.scroller.clientWidth;
  }
  get height() {
    return this.#size?.height ?? this.scroller.clientHeight;
  }
  get #stretch() {
    return Math.max(1, this.#overflow / TALLEST_ELEMENT);
  }
  get top() {
    return Math.round(this.scroller.scrollTop * this.#stretch);
  }
  set top(y) {
    this.scroller.scrollTop = y / this.#stretch;
  }

  set contentHeight(height) {
    this.#overflow = Math.max(0, height - this.height);
    this.spacer.style.height = `${this.#overflow / this.#stretch}px`;
  }

  hitBy(event) {
    return this.hitAt(event.offsetX, event.offsetY);
  }

  redraw() {
    if (this.#pending) return;
    this.#pending = true;
    requestAnimationFrame(() => {
      this.#pending = false;
      this.#paint();
    });
  }

  #paint() {
    const { width, height } = this;
    if (!width) return;
    this.canvas.style.width = `${width}px`;
    this.canvas.style.height = `${height}px`;
    this.pen = prepare(this.canvas, width, height);
    this.#size = { width, height };
    try {
      this.draw();
    } finally {
      this.#size = null;
    }
  }

  drawLabel(text, x, y, room) {
    const { pen } = this;
    let shown = text.slice(0, room / 3),
      width = pen.measureText(shown).width;
    for (let length = shown.length; width > room && length > 1; width = pen.measureText(shown).width) {
      length = Math.min(length - 1, Math.floor((length * room) / width));
      shown = `${text.slice(0, length)}…`;
    }
    if (width <= room && (shown === text || shown.length > 2)) pen.fillText(shown, x, y + ROW / 2);
  }

  /** `left` and `right` are on the canvas. */
  drawBar(shown, left, right, y, opacity = 1) {
    const { pen, report } = this,
      selected = shown === report.selected,
      dimmed = report.filter && !report.filter[shown.id] && !selected;
    const width = right - left > 3 ? right - left - 1 : right - left,
      filled = selected && width < WIDEST_FILLED_SELECTION;
    pen.globalAlpha = selected ? 1 : opacity;
    pen.fillStyle = filled ? theme.accent : dimmed ? theme.dimmed : shown.colour;
    pen.fillRect(left, y, width, ROW - 1);
    pen.globalAlpha = 1;
    if (width < WIDEST_FILLED_SELECTION) return;
    if (selected) this.drawFrame(left, right, y, theme.accent);
    pen.fillStyle = dimmed ? theme.faint : BAR_INK;
    this.drawLabel(shown.name, left + 4, y, width - 7);
  }

  drawFrame(left, right, y, colour) {
    const { pen } = this;
    pen.strokeStyle = colour;
    pen.lineWidth = 2;
    pen.strokeRect(left + 1, y + 1, Math.max(1, right - left - 3), ROW - 3);
    pen.lineWidth = 1;
  }

  drawEmpty(text) {
    this.pen.fillStyle = theme.faint;
    this.pen.textAlign = 'center';
    this.pen.fillText(text, this.width / 2, this.height / 2, this.width - 20);
    this.pen.textAlign = 'start';
  }
}
