/* What went wrong in the launch, and what the page leaves out. */

const placeText = ({ file, line }) => `${baseName(file)}:${line}`;
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? make("code", {}, part) : part));
const findingKey = ({ kind, kernel, locations }) => JSON.stringify([kind, kernel, locations[0]]);

/* The step at a finding's line: one with lanes that stray, if there is one. */
function stepOfFinding(steps, { file, line }) {
  const isThere = (step) =>
    step.place.line.number === line && TRACE.sources[step.place.line.source].name === file;
  const straying = steps.findIndex(
    (step) => isThere(step) && step.accesses.some((access) => access.hasStrays),
  );
  return straying >= 0 ? straying : steps.findIndex(isThere);
}

function visitFinding(app, finding, location = finding.locations[0]) {
  const program = finding.program ? app.launch.programAt(finding.program) : app.program;
  app.showProgram(program, (steps) => (location ? stepOfFinding(steps, location) : 0));
}

/* Without `app`, it belongs to no launch of the page and leads nowhere. */
function makeFinding(finding, app) {
  const locations = new Map(finding.locations.map((location) => [placeText(location), location]));
  const links = [...locations].map(([text, location]) =>
    app
      ? make("button.link", { onclick: () => visitFinding(app, finding, location) }, text)
      : make("span", {}, text),
  );
  const where = app ? finding.program && `program (${finding.program.join(", ")})` : `in ${finding.kernel}`;
  const kind = make("span.alarm", {}, finding.kind);
  const message = make("b", {}, ...withCode(finding.message));
  const head = make("p", {}, kind, message, ...links, make("span.quiet", {}, where ?? ""));
  return make("div.finding", {}, head, ...detailsOf(finding));
}

/* Sentences run on in one line, and a table is folded away. */
function detailsOf({ detail, notes = [] }) {
  const lines = detail.split("\n").filter(Boolean);
  const rows = lines.filter((line) => /\S {2,}\S/.test(line));
  const sentences = lines.filter((line) => !rows.includes(line));
  sentences.push(...notes.map(([line, text]) => `line ${line} ${text}`));
  return [
    make("p.quiet", {}, ...sentences.map((text) => make("span", {}, ...withCode(text)))),
    rows.length > 0 &&
      make("details", {}, make("summary", {}, "the figures"), make("pre", {}, rows.join("\n"))),
  ];
}

function makeNotice(word, text) {
  return make("div.finding.calm", {}, make("p", {}, make("b", {}, word), make("span", {}, ...withCode(text))));
}

function makeVerdict({ observedOn, verdict }) {
  return makeNotice(verdict.word, `results recorded on ${observedOn}; ${verdict.text}`);
}

function makeProfile({ error, threads, shared_bytes, registers, spilled_bytes, resident_programs }) {
  if (error) return makeNotice("no profile", error);
  const usage = `, ${registers} registers, ${spilled_bytes} bytes spilled; ${resident_programs} resident`;
  const text = `${threads} threads, ${shared_bytes} bytes of shared memory`;
  return makeNotice("profile", registers === null ? text : `${text}${usage} on a multiprocessor`);
}

function showFindings(app) {
  const placed = new Set(TRACE.launches.flatMap((launch) => launch.findings).map(findingKey));
  fill(byId("findings"), [
    ...(app.launch?.findings ?? []).map((finding) => makeFinding(finding, app)),
    ...TRACE.findings
      .filter((finding) => !placed.has(findingKey(finding)))
      .map((finding) => makeFinding(finding)),
    Boolean(app.launch?.verdict) && makeVerdict(app.launch),
    Boolean(app.launch?.profile) && makeProfile(app.launch.profile),
  ]);
}

function samplingNotes(launch) {
  const records = launch.programs;
  const withValues = records.filter((record) => record.keepsValues);
  const some = (programs) => `${grouped(programs.length)} of ${grouped(launch.programCount)} programs`;
  const skipsSteps = (record) => record.leftOut || record.steps.some((step) => step[1]);
  const skipsValues = (record) => record.steps.some((step) => step.some((entry) => entry.length === 1));
  return [
    TRACE.launches.length < TRACE.launchCount &&
      `${TRACE.launches.length} of ${grouped(TRACE.launchCount)} launches are shown`,
    launch.programCount < product(launch.grid) &&
      `${grouped(launch.programCount)} of the grid's programs were chosen to run`,
    records.length < launch.programCount && `${some(records)} have steps`,
    withValues.length < records.length && `${some(withValues)} keep the values of large blocks`,
    records.some(skipsSteps) && "long programs skip some steps",
    withValues.some(skipsValues) && "some steps lack their values",
    launch.tensors.some((tensor) => tensor.isSampled) && "large tensors show one element of each patch",
  ].filter(Boolean);
}

function showSampling(launch) {
  const notes = samplingNotes(launch);
  byId("sampling").hidden = !notes.length;
  fill(byId("sampling"), [
    make("b", {}, "Sampled: "),
    `${notes.join("; ")}. Totals, writers and findings cover every program that ran.`,
  ]);
}
