/* Elements of the document, and numbers as text. Strings only ever become text nodes. */

const byId = (id) => document.getElementById(id);

/* `kind` is a tag and then classes, as in "div.card". Children that are null or false are dropped. */
function make(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes.filter(Boolean));
  fill(node, children);
  return node;
}

function fill(node, children) {
  node.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

/* Scrolls a node into view within its panel. scrollIntoView would also scroll a notebook around the page. */
function reveal(node, margin) {
  if (!node) return;
  const view = node.closest(".scroll");
  const room = Math.min(margin, view.clientHeight / 3);
  const least = node.offsetTop + node.offsetHeight + room - view.clientHeight;
  view.scrollTop = clamp(view.scrollTop, Math.min(least, node.offsetTop - room), node.offsetTop - room);
}

const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const grouped = (number) => number.toLocaleString("en-US");
const counted = (number, noun, plural = noun + "s") => `${grouped(number)} ${number === 1 ? noun : plural}`;
const bracketed = (numbers) => `[${numbers.join(", ")}]`;
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function scaled(number, base, units) {
  let power = 0;
  for (; number >= 999.5 && power + 1 < units.length; power++) number /= base;
  return `${Number(number.toPrecision(3))}${units[power]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const countText = (count) => scaled(count, 1000, ["", " k", " M", " G", " T"]);

function shareText(part, whole) {
  const percent = Math.round((100 * part) / whole);
  return part > 0 && percent === 0 ? "<1%" : part < whole && percent === 100 ? ">99%" : `${percent}%`;
}

const SIGNIFICAND_BITS = { float64: 53, float32: 24, float16: 11, bfloat16: 8 };

/* The fewest digits that tell a float from its neighbours. */
function floatText(value, type) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value < 0 ? "-inf" : "inf";
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  const size = Math.abs(value);
  const slack = 2 ** (Math.floor(Math.log2(size * (1 - 2 ** -53))) - (SIGNIFICAND_BITS[type] ?? 24));
  let digits = size < 1e7 ? Math.max(1, Math.floor(Math.log10(size)) + 1) : 1;
  while (digits < 17 && Math.abs(Number(value.toPrecision(digits)) - value) >= slack) digits++;
  const text = briefText(value, digits);
  return /[.e]/.test(text) ? text : text + ".0";
}

function briefText(value, digits = 3) {
  if (!Number.isFinite(value)) return floatText(value);
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size && (size < 1e-4 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

/* The index of the element that is `position`th in row-major order. */
function unravel(position, shape) {
  const index = [];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    index.unshift(position % shape[axis]);
    position = Math.floor(position / shape[axis]);
  }
  return index;
}
