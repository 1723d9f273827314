/* A picture of a sheet of cells, which the mouse and the keyboard can point into. */

const packColour = (red, green, blue) => (255 << 24) | (blue << 16) | (green << 8) | red;

function parseColour(text) {
  const value = parseInt(text.trim().slice(1), 16);
  return packColour(value >> 16, (value >> 8) & 255, value & 255);
}

const cssColour = (colour) => `rgb(${colour & 255} ${(colour >> 8) & 255} ${(colour >> 16) & 255})`;

/* Asking the browser makes it work out the styles of all that has changed, so each is asked for once. */
const THEME_COLOURS = {};
function themeColour(name) {
  const root = document.documentElement;
  const read = () => parseColour(getComputedStyle(root).getPropertyValue(`--${name}`));
  return (THEME_COLOURS[`${root.dataset.theme} ${name}`] ??= read());
}

function mix(a, b, share) {
  const part = (shift) => ((a >> shift) & 255) * (1 - share) + ((b >> shift) & 255) * share;
  return packColour(part(0), part(8), part(16));
}

/* Runs evenly from dark to light, so it reads without telling hues apart. */
const HEAT = ["#1d1b52", "#2a4a9b", "#2388b8", "#7cc4bd", "#fbe98a"].map(parseColour);

/* A function from values to colours. Those that are not finite get colours of their own. */
function colourScale(stops, { least, most }) {
  const shades = Int32Array.from({ length: 256 }, (_, i) => {
    const place = (i / 256) * (stops.length - 1);
    return mix(stops[Math.floor(place)], stops[Math.floor(place) + 1], place % 1);
  });
  const [alarm, below, above] = ["alarm", "rule", "store"].map(themeColour);
  const scale = most > least ? 255 / (most / 2 - least / 2) : 0;
  return (value) => {
    if (!Number.isFinite(value)) return value < 0 ? below : value > 0 ? above : alarm;
    return shades[scale ? clamp(Math.round((value / 2 - least / 2) * scale), 0, 255) || 0 : 96];
  };
}

const hatch = (x, y) => (x + y) % 6 === 0;
const crossHatch = (x, y) => (x + y) % 6 === 0 || (x - y) % 6 === 0;
const dots = (x, y) => x % 4 < 2 && y % 4 < 2;
const bars = (x) => x % 4 < 2;

/* What can be drawn over a cell. Where several cells share a pixel, the last of these shows. */
const OVERLAYS = [
  null,
  { key: "loadedElsewhere", colour: "load", wash: 0.24 },
  { key: "storedElsewhere", colour: "store", wash: 0.3 },
  { key: "masked", label: "masked", colour: "masked", ground: 0.75, pattern: hatch },
  { key: "loaded", label: "load", colour: "load", wash: 0.7, hasEdge: true },
  { key: "stored", label: "store", colour: "store", wash: 0.72, hasEdge: true },
  { key: "unwritten", label: "never written", colour: "alarm", ground: 1, pattern: dots, hasEdge: true },
  { key: "twice", label: "written twice", colour: "twice", ground: 0.4, pattern: bars, hasEdge: true },
  {
    key: "stray",
    label: "out of bounds",
    colour: "alarm",
    wash: 0.3,
    ground: 1,
    pattern: crossHatch,
    hasEdge: true,
  },
  { key: "differs", label: "differs", colour: "alarm", wash: 1, hasEdge: true },
];
const OVERLAY = Object.fromEntries(OVERLAYS.map((overlay, number) => [overlay?.key ?? "none", number]));

/* `marks` holds an overlay's number for each pixel. */
function drawOverlays(pixels, marks, width) {
  const panel = themeColour("panel");
  const inks = OVERLAYS.map((overlay) => overlay && themeColour(overlay.colour));
  const unit = Math.max(1, Math.round(devicePixelRatio));
  marks.forEach((mark, i) => {
    if (!mark) return;
    const { wash = 0, ground = 0, pattern, hasEdge } = OVERLAYS[mark];
    const x = i % width;
    const isEdge =
      hasEdge &&
      (x < unit ||
        x + unit >= width ||
        marks[i - unit] !== mark ||
        marks[i + unit] !== mark ||
        marks[i - unit * width] !== mark ||
        marks[i + unit * width] !== mark);
    const isInked = isEdge || pattern?.(Math.floor(x / unit), Math.floor(i / width / unit));
    pixels[i] = isInked ? inks[mark] : mix(mix(pixels[i], panel, ground), inks[mark], wash);
  });
}

function paintCanvas(canvas, width, height, draw) {
  Object.assign(canvas, { width, height });
  Object.assign(canvas.style, {
    width: `${width / devicePixelRatio}px`,
    height: `${height / devicePixelRatio}px`,
  });
  const image = new ImageData(width, height);
  draw(new Int32Array(image.data.buffer));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function swatch(overlay) {
  const side = Math.round(12 * devicePixelRatio);
  return paintCanvas(make("canvas"), side, side, (pixels) =>
    drawOverlays(pixels.fill(themeColour("low")), new Uint8Array(side * side).fill(overlay), side),
  );
}

/* A button that switches a card between its usual size and a large one. */
function makeZoom(name, isLarge, onChange) {
  const button = make("button", { ariaLabel: `Enlarge ${name}`, title: "Enlarge" });
  const show = () =>
    Object.assign(button, { ariaPressed: String(isLarge), textContent: isLarge ? "−" : "+" });
  button.onclick = () => {
    isLarge = !isLarge;
    show();
    onChange(isLarge);
  };
  return show();
}

function showTip(text, x, y) {
  const tip = Object.assign(byId("tip"), { textContent: text, hidden: !text });
  const top = y + 18 + tip.offsetHeight > innerHeight ? y - 10 - tip.offsetHeight : y + 18;
  tip.style.left = `${clamp(x + 14, 0, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${top}px`;
}

class CellMap {
  /* `describe(cell)` gives the text for hovering. `pick(cell)` and `enter(cell)` hear of choices.
   * `panels` has the `axes` of panelAxesOf, and `panelRows`. */
  constructor(rows, columns, { label, describe, pick, enter, panels, largestCell = 30 }) {
    Object.assign(this, { rows, columns, describe, pick, enter, panels, largestCell, cell: -1 });
    this.canvas = make("canvas", { tabIndex: 0, role: "application", ariaLabel: label });
    this.cursor = make("div.cursor", { hidden: true });
    this.labels = make("div.labels");
    this.node = make("div.map", {}, this.canvas, this.labels, this.cursor);
    this.canvas.onmousemove = (event) => this.explain(this.cellUnder(event), event.clientX, event.clientY);
    this.canvas.onmouseleave = this.canvas.onblur = () => showTip("");
    this.canvas.onclick = (event) => this.choose(this.cellUnder(event));
    this.canvas.ondblclick = () => this.cell >= 0 && this.enter?.(this.cell);
    this.canvas.onkeydown = (event) => this.onKey(event);
  }

  layoutIn(width, height) {
    const { rows, columns, panels, largestCell } = this;
    const room = { width, height, largestCell };
    return panels ? layOutPanels(rows, columns, room, panels) : new FoldedLayout(rows, columns, room);
  }

  areaIn(width, height) {
    return this.layoutIn(width, height).side ** 2;
  }

  fit(width, height) {
    this.layout = this.layoutIn(width, height);
    const size = this.layout.side * devicePixelRatio;
    this.size = size >= 5 ? Math.floor(size) : size;
    this.width = Math.max(2, Math.ceil(this.layout.across * this.size));
    this.height = Math.max(2, Math.ceil(this.layout.down * this.size));
    fill(
      this.labels,
      this.layout.labels.map(({ text, place }) => this.moveTo(make("span", {}, text), place)),
    );
    this.point(this.cell);
  }

  moveTo(node, place) {
    const [left, top] = place.map((cells) => `${(cells * this.size) / devicePixelRatio}px`);
    Object.assign(node.style, { left, top });
    return node;
  }

  placeOf(cell) {
    return this.layout.place(Math.floor(cell / this.columns), cell % this.columns);
  }

  cellOf(x, y) {
    const [row, column] = (x >= 0 && y >= 0 && this.layout.at(x, y)) || [Infinity, Infinity];
    return row < this.rows && column < this.columns ? row * this.columns + column : -1;
  }

  cellUnder(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const inCells = (distance) => Math.max(0, Math.floor((distance * devicePixelRatio) / this.size));
    return this.cellOf(inCells(event.clientX - left), inCells(event.clientY - top));
  }

  /* Calls `visit` with each pixel of a cell, whose sides are at least `least` and leave out `inset`. */
  eachPixel(cell, least, inset, visit) {
    const [column, row] = this.placeOf(cell);
    const left = Math.min(Math.floor(column * this.size), this.width - least);
    const top = Math.min(Math.floor(row * this.size), this.height - least);
    const right = Math.max(Math.floor((column + 1) * this.size) - inset, left + least);
    const bottom = Math.max(Math.floor((row + 1) * this.size) - inset, top + least);
    for (let y = top; y < bottom; y++) for (let x = left; x < right; x++) visit(y * this.width + x);
  }

  /* Each layer holds an overlay's number for each cell. `labelOf` is used where cells are large enough. */
  paint(colourOf, layers = [], labelOf = null) {
    const cells = this.rows * this.columns;
    const inset = this.size >= 7 * devicePixelRatio ? Math.round(devicePixelRatio) : 0;
    paintCanvas(this.canvas, this.width, this.height, (pixels) => {
      for (let cell = 0; cell < cells; cell++) {
        const colour = colourOf(cell);
        this.eachPixel(cell, 1, inset, (i) => (pixels[i] = colour));
      }
      for (const layer of layers) drawOverlays(pixels, this.spread(layer, inset), this.width);
    });
    if (labelOf && this.size >= 20 * devicePixelRatio) this.drawLabels(colourOf, labelOf, layers);
  }

  spread(layer, inset) {
    const marks = new Uint8Array(this.width * this.height);
    const leastSide = Math.min(Math.round(2 * devicePixelRatio), this.width, this.height);
    layer.forEach((mark, cell) => {
      const least = mark >= OVERLAY.loaded ? leastSide : 1;
      if (mark)
        this.eachPixel(
          cell,
          least,
          OVERLAYS[mark].pattern ? 0 : inset,
          (i) => (marks[i] = Math.max(marks[i], mark)),
        );
    });
    return marks;
  }

  drawLabels(colourOf, labelOf, layers) {
    const context = this.canvas.getContext("2d");
    const font = `${Math.round(10 * devicePixelRatio)}px Inter, system-ui, sans-serif`;
    Object.assign(context, { font, textAlign: "center", textBaseline: "middle" });
    const labels = Array.from({ length: this.rows * this.columns }, (_, cell) => labelOf(cell));
    if (labels.some((label) => context.measureText(label).width > this.size - 2)) return;
    labels.forEach((label, cell) => {
      if (layers.some((layer) => OVERLAYS[layer[cell]]?.pattern)) return;
      const [column, row] = this.placeOf(cell);
      context.fillStyle = ((colourOf(cell) >> 8) & 255) > 140 ? "#10141c" : "#ffffff";
      context.fillText(label, (column + 0.5) * this.size, (row + 0.5) * this.size);
    });
  }

  /* Puts the cursor on a cell, or with -1 hides it. */
  point(cell) {
    this.cell = cell;
    this.cursor.hidden = cell < 0;
    if (cell < 0) return;
    const { style } = this.moveTo(this.cursor, this.placeOf(cell));
    style.width = style.height = `${this.size / devicePixelRatio}px`;
  }

  explain(cell, x, y) {
    showTip(cell < 0 ? "" : this.describe(cell), x, y);
  }

  choose(cell) {
    if (cell < 0) return;
    this.point(cell);
    this.pick?.(cell);
  }

  /* The cell that an arrow leads to: its neighbour in the picture, or else the next in the sheet. */
  moved([right, down], distance) {
    if (this.cell < 0) return 0;
    const [x, y] = this.placeOf(this.cell);
    const neighbour = this.cellOf(x + right * distance, y + down * distance);
    const next = this.cell + (right + down * this.columns) * distance;
    return neighbour >= 0 ? neighbour : next >= 0 && next < this.rows * this.columns ? next : this.cell;
  }

  onKey(event) {
    const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (arrow) {
      this.choose(this.moved(arrow, event.shiftKey ? 8 : 1));
      const { left, top } = this.cursor.getBoundingClientRect();
      this.explain(this.cell, left, top);
    } else if (event.key === "Enter" && this.cell >= 0) {
      this.enter?.(this.cell);
    } else if (event.key === "Escape") {
      this.canvas.blur();
    } else {
      return;
    }
    event.preventDefault();
  }
}
