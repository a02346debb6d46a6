// A search ignores case and accents. Tokens are shown with spaces between them, so it also ignores
// spaces, but for those that part two words.

const ACCENTS = /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f]/g;
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ", "’": "'" };
const UNSPACED = /[\p{sc=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]/u;

const folded = (text) =>
  text.normalize("NFKD").toLowerCase().replace(ACCENTS, "").replace(/[^\0-~]/g, (c) => PLAIN[c] ?? c);
const inWord = (letter) => /[\p{L}\p{M}\p{N}]/u.test(letter) && !UNSPACED.test(letter);

/** A pattern for folded text, or null if the query is empty. */
function patternOf(query) {
  let source = "", last = "";
  for (const [, space, letter] of folded(query).matchAll(/(\s*)(\S)/gu)) {
    if (last) source += !inWord(last) || !inWord(letter) ? "\\s*" : space ? "\\s+" : "";
    source += `\\u{${letter.codePointAt(0).toString(16)}}`;
    last = letter;
  }
  return source ? new RegExp(source, "gu") : null;
}

/** The offsets of the letters that the pattern hits. */
function hitsIn(text, pattern) {
  const parts = Array.from(text, folded);
  const owners = parts.flatMap((part, offset) => Array(part.length).fill(offset));
  const hits = new Set();
  for (const { 0: hit, index } of parts.join("").matchAll(pattern)) {
    const stop = Math.max(owners[index + hit.length] ?? parts.length, owners[index + hit.length - 1] + 1);
    for (let offset = owners[index]; offset < stop; offset++) hits.add(offset);
  }
  return hits;
}
