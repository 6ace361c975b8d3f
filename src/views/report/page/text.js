// Numbers as text, and text as elements. Nothing from a recording is ever parsed as HTML.

const $ = selector => document.querySelector(selector);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

const sleep = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
const sentences = (...parts) => parts.filter(part => part).join(' ');

/** Children that are false or null are left out. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(child => child));
  return made;
}

const faint = text => element('span', { className: 'faint' }, text);
const heading = text => element('h3', {}, text);
const emptyNote = text => element('p', { className: 'empty' }, text);
const baseName = path => path.slice(path.lastIndexOf('/') + 1) || path;
const exact = new Intl.NumberFormat('en-US').format;
const counted = (count, noun, format = exact) => `${format(count)} ${noun}${count === 1 ? '' : 's'}`;

const TIME_UNITS = [' ns', ' µs', ' ms', ' s'];
const COUNT_UNITS = ['', 'k', 'M', 'G', 'T'];

/** The power of 1000 in which `value` is best read. */
const powerOf = (value, units) => clamp(Math.floor(Math.log10(value / 0.9995) / 3), 0, units.length - 1);

function scaled(value, units) {
  const power = powerOf(value, units),
    number = value / 1000 ** power;
  return number.toFixed(!power || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2) + units[power];
}

const duration = nanoseconds => scaled(nanoseconds, TIME_UNITS);
const rounded = count => (count < 100000 ? exact(count) : scaled(count, COUNT_UNITS));

/** Nanoseconds on the recording's clock, as --time takes them. */
function seconds(nanoseconds) {
  const digits = String(nanoseconds).padStart(10, '0');
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

/** A place on an axis that reaches `largest`, with the digits that tell places `step` apart. */
function position(value, step, largest, units) {
  const power = powerOf(largest, units);
  const digits = clamp(3 * power - Math.floor(Math.log10(step)), 0, 3 * power);
  return (value / 1000 ** power).toFixed(digits) + units[power];
}

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share && share < 0.05 ? '<0.1%' : `${share.toFixed(share >= 99.95 ? 0 : 1)}%`;
}

/** A share, as a number on a bar. */
function meter(tag, part, whole, title = '') {
  const made = element(tag, { className: 'number meter', title }, percent(part, whole));
  made.style.setProperty('--share', `${whole ? (100 * part) / whole : 0}%`);
  return made;
}

function swatch(colour) {
  const made = element('i', { className: 'swatch' });
  made.style.background = colour;
  return made;
}

/** Makes the buttons within an element one tab stop, among which the arrow keys move. */
function oneTabStop(group, onMove = () => {}) {
  const buttons = [...group.querySelectorAll('button')];
  const stopAt = stop => buttons.forEach(button => (button.tabIndex = button === stop ? 0 : -1));
  stopAt(buttons[0]);
  group.addEventListener('focusin', event => stopAt(event.target));
  group.addEventListener('keydown', event => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    const next = step && buttons[buttons.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
    onMove(next);
  });
  return group;
}

/** `actions` has a function for each key, by its name in lower case. */
function onKeys(target, actions) {
  target.addEventListener('keydown', event => {
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (!Object.hasOwn(actions, key) || actions[key](event) === false) return;
    event.preventDefault();
  });
}

/** Tells a screen reader. */
function announce(text) {
  $('#announcement').textContent = text;
}
