/* The kernel's source, with what all programs did on each line. */

const KEYWORDS = "and|assert|break|continue|def|elif|else|for|if|in|is|lambda|not|or|pass|return|while|with";
const TOKENS = new RegExp(
  [
    "(?<comment>#.*)",
    String.raw`(?<literal>"[^"]*"|'[^']*'|\b(?:\d[\w.]*|True|False|None)\b)`,
    String.raw`(?<keyword>\b(?:${KEYWORDS})\b|^@[\w.]+)`,
  ].join("|"),
  "g",
);
const LONGEST_LINE = 400;
const MOST_ROWS = 5000;

const COLUMNS = [
  ["moved", "Bytes that all programs load (↓) and store (↑) on this line"],
  ["flops", "Floating-point operations of all programs on this line"],
  ["masked", "The share of this line's lanes that are masked off"],
  ["run", "How contiguous the accesses are: the mean length of a run of neighbouring addresses"],
];
const PROFILE_COLUMNS = [
  ["sectors", "The 32-byte pieces of global memory that Triton's code touches on this line"],
  ["used", "The share of those bytes that it asked for"],
  ["conflicts", "The passes through shared memory that bank conflicts add"],
];

function highlighted(code) {
  const parts = [];
  let done = 0;
  for (const match of code.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(code.slice(done, match.index), make(`span.${kind}`, {}, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, code.slice(done)];
}

const indentOf = (text) => text.length - text.trimStart().length;

/* The numbers of the lines of the Python function around line `number`, or of that line alone. */
function functionAround(texts, number) {
  let first = number;
  while (first > 0 && !/^\s*def\s/.test(texts[first - 1] ?? "")) first--;
  if (!first) return [number];
  const indent = indentOf(texts[first - 1]);
  let last = number;
  for (let next = number; next < texts.length; next++) {
    if (/^\s*(#|$)/.test(texts[next])) continue;
    if (indentOf(texts[next]) <= indent && !/^\s*\)/.test(texts[next])) break;
    last = next + 1;
  }
  return Array.from({ length: last - first + 1 }, (_, i) => first + i);
}

function totalCells(line) {
  if (!line) return COLUMNS.map(() => make("td"));
  const arrows = (line.loaded ? "↓" : "") + (line.stored ? "↑" : "");
  const title = `${bytesText(line.loaded)} loaded, ${bytesText(line.stored)} stored`;
  return [
    arrows
      ? make(
          line.stored ? "td.store" : "td.load",
          { title },
          `${bytesText(line.loaded + line.stored)} ${arrows}`,
        )
      : make("td"),
    make("td", {}, line.flops > 0 && countText(line.flops)),
    make("td", {}, line.lanes > 0 && shareText(line.masked, line.lanes)),
    make("td", {}, line.runs > 0 && bytesText(Math.round(line.activeBytes / line.runs))),
  ];
}

/* `counts` is a line of `tilesim profile --json`. */
function profileCells(counts = {}) {
  const total = (what) => ["load", "store", "atomic"].reduce((sum, kind) => sum + counts[`${kind}_${what}`], 0);
  const sectors = total("sectors");
  return [
    make("td", {}, sectors > 0 && grouped(sectors)),
    make("td", {}, sectors > 0 && `${Math.floor((100 * total("bytes")) / (32 * sectors))}%`),
    make("td", {}, counts.shared_wavefronts > 0 && grouped(counts.bank_conflicts)),
  ];
}

class SourceView {
  constructor(app) {
    this.app = app;
    this.rows = new Map();
    this.counts = app.launch.profile?.lines;
    this.columns = this.counts ? [...COLUMNS, ...PROFILE_COLUMNS] : COLUMNS;
    const sources = new Set(app.launch.lines.map((line) => line.source));
    fill(
      byId("source"),
      [...sources].map((source) => this.makeFile(source)),
    );
    byId("source-scroll").scrollTop = 0;
  }

  makeFile(number) {
    const source = TRACE.sources[number];
    const texts = source.text?.split(/\r?\n/) ?? [];
    const lines = new Map(
      this.app.launch.lines.filter((own) => own.source === number).map((own) => [own.number, own]),
    );
    const shown = new Set();
    for (const own of lines.keys())
      if (!shown.has(own))
        functionAround(source.name.endsWith(".py") ? texts : [], own).forEach((n) => shown.add(n));
    const name =
      baseName(source.name) + (source.text === null ? " (no source text, so its ops are listed)" : "");
    const heads = this.columns.map(([label, title]) => make("th", { title, scope: "col" }, label));
    const body = make(
      "tbody",
      {},
      make("tr", {}, make("th"), make("th.file", { title: source.name }, name), ...heads),
    );
    for (const own of [...shown].sort((a, b) => a - b).slice(0, MOST_ROWS)) {
      const row = this.makeRow(source, own, texts[own - 1] ?? lines.get(own).ops.join(", "), lines.get(own));
      row.classList.toggle("after-gap", body.rows.length > 1 && !shown.has(own - 1) && texts.length > 0);
      body.append(row);
    }
    return body;
  }

  makeRow(source, number, text, line) {
    const code = text.trimStart().slice(0, LONGEST_LINE);
    const isHere = (location) => location.file === source.name && location.line === number;
    const cells = [...totalCells(line), ...(this.counts ? profileCells(this.counts.find(isHere)) : [])];
    // The code takes the room of the cells before the first figure.
    const figures = cells.filter((_, i) => cells.slice(0, i + 1).some((own) => own.textContent));
    const colSpan = 1 + cells.length - figures.length;
    const cell = make("td.code", { colSpan }, ...(source.name.endsWith(".py") ? highlighted(code) : [code]));
    cell.style.setProperty("--indent", `${Math.min(indentOf(text), 40)}ch`);
    const label = line ? make("button", { ariaLabel: `Go to line ${number}`, tabIndex: -1 }, number) : number;
    const row = make("tr", {}, make("td", {}, label), cell, ...figures);
    row.classList.toggle(
      "flagged",
      this.app.launch.findings.some((finding) => finding.locations.some(isHere)),
    );
    if (line) {
      row.onclick = () =>
        getSelection().isCollapsed && this.app.stepWhere((step) => step.place.line === line, 1, true);
      this.rows.set(line, row);
    }
    return row;
  }

  showProgram() {
    const reached = new Set(this.app.steps.map((step) => step.place.line));
    this.rows.forEach((row, line) => row.classList.toggle("runs", reached.has(line)));
  }

  showStep() {
    const place = this.app.step?.place;
    const callers = new Set();
    for (let caller = place?.caller; caller; caller = caller.caller) callers.add(caller.line);
    this.rows.forEach((row, line) => {
      row.ariaCurrent = line === place?.line ? "step" : null;
      row.classList.toggle("calling", callers.has(line));
    });
    reveal(this.rows.get(place?.line), 64);
  }
}
