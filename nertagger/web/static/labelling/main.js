// Connects the controls to the work, one request at a time, and says what goes wrong.

import { $, direction } from "../drawing.js";
import { ask, remember } from "./api.js";
import { listenToKeys } from "./keys.js";
import { drawHits, drawProgress, listenToPanel } from "./panel.js";
import { listenToPointer } from "./text.js";
import { listenToTypes } from "./types.js";
import { drawTask } from "./view.js";
import { begin, changeTypes, decide, keepDraft, newText, review, state, step, undo } from "./work.js";

const POLL_MS = 2000;
const STOPPED = "The server has stopped. All confirmed answers are saved. To go on, run the same command again.";
let isBusy = false, hasBegun = false, lastPoll = 0;

function showFault(error) {
  $("#fault").textContent = error.message;
  $("#locked").hidden = error.status !== 401;
}

async function act(work) {
  if (isBusy) return;
  isBusy = $("main").ariaBusy = true;
  try {
    await work();
    hasBegun = true;
    showFault({ message: "" });
  } catch (error) {
    showFault(error);
  }
  isBusy = $("main").ariaBusy = false;
  if (!hasBegun) return;
  drawTask(state);
  $("#text").focus({ preventScroll: true });
  if ($("#text").getBoundingClientRect().top < 0) $("#task").scrollIntoView();
  poll();
}

function edit(change) {
  if (isBusy || !state.editor) return;
  change(state.editor);
  state.notice = "";
  keepDraft();
  drawTask(state);
}

async function poll() {
  const number = ++lastPoll;
  try {
    const progress = await ask("progress");
    if (number !== lastPoll) return;
    drawProgress(progress);
    if ($("#fault").textContent === STOPPED) $("#fault").textContent = "";
    if (!hasBegun) act(begin);
  } catch (error) {
    if (!$("#fault").textContent) showFault(error.status ? error : { message: STOPPED });
  }
}

/** The second half of a double click would fall on the next text, so `once` passes it over. */
function onPress(selector, press, once = false) {
  $(selector).onclick = ({ currentTarget, detail }) => {
    if (currentTarget.getAttribute("aria-disabled") === "true" || (once && detail > 1)) return;
    press();
    if (detail) $("#text").focus({ preventScroll: true }); // So that Enter accepts, after a click.
  };
}

onPress("#accept", () => act(() => decide("answered")), true);
onPress("#skip", () => act(() => decide("skipped")), true);
onPress("#withdraw", () => act(() => decide("skipped")), true);
onPress("#undo", () => act(undo));
onPress("#back", () => act(() => step(-1)));
onPress("#forward", () => act(() => step(1)));
onPress("#leave", () => act(newText));
onPress("#ask-skipped", () => act(() => ask("ask-skipped").then(() => newText())));
onPress("#delete", () => edit((editor) => editor.remove()));
onPress("#start-out", () => edit((editor) => editor.moveEdge("start", -1)));
onPress("#start-in", () => edit((editor) => editor.moveEdge("start", 1)));
onPress("#end-in", () => edit((editor) => editor.moveEdge("end", -1)));
onPress("#end-out", () => edit((editor) => editor.moveEdge("end", 1)));
onPress("#snap", () => {
  state.snaps = $("#snap").checked;
  edit((editor) => (editor.snaps = state.snaps));
});

listenToPointer(edit);
listenToKeys(edit, () => direction(state.task?.text ?? "") === "rtl");
listenToTypes(async (label) => {
  const isNew = !state.types.includes(label);
  if (isNew) await act(() => changeTypes("add-type", label));
  const { selection, active } = state.editor;
  // The entity that was marked last is still selected, and adding a type must not retype it.
  if (selection && state.types.includes(label) && !(isNew && active)) edit((editor) => editor.mark(label));
  else if (!isNew) drawTask(Object.assign(state, { notice: "Select some words first, and then their type." }));
  $("#text").focus({ preventScroll: true });
});
listenToPanel({
  review: (name, texts, index) => act(() => review(name, texts, index)),
  removeType: (label) => act(() => changeTypes("remove-type", label)),
});

$("#search").onsubmit = async (event) => {
  event.preventDefault();
  const field = $("#search input"), query = field.value.trim();
  $("#found").textContent = "Searching…";
  try {
    const hits = query ? (await ask("search", { query })).hits : [];
    if (query !== field.value.trim()) return;
    drawHits(query, hits);
    $("#hits button")?.focus();
  } catch (error) {
    $("#found").textContent = error.message;
  }
};
$("#locked").onsubmit = (event) => {
  event.preventDefault();
  remember("token", $("#locked input").value.trim());
  act(() => (hasBegun ? ask("progress") : begin()));
};
// The text's selection is the page's own, so the browser would find nothing to copy.
document.oncopy = (event) => {
  const { editor } = state;
  if (!editor?.selection || document.activeElement !== $("#text")) return;
  event.clipboardData.setData("text/plain", editor.textOf(editor.selection));
  event.preventDefault();
};

act(begin);
setInterval(() => document.hidden || poll(), POLL_MS);
