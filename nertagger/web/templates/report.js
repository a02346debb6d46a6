// The controls. All that they choose is in `state`, which the URL keeps.

/** Types go by name. `gold` and `predicted` are those of a cell in the confusion matrix. */
const DEFAULTS = {
  kind: $("#kind").value, type: "", gold: "", predicted: "", search: "",
  size: "25", page: "1", suspects: "1", least: "0",
};
const NO_FILTER = { kind: "all", type: "", gold: "", predicted: "", page: "1" };
let state, searchable;

function readState() {
  const given = new URLSearchParams(location.hash.split("?")[1]);
  const offered = (id) => [...$(id).options].map((option) => option.value);
  const allowed = { kind: offered("#kind"), size: offered("#size"), type: types, gold: types, predicted: types };
  state = { ...DEFAULTS };
  for (const [key, value] of given) {
    if (Object.hasOwn(state, key) && (allowed[key]?.includes(value) ?? true)) state[key] = value;
  }
  show();
}

/** The browser's Back undoes a change, but not each key that is typed or each step of a slider. */
function change(changes, section = "sentences", way = "pushState") {
  Object.assign(state, changes);
  show();
  const own = Object.entries(state).filter(([key, value]) => value !== DEFAULTS[key]);
  history[way](null, "", `#${section}${own.length ? "?" : ""}${new URLSearchParams(own)}`);
}

function goTo(id) {
  const heading = document.getElementById(id)?.querySelector("h2");
  heading?.parentNode.scrollIntoView();
  if (heading) Object.assign(heading, { tabIndex: -1 }).focus({ preventScroll: true });
}

/** Only one page is ever in the document. A button that is not disabled keeps the focus. */
function showPage(section, key, items, draw) {
  const size = Number(state.size), pages = Math.ceil(items.length / size);
  const page = Math.max(Math.min(parseInt(state[key]) || 1, pages), 1);
  const first = (page - 1) * size, shown = items.slice(first, first + size);
  $(".cases", section).replaceChildren(...shown.map(draw));
  $(".empty", section).hidden = items.length > 0;
  $(".pager", section).hidden = pages < 2;
  $(".pager output", section).value =
    `${thousands(first + 1)}–${thousands(first + shown.length)} of ${counted(items.length, "sentence")}`;
  for (const [name, to] of [[".previous", page - 1], [".next", page + 1]]) {
    const possible = 1 <= to && to <= pages;
    $(name, section).setAttribute("aria-disabled", !possible);
    $(name, section).onclick = () => {
      if (!possible) return;
      change({ [key]: String(to) }, section.id);
      section.scrollIntoView();
    };
  }
}

/** How many entities of a match the filters count, as the matrix and the kinds of error do. */
function entitiesIn([kind, gold, predicted], filters) {
  const of = (spans, type) => spans.filter((span) => !type || types[span[2]] === type).length;
  if (!["all", kind, kind !== "correct" && "errors"].includes(filters.kind)) return 0;
  if (filters.gold && filters.predicted) return Math.min(of(gold, filters.gold), of(predicted, filters.predicted));
  if (filters.gold) return of(gold, filters.gold);
  if (filters.predicted) return of(predicted, filters.predicted);
  return of(gold, filters.type) || of(predicted, filters.type);
}

function showSentences() {
  const pattern = patternOf(state.search);
  if (pattern) searchable ??= sentences.map(([text]) => folded(text));
  const hit = sentences.filter((_, number) => !pattern || searchable[number].search(pattern) >= 0);
  const unfiltered = state.kind === "all" && !(state.type || state.gold || state.predicted);
  const within = hit.filter((sentence) => unfiltered || sentence[3].some((match) => entitiesIn(match, state)));
  // A name that was always tagged right is in no sentence with an error, but has to be found.
  // A filter that the reader has chosen always stays.
  const isChosen = ["kind", "type", "gold", "predicted"].some((key) => state[key] !== DEFAULTS[key]);
  const widened = pattern && !within.length && !isChosen;
  const [found, filters] = widened ? [hit, NO_FILTER] : [within, state];
  showPage($("#sentences"), "page", found, (sentence) =>
    sentenceItem(sentence, (match) => entitiesIn(match, filters), pattern ? hitsIn(sentence[0], pattern) : undefined),
  );

  const entities = found.flatMap((sentence) => sentence[3]).reduce((sum, match) => sum + entitiesIn(match, filters), 0);
  $("#found").value = `${counted(entities, "entity", "entities")} in ${counted(found.length, "sentence")}`;
  const outside = hit.length - within.length;
  $("#outside").hidden = !pattern || !outside;
  $("#outside button").hidden = widened;
  $("#outside span").textContent = widened
    ? "No sentence with an error has this text. These lie outside that filter."
    : `It is ${within.length ? "also " : ""}in ${counted(outside, "sentence")} outside the filters.`;
  const sides = ["gold", "predicted"].filter((side) => state[side]);
  $("#cell").replaceChildren(...sides.flatMap((side) => [`${side} `, element("bdi", "", state[side]), " "]), "×");
  $("#cell").hidden = !sides.length;
}

function showThreshold() {
  const step = Math.max(points.findLastIndex(([least]) => least <= Number(state.least)), 0);
  const [least, precision, recall, f1, kept] = points[step];
  const figures = [...[precision, recall, f1].map((share) => (100 * share).toFixed(2)), thousands(kept)];
  document.querySelectorAll("#kept td").forEach((td, row) => (td.textContent = figures[row]));
  if (document.activeElement !== $("#typed")) $("#typed").value = least > 0.99 ? least : least.toFixed(2);
  Object.assign($("#least"), { value: step, ariaValueText: least });
  for (const end of ["x1", "x2"]) $("#threshold .cursor").setAttribute(end, `${100 * least}%`);
}

function show() {
  for (const key of ["kind", "search", "size"]) {
    if ($(`#${key}`).value !== state[key]) $(`#${key}`).value = state[key];
  }
  $("#type").selectedIndex = types.indexOf(state.type) + 1;
  showSentences();
  showPage($("#suspects"), "suspects", suspects, ([number, which, place]) =>
    sentenceItem(sentences[number].with(2, place), (match) => match === sentences[number][3][which]),
  );
  if (points.length) showThreshold();
}

const NO_CELL = { gold: "", predicted: "", page: "1" };
$("#kind").onchange = ({ target }) => change({ ...NO_CELL, kind: target.value });
$("#type").onchange = ({ target }) => change({ ...NO_CELL, type: types[target.value] ?? "" });
$("#size").onchange = ({ target }) => change({ size: target.value, page: "1", suspects: "1" });
$("#search").oninput = ({ target }) => change({ search: target.value, page: "1" }, "sentences", "replaceState");
$("#clear").onclick = () => change({ ...NO_FILTER, kind: DEFAULTS.kind, search: "" });
// These two hide themselves, and so hand the focus on.
for (const [button, changes] of [["#cell", NO_CELL], ["#outside button", NO_FILTER]]) {
  $(button).onclick = () => {
    change(changes);
    $("#search").focus();
  };
}
if (points.length) {
  $("#least").oninput = ({ target }) => change({ least: String(points[target.value][0]) }, "threshold", "replaceState");
  // What is typed goes down to the nearest threshold that was measured, and shows it once entered.
  $("#typed").oninput = ({ target }) => change({ least: target.value.replace(",", ".") }, "threshold", "replaceState");
  $("#typed").onchange = ({ target }) => (target.value = points[$("#least").value][0]);
}
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.onclick = (event) => {
    event.preventDefault();
    const { kind, ...numbers } = link.dataset;
    const named = Object.fromEntries(Object.entries(numbers).map(([key, number]) => [key, types[number]]));
    change(kind ? { ...NO_FILTER, search: "", kind, ...named } : {}, link.hash.slice(1));
    goTo(link.hash.slice(1));
  };
}
addEventListener("popstate", readState);
readState();
goTo(location.hash.slice(1).split("?")[0]);
