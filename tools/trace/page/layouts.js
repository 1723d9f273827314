/* Where the cells of a sheet lie in its picture. A layout measures in cells from the top left, and `side` is
 * that of a cell in pixels. `at` undoes `place`, and gives nothing for a gap. */

const MOST_PANELS = 256; /* as in tensors.c */
const PANEL_LABEL = { height: 13, letterWidth: 5.2, gap: 6 };
const LEAST_LABELLED_PANEL = 12;

const powerOfTwoNear = (value) => 2 ** Math.max(0, Math.round(Math.log2(value)));

/* A sheet that is long and thin is cut into pieces, which lie below or beside each other. */
class FoldedLayout {
  labels = [];

  constructor(rows, columns, { width, height, largestCell }) {
    const aspect = width / height;
    let [pieceRows, pieceColumns] = [rows, columns];
    const longest = rows === 1 || columns === 1 ? 16 : 256;
    if (columns > longest && columns / rows > Math.max(8, 3 * aspect))
      pieceColumns = Math.min(columns, Math.max(16, powerOfTwoNear(Math.sqrt(rows * columns * aspect))));
    else if (rows > longest && rows / columns > Math.max(8, 3 / aspect))
      pieceRows = Math.min(rows, Math.max(16, powerOfTwoNear(Math.sqrt((rows * columns) / aspect))));
    const gap = rows === 1 ? 0 : Math.ceil(Math.min(pieceRows, pieceColumns) / 8);
    Object.assign(this, { pieceRows, pieceColumns, gap });
    this.across = Math.ceil(rows / pieceRows) * (pieceColumns + gap) - gap;
    this.down = Math.ceil(columns / pieceColumns) * (pieceRows + gap) - gap;
    this.side = Math.min(width / this.across, height / this.down, largestCell);
  }

  place(row, column) {
    const { pieceRows, pieceColumns, gap } = this;
    return [
      Math.floor(row / pieceRows) * (pieceColumns + gap) + (column % pieceColumns),
      Math.floor(column / pieceColumns) * (pieceRows + gap) + (row % pieceRows),
    ];
  }

  at(x, y) {
    const { pieceRows, pieceColumns, gap } = this;
    const [ownRow, ownColumn] = [y % (pieceRows + gap), x % (pieceColumns + gap)];
    if (ownRow >= pieceRows || ownColumn >= pieceColumns) return null;
    return [
      Math.floor(x / (pieceColumns + gap)) * pieceRows + ownRow,
      Math.floor(y / (pieceRows + gap)) * pieceColumns + ownColumn,
    ];
  }
}

/* The axes that tell a shape's panels apart: those before the last two that are longer than 1. */
function panelAxesOf(shape) {
  const long = shape.flatMap((side, axis) => (side > 1 ? [axis] : []));
  const axes = shape.slice(0, long.at(-2));
  return long.length > 2 && product(shape) > 0 && product(axes) <= MOST_PANELS ? axes : null;
}

/* One panel for each index of `axes`, `perLine` to a line. Rows beyond them lie past the tensor's end. */
class PanelLayout {
  constructor(rows, columns, room, { axes, panelRows }, perLine, isLabelled) {
    Object.assign(this, { columns, panelRows, perLine, isLabelled });
    const count = Math.ceil(rows / panelRows);
    const names = Array.from({ length: isLabelled ? count : 0 }, (_, panel) =>
      panel < product(axes) ? bracketed(unravel(panel, axes)) : "end",
    );
    const labelWidth = PANEL_LABEL.letterWidth * Math.max(0, ...names.map((name) => name.length));
    this.side = Math.min(room.largestCell, room.width / (perLine * columns));
    while (!this.fitsIn(room, Math.ceil(count / perLine), labelWidth) && this.side > 0.05) this.side *= 0.95;
    this.labels = names.map((text, panel) => ({ text, place: this.place(panel * panelRows, 0) }));
  }

  fitsIn({ width, height }, lines, labelWidth) {
    const { columns, panelRows, perLine, isLabelled } = this;
    const inCells = (pixels) => Math.ceil(pixels / this.side);
    const gap = inCells(isLabelled ? PANEL_LABEL.gap : 2);
    this.top = isLabelled ? inCells(PANEL_LABEL.height) : gap;
    this.pitch = Math.max(columns, inCells(labelWidth)) + gap;
    this.across = perLine * this.pitch - gap;
    this.down = lines * (this.top + panelRows);
    return this.across * this.side <= width && this.down * this.side <= height;
  }

  place(row, column) {
    const { panelRows, perLine, pitch, top } = this;
    const panel = Math.floor(row / panelRows);
    const line = Math.floor(panel / perLine);
    return [(panel % perLine) * pitch + column, line * (top + panelRows) + top + (row % panelRows)];
  }

  at(x, y) {
    const { panelRows, perLine, pitch, top } = this;
    const ownRow = (y % (top + panelRows)) - top;
    const panel = Math.floor(y / (top + panelRows)) * perLine + Math.floor(x / pitch);
    return ownRow < 0 || x >= this.across ? null : [panel * panelRows + ownRow, x % pitch];
  }
}

/* The last of the axes runs across, unless the panels would then be much smaller than they could be.
 * Labels are left out where they would crowd out the panels. */
function layOutPanels(rows, columns, room, panels) {
  const bestOf = (isLabelled) => {
    const layouts = Array.from(
      { length: Math.min(product(panels.axes), 32) },
      (_, i) => new PanelLayout(rows, columns, room, panels, i + 1, isLabelled),
    );
    const natural = panels.axes.findLast((side) => side > 1);
    const score = (layout) => layout.side * (layout.perLine === natural ? 1.5 : 1);
    return layouts.reduce((a, b) => (score(b) >= score(a) ? b : a));
  };
  const labelled = bestOf(true);
  const isLegible = labelled.side * Math.max(panels.panelRows, columns) >= LEAST_LABELLED_PANEL;
  return isLegible && labelled.side > 0.05 ? labelled : bestOf(false);
}
