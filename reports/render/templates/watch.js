"use strict";

const POLL_MS = 3000;
const unset = { value: "" }; // the report's selectors, which this page lacks
const explorer = new Explorer(document.querySelector(".runs"), { dataset: { ...unset }, score: { ...unset } });
const shown = {}; // each part as the server last sent it

async function fetched(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

// A part that has changed is replaced. What the reader has unfolded or focused stays so.
async function updateProgress() {
  const sent = new DOMParser().parseFromString(await (await fetched("progress")).text(), "text/html");
  for (const part of sent.querySelectorAll("[data-live]")) {
    if (shown[part.id] === part.innerHTML) continue;
    shown[part.id] = part.innerHTML;
    for (const fold of part.querySelectorAll("details")) fold.open = document.getElementById(fold.id)?.open ?? fold.open;
    const focused = document.activeElement.id;
    document.getElementById(part.id).replaceWith(part);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

async function updateRuns() {
  const response = await fetched("runs.json");
  const tag = response.headers.get("ETag");
  if (tag === shown.runs || explorer.figure.matches(":active")) return; // not under a dragging hand
  shown.runs = tag;
  explorer.load(await response.json());
}

async function poll() {
  if (!document.hidden) {
    const problem = await updateProgress().then(updateRuns).catch((error) => error);
    document.getElementById("offline").hidden = !problem;
  }
  setTimeout(poll, POLL_MS);
}

setTimeout(poll, POLL_MS);
