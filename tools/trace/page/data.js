/* Reads what the tracer wrote: the arrays of heap.c, the steps of recorder.c and the sheets of tensors.c. */

const TRACE = JSON.parse(byId("trace").textContent);
const HEAP = atob(byId("heap").textContent);
const LANE = { active: 0, masked: 1, stray: 2 };
const MARK = { none: 0, atomic: 1, unwritten: 2, twice: 3 };
const JUDGED = { equal: 0, close: 1, unstable: 2, wrong: 3 };

function unpackWords(at, first) {
  const varint = () => {
    let value = 0;
    for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
      byte = HEAP.charCodeAt(at++);
      value |= (byte & 0x7f) << shift;
    }
    return value;
  };
  const words = new Int32Array(varint());
  const bytes = HEAP.charCodeAt(at++);
  if (bytes) {
    for (let i = 0; i < words.length; i++)
      for (let byte = 4 - bytes; byte < 4; byte++) words[i] |= HEAP.charCodeAt(at++) << (8 * byte);
    return words;
  }
  words[0] = first;
  for (let i = 1; i < words.length; ) {
    const end = i + varint();
    const zigzag = varint();
    const difference = (zigzag >>> 1) ^ -(zigzag & 1);
    for (; i < end; i++) words[i] = words[i - 1] + difference;
  }
  return words;
}

/* An array from the heap, read as elements of one type. */
class Values {
  constructor(reference, type = "int64", isUnsigned = false) {
    this.type = type;
    this.isFloat = type.includes("float");
    this.unsignedBits = isUnsigned && type.startsWith("int") ? Number(type.slice(3)) : 0;
    this.low = unpackWords(reference[0], reference[1]);
    this.high = reference.length > 2 ? unpackWords(reference[2], reference[3]) : null;
    this.numbers = this.readNumbers();
  }

  highWord(i) {
    return this.high ? this.high[i] : this.low[i] >> 31;
  }

  readNumbers() {
    const { low, type } = this;
    if (type === "float64") {
      const words = new Int32Array(2 * low.length).map((_, i) =>
        i & 1 ? this.highWord(i >> 1) : low[i >> 1],
      );
      return new Float64Array(words.buffer);
    }
    if (this.isFloat) return new Float32Array(low.buffer);
    if (type === "bool") return low.map((word) => word & 1);
    return this.high || this.unsignedBits ? Float64Array.from(low, (_, i) => Number(this.integer(i))) : low;
  }

  integer(i) {
    const signed = (BigInt(this.highWord(i)) << 32n) + BigInt(this.low[i] >>> 0);
    return this.unsignedBits ? BigInt.asUintN(this.unsignedBits, signed) : signed;
  }

  text(i) {
    if (this.type === "bool") return this.numbers[i] ? "True" : "False";
    return this.isFloat ? floatText(this.numbers[i], this.type) : String(this.integer(i));
  }

  /* The least and the greatest finite value among those that `counts`. */
  range(counts = () => true) {
    let least = Infinity;
    let most = -Infinity;
    this.numbers.forEach((value, i) => {
      if (!Number.isFinite(value) || !counts(i)) return;
      least = Math.min(least, value);
      most = Math.max(most, value);
    });
    return { least, most };
  }
}

const unpack = (reference) => (reference ? new Values(reference).numbers : null);

/* A tensor, and the cells that show it. */
class Tensor {
  constructor(data) {
    Object.assign(this, data);
    this.count = product(this.shape);
    this.isSampled = this.rowStep * this.columnStep > 1;
    this.axes = this.shape
      .map((side, axis) => ({ side, stride: this.strides[axis], pitch: product(this.shape.slice(axis + 1)) }))
      .filter((axis) => axis.side > 1)
      .sort((a, b) => Math.abs(b.stride) - Math.abs(a.stride));
    this.isContiguous = this.axes.every((axis) => axis.stride === axis.pitch);
    this.panelAxes = panelAxesOf(this.shape);
    this.panelCellRows = Math.ceil(this.panelRows / this.rowStep);
    this.cells = this.cellRowOf(this.rows) * Math.ceil(this.columns / this.columnStep);
    this.addMargin();
    for (const key of ["after", "before", "recorded", "expected"])
      this[key] = data[key] ? new Values(data[key], this.type, this.isUnsigned) : null;
    for (const key of ["picks", "marks", "judgements", "lastWriters", "earlierWriters", "writeCounts"])
      this[key] = unpack(data[key]);
    this.allowances = data.allowances ? new Values(data.allowances, "bfloat16").numbers : null;
  }

  /* Lanes that point past the end are drawn there, if that is near. */
  addMargin() {
    const beyond = this.isContiguous ? Math.floor(this.reach / this.elementBytes) + 1 - this.count : 0;
    const margin = clamp(beyond, 0, Math.max(this.count / 2, 32));
    this.isRow = this.rows <= 1;
    this.shownColumns = this.isRow ? Math.ceil(this.count + margin) : this.columns;
    this.shownRows = this.isRow ? 1 : this.rows + Math.ceil(margin / this.columns);
    this.cellRows = this.cellRowOf(this.shownRows - 1) + 1;
    this.cellColumns = Math.ceil(this.shownColumns / this.columnStep);
  }

  /* No cell reaches from one panel into the next. */
  cellRowOf(row) {
    const panel = Math.floor(row / this.panelRows);
    return panel * this.panelCellRows + Math.floor((row % this.panelRows) / this.rowStep);
  }

  get typeText() {
    return (this.isUnsigned && this.type !== "bool" ? "u" : "") + this.type + bracketed(this.shape);
  }

  /* The row-major position of the element `bytes` from the first, which may be past the end; or -1. */
  positionAt(bytes) {
    let rest = Math.floor(bytes / this.elementBytes);
    if (this.isContiguous) return Math.max(rest, -1);
    for (const { side, stride } of this.axes) rest -= Math.min(stride * (side - 1), 0);
    let position = 0;
    for (const { side, stride, pitch } of this.axes) {
      const steps = clamp(Math.floor(rest / Math.abs(stride)), 0, side - 1);
      rest -= steps * Math.abs(stride);
      position += (stride < 0 ? side - 1 - steps : steps) * pitch;
    }
    return rest === 0 ? position : -1;
  }

  cellAt(bytes) {
    const position = this.positionAt(bytes);
    if (position < 0 || position >= this.shownRows * this.shownColumns) return -1;
    const row = Math.floor(position / this.shownColumns);
    const column = position - row * this.shownColumns;
    return this.cellRowOf(row) * this.cellColumns + Math.floor(column / this.columnStep);
  }

  positionOfCell(cell) {
    const pick = cell < this.cells ? this.picks[cell] : 0;
    const cellRow = Math.floor(cell / this.cellColumns);
    const panel = Math.floor(cellRow / this.panelCellRows);
    const firstRow = panel * this.panelRows + (cellRow % this.panelCellRows) * this.rowStep;
    const row = firstRow + Math.floor(pick / this.columnStep);
    return row * this.shownColumns + (cell % this.cellColumns) * this.columnStep + (pick % this.columnStep);
  }

  nameAt(bytes) {
    const position = this.positionAt(bytes);
    if (position >= 0 && position < this.count) return this.name + bracketed(unravel(position, this.shape));
    const offset = Math.floor(bytes / this.elementBytes);
    return `${this.name} ${offset < 0 ? "-" : "+"} ${Math.abs(offset)}`;
  }
}

/* One load, store or atomic of one program. */
class Access {
  constructor(launch, data) {
    this.data = data;
    this.site = launch.sites[data.site];
    this.tensor = launch.tensors[data.tensor];
    this.writes = this.site.kind !== "load";
  }

  get offsets() {
    return unpack(this.data.offsets);
  }

  get states() {
    return unpack(this.data.states) ?? new Int32Array(product(this.site.shape));
  }

  get hasStrays() {
    return Boolean(this.data.states) && this.states.includes(LANE.stray);
  }

  /* Calls `visit(cell, state)` for each lane that is drawn on the tensor. */
  eachCell(visit) {
    const { offsets, states, tensor } = this;
    for (let lane = 0; lane < offsets.length; lane++) {
      const cell = tensor.cellAt(offsets[lane]);
      if (cell >= 0) visit(cell, states[lane]);
    }
  }
}

function readStep(launch, [place, skipped, turn, turns, ...entries]) {
  const step = { place: launch.places[place], skipped, turn, turns, accesses: [], values: [] };
  for (const entry of entries) {
    if (!Array.isArray(entry)) {
      step.accesses.push(new Access(launch, entry));
      continue;
    }
    const variable = launch.variables[entry[0]];
    const access = step.accesses.findLast((own) => own.data.site === variable.site);
    step.values.push({ variable, access, reference: entry[1], tensor: launch.tensors[entry[2]] });
  }
  return step;
}

class Launch {
  constructor(data) {
    Object.assign(this, data);
    this.tensors = data.tensors.map((tensor) => new Tensor(tensor));
    this.places = data.places.map((place) => ({ line: data.lines[place.line] }));
    data.places.forEach((place, i) => (this.places[i].caller = this.places[place.caller]));
    this.records = new Map(data.programs.map((record) => [record.number, record]));
    this.programCount = Math.max(this.endProgram - this.firstProgram, 0);
  }

  stepsOf(program) {
    return (this.records.get(program)?.steps ?? []).map((step) => readStep(this, step));
  }

  coordinates(program) {
    return unravel(program, [...this.grid].reverse()).reverse();
  }

  programAt([x, y, z]) {
    return x + this.grid[0] * (y + this.grid[1] * z);
  }

  programName(program) {
    return `program (${this.coordinates(program).join(", ")})`;
  }

  /* Decodes a writer of traffic.c. */
  writer(code) {
    const site = this.sites[(code - 1) % this.sites.length];
    const program = this.firstProgram + Math.floor((code - 1) / this.sites.length);
    return { site, program, line: this.places[site.place]?.line };
  }
}
