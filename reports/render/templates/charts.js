"use strict";

// Vega-Lite gets numbers alone. Names go in as titles and lists, and never into an expression.
const MAX_POINTS = 15000;
const MAX_LINES = 400;
const MAX_STEPS = 100;
const MAX_GROUPS = 36; // colours or panels
const BINS = 40;
const PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999999"];
// Circle, square, triangle, diamond, cross and two more triangles, as paths that Vega and a canvas read.
const SHAPES = [
  "M1,0A1,1,0,1,1,-1,0A1,1,0,1,1,1,0Z",
  "M-1,-1H1V1H-1Z",
  "M0,-1L1.1,0.9H-1.1Z",
  "M0,-1.15L1.15,0L0,1.15L-1.15,0Z",
  "M-1,-0.4H-0.4V-1H0.4V-0.4H1V0.4H0.4V1H-0.4V0.4H-1Z",
  "M0,1L1.1,-0.9H-1.1Z",
  "M1,0L-0.9,1.1V-1.1Z",
];
const DASHES = [[1, 0], [6, 3], [2, 2], [8, 2, 2, 2], [4, 4]];

const isNumeric = ({ levels }) => levels.every((level) => level === "" || Number.isFinite(+level));
const levelNames = (column, codes) => codes.map((code) => column.levels[code] || "none");
const distinct = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

function extent(numbers) {
  let [least, most] = [Infinity, -Infinity];
  for (let at = 0; at < numbers.length; at++) {
    least = Math.min(least, numbers[at]);
    most = Math.max(most, numbers[at]);
  }
  return [least, most];
}

// The page holds Vega as text, and runs it when the first chart needs it.
function startVega() {
  if (!window.vega) document.body.append(element("script", document.getElementById("vega-source").textContent));
}

// Without a container, nothing is painted.
async function drawChart(container, spec) {
  startVega();
  const config = {
    aria: false,
    font: "sans-serif",
    view: { stroke: null },
    axis: { labelFontSize: 11, titleFontSize: 12, gridColor: "#eee", titleLimit: 260 },
    legend: { labelFontSize: 11, titleFontSize: 12, labelLimit: 200, titleLimit: 260, symbolOpacity: 1 },
    header: { labelFontSize: 12, labelLimit: 240 },
  };
  // The interpreter needs no eval, which the page's policy forbids.
  const runtime = vega.parse(vega.compile({ ...spec, config }).spec, null, { ast: true });
  const view = new vega.View(runtime, { expr: vega.expressionInterpreter, renderer: container ? "canvas" : "none" });
  await (container ? view.initialize(container) : view).runAsync();
  return view.finalize();
}

// What a view shows: a point for each run, or for each run and step.
class Plot {
  constructor(runs, view, rows) {
    const [x, y, colour, facet] = ["x", "y", "colour", "facet"].map((name) => runs.column(view[name]));
    Object.assign(this, { x, y, colour, facet, isLog: view.log, isCurves: !x });
    const isShown = (value) => (view.log ? value > 0 : !Number.isNaN(value));
    const [rowOf, xs, ys] = ([this.rows, this.xs, this.ys] = [[], [], []]);
    this.shown = 0;
    const add = (row, across, up) => {
      if (!isShown(up) || Number.isNaN(across)) return;
      if (row !== rowOf[rowOf.length - 1]) this.shown += 1; // a run's points come together
      rowOf.push(row), xs.push(across), ys.push(up);
    };
    if (x) {
      const [across, up] = [x.values, y.values];
      for (const row of rows) add(row, across[row], up[row]);
    } else runs.visitPoints(y, rows, add);
    [this.colours, this.facets] = [colour?.values, facet?.values].map((codes) => rowOf.map((row) => (codes ? codes[row] | 0 : 0)));
    this.missing = rows.length - this.shown;
    this.isAggregated = this.isCurves ? this.shown > MAX_LINES : this.shown > MAX_POINTS;
    if (x?.levels) this.spread();
  }

  // A setting's levels stand at 0, 1, 2, … Colours stand side by side within a level.
  spread() {
    this.levels = distinct(this.xs);
    const places = new Map(this.levels.map((code, place) => [code, place]));
    const present = this.levels.map(() => new Set());
    this.xs.forEach((code, at) => present[places.get(code)].add(this.colours[at]));
    const orders = present.map(distinct);
    this.xs = this.xs.map((code, at) => {
      const order = orders[places.get(code)];
      const jitter = this.isAggregated ? 0.5 : 0.15 + 0.7 * ((this.rows[at] * 0.618034) % 1);
      return places.get(code) + 0.7 * ((order.indexOf(this.colours[at]) + jitter) / order.length - 0.5);
    });
  }

  inside({ x, y, facet }) {
    const within = (value, [a, b]) => Math.min(a, b) <= value && value <= Math.max(a, b);
    const isHit = (_, at) => this.facets[at] === facet && within(this.xs[at], x) && within(this.ys[at], y);
    return [...new Set(this.rows.filter(isHit))];
  }

  marks() {
    const mark = (row, at) => ({ row, x: this.xs[at], y: this.ys[at], c: this.colours[at], f: this.facets[at] });
    return (this.made ??= this.isAggregated ? this.aggregates() : this.rows.map(mark));
  }

  aggregates() {
    const { xs, ys, colours, facets } = this;
    const binner = (values) => {
      const [least, most] = extent(values);
      return values.map((value) => Math.floor(((value - least) / (most - least || 1)) * BINS));
    };
    // Unfinished runs are thinned to steps of their own, so their points are binned too.
    const isBinned = this.isCurves ? new Set(xs).size > MAX_STEPS : this.x.role === "score";
    const across = isBinned ? binner(xs) : xs;
    const up = this.isCurves ? null : binner(this.isLog ? ys.map(Math.log) : ys);
    const [columns, groups] = [new Map(), []];
    for (let at = 0; at < xs.length; at++) {
      let column = columns.get(across[at]);
      if (!column) columns.set(across[at], (column = new Map()));
      const key = (facets[at] * MAX_GROUPS + colours[at]) * (BINS + 1) + (up ? up[at] : 0);
      let group = column.get(key);
      if (!group) {
        column.set(key, (group = { row: null, x: 0, y: 0, c: colours[at], f: facets[at], n: 0 }));
        groups.push(group);
      }
      group.n += 1;
      group.x += (xs[at] - group.x) / group.n;
      group.y += (ys[at] - group.y) / group.n;
    }
    return groups;
  }

  style() {
    if (this.isCurves) return { type: "line", color: PALETTE[0], strokeWidth: 1.5, opacity: this.isAggregated ? 1 : 0.7 };
    const isMany = this.shown > 1000;
    return { type: "point", color: PALETTE[0], filled: true, size: isMany ? 14 : 55, opacity: isMany ? 0.5 : 0.8 };
  }

  describe() {
    const lacking = this.isCurves ? "no such curve on this page" : "no such value";
    const sentences = [`The plot shows ${counted(this.shown, "run")}.`];
    if (this.missing) sentences.push(`It leaves out ${this.missing.toLocaleString("en")} with ${lacking}.`);
    if (this.isLog) sentences.push("Values of 0 or less count as missing.");
    if (this.isAggregated) {
      const how = this.isCurves
        ? "A line is the mean of the runs of its colour and panel that have a point at that step, or near it."
        : "A mark stands for the runs near it, and its area shows how many.";
      const limit = (this.isCurves ? MAX_LINES : MAX_POINTS).toLocaleString("en");
      sentences.push(`They are aggregated. ${how} Filter them to ${limit} to see each.`);
    }
    return sentences.join(" ");
  }

  // The axes, legends and panels alone: each panel gets two unseen marks that span the data.
  frameSpec(room) {
    const { spec, data, ...rest } = this.spec(room);
    const [x, y, n] = ["x", "y", "n"].map((field) => extent(data.values.map((mark) => mark[field] ?? 1)));
    const corners = (f) => [0, 1].map((end) => ({ x: x[end], y: y[end], n: n[end], c: data.values[0].c, f }));
    const values = distinct(data.values.map((mark) => mark.f)).flatMap(corners);
    return { ...rest, data: { values }, spec: { ...spec, mark: { ...spec.mark, opacity: 0 } } };
  }

  spec(room) {
    const [colours, facets] = ["c", "f"].map((field) => distinct(this.marks().map((mark) => mark[field])));
    const columns = Math.max(1, Math.min(facets.length, Math.floor((room - 60) / 250)));
    const width = Math.min(760, Math.floor((room - 80) / columns) - 25);
    const lists = { colourNames: this.colour?.levels, facetNames: this.facet?.levels };
    const scale = { zero: false, nice: false, padding: 8 };
    const encoding = {
      x: { field: "x", type: "quantitative", title: this.x?.label ?? "Step", scale, axis: { labelOverlap: true, tickCount: Math.ceil(width / 80) } },
      y: { field: "y", type: "quantitative", title: this.y.label, scale: { ...scale, type: this.isLog ? "log" : "linear" }, axis: { tickCount: 6 } },
    };
    if (this.levels) {
      lists.xNames = levelNames(this.x, this.levels);
      const every = Math.ceil((this.levels.length * 14) / width);
      const values = [...this.levels.keys()].filter((place) => place % every === 0);
      const isCrowded = values.length * extent(lists.xNames.map((name) => name.length))[1] * 7 > width;
      encoding.x.scale = { domain: [-0.5, this.levels.length - 0.5], nice: false };
      encoding.x.axis = { values, labelExpr: "xNames[datum.value]", grid: false, labelAngle: isCrowded ? -45 : 0, labelLimit: 130, labelOverlap: false, labelFlush: false };
    }
    if (this.colour) {
      const longest = extent(levelNames(this.colour, colours).map((name) => name.length))[1];
      const legend = { labelExpr: "colourNames[datum.value] || 'none'", orient: "top", symbolSize: this.isCurves ? 600 : 100, symbolStrokeWidth: 2.5, columns: Math.max(1, Math.floor((room - 80) / Math.min(230, 55 + 7 * longest))) };
      const by = (scale) => ({ field: "c", type: "nominal", title: this.colour.label, legend, scale: { domain: colours, ...scale } });
      const cycled = (list) => ({ range: colours.map((code) => list[code % list.length]) });
      const isOrdered = isNumeric(this.colour) && colours.length > 2;
      encoding.color = by(isOrdered ? { scheme: { name: "viridis", extent: [0, 0.88] } } : cycled(this.colour.colours ?? PALETTE));
      // A second cue, for readers who cannot tell the colours apart.
      encoding[this.isCurves ? "strokeDash" : "shape"] = by(cycled(this.isCurves ? DASHES : SHAPES));
    }
    if (this.isCurves) encoding.detail = { field: "row", type: "nominal" };
    else if (this.isAggregated) encoding.size = { field: "n", type: "quantitative", title: "Runs", scale: { range: [3, 150] }, legend: { orient: "top" } };
    const header = { labelExpr: this.facet ? "facetNames[datum.value] || 'none'" : "''" };
    return {
      data: { values: this.marks() },
      params: Object.entries(lists).map(([name, value]) => ({ name, value: value ?? [] })),
      facet: { field: "f", type: "nominal", title: this.facet?.label ?? null, header },
      columns,
      resolve: { axis: { x: "independent" } },
      spec: { width, height: facets.length > 1 ? 200 : 320, mark: this.style(), encoding },
    };
  }
}

// One panel for each of a run's curves.
function curvesSpec(runs, row, room) {
  const values = runs.curves.flatMap((curves, f) => {
    const { x, y } = runs.points(curves, [row]);
    return x.map((step, at) => ({ x: step, y: y[at], f }));
  });
  const axis = (field, title) => ({ field, type: "quantitative", title, scale: { zero: false }, axis: { tickCount: 3 } });
  return values.length && {
    data: { values },
    params: [{ name: "names", value: runs.curves.map((each) => each.label) }],
    facet: { field: "f", type: "nominal", title: null, header: { labelExpr: "names[datum.value]" } },
    columns: Math.max(1, Math.floor(room / 240)),
    resolve: { scale: { y: "independent" }, axis: { x: "independent" } },
    spec: { width: 160, height: 100, mark: { type: "line", color: "#222", point: { color: "#222", size: 6 } }, encoding: { x: axis("x", "Step"), y: axis("y", null) } },
  };
}
