/* The launch grid. Its columns are x, and its rows are y and then z. */

const MOST_GRID_CELLS = 1 << 14;

class GridView {
  constructor(app) {
    this.app = app;
    const { grid } = app.launch;
    const [rows, columns] = [Math.max(grid[1] * grid[2], 1), Math.max(grid[0], 1)];
    this.rowStep = this.columnStep = 1;
    const sides = () => [Math.ceil(rows / this.rowStep), Math.ceil(columns / this.columnStep)];
    while (product(sides()) > MOST_GRID_CELLS) this[sides()[0] > sides()[1] ? "rowStep" : "columnStep"] *= 2;
    this.map = new CellMap(...sides(), {
      label: "Launch grid",
      describe: (cell) => this.describe(this.programOf(cell)),
      pick: (cell) => app.showProgram(this.programOf(cell)),
      largestCell: 44,
    });
    this.faulty = new Set(
      app.launch.findings.filter((own) => own.program).map((own) => app.launch.programAt(own.program)),
    );
    this.recorded = new Map(
      [...app.launch.records.keys(), ...this.faulty].map((own) => [this.cellOf(own), own]),
    );
    this.inputs = grid.map((side, axis) => this.makeInput(side, axis));
    fill(byId("program-inputs"), this.inputs);
    fill(byId("grid"), [this.map.node]);
    byId("grid-size").textContent = `of ${grid.filter((side, axis) => !axis || side !== 1).join(" × ")}`;
  }

  makeInput(side, axis) {
    const onchange = () => {
      const wanted = this.inputs.map((input) => clamp(Math.floor(input.value) || 0, 0, Number(input.max)));
      this.app.showProgram(this.app.launch.programAt(wanted));
    };
    const [max, ariaLabel, hidden] = [
      Math.max(side - 1, 0),
      `Program ${"xyz"[axis]}`,
      axis > 0 && side === 1,
    ];
    const input = make("input", { type: "number", min: 0, max, ariaLabel, hidden, onchange });
    input.style.setProperty("--digits", String(max).length);
    return input;
  }

  cellOf(program) {
    const width = Math.max(this.app.launch.grid[0], 1);
    const row = Math.floor(program / width / this.rowStep);
    return row * this.map.columns + Math.floor((program % width) / this.columnStep);
  }

  /* A cell that stands for several programs leads to one that has steps, if it can. */
  programOf(cell) {
    const row = Math.floor(cell / this.map.columns) * this.rowStep;
    return (
      this.recorded.get(cell) ?? row * this.app.launch.grid[0] + (cell % this.map.columns) * this.columnStep
    );
  }

  describe(program) {
    const record = this.app.launch.records.get(program);
    const notes = [
      this.app.launch.programName(program),
      !record ? "no steps on this page" : !record.keepsValues && "steps, but no large blocks",
      this.faulty.has(program) && "has a finding",
    ];
    return notes.filter(Boolean).join("\n");
  }

  draw() {
    const { launch, program } = this.app;
    const [low, load, alarm] = ["low", "load", "alarm"].map(themeColour);
    const colourOf = (cell) => {
      const own = this.programOf(cell);
      const record = launch.records.get(own);
      if (this.faulty.has(own)) return alarm;
      return mix(low, load, own === program ? 1 : !record ? 0.04 : record.keepsValues ? 0.45 : 0.2);
    };
    const label = (own) =>
      launch
        .coordinates(own)
        .filter((_, axis) => !this.inputs[axis].hidden)
        .join(",");
    this.map.cell = this.cellOf(program);
    this.map.fit(Math.max(byId("grid").clientWidth, 40), Math.max(byId("grid").clientHeight, 40));
    this.map.paint(colourOf, [], (cell) =>
      this.faulty.has(this.programOf(cell)) ? "!" : label(this.programOf(cell)),
    );
    launch.coordinates(program).forEach((value, axis) => (this.inputs[axis].value = value || 0));
  }
}
