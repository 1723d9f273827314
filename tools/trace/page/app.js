/* What is chosen (a launch, a program and a step), and the controls that choose. */

const hasAccess = (step) => step.accesses.length > 0;

class App {
  enlarged = new Set();

  get step() {
    return this.steps[this.index];
  }

  showLaunch(number) {
    const launch = (this.launch = new Launch(TRACE.launches[number]));
    Object.assign(this, { program: launch.firstProgram, steps: [], index: 0 });
    document.title = `${launch.kernel} - tilesim trace`;
    byId("kernel").textContent = launch.kernel;
    fill(
      byId("parameters"),
      launch.parameters.map(([name, value]) => make("span", {}, `${name}=`, make("b", {}, value))),
    );
    showFindings(this);
    showSampling(launch);
    this.showElement(null, [
      make("p.quiet", {}, "Click an element of a tensor to see its value and who wrote it."),
    ]);
    this.source = new SourceView(this);
    this.grid = new GridView(this);
    this.tensors = new TensorsView(this);
    if (launch.findings.length) visitFinding(this, launch.findings[0]);
    else this.showProgram(this.program, (steps) => steps.findIndex(hasAccess));
  }

  /* `findStep(steps)` gives the index to start at, or -1. By default it is the same line and turn as now. */
  showProgram(program, findStep = (steps) => this.sameStepIn(steps)) {
    const steps = this.launch.stepsOf(program);
    Object.assign(this, { index: Math.max(findStep(steps), 0), program, steps });
    this.source.showProgram();
    this.tensors.showProgram();
    this.redraw();
  }

  sameStepIn(steps) {
    const { place, turn } = this.lastStep ?? {};
    if (steps[this.index]?.place === place && steps[this.index]?.turn === turn) return this.index;
    return steps.findLastIndex((step) => step.place === place && step.turn <= turn);
  }

  /* Everything whose picture depends on the window's size or colours. */
  redraw() {
    this.variables = new VariablesView(this);
    this.grid.draw();
    this.tensors.layOut();
    this.showStep(this.index);
  }

  showStep(index) {
    const last = Math.max(this.steps.length - 1, 0);
    this.index = clamp(index, 0, last);
    this.lastStep = this.step ?? this.lastStep;
    Object.assign(byId("step"), { max: last, value: this.index });
    byId("position").textContent = this.positionText();
    byId("previous").ariaDisabled = String(this.index === 0);
    byId("next").ariaDisabled = String(this.index === last);
    this.variables.showStep();
    this.source.showStep();
    this.tensors.showStep();
  }

  positionText() {
    if (!this.step) return "no steps";
    const { turn, turns, skipped } = this.step;
    const leftOut = this.index === this.steps.length - 1 ? this.launch.records.get(this.program).leftOut : 0;
    const parts = [
      skipped && `${grouped(skipped)} skipped`,
      turn && `turn ${turn}${turns ? ` of ${turns}` : ""}`,
      `step ${this.index + 1} of ${this.steps.length}`,
      leftOut === undefined ? "did not finish" : leftOut && `${grouped(leftOut)} more skipped`,
    ];
    return parts.filter(Boolean).join(" · ");
  }

  /* Goes to the nearest step in `direction` that `matches`. */
  stepWhere(matches, direction, wraps = false) {
    const count = this.steps.length;
    for (let distance = 1; distance <= count; distance++) {
      const index = wraps ? (this.index + distance) % count : this.index + direction * distance;
      if (this.steps[index] && matches(this.steps[index])) return this.showStep(index);
    }
  }

  /* Goes to the nearest program in `direction` that has steps. */
  nextProgram(direction) {
    const beyond = [...this.launch.records.keys()].filter((own) => (own - this.program) * direction > 0);
    if (beyond.length) this.showProgram(beyond.at(direction > 0 ? 0 : -1));
  }

  showElement(map, lines) {
    if (this.pointedMap !== map) this.pointedMap?.point(-1);
    this.pointedMap = map;
    fill(byId("element"), lines);
  }
}

function listenToKeys(app) {
  const actions = {
    ArrowLeft: () => app.showStep(app.index - 1),
    ArrowRight: () => app.showStep(app.index + 1),
    Home: () => app.showStep(0),
    End: () => app.showStep(Infinity),
    ",": () => app.stepWhere(hasAccess, -1),
    ".": () => app.stepWhere(hasAccess, 1),
    "[": () => app.nextProgram(-1),
    "]": () => app.nextProgram(1),
  };
  document.onkeydown = (event) => {
    const isTaken = event.defaultPrevented || event.target.matches("select, input[type=number]");
    if (isTaken || event.metaKey || (event.altKey && event.key.length > 1) || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  };
  byId("previous").onclick = actions.ArrowLeft;
  byId("next").onclick = actions.ArrowRight;
  byId("next-access").onclick = actions["."];
  byId("step").oninput = (event) => app.showStep(Number(event.target.value));
  byId("keys-button").onclick = (event) => {
    byId("keys").hidden = !byId("keys").hidden;
    event.target.ariaExpanded = String(!byId("keys").hidden);
  };
}

function followTheme(app) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const setTheme = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    byId("theme").textContent = isDark ? "Light" : "Dark";
    if (app.launch) app.redraw();
  };
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  setTheme(prefersDark.matches);
}

function offerLaunches(app) {
  const choice = byId("launches");
  const label = ({ number, kernel, findings }) =>
    `launch ${number}: ${kernel}${findings.length ? ` (${counted(findings.length, "finding")})` : ""}`;
  fill(
    choice,
    TRACE.launches.map((launch) => make("option", {}, label(launch))),
  );
  choice.hidden = TRACE.launches.length < 2;
  choice.selectedIndex = Math.max(
    TRACE.launches.findIndex((launch) => launch.findings.length),
    0,
  );
  choice.onchange = () => app.showLaunch(choice.selectedIndex);
  choice.onchange();
}

function start() {
  const app = new App();
  followTheme(app);
  if (!TRACE.launches.length) {
    byId("kernel").textContent = "No kernel was launched";
    byId("main").hidden = byId("keys-button").hidden = true;
    showFindings(app);
    return;
  }
  listenToKeys(app);
  offerLaunches(app);
  window.onresize = () => app.redraw();
}

start();
