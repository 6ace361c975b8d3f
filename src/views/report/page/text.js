// Numbers as text, and text as elements. Nothing from a recording is ever parsed as HTML.

const $ = selector => document.querySelector(selector);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** Children that are false or null are left out. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(child => child));
  return made;
}

const faint = text => element('span', { className: 'faint' }, text);
const baseName = path => path.slice(path.lastIndexOf('/') + 1) || path;
const exact = count => count.toLocaleString('en-US');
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
