// Beside the text: the search, the counts, the model's state, and the answers that it doubts.

import { $, coloured, counted, direction, element, thousands } from "../drawing.js";
import { drawCurve } from "./curve.js";

const EXCERPT = 90;
const drawn = new Map();
let actions;

/** `actions.review(name, texts, index)` works through a list, and `actions.removeType` drops a type. */
export function listenToPanel(given) {
  actions = given;
}

/** Drawing a part again would take the focus from it, so that waits until its values change. */
function ifChanged(draw, ...values) {
  const key = JSON.stringify(values);
  if (drawn.get(draw) !== key) draw(...values);
  drawn.set(draw, key);
}

function drawList(list, name, texts, content) {
  const item = (text, index) =>
    element("li", "", Object.assign(element("button", "", content(text)), { onclick: () => actions.review(name, texts, index) }));
  list.replaceChildren(...texts.map(item));
}

function excerpt(text, query) {
  const letters = Array.from(text);
  const found = Array.from(text.slice(0, Math.max(text.toLowerCase().indexOf(query.toLowerCase()), 0))).length;
  const start = Math.max(Math.min(found - EXCERPT / 3, letters.length - EXCERPT), 0);
  const shown = `${start ? "…" : ""}${letters.slice(start, start + EXCERPT).join("")}${start + EXCERPT < letters.length ? "…" : ""}`;
  return Object.assign(element("bdi", "", shown), { dir: direction(text), lang: "" });
}

export function drawHits(query, hits) {
  const open = hits.filter(({ status }) => status !== "answered").length;
  $("#found").textContent = !query ? "" : hits.length ? `${counted(hits.length, "text")} shown, ${thousands(open)} without an answer.` : "No text has that.";
  drawList($("#hits"), "Search result", hits, ({ text, status }) => [excerpt(text, query), element("small", "", status === "open" ? "" : status)]);
}

function drawCounts(types, counts) {
  const byType = new Map(counts);
  const row = (label) => {
    const remove = Object.assign(element("button", "", "Remove"), { ariaLabel: `Remove the type ${label}`, onclick: () => actions.removeType(label) });
    const name = element("th", "", coloured(element("span", "swatch"), label, types), element("bdi", "", label));
    return element("tr", "", name, element("td", "", byType.has(label) ? [] : remove), element("td", "", thousands(byType.get(label) ?? 0)));
  };
  $("#counts tbody").replaceChildren(...types.map(row));
}

function drawPoolFault(fault) {
  $("#pool-fault").textContent = fault;
}

function drawHiddenTypes(types) {
  $("#hidden-types").replaceChildren(...(types.length ? ["Proposals of these types are hidden until you add them: ", element("bdi", "", types.join(", ")), "."] : []));
}

function drawIncomplete({ count, first }) {
  $("#incomplete").hidden = !count;
  $("#incomplete span").textContent = `${counted(count, "answer was", "answers were")} given before a type was added. They may still hold it unmarked, and the model knows that.`;
  $("#incomplete button").onclick = () => actions.review("Older answer", first, 0);
}

function drawDoubts(doubts) {
  const covered = (text, [start, end]) => Array.from(text).slice(start, end).join("");
  const reading = (text, spans) =>
    spans.flatMap((span, index) => [index ? ", " : "", element("bdi", "", covered(text, span)), " as ", element("bdi", "", span[2])]);
  $("#doubts").hidden = !doubts.length;
  drawList($("#doubts ol"), "Doubted answer", doubts, ({ text, given, predicted }) => [
    ...(given.length ? ["You marked ", ...reading(text, given), ". "] : []),
    ...(predicted.length ? ["It finds ", ...reading(text, predicted), given.length ? "." : ", which you did not mark."] : ["It would not."]),
    element("small", "", excerpt(text, covered(text, given[0] ?? predicted[0]))),
  ]);
}

function drawModel({ learned, is_training, folder, fault }, commands) {
  const state = learned === null ? "It starts after five answers, with an entity among them."
    : learned ? `It has learned from ${counted(learned, "answer")}.` : "It is the one that you started with.";
  $("#model").textContent = fault ?? (is_training ? `${learned === null ? "" : state} It is learning now.` : state);
  $("#leaving").hidden = !folder;
  $("#leaving code").textContent = folder;
  const lines = commands.join("\n");
  if ($("#leaving pre").textContent !== lines) $("#leaving pre").textContent = lines;
}

export function drawProgress(progress) {
  const { answered, skipped, pool, output } = progress;
  $("aside").hidden = false;
  $("#tally").replaceChildren(
    `${counted(answered, "answer")} saved in `, element("bdi", "", output),
    `${skipped ? `, ${thousands(skipped)} skipped` : ""}. The pool has ${counted(pool.texts, "text")}`,
    pool.parts > pool.texts ? `, in up to ${thousands(pool.parts)} parts` : "",
    pool.is_read ? "." : " so far, and more are being read.",
  );
  ifChanged(drawPoolFault, pool.fault);
  ifChanged(drawHiddenTypes, progress.hidden_types);
  $("#ask-skipped").hidden = !skipped;
  ifChanged(drawCounts, progress.types, progress.counts);
  ifChanged(drawIncomplete, progress.incomplete);
  ifChanged(drawDoubts, progress.doubts);
  ifChanged(drawModel, progress.model, progress.commands);
  ifChanged(drawCurve, progress.curve, progress.gain, answered);
}
