"use strict";

const REACH = 6; // pixels from a mark within which a click opens its run
const LEAST_DRAG = 3; // pixels

function stampOf(shape, colour, diameter) {
  const side = Math.ceil(1.2 * diameter) + 1;
  const canvas = new OffscreenCanvas(side, side);
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: colour });
  pen.setTransform(diameter / 2, 0, 0, diameter / 2, side / 2, side / 2);
  pen.fill(new Path2D(shape));
  return canvas.transferToImageBitmap();
}

// The marks of a plot, and its brush, over the axes and legends that Vega has drawn.
// Vega takes several times as long for thousands of marks, so it draws them only for the SVG file.
class Surface {
  constructor(container, chart, plot, { onOpen, onBrush }) {
    Object.assign(this, { chart, plot, canvas: container.querySelector("canvas") });
    [this.x, this.y] = [chart.scale("x"), chart.scale("y")];
    const [left, top] = chart.origin().map((pixels) => pixels + chart.padding().left);
    const cells = chart.scenegraph().root.items[0].items.find((each) => each.name === "cell").items;
    this.panels = new Map(cells.map(({ datum, x, y, width, height }) => [datum.f, { facet: datum.f, left: left + x, top: top + y, width, height, marks: [] }]));
    for (const mark of plot.marks()) this.panels.get(mark.f).marks.push({ mark, x: this.x(mark.x), y: this.y(mark.y) });
    this.box = container.appendChild(element("div", "", { className: "brush", hidden: true }));
    this.paint();
    this.listen(onOpen, onBrush);
  }

  paint() {
    const { canvas, chart, plot } = this;
    const pen = canvas.getContext("2d");
    const ratio = canvas.width / parseFloat(canvas.style.width || canvas.width);
    const style = plot.style();
    const cue = (scale, plain) => (plot.colour ? chart.scale(scale) : () => plain);
    pen.save();
    pen.resetTransform();
    pen.globalAlpha = style.opacity;
    if (plot.isCurves) this.paintLines(pen, ratio, style.strokeWidth, cue("color", style.color), cue("strokeDash", []));
    else this.paintPoints(pen, ratio, plot.isAggregated ? chart.scale("size") : () => style.size, cue("color", style.color), cue("shape", SHAPES[0]));
    pen.restore();
  }

  paintLines(pen, ratio, width, colourOf, dashOf) {
    pen.lineWidth = width;
    for (const panel of this.panels.values()) {
      pen.setTransform(ratio, 0, 0, ratio, ratio * panel.left, ratio * panel.top);
      const lines = new Map(panel.marks.map(({ mark }) => [mark.row ?? mark.c, []]));
      for (const point of panel.marks) lines.get(point.mark.row ?? point.mark.c).push(point);
      panel.lines = [...lines.values()].map((line) => line.sort((a, b) => a.x - b.x));
      for (const line of panel.lines) {
        pen.strokeStyle = colourOf(line[0].mark.c);
        pen.setLineDash(dashOf(line[0].mark.c));
        pen.beginPath();
        for (const { x, y } of line) pen.lineTo(x, y);
        if (line.length === 1) pen.arc(line[0].x, line[0].y, width, 0, 2 * Math.PI);
        pen.stroke();
      }
    }
  }

  // Each kind of point is drawn once, and then copied.
  paintPoints(pen, ratio, areaOf, colourOf, shapeOf) {
    const stamps = new Map();
    for (const panel of this.panels.values()) {
      for (const { mark, x, y } of panel.marks) {
        const diameter = Math.round(2 * ratio * Math.sqrt(areaOf(mark.n))) / 2;
        const key = 2 * diameter * MAX_GROUPS + mark.c;
        if (!stamps.has(key)) stamps.set(key, stampOf(shapeOf(mark.c), colourOf(mark.c), diameter));
        const stamp = stamps.get(key);
        pen.drawImage(stamp, Math.round(ratio * (panel.left + x) - stamp.width / 2), Math.round(ratio * (panel.top + y) - stamp.width / 2));
      }
    }
  }

  // The row of the run whose point or line is nearest, if one is within reach.
  rowAt({ panel, x, y }) {
    if (this.plot.isAggregated) return undefined;
    let [row, least] = [undefined, REACH];
    const consider = (a, b) => {
      const [dx, dy] = [b.x - a.x, b.y - a.y];
      const share = clamp(((x - a.x) * dx + (y - a.y) * dy) / (dx * dx + dy * dy) || 0, 0, 1);
      const distance = Math.hypot(a.x + share * dx - x, a.y + share * dy - y);
      if (distance <= least) [row, least] = [a.mark.row, distance];
    };
    if (panel.lines) for (const line of panel.lines) line.forEach((point, at) => consider(point, line[at + 1] ?? point));
    else for (const point of panel.marks) consider(point, point);
    return row;
  }

  // The pointer's place in a panel: the given one, or that under it.
  place(event, given) {
    const corner = this.canvas.getBoundingClientRect();
    const within = (panel) => ({ panel, x: event.clientX - corner.left - panel.left, y: event.clientY - corner.top - panel.top });
    const isInside = ({ panel, x, y }) => x === clamp(x, 0, panel.width) && y === clamp(y, 0, panel.height);
    return given ? within(given) : [...this.panels.values()].map(within).find(isInside);
  }

  // Shows a brush, which is given in the data's units.
  show(brush) {
    const panel = brush && this.panels.get(brush.facet);
    this.box.hidden = !panel;
    this.shown = panel && {
      panel,
      x: extent(brush.x.map((value) => clamp(this.x(value), 0, panel.width))),
      y: extent(brush.y.map((value) => clamp(this.y(value), 0, panel.height))),
    };
    if (!panel) return;
    const { x, y } = this.shown;
    const sides = { left: panel.left + x[0], top: panel.top + y[0], width: x[1] - x[0], height: y[1] - y[0] };
    for (const [side, pixels] of Object.entries(sides)) this.box.style[side] = `${pixels}px`;
  }

  // A drag draws a brush, or moves the one that it starts in. A click opens a run, or clears the brush.
  listen(onOpen, onBrush) {
    const { canvas } = this;
    const isOnBrush = (at) => at.panel === this.shown?.panel && ["x", "y"].every((axis) => at[axis] === clamp(at[axis], ...this.shown[axis]));
    let drag;
    canvas.addEventListener("pointerdown", (event) => {
      const from = event.button === 0 && this.place(event);
      drag = from && { from, held: isOnBrush(from) && this.shown };
      if (drag) canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      const at = this.place(event, drag?.from?.panel);
      if (!drag) {
        canvas.style.cursor = !at ? "" : this.rowAt(at) !== undefined ? "pointer" : isOnBrush(at) ? "move" : "crosshair";
        return;
      }
      const { from, held } = drag;
      if (!(drag.hasMoved ||= Math.hypot(at.x - from.x, at.y - from.y) >= LEAST_DRAG)) return;
      const span = (axis, room) => {
        const shift = held && clamp(at[axis] - from[axis], -held[axis][0], room - held[axis][1]);
        const ends = held ? held[axis].map((end) => end + shift) : [from[axis], clamp(at[axis], 0, room)];
        return ends.map(this[axis].invert);
      };
      onBrush({ x: span("x", at.panel.width), y: span("y", at.panel.height), facet: at.panel.facet });
    });
    canvas.addEventListener("pointerup", () => {
      if (!drag || drag.hasMoved) return;
      const row = this.rowAt(drag.from);
      if (row !== undefined) onOpen(row);
      else if (this.shown && !drag.held) onBrush(undefined);
    });
    canvas.addEventListener("lostpointercapture", () => (drag = undefined));
  }
}
