"use strict";

const PAGE_ROWS = 25;
const selectors = {
  dataset: document.getElementById("dataset"),
  score: document.getElementById("score"),
};

// Names reach the page only through textContent, so they are never markup.
function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A block that names no dataset, or no score, is about all of them.
function matches(block) {
  const shows = JSON.parse(block.dataset.shows);
  return Object.entries(selectors).every(
    ([kind, { value }]) => !value || !shows[kind].length || shows[kind].includes(value),
  );
}

function filterSections() {
  for (const section of document.querySelectorAll("section")) {
    const blocks = [...section.querySelectorAll("[data-shows]")];
    const matching = blocks.filter(matches);
    // An introduction goes with the last of the figures that it introduces.
    const isSubstance = (block) => block.matches("figure, .warning");
    const unmatched = blocks.some(isSubstance) && !matching.some(isSubstance);
    const isGeneral = (block) => Object.values(JSON.parse(block.dataset.shows)).flat().length === 0;
    for (const block of blocks) {
      block.hidden = !matching.includes(block) || (unmatched && isGeneral(block));
    }
    const empty = !section.querySelector("[data-shows]:not([hidden]), .runs");
    section.querySelector(".unmatched").hidden = !empty;
    document.querySelector(`nav a[href="#${section.id}"]`).classList.toggle("dimmed", empty);
  }
}

// Fills a run table a page at a time. Returns a function that applies the selectors.
function runTable(figure) {
  const columns = JSON.parse(figure.querySelector("script").textContent);
  const datasets = columns.find((column) => column.role === "dataset");
  const [previous, next] = figure.querySelectorAll(".pager button");
  let rows, shown, page, sortedBy, direction;

  function select() {
    const [dataset, score] = [selectors.dataset.value, selectors.score.value];
    shown = columns.filter((column) => column.role !== "score" || !score || column.key === score);
    rows = [...datasets.values.keys()].filter(
      (row) => !dataset || datasets.levels[datasets.values[row]] === dataset,
    );
    if (shown.includes(sortedBy)) {
      const { values } = sortedBy;
      rows.sort((first, second) => {
        const [a, b] = [values[first], values[second]];
        if (a === null || b === null) return (a === null) - (b === null); // gaps come last
        return direction * ((a > b) - (a < b));
      });
    }
    figure.querySelector("thead tr").replaceChildren(...shown.map(heading));
    turnTo(0);
  }

  function heading(column) {
    const cell = element("th", "", column.role === "score" ? "number" : "");
    if (column === sortedBy) cell.ariaSort = direction > 0 ? "ascending" : "descending";
    cell.appendChild(element("button", column.label)).addEventListener("click", () => {
      direction = column === sortedBy ? -direction : column.role === "score" ? -column.sign : 1;
      sortedBy = column;
      select();
      figure.querySelector("[aria-sort] button").focus();
    });
    return cell;
  }

  function cell(column, row) {
    const value = column.levels ? column.levels[column.values[row]] : column.values[row];
    const className = { score: "number", id: "id" }[column.role];
    if (value === null || value === "") return element("td", "–", className);
    const isFraction = column.role === "score" && !Number.isInteger(value);
    return element("td", isFraction ? value.toPrecision(5) : value, className);
  }

  function turnTo(number) {
    page = number;
    const [start, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, rows.length)];
    const lines = rows.slice(start, end).map((row) => {
      const line = element("tr", "");
      line.append(...shown.map((column) => cell(column, row)));
      return line;
    });
    figure.querySelector("tbody").replaceChildren(...lines);
    const [first, last, total] = [start + 1, end, rows.length].map((n) => n.toLocaleString("en"));
    figure.querySelector("output").value = end ? `Runs ${first}–${last} of ${total}` : "No runs";
    previous.disabled = page === 0;
    next.disabled = end === rows.length;
  }

  previous.addEventListener("click", () => turnTo(page - 1));
  next.addEventListener("click", () => turnTo(page + 1));
  return select;
}

const updates = [filterSections, ...[...document.querySelectorAll(".runs")].map(runTable)];

function update() {
  // The section being read stays in view while those above it shrink or grow.
  const sections = [...document.querySelectorAll("section")];
  const reading = sections.findLast((section) => section.getBoundingClientRect().top <= 1);
  updates.forEach((each) => each());
  reading?.scrollIntoView();
}

for (const select of Object.values(selectors)) {
  select.addEventListener("change", update);
  select.parentElement.hidden = select.length <= 2; // "All" and one name are no choice
}
document.getElementById("selectors").hidden = false;
updates.forEach((each) => each());
