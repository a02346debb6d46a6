// What a selection snaps to: words, or single characters as a reader sees them.

import { UNSPACED } from "../drawing.js";

const GRAPHEMES = new Intl.Segmenter(undefined, { granularity: "grapheme" });

/** The {start, end} of each, in code points. White space is none, and each of the `edges` cuts one. */
export function unitsOf(text, wholeWords, edges) {
  const units = [];
  let offset = 0, isInWord = false;
  for (const { segment } of GRAPHEMES.segment(text)) {
    const isWordlike = wholeWords && /^[\p{L}\p{N}]/u.test(segment) && !UNSPACED.test(segment);
    let carriesOn = isInWord && isWordlike;
    for (const letter of segment) {
      const isSpace = /\s/.test(letter);
      if (!isSpace && carriesOn && !edges.has(offset)) units.at(-1).end++;
      else if (!isSpace) units.push({ start: offset, end: offset + 1 });
      carriesOn = !isSpace;
      offset++;
    }
    isInWord = isWordlike;
  }
  return units;
}
