/* The variables at the current step, newest first: blocks as heat maps, and the rest as text. */

const MOST_CARDS = 48;
const CARD_MAP = { width: 152, height: 100 };
const LANE_NOTES = ["", "masked off", "out of bounds"];
const WINDOWS = { "block pointer": "block pointer at", descriptor: "descriptor of" };
const isWindow = (variable) => variable.type in WINDOWS;

/* A recorded value of a variable, or the block that an access moved. */
class Block {
  constructor({ variable, access, reference, tensor }) {
    Object.assign(this, { variable, access, tensor });
    this.count = product(variable.shape);
    this.isPointer = variable.type === "pointer";
    this.values =
      reference && new Values(reference, this.isPointer || isWindow(variable) ? "int64" : variable.type);
    this.states = access?.states;
    this.offsets = access?.offsets;
    this.name = variable.name ?? `${access?.site.kind ?? "access"} ${access?.tensor?.name ?? ""}`.trim();
  }

  text(lane) {
    if (!this.values) return "not recorded";
    if (isWindow(this.variable)) return `${WINDOWS[this.variable.type]} ${bracketed(this.values.numbers)}`;
    if (!this.isPointer) return this.values.text(lane);
    return this.tensor ? `&${this.tensor.nameAt(this.values.numbers[lane])}` : "an address in no tensor";
  }

  laneNote(lane) {
    const { access } = this;
    if (!access) return "";
    const target = access.tensor?.nameAt(this.offsets[lane]) ?? "an address in no tensor";
    return [`${access.writes ? "to" : "from"} ${target}`, LANE_NOTES[this.states[lane]]]
      .filter(Boolean)
      .join(", ");
  }

  describe(lane) {
    const index = bracketed(unravel(lane, this.variable.shape));
    const subject = this.variable.name ? this.name + index : `lane ${index}`;
    return `${subject}${this.values ? " = " : ": "}${this.text(lane)}\n${this.laneNote(lane)}`.trim();
  }

  /* What fits in a cell, or at the end of a colour scale. */
  brief(value) {
    if (this.isPointer)
      return this.tensor ? `${value < 0 ? "" : "+"}${Math.floor(value / this.tensor.elementBytes)}` : "";
    if (this.variable.type === "bool") return value ? "T" : "F";
    return this.values.isFloat ? briefText(value) : String(value);
  }
}

function scaleOf(block, { least, most }) {
  if (!block.values) return ["values not recorded"];
  if (least > most) return [block.states?.every(Boolean) ? "no lane is active" : "no finite value"];
  const text = (value) => (block.variable.type === "bool" ? (value ? "True" : "False") : block.brief(value));
  const isUniform = block.values.numbers.every((value, lane) => value === least || block.states?.[lane]);
  if (isUniform) return [`all ${text(least)}`];
  const ramp = make("span.ramp");
  ramp.style.background = `linear-gradient(to right, ${HEAT.map(cssColour).join(", ")})`;
  return [make("span", {}, text(least)), ramp, make("span", {}, text(most))];
}

/* Counts of the lanes that the colour scale does not speak for. */
function oddLanes(block) {
  const counts = new Map();
  for (let lane = 0; lane < block.count; lane++) {
    const value = block.values?.numbers[lane] ?? 0;
    const note = LANE_NOTES[block.states?.[lane] ?? 0] || (!Number.isFinite(value) && floatText(value));
    if (note) counts.set(note, (counts.get(note) ?? 0) + 1);
  }
  const isAlarming = (note) => note === "nan" || note === LANE_NOTES[LANE.stray];
  return [...counts].map(([note, count]) =>
    make(isAlarming(note) ? "span.alarm" : "span", {}, `${grouped(count)} ${note}`),
  );
}

function makeHeatMap(block, app) {
  const { shape } = block.variable;
  const lines = (lane) =>
    block
      .describe(lane)
      .split("\n")
      .map((text) => make("p", {}, make("code", {}, text)));
  const axes = panelAxesOf(shape);
  const columns = axes ? shape.findLast((side) => side > 1) : shape.at(-1);
  const map = new CellMap(block.count / columns, columns, {
    panels: axes && { axes, panelRows: block.count / columns / product(axes) },
    label: `Heat map of ${block.name}`,
    describe: (lane) => block.describe(lane),
    pick: (lane) => app.showElement(map, lines(lane)),
    largestCell: 44,
  });
  return map;
}

function paintHeatMap(map, block, range, isLarge) {
  const view = byId("variables").parentNode;
  const scale = colourScale(HEAT, range);
  const plain = mix(themeColour("low"), themeColour(block.access?.writes ? "store" : "load"), 0.6);
  const overlays = [OVERLAY.none, OVERLAY.masked, OVERLAY.stray];
  if (isLarge) map.fit(view.clientWidth - 44, Math.max(view.clientHeight - 70, 2 * CARD_MAP.height));
  else map.fit(CARD_MAP.width, CARD_MAP.height);
  map.paint(
    (lane) => (block.values ? scale(block.values.numbers[lane]) : plain),
    block.states ? [block.states.map((state) => overlays[state])] : [],
    block.values && ((lane) => block.brief(block.values.numbers[lane])),
  );
}

/* A variable that is enlarged stays so from step to step. */
function makeCard(entry, app) {
  const block = new Block(entry);
  const range = block.values?.range((lane) => !block.states?.[lane]) ?? {};
  const type =
    (block.tensor ? `&${block.tensor.name}` : block.variable.type) + bracketed(block.variable.shape);
  const [map, odd, card] = [makeHeatMap(block, app), oddLanes(block), make("div.card")];
  const resize = (isLarge) => {
    app.enlarged[isLarge ? "add" : "delete"](block.name);
    card.classList.toggle("large", isLarge);
    paintHeatMap(map, block, range, isLarge);
  };
  const zoom = makeZoom(block.name, app.enlarged.has(block.name), resize);
  fill(card, [
    make("div.head", {}, make("h3", {}, block.name), make("span.type", {}, type), zoom),
    map.node,
    odd.length > 0 && make("div.foot", {}, ...odd),
    make("div.foot", {}, ...scaleOf(block, range)),
  ]);
  card.dataset.name = block.name;
  resize(app.enlarged.has(block.name));
  return card;
}

function makeScalar(entry) {
  const block = new Block(entry);
  const note = block.laneNote(0);
  return make("span", {}, `${block.name} = `, make("b", {}, block.text(0)), note && ` (${note})`);
}

class VariablesView {
  constructor(app) {
    this.app = app;
    this.nodes = new Map();
  }

  /* The latest value of each variable of the current function and its callers, oldest first. */
  visibleEntries() {
    const { launch, steps, index, step } = this.app;
    const callers = new Set([undefined]);
    for (let caller = step?.place.caller; caller; caller = caller.caller) callers.add(caller);
    const latest = new Map();
    for (const own of steps.slice(0, index + 1)) {
      for (const entry of own.values) {
        const { name, caller, site } = entry.variable;
        if (!callers.has(launch.places[caller]) || (!name && own !== step)) continue;
        const key = name ? `${caller} ${name}` : site;
        latest.delete(key);
        latest.set(key, entry);
      }
    }
    return [...latest.values()];
  }

  explainGap(missing) {
    const { step, program, launch } = this.app;
    const gap = step
      ? `The sample leaves out the values of ${missing.join(", ")}.`
      : "This program has no steps on this page.";
    const advice = [
      " For more of this program, run it alone with ",
      make("code", {}, `--programs ${program}`),
      ".",
    ];
    return make("p.quiet", {}, gap, ...(launch.programCount > 1 ? advice : []));
  }

  showStep() {
    const { step } = this.app;
    const entries = this.visibleEntries().reverse();
    const isText = (entry) => isWindow(entry.variable) || !entry.variable.shape.length;
    const kept = this.nodes;
    this.nodes = new Map();
    const nodeOf = (entry) => {
      const node = kept.get(entry) ?? (isText(entry) ? makeScalar(entry) : makeCard(entry, this.app));
      node.classList.toggle("fresh", step.values.includes(entry));
      this.nodes.set(entry, node);
      return node;
    };
    const cards = entries.filter((entry) => !isText(entry) && (entry.reference || entry.access));
    const missing = entries
      .filter((entry) => !entry.reference)
      .map((entry) => entry.variable.name ?? "this access");
    const older = cards.length - MOST_CARDS;
    fill(byId("scalars"), entries.filter(isText).map(nodeOf));
    fill(byId("variables"), [
      (!step || missing.length > 0) && this.explainGap(missing),
      ...cards.slice(0, MOST_CARDS).map(nodeOf),
      older > 0 && make("p.quiet", {}, `and ${counted(older, "older block")}`),
    ]);
  }
}
