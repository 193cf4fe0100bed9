"use strict";

const PAGE_ROWS = 25;
const MAX_CHECKBOXES = 30; // more numbers than this are filtered by a range
const STEP = "step";

// A plot, its filters, the table of runs and one run's details. `view` is all that a link holds.
class Explorer {
  constructor(figure, selectors) {
    Object.assign(this, { figure, selectors, view: {}, page: 0, listed: {} });
    this.controls = Object.fromEntries([...figure.querySelectorAll("[name]")].map((each) => [each.name, each]));
    for (const name of ["x", "y", "colour", "facet", "log"]) {
      this.controls[name].addEventListener("change", ({ target }) =>
        this.change({ [name]: name === "log" ? target.checked : target.value }));
    }
    const actions = {
      ".add-filter": () => this.addFilter(this.runs.column(this.controls.filter.value)),
      ".clear": () => this.brush(undefined),
      ".previous": () => this.turnTo(this.page - 1),
      ".next": () => this.turnTo(this.page + 1),
      ".csv": () => this.download("runs.csv", "text/csv", this.csv()),
      ".svg": async () => this.download("runs.svg", "image/svg+xml", await (await drawChart(null, this.plot.spec(this.width))).toSVG()),
      ".close": () => this.open(undefined),
    };
    for (const [selector, action] of Object.entries(actions)) this.part(selector).addEventListener("click", action);
    addEventListener("hashchange", () => this.readLink() && this.load());
    addEventListener("resize", () => !this.runs || this.width === figure.clientWidth || this.draw());
    // A long report opens sooner if its runs are read only once the reader comes near them.
    const start = () => this.runs || this.load();
    new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && start(), { rootMargin: "100% 0px" }).observe(figure);
    figure.addEventListener("focusin", start);
    addEventListener("beforeprint", start);
    if (this.readLink()) {
      this.load();
      addEventListener("load", () => figure.scrollIntoView());
    }
  }

  part(selector) {
    return this.figure.querySelector(selector);
  }

  readLink() {
    try {
      this.view = { ...JSON.parse(decodeURIComponent(location.hash.match(/^#view=(.*)/)[1])) };
    } catch {
      return false; // the address names a section, or was cut short
    }
    for (const [name, select] of Object.entries(this.selectors)) select.value = this.view[name] ?? "";
    this.figure.scrollIntoView();
    return true;
  }

  writeLink(isUsers = true) {
    const chosen = Object.entries(this.selectors).map(([name, { value }]) => [name, value || undefined]);
    const view = { ...this.view, ...Object.fromEntries(chosen) };
    this.part(".link").hash = `view=${encodeURIComponent(JSON.stringify(view))}`;
    if (isUsers) history.replaceState(null, "", this.part(".link").hash);
  }

  load(data) {
    if (data || !this.runs) this.runs = new Runs(data ?? JSON.parse(this.part(".data").textContent));
    this.settle();
    if (!this.part(".filters").contains(document.activeElement) || !data) this.listFilters();
    const focused = document.activeElement;
    this.draw();
    this.showRun();
    this.writeLink(false);
    // The table's buttons are new ones now.
    if (!focused.isConnected) [...this.figure.querySelectorAll(".table button")].find((each) => each.textContent === focused.textContent)?.focus({ preventScroll: true });
  }

  change(changes) {
    Object.assign(this.view, changes, { brush: undefined });
    this.page = 0;
    this.settle();
    this.draw();
    this.writeLink();
  }

  followSelectors() {
    if (!this.runs) return;
    const score = this.selectedScore();
    this.change(score && this.view.x !== STEP ? { y: score } : {});
  }

  selectedScore() {
    return this.runs.scores.find((each) => each.score === this.selectors.score.value)?.key;
  }

  // Offers what the data has, and replaces whatever of the view it lacks.
  settle() {
    const { runs, view } = this;
    const offer = (name, columns, ...preferred) => {
      const keys = columns.map((column) => column.key);
      const select = this.controls[name];
      if (String(keys) !== select.dataset.keys) {
        select.replaceChildren(...columns.map(({ key, label }) => new Option(label, key)));
        select.dataset.keys = keys;
      }
      return (select.value = [...preferred, ...keys].find((key) => keys.includes(key)) ?? "");
    };
    const groups = [{ key: "", label: "None" }, ...runs.varied.filter((each) => each.levels.length <= MAX_GROUPS)];
    const settings = runs.varied.length ? runs.varied : [runs.column("method")];
    const steps = runs.curves.length ? [{ key: STEP, label: "Step" }] : [];
    const xs = runs.scores.length ? [...settings, ...steps, ...runs.scores] : steps;
    view.x = offer("x", xs, view.x, "method", "strength");
    view.y = offer("y", view.x === STEP ? runs.curves : runs.scores, view.y, `${STEP}:${view.y}`, this.selectedScore(), "mean:mig");
    view.colour = offer("colour", groups, view.colour, "method", "strength");
    view.facet = offer("facet", groups, view.facet, "dataset");
    offer("filter", [...runs.varied, ...runs.scores, runs.columns[0]], this.controls.filter.value);
    this.controls.log.checked = view.log = Boolean(view.log);
    const isKnown = (pair) => Array.isArray(pair) && runs.column(pair[0])?.role && pair[1] != null;
    view.filters = Array.isArray(view.filters) ? view.filters.filter(isKnown) : [];
    if (![view.brush?.x, view.brush?.y].every(Array.isArray)) view.brush = undefined;
  }

  addFilter(column) {
    const isListed = column.levels && !(column.levels.length > MAX_CHECKBOXES && isNumeric(column));
    const open = column.role === "id" ? "" : isListed ? [...column.levels] : {};
    const others = this.view.filters.filter(([key]) => key !== column.key);
    this.view.filters = [...others, this.view.filters.find(([key]) => key === column.key) ?? [column.key, open]];
    this.listFilters();
    this.part(".filters fieldset:last-child input").focus();
    this.writeLink();
  }

  listFilters() {
    const labelled = (text, properties) => {
      const label = element("label", ` ${text} `);
      label[properties.type === "checkbox" ? "prepend" : "append"](element("input", "", properties));
      return label;
    };
    const fieldset = ([key, filter]) => {
      const [column, box] = [this.runs.column(key), element("fieldset")];
      const isListed = column.levels && Array.isArray(filter);
      box.append(element("legend", column.label));
      if (column.role === "id") box.append(labelled("begins with", { value: filter }));
      else if (isListed) box.append(...column.levels.map((value) => labelled(value || "none", { type: "checkbox", value, checked: filter.includes(value) })));
      else box.append(...[["from", filter.min], ["to", filter.max]].map(([text, value]) => labelled(text, { type: "number", step: "any", value: value ?? "" })));
      const others = () => this.view.filters.filter(([other]) => other !== key);
      box.addEventListener("change", () => {
        const inputs = [...box.querySelectorAll("input")];
        const [min, max] = inputs.map(({ value }) => (value === "" ? undefined : +value));
        const levels = inputs.filter((each) => each.checked).map((each) => each.value);
        const chosen = column.role === "id" ? inputs[0].value.trim() : isListed ? levels : { min, max };
        this.change({ filters: [...others(), [key, chosen]] });
      });
      box.appendChild(element("button", "Remove", { type: "button" })).addEventListener("click", () => {
        box.remove();
        this.change({ filters: others() });
        this.controls.filter.focus();
      });
      return box;
    };
    this.part(".filters").replaceChildren(...this.view.filters.map(fieldset));
  }

  async draw() {
    const { runs, view } = this;
    const { value, selectedOptions } = this.selectors.dataset;
    const dataset = value && selectedOptions[0].textContent; // the runs hold its label
    this.filtered = runs.filtered([...view.filters, ...(dataset ? [["dataset", [dataset]]] : [])]);
    const plot = (this.plot = view.y ? new Plot(runs, view, this.filtered) : null);
    const text = plot?.describe() ?? "There is nothing to plot yet.";
    this.part(".about").textContent = text;
    this.part(".chart").ariaLabel = plot ? `${plot.y.label} against ${plot.x?.label ?? "the step"}. ${text}` : text;
    this.part(".svg").disabled = !plot?.shown;
    this.width = this.figure.clientWidth;
    this.select();
    this.figure.ariaBusy = "true";
    const container = element("div");
    const chart = plot?.shown ? await drawChart(container, plot.frameSpec(this.width)) : null;
    if (plot !== this.plot) return; // a later view has overtaken this one
    const events = { onOpen: (row) => this.open(runs.ids[row]), onBrush: (brush) => this.brush(brush) };
    this.surface = chart && new Surface(container, chart, plot, events);
    this.surface?.show(view.brush);
    this.part(".chart").replaceChildren(container);
    this.figure.ariaBusy = "false";
  }

  // The table follows once the hand pauses.
  brush(brush) {
    this.view.brush = brush;
    this.surface?.show(brush);
    const follow = () => ((this.page = 0), this.select(), this.writeLink());
    clearTimeout(this.brushing);
    if (brush) this.brushing = setTimeout(follow, 60);
    else follow();
  }

  // Fills the table with the runs that pass the filters and lie under the brush.
  select() {
    const { runs, view } = this;
    const score = this.selectors.score.value;
    this.shown = runs.columns.filter((each) => each.role !== "score" || (each.in_table && (!score || each.score === score)));
    this.rows = view.brush && this.plot ? this.plot.inside(view.brush) : [...this.filtered];
    const sortedBy = this.shown.find((column) => column.key === view.sort);
    const direction = view.descending ? -1 : 1;
    if (sortedBy) {
      const { values } = sortedBy;
      this.rows.sort((first, second) => {
        const [a, b] = [values[first], values[second]];
        return Number.isNaN(a) - Number.isNaN(b) || direction * ((a > b) - (a < b)); // gaps come last
      });
    }
    // Most changes of the plot leave the table as it is.
    const contents = String([score, view.sort, view.descending, Boolean(view.brush), this.rows]);
    if (runs === this.listed.runs && contents === this.listed.contents && this.page === this.listed.page) return;
    this.listed = { runs, contents };
    const heading = (column) => {
      const cell = element("th", "", { className: column.role === "score" ? "number" : "" });
      if (column === sortedBy) cell.ariaSort = view.descending ? "descending" : "ascending";
      cell.appendChild(element("button", column.label)).addEventListener("click", () => {
        view.descending = column === sortedBy ? !view.descending : column.role === "score" && column.sign > 0;
        [view.sort, this.page] = [column.key, 0];
        this.select();
        this.writeLink();
        this.part("[aria-sort] button").focus();
      });
      return cell;
    };
    this.part(".table thead tr").replaceChildren(...this.shown.map(heading));
    this.part(".clear").hidden = !view.brush;
    this.turnTo(this.page * PAGE_ROWS < this.rows.length ? this.page : 0);
  }

  turnTo(page) {
    this.page = this.listed.page = page;
    const [start, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, this.rows.length)];
    const cell = (column, row) => {
      const text = this.runs.text(column, row) || "–";
      if (column.role !== "id") return element("td", text, { className: column.role === "score" ? "number" : "" });
      const cell = element("td", "", { className: "id" });
      cell.appendChild(element("button", text)).addEventListener("click", () => this.open(text));
      return cell;
    };
    const lines = this.rows.slice(start, end).map((row) => {
      const line = element("tr");
      line.append(...this.shown.map((column) => cell(column, row)));
      return line;
    });
    this.part(".table tbody").replaceChildren(...lines);
    const [first, last, total] = [start + 1, end, this.rows.length].map((n) => n.toLocaleString("en"));
    const which = this.view.brush ? " selected in the plot" : "";
    this.part("output").value = (end ? `Runs ${first}–${last} of ${total}` : "No runs") + which;
    this.part(".previous").disabled = page === 0;
    this.part(".next").disabled = end === this.rows.length;
  }

  open(id) {
    if (id) this.opener = document.activeElement;
    this.view.run = id;
    this.showRun();
    this.writeLink();
    (id ? this.part(".run") : this.opener)?.focus();
  }

  async showRun() {
    const { runs } = this;
    const row = runs.ids.indexOf(this.view.run);
    this.part(".run").hidden = row < 0;
    if (row < 0) return;
    const list = (selector, pairs) =>
      this.part(selector).replaceChildren(...pairs.flatMap(([key, value]) => [element("dt", key), element("dd", value)]));
    const pairs = (role) =>
      runs.columns.filter((each) => each.role === role).map((each) => [each.label, runs.text(each, row)]).filter(([, text]) => text);
    const own = pairs("setting");
    this.part(".run h3").textContent = `Run ${this.view.run}`;
    list(".settings", [...own, ...(runs.settings[runs.stacks[row]] ?? []).filter(([key]) => !own.some(([label]) => label === key))]);
    list(".scores", pairs("score"));
    this.part(".page")?.setAttribute("href", `runs/${encodeURIComponent(this.view.run)}/`);
    const picture = runs.traversals[row];
    const alt = "Traversals. Each row moves one latent.";
    this.part(".traversals").hidden = Boolean(this.part(".page")); // which has them
    this.part(".traversals").replaceChildren(
      ...(picture ? [element("p", alt), element("img", "", { alt, src: `data:image/png;base64,${picture}` })] : [element("p", "This page holds no traversals of the run.")]),
    );
    const [spec, container] = [curvesSpec(runs, row, this.part(".run").clientWidth - 20), element("div")];
    this.part(".curves").replaceChildren(spec ? container : element("p", "This page holds no curves of the run."));
    if (spec) await drawChart(container, spec);
  }

  // The table's runs, with their settings and what is plotted.
  csv() {
    const { runs, plot } = this;
    const scores = plot ? [...new Set([plot.x, plot.y])].filter((each) => each?.role === "score") : [];
    const columns = [...runs.columns.filter((each) => each.role !== "score"), ...scores];
    const header = columns.map((each) => each.label);
    const line = (row) => columns.map((column) => runs.text(column, row, 7));
    if (!plot?.isCurves) return asCsv([header, ...this.rows.map(line)]);
    const points = runs.points(plot.y, this.rows);
    const lines = points.row.map((row, at) => [...line(row), String(points.x[at]), points.y[at].toPrecision(7)]);
    return asCsv([[...header, "Step", plot.y.label], ...lines]);
  }

  download(name, type, text) {
    const href = URL.createObjectURL(new Blob([text], { type }));
    element("a", "", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}
