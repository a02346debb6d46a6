// A search ignores case and accents. Tokens are shown with spaces between them, so it also ignores
// spaces, but for those that part two words.

const ACCENTS = /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f]/g;
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ", "’": "'" };
// A letter with its marks, or a Korean syllable that is spelt in its parts.
const CLUSTER = /[\u1100-\u115f]+[\u1160-\u11ff]+|.[\p{M}\uff9e\uff9f]*/gsu;

/** It is composed again, or a Korean syllable would be found at the start of another. */
const folded = (text) =>
  text.normalize("NFKD").toLowerCase().replace(ACCENTS, "").normalize("NFC").replace(/[^\0-~]/g, (c) => PLAIN[c] ?? c);
const inWord = (letter) => /[\p{L}\p{M}\p{N}]/u.test(letter) && !UNSPACED.test(letter);

/** A pattern for folded text, or null if the query is empty. */
function patternOf(query) {
  let source = "", last = "";
  for (const [, space, letter, apostrophe] of folded(query).matchAll(/(\s*)(\S)(?=('?))/gu)) {
    // A word may be cut before the letter that an apostrophe follows, as `do n't` is.
    if (last) source += !inWord(last) || !inWord(letter) || apostrophe ? "\\s*" : space ? "\\s+" : "";
    source += `\\u{${letter.codePointAt(0).toString(16)}}`;
    last = letter;
  }
  return source ? new RegExp(source, "gu") : null;
}

/** The offsets of the letters that the pattern hits. */
function hitsIn(text, pattern) {
  // A cluster's first letter stands for all of it.
  const parts = text.match(CLUSTER).flatMap((cluster) => Array.from(cluster, (_, index) => (index ? "" : folded(cluster))));
  const owners = parts.flatMap((part, offset) => Array(part.length).fill(offset));
  const hits = new Set();
  for (const { 0: hit, index } of parts.join("").matchAll(pattern)) {
    const stop = Math.max(owners[index + hit.length] ?? parts.length, owners[index + hit.length - 1] + 1);
    for (let offset = owners[index]; offset < stop; offset++) hits.add(offset);
  }
  return hits;
}
