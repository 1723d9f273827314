/* The launch's tensors, with the current program's accesses and the launch's flaws drawn over them. */

const WRITER_COLOURS = ["#5b8fd9", "#e9b44c", "#8a77c9", "#62bfc4", "#34598f", "#f0dc9a", "#9fc3ee"].map(
  parseColour,
);
const LEAST_CARD = { width: 120, height: 90 };
const MOST_COUNTED_WRITES = 65535;

const FLAWS = ["unwritten", "twice", "differs"];
const OVERLAY_OF_MARK = { [MARK.unwritten]: OVERLAY.unwritten, [MARK.twice]: OVERLAY.twice };

/* Raises each cell of `layer` that the accesses reach to `overlayOf(access, state)`. */
function markAccesses(layer, accesses, overlayOf) {
  for (const access of accesses)
    access.eachCell((cell, state) => (layer[cell] = Math.max(layer[cell], overlayOf(access, state))));
  return layer;
}

class TensorCard {
  constructor(app, tensor) {
    Object.assign(this, { app, tensor });
    this.view = tensor.totals?.differs ? "differences" : "after";
    this.map = new CellMap(tensor.cellRows, Math.max(tensor.cellColumns, 1), {
      label: `Map of ${tensor.name}`,
      panels: tensor.panelAxes && { axes: tensor.panelAxes, panelRows: tensor.panelCellRows },
      describe: (cell) =>
        this.facts(cell)
          .map((fact) => fact.text)
          .join("\n"),
      pick: (cell) =>
        app.showElement(
          this.map,
          this.facts(cell).map((fact) => this.makeFact(fact, cell)),
        ),
      enter: (cell) =>
        tensor.lastWriters?.[cell] && this.visitWriter(app.launch.writer(tensor.lastWriters[cell]), cell),
    });
    const type = make("span.type", {}, tensor.typeText);
    const zoom = makeZoom(tensor.name, false, (isLarge) => {
      this.node.classList.toggle("large", isLarge);
      this.layOut();
    });
    const head = make("div.head", {}, make("h3", {}, tensor.name), type, zoom);
    const foot = make("div.foot", {}, Boolean(tensor.before) && this.makeChoice(), ...this.summary());
    this.node = make("div.card", {}, head, this.map.node, foot);
    this.node.dataset.name = tensor.name;
  }

  makeChoice() {
    const { tensor } = this;
    const views = ["after", "before", "writers"];
    if (tensor.recorded) views.push("recorded");
    if (tensor.judgements) views.push("differences");
    const choice = make("select", { ariaLabel: `What to show of ${tensor.name}` });
    fill(
      choice,
      views.map((view) => make("option", { selected: view === this.view }, view)),
    );
    choice.onchange = () => {
      this.view = choice.value;
      this.layOut();
    };
    return choice;
  }

  summary() {
    const { totals, isSampled, rowStep, columnStep, count } = this.tensor;
    const total = (number, text, kind) => number > 0 && make(kind, {}, `${grouped(number)} ${text}`);
    return [
      count === 0 && "no elements",
      total(totals?.differs, totals?.differs === 1 ? "differs" : "differ", "span.alarm"),
      total(totals?.unwritten, "never written", "span.alarm"),
      total(totals?.twice, "written twice or more", "span.alarm"),
      total(totals?.atomic, "updated atomically", "span"),
      Boolean(totals) &&
        count > 0 &&
        !totals.unwritten &&
        !totals.twice &&
        !totals.atomic &&
        make("span", {}, "each written once"),
      isSampled && make("span", {}, `${rowStep} × ${columnStep} elements a cell`),
    ];
  }

  /* Lines of text about the element in a cell. One that names a writer leads to it. */
  facts(cell) {
    const { tensor } = this;
    const position = tensor.positionOfCell(cell);
    if (cell >= tensor.cells)
      return [{ text: `${tensor.name} + ${position}`, isCode: true }, { text: "past the end" }];
    const name = tensor.name + bracketed(unravel(position, tensor.shape));
    const facts = [{ text: `${name} = ${tensor.after.text(cell)}`, isCode: true }];
    if (tensor.recorded) facts.push({ text: this.verdict(cell) });
    else if (tensor.judgements?.[cell] === JUDGED.wrong)
      facts.push({ text: `the reference has ${tensor.expected.text(cell)}` });
    return tensor.before ? [...facts, ...this.history(cell)] : facts;
  }

  verdict(cell) {
    const { recorded, expected, allowances, judgements } = this.tensor;
    if (judgements[cell] === JUDGED.equal) return `recorded ${recorded.text(cell)}: equal`;
    const word = judgements[cell] === JUDGED.wrong ? "outside" : "within";
    const range = `${expected.text(cell)} ± ${briefText(allowances[cell], 2)}`;
    return `recorded ${recorded.text(cell)}: ${word} ${range}`;
  }

  history(cell) {
    const { tensor, app } = this;
    const count = tensor.writeCounts[cell];
    if (!count) return [{ text: "never written" }];
    const by = (verb, code) => {
      const writer = app.launch.writer(code);
      return {
        text: `${verb} ${app.launch.programName(writer.program)}, line ${writer.line?.number ?? "?"}`,
        writer,
      };
    };
    const before = `${tensor.before.text(cell)} before the launch`;
    if (count === 1) return [by("written by", tensor.lastWriters[cell]), { text: before }];
    const times = `written ${grouped(count)}${count === MOST_COUNTED_WRITES ? " or more" : ""} times`;
    return [
      by("last by", tensor.lastWriters[cell]),
      by("earlier by", tensor.earlierWriters[cell]),
      { text: `${times}; ${before}` },
    ];
  }

  makeFact({ text, isCode, writer }, cell) {
    if (writer)
      return make("p", {}, make("button.link", { onclick: () => this.visitWriter(writer, cell) }, text));
    return isCode ? make("p", {}, make("code", {}, text)) : make("p.quiet", {}, text);
  }

  visitWriter({ program, site }, cell) {
    const reaches = (access) => {
      let isReached = false;
      if (access.site === site)
        access.eachCell((own, state) => (isReached ||= own === cell && state === LANE.active));
      return isReached;
    };
    this.app.showProgram(program, (steps) => {
      const exact = steps.findLastIndex((step) =>
        step.accesses.some((access) => access.tensor === this.tensor && reaches(access)),
      );
      return exact >= 0
        ? exact
        : steps.findLastIndex((step) => step.accesses.some((access) => access.site === site));
    });
  }

  colourOfCells() {
    const { tensor, view, app } = this;
    const [low, high] = ["low", "high"].map(themeColour);
    if (view === "writers") {
      const colourOf = (writer) => {
        const [x, y, z] = app.launch.coordinates(writer.program);
        return WRITER_COLOURS[(x + 3 * y + 5 * z) % WRITER_COLOURS.length];
      };
      return (cell) =>
        tensor.lastWriters[cell] ? colourOf(app.launch.writer(tensor.lastWriters[cell])) : low;
    }
    if (view === "differences")
      return (cell) => mix(low, high, tensor.judgements[cell] === JUDGED.equal ? 0.12 : 0.5);
    const values = tensor[view];
    const scale = colourScale([mix(low, high, 0.06), high], values.range());
    return (cell) =>
      tensor.marks?.[cell] === MARK.unwritten && Number.isNaN(values.numbers[cell])
        ? low
        : scale(values.numbers[cell]);
  }

  layOut() {
    const { tensor, node } = this;
    const cells = new Uint8Array(this.map.rows * this.map.columns);
    const colourOf = tensor.cells ? this.colourOfCells() : null;
    const beyond = themeColour("panel");
    this.colours = Int32Array.from(cells, (_, cell) => (cell < tensor.cells ? colourOf(cell) : beyond));
    const difference = (cell) => (tensor.judgements[cell] === JUDGED.wrong ? OVERLAY.differs : OVERLAY.none);
    const mark = (cell) => OVERLAY_OF_MARK[tensor.marks?.[cell]] ?? OVERLAY.none;
    this.flaws = cells.map((_, cell) => (this.view === "differences" ? difference(cell) : mark(cell)));
    const width = Math.max(node.clientWidth, 60);
    this.map.fit(
      width,
      node.classList.contains("large")
        ? Math.max(width, byId("tensors").parentNode.clientHeight - 60)
        : this.app.tensors.cardHeight,
    );
    this.showStep();
  }

  ownAccesses(steps) {
    return steps.flatMap((step) => step.accesses).filter((access) => access.tensor === this.tensor);
  }

  currentAccesses() {
    return this.ownAccesses(this.app.step ? [this.app.step] : []);
  }

  showProgram() {
    const { tensor, app } = this;
    const overlayOf = (access, state) =>
      state ? OVERLAY.none : access.writes ? OVERLAY.storedElsewhere : OVERLAY.loadedElsewhere;
    this.footprint = markAccesses(
      new Uint8Array(this.map.rows * this.map.columns),
      this.ownAccesses(app.steps),
      overlayOf,
    );
    tensor.lastWriters?.forEach((code, cell) => {
      if (code && app.launch.writer(code).program === app.program)
        this.footprint[cell] = OVERLAY.storedElsewhere;
    });
  }

  showStep() {
    const accesses = this.currentAccesses();
    const overlayOf = (access, state) =>
      [access.writes ? OVERLAY.stored : OVERLAY.loaded, OVERLAY.masked, OVERLAY.stray][state];
    const activity = markAccesses(this.footprint.slice(), accesses, overlayOf);
    const values = this.tensor[this.view];
    const labelOf = (cell) => (cell < this.tensor.cells ? briefText(values.numbers[cell]) : "");
    this.map.paint((cell) => this.colours[cell], [activity, this.flaws], values && labelOf);
    this.isLit = this.node.classList.toggle("lit", accesses.length > 0);
  }
}

class TensorsView {
  constructor(app) {
    this.cards = app.launch.tensors.map((tensor) => new TensorCard(app, tensor));
    fill(
      byId("tensors"),
      this.cards.map((card) => card.node),
    );
  }

  /* Takes the number of columns that gives the largest pictures with all cards in view, if they can be. */
  arrange() {
    const { clientWidth, clientHeight } = byId("tensors").parentNode;
    const layouts = [1, 2, 3, 4].map((columns) => {
      const width = (clientWidth - 8) / columns - 16;
      const isNarrow = width < 200;
      const captions = isNarrow ? 104 : 76;
      const room = (clientHeight - 4) / Math.ceil(this.cards.length / columns) - captions;
      const height = Math.max(room, LEAST_CARD.height);
      const area = this.cards.reduce((sum, card) => sum + Math.log(card.map.areaIn(width, height)), 0);
      return {
        columns,
        height,
        isNarrow,
        score: width < LEAST_CARD.width ? -Infinity : area + 10 * (room - height),
      };
    });
    const best = layouts.reduce((a, b) => (b.score > a.score ? b : a));
    byId("tensors").style.gridTemplateColumns = `repeat(${best.columns}, minmax(0, 1fr))`;
    byId("tensors").classList.toggle("narrow", best.isNarrow);
    this.cardHeight = best.height;
  }

  layOut() {
    const isAbsent = ({ key }) =>
      FLAWS.includes(key) && !this.cards.some((card) => card.tensor.totals?.[key]);
    const entries = OVERLAYS.filter((overlay) => overlay?.label && !isAbsent(overlay)).map((overlay) =>
      make("li", {}, swatch(OVERLAY[overlay.key]), overlay.label),
    );
    fill(byId("legend"), entries);
    this.arrange();
    for (const card of this.cards) card.layOut();
  }

  showProgram() {
    for (const card of this.cards) card.showProgram();
  }

  showStep() {
    for (const card of this.cards) if (card.isLit || card.currentAccesses().length) card.showStep();
    const lit = this.cards.find((card) => card.isLit);
    if (!this.cards.some((card) => card.node.contains(document.activeElement))) reveal(lit?.node, 0);
  }
}
