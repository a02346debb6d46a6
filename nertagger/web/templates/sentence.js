// Drawing a sentence of the report, as figures.py lays it out.

const { files, types, sentences, suspects, points } = JSON.parse($("#data").textContent);

/** Nodes for the letters from start to end. Those that a search has hit stand out. */
function run({ all, hits }, start, end) {
  const nodes = [];
  for (let from = start, to = start + 1; to <= end; to++) {
    if (to < end && hits.has(to) === hits.has(from)) continue;
    const text = all.slice(from, to).join("");
    nodes.push(hits.has(from) ? element("b", "hit", text) : text);
    from = to;
  }
  return nodes;
}

/** The letters from start to end, in which each [start, end, node] replaces its own. */
function weave(letters, start, end, pieces) {
  const nodes = [];
  for (const [from, to, node] of pieces.sort((a, b) => a[0] - b[0])) {
    nodes.push(...run(letters, start, from), node);
    start = to;
  }
  return [...nodes, ...run(letters, start, end)];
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

function marked(letters, [start, end, type], isProposed = false) {
  const node = mark(run(letters, start, end), types[type], types);
  node.classList.toggle("proposed", isProposed);
  return [start, end, node];
}

/** An error: the same stretch of text twice, as each side has it. */
function contrast(letters, [kind, gold, predicted, confidence], wanted) {
  const spans = [...gold, ...predicted];
  const start = Math.min(...spans.map((span) => span[0]));
  const end = Math.max(...spans.map((span) => span[1]));
  const lines = (own) =>
    layers(own.map((span) => marked(letters, span, own === predicted))).map((layer) =>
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

function sentenceItem([text, file, where, matches, unknown], isWanted, hits = new Set()) {
  const letters = { all: Array.from(text), hits }; // Offsets count code points, and strings do not.
  const pieces = matches.map((match) =>
    match[0] === "correct" ? marked(letters, match[1][0]) : contrast(letters, match, isWanted(match)),
  );
  for (const [start, end] of unknown) {
    const token = element("span", "unknown", run(letters, start, end));
    pieces.push([start, end, Object.assign(token, { title: "Its label is unknown" })]);
  }
  const [outer, ...deeper] = layers(pieces);
  const inside = deeper.map((layer) => element("span", "layer inside", layer.map((piece) => piece[2])));
  const body = element("p", "text", weave(letters, 0, letters.all.length, outer), inside);
  // The text's language is unknown; inheriting English would steer the choice of Han glyphs.
  Object.assign(body, { dir: direction(text), lang: "" });
  const name = files.length > 1 ? files[file] : files[file].split(/[\\/]/).pop();
  const place = element("p", "place", element("bdi", "", name), element("span", "", where));
  return element("li", "", Object.assign(place, { title: files[file] }), body);
}
