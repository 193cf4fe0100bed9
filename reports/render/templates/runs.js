"use strict";

// Names reach the page only through textContent, so they are never markup.
function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function bytesOf(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

// Gives `owner[name]` from base64 of float32, decoded when it is first read.
function decodeLater(owner, name) {
  const text = owner[name];
  let numbers;
  Object.defineProperty(owner, name, {
    get() {
      return (numbers ??= new Float32Array(bytesOf(text).buffer));
    },
  });
}

// The data of run_data.py. A run is its row. A setting's values are places in its `levels`.
class Runs {
  constructor(data) {
    Object.assign(this, data);
    this.ids = this.columns[0].values;
    for (const column of this.columns.slice(1)) decodeLater(column, "values");
    for (const frame of this.curves.flatMap((each) => each.frames)) {
      decodeLater(frame, "rows");
      decodeLater(frame, "values");
    }
    decodeLater(this, "stacks");
    this.scores = this.columns.filter((column) => column.role === "score");
    this.varied = this.columns.filter((column) => column.levels?.length > 1);
  }

  column(key) {
    return [...this.columns, ...this.curves].find((each) => each.key === key);
  }

  text(column, row, digits = 5) {
    const value = column.values[row];
    if (column.role !== "score") return column.levels?.[value] ?? value;
    if (Number.isNaN(value)) return "";
    return Number.isInteger(value) ? String(value) : value.toPrecision(digits);
  }

  // A filter is a list of levels, the beginning of an id, or {min, max}.
  filtered(filters) {
    let rows = [...this.ids.keys()];
    for (const [key, filter] of filters) {
      const { values, levels, role } = this.column(key);
      const [min, max] = [Math.fround(filter.min ?? -Infinity), Math.fround(filter.max ?? Infinity)];
      const isOpen = min === -Infinity && max === Infinity;
      const isInside = (value) => isOpen || (min <= value && value <= max);
      const allows = (level) =>
        Array.isArray(filter) ? filter.includes(level) : isInside(Math.fround(level || NaN));
      const allowed = levels?.map(allows);
      if (role === "id") rows = rows.filter((row) => values[row].startsWith(filter));
      else rows = rows.filter((row) => (levels ? allowed[values[row]] : isInside(values[row])));
    }
    return rows;
  }

  // Calls `visit(row, step, value)` for each point of these runs' curves, a run at a time.
  visitPoints(curves, rows, visit) {
    const wanted = new Set(rows);
    for (const { steps, rows: owners, values } of curves.frames) {
      for (let place = 0; place < owners.length; place++) {
        const row = owners[place] | 0;
        if (!wanted.has(row)) continue;
        for (let at = 0; at < steps.length; at++) {
          const value = values[place * steps.length + at];
          if (!Number.isNaN(value)) visit(row, steps[at], value);
        }
      }
    }
  }

  // The same points, as three lists of equal length.
  points(curves, rows) {
    const found = { row: [], x: [], y: [] };
    this.visitPoints(curves, rows, (row, x, y) => (found.row.push(row), found.x.push(x), found.y.push(y)));
    return found;
  }
}

// Text that a spreadsheet would run as a formula gets an apostrophe, as in csv_file.py.
function asCsv(lines) {
  const cell = (text) => {
    const inert = /^(\s*[=+\-@]|[\t\r])/.test(text) && !Number.isFinite(+text) ? `'${text}` : text;
    return /[",\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
  };
  return lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("");
}
