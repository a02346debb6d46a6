"use strict";
// The data's layout is described in listing.py. Text enters the page only as text nodes.

const $ = (selector, within = document) => within.querySelector(selector);
const { files, types, sentences, suspects, points } = JSON.parse($("#data").textContent);
const PAGE = 10;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) node.append(child);
  return node;
}

const thousands = (number) => number.toLocaleString("en");
// Rounded down, so that nothing short of certainty reads 100%.
const percent = (share) => `${(Math.floor(1000 * share + 1e-6) / 10).toFixed(1)}%`;

/** The letters from start to end, in which each [start, end, node] replaces its own. */
function weave(letters, start, end, pieces) {
  const nodes = [];
  for (const [from, to, node] of pieces.sort((a, b) => a[0] - b[0])) {
    nodes.push(letters.slice(start, from).join(""), node);
    start = to;
  }
  return [...nodes, letters.slice(start, end).join("")];
}

/** Pieces that overlap cannot share a line, so nested ones go to further lines, the outer first. */
function layers(pieces) {
  const found = [[]];
  for (const piece of pieces.sort((a, b) => a[0] - b[0] || b[1] - a[1])) {
    const free = found.find((layer) => !layer.length || layer.at(-1)[1] <= piece[0]);
    if (free) free.push(piece);
    else found.push([piece]);
  }
  return found;
}

function marked(letters, [start, end, type]) {
  const text = letters.slice(start, end).join("");
  // The word joiner keeps the type on the line of its entity.
  return [start, end, element("mark", "", text, "\u2060", element("bdi", "type", types[type]))];
}

/** An error: the same stretch of text twice, as each side has it. */
function contrast(letters, [kind, gold, predicted, confidence], wanted) {
  const spans = [...gold, ...predicted];
  const start = Math.min(...spans.map((span) => span[0]));
  const end = Math.max(...spans.map((span) => span[1]));
  const lines = (own) =>
    layers(own.map((span) => marked(letters, span))).map((layer) =>
      element("span", "layer", weave(letters, start, end, layer)),
    );
  const lane = (side, own, note) => [
    element("small", "side", side),
    element("span", side, lines(own)),
    element("small", "note", element("bdi", "", note)),
  ];
  const box = element(
    "span",
    wanted ? "error wanted" : "error",
    lane("gold", gold, kind.replace("_", " ")),
    lane("model", predicted, percent(confidence)),
  );
  return [start, end, box];
}

/** By most of its letters, since a sentence may well open with a name in another script. */
function direction(text) {
  const letters = text.match(/\p{L}/gu) ?? [];
  const leftward = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
  return 2 * letters.filter((letter) => leftward.test(letter)).length > letters.length ? "rtl" : "ltr";
}

function sentenceItem([text, file, where, matches, unknown], isWanted) {
  const letters = Array.from(text); // Offsets count code points, and strings here do not.
  const pieces = matches.map((match) =>
    match[0] === "correct" ? marked(letters, match[1][0]) : contrast(letters, match, isWanted(match)),
  );
  for (const [start, end] of unknown) {
    const token = element("span", "unknown", letters.slice(start, end).join(""));
    pieces.push([start, end, Object.assign(token, { title: "Its label is unknown" })]);
  }
  const [outer, ...deeper] = layers(pieces);
  const inside = deeper.map((layer) => element("span", "layer inside", layer.map((piece) => piece[2])));
  const body = element("p", "text", weave(letters, 0, letters.length, outer), inside);
  // The text's language is unknown; inheriting English would steer the choice of Han glyphs.
  Object.assign(body, { dir: direction(text), lang: "" });
  const name = files.length > 1 ? files[file] : files[file].split(/[\\/]/).pop();
  const place = element("p", "place", element("bdi", "", name), element("span", "", where));
  return element("li", "", Object.assign(place, { title: files[file] }), body);
}

/** Returns a function that shows items in a section. Only one page is ever in the document. */
function pager(section) {
  let items, draw, first;
  function turn(to) {
    first = to;
    const shown = items.slice(first, first + PAGE);
    $(".cases", section).replaceChildren(...shown.map(draw));
    $(".pager output", section).value = items.length
      ? `${thousands(first + 1)}–${thousands(first + shown.length)} of ${thousands(items.length)}`
      : "None";
    $(".previous", section).disabled = !first;
    $(".next", section).disabled = first + PAGE >= items.length;
  }
  for (const [button, step] of [[".previous", -PAGE], [".next", PAGE]]) {
    $(button, section).addEventListener("click", () => {
      turn(first + step);
      section.scrollIntoView();
    });
  }
  return (...given) => {
    [items, draw] = given;
    turn(0);
  };
}

// A search ignores case and white space, since tokens are shown with spaces between them.
const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, "");
const showSentences = pager($("#sentences"));
let searchable;

/** `cell` may give the numbers of a `gold` and a `predicted` type, as in the confusion matrix. */
let cell = {};

function filter() {
  const [kind, type, query] = [$("#kind").value, $("#type").value, folded($("#search").value)];
  const has = (spans, wanted) => !wanted || spans.some((span) => span[2] === Number(wanted));
  const isWanted = ([own, gold, predicted]) =>
    (kind === "all" || kind === own || (kind === "errors" && own !== "correct")) &&
    (has(gold, type) || has(predicted, type)) &&
    has(gold, cell.gold) &&
    has(predicted, cell.predicted);
  if (query) searchable ??= sentences.map(([text]) => folded(text));
  const found = sentences.filter(
    (sentence, number) =>
      (!query || searchable[number].includes(query)) &&
      ((kind === "all" && !type) || sentence[3].some(isWanted)),
  );
  showSentences(found, (sentence) => sentenceItem(sentence, isWanted));
  $("#found").value = `${thousands(found.length)} of ${thousands(sentences.length)} sentences`;
  const sides = ["gold", "predicted"].filter((side) => cell[side]);
  const words = sides.flatMap((side) => [`${side} `, element("bdi", "", types[cell[side]]), " "]);
  $("#cell").replaceChildren(...words, "×");
  $("#cell").hidden = !sides.length;
}

function choose(chosen) {
  cell = chosen;
  filter();
}

$("#search").addEventListener("input", filter);
$("#kind").addEventListener("change", () => choose({}));
$("#type").addEventListener("change", () => choose({}));
$("#cell").addEventListener("click", () => choose({}));
for (const link of document.querySelectorAll("a[data-kind]")) {
  link.addEventListener("click", () => {
    $("#kind").value = link.dataset.kind;
    $("#type").value = link.dataset.type ?? "";
    $("#search").value = "";
    choose(link.dataset);
  });
}
filter();

pager($("#suspects"))(suspects, ([number, which]) =>
  sentenceItem(sentences[number], (match) => match === sentences[number][3][which]),
);

function showThreshold() {
  const [threshold, precision, recall, f1, kept] = points[$("#kept input").value];
  const figures = [...[precision, recall, f1].map((share) => (100 * share).toFixed(2)), thousands(kept)];
  document.querySelectorAll("#kept td").forEach((td, row) => (td.textContent = figures[row]));
  $("#kept output").value = threshold.toFixed(2);
  for (const end of ["x1", "x2"]) $("#threshold .cursor").setAttribute(end, `${100 * threshold}%`);
}

if (points.length) {
  $("#kept input").addEventListener("input", showThreshold);
  showThreshold();
}
