"use strict";

const selectors = {
  dataset: document.getElementById("dataset"),
  score: document.getElementById("score"),
};

// A block that names no dataset, or no score, is about all of them.
function matches(block) {
  const shows = JSON.parse(block.dataset.shows);
  return Object.entries(selectors).every(
    ([kind, { value }]) => !value || !shows[kind].length || shows[kind].includes(value),
  );
}

function filterSections() {
  for (const section of document.querySelectorAll("section[id^=section]")) {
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

const runs = document.querySelector(".runs");
const explorer = runs && new Explorer(runs, selectors);

function update() {
  // The section being read stays in view while those above it shrink or grow.
  const sections = [...document.querySelectorAll("section")];
  const reading = sections.findLast((section) => section.getBoundingClientRect().top <= 1);
  filterSections();
  explorer?.followSelectors();
  reading?.scrollIntoView();
}

for (const select of Object.values(selectors)) {
  select.addEventListener("change", update);
  select.parentElement.hidden = select.length <= 2; // "All" and one name are no choice
}
document.getElementById("selectors").hidden = false;
filterSections();
