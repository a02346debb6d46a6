// How all pages draw text and its entities. A user's text enters a page only as text nodes.
// Offsets count code points, and strings do not, so a text comes as its `letters`: Array.from(text).
// The report holds this file inline, so it imports nothing.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) node.append(child);
  return node;
}

export const thousands = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${thousands(number)} ${number === 1 ? one : many}`;
/** Rounded down, so that nothing short of certainty reads 100%. */
export const percent = (share) => `${(Math.floor(1000 * share + 1e-6) / 10).toFixed(1)}%`;

/** The scripts that are written without spaces between words. */
export const UNSPACED = /[\p{sc=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}\p{sc=Tibt}\p{sc=Yi}]/u;
const LEFTWARD = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/** By most of its letters, since a sentence may well open with a name in another script. */
export function direction(text) {
  const letters = text.match(/\p{L}/gu) ?? [];
  return 2 * letters.filter((letter) => LEFTWARD.test(letter)).length > letters.length ? "rtl" : "ltr";
}

/** Gives a node the hue of a type. Steps of the golden angle keep any number of them far apart. */
export function coloured(node, label, types) {
  node.style.setProperty("--hue", (210 + 137.5 * types.indexOf(label)) % 360);
  return node;
}

export function mark(content, label, types, note = "") {
  // The word joiner keeps the type on the line of its entity.
  const name = element("bdi", "type", note ? `${label} ${note}` : label);
  return coloured(element("mark", "", content, "\u2060", name), label, types);
}

/**
 * A block for each line of a text, in its own direction. Lines that an entity joins share one.
 * `spans` come outer first, and may nest. `plain(start, end)` and `marked(span, content)` make the nodes.
 */
export function paragraphs(letters, spans, plain, marked) {
  let next = 0;
  function fill(start, end) {
    const nodes = [];
    while (next < spans.length && spans[next].start < end) {
      const span = spans[next++], stop = Math.min(span.end, end);
      nodes.push(plain(start, span.start), marked(span, fill(span.start, stop)));
      start = stop;
    }
    return [...nodes, plain(start, end)].flat();
  }

  const blocks = [];
  for (let start = 0, end = 0, passed = 0, reach = 0; end <= letters.length; end++) {
    while (spans[passed]?.start <= end) reach = Math.max(reach, spans[passed++].end);
    if (end < letters.length && (letters[end] !== "\n" || end < reach)) continue;
    const block = element("span", "paragraph", fill(start, end));
    // The text's language is unknown; inheriting English would steer the choice of Han glyphs.
    blocks.push(Object.assign(block, { dir: direction(letters.slice(start, end).join("")), lang: "" }));
    start = end + 1;
  }
  return blocks;
}
