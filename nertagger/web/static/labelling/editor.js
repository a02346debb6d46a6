// One text's entities and the selection, with every edit of them. It knows nothing of the page.

import { unitsOf } from "./units.js";

const overlaps = (a, b) => a.start < b.end && b.start < a.end;
const contains = (a, b) => a.start <= b.start && b.end <= a.end;
const coincides = (a, b) => a.start === b.start && a.end === b.end;
const crosses = (a, b) => overlaps(a, b) && !contains(a, b) && !contains(b, a);
const outerFirst = (a, b) => a.start - b.start || b.end - a.end;

export class Editor {
  /** A span is {start, end, label}, and is `proposed` until a person has changed it. */
  constructor(text, spans, snaps) {
    this.text = text;
    this.letters = Array.from(text);
    this.spans = this.given = spans.toSorted(outerFirst);
    this.snaps = snaps;
    /** Null, a {start, end}, or one of the spans. */
    this.selection = null;
    this.history = [];
  }

  /** The selected entity, if the selection is one. */
  get active() {
    return this.spans.includes(this.selection) ? this.selection : null;
  }

  get units() {
    const ranges = this.selection ? [...this.spans, this.selection] : this.spans;
    return unitsOf(this.text, this.snaps, new Set(ranges.flatMap(({ start, end }) => [start, end])));
  }

  textOf({ start, end }) {
    return this.letters.slice(start, end).join("");
  }

  /** Selects from one unit to another, or the entity that is just there. */
  select(first, last = first) {
    const range = { start: Math.min(first.start, last.start), end: Math.max(first.end, last.end) };
    this.selection = this.spans.find((span) => coincides(span, range)) ?? range;
  }

  /** Selects the next of: the entities around a unit from the inside out, the unit, and nothing. */
  pick(unit) {
    const choices = [...this.spans.filter((span) => contains(span, unit)).reverse(), unit];
    const isChosen = (choice) =>
      choice === this.selection || (choice === unit && !this.active && this.selection && coincides(unit, this.selection));
    this.selection = choices[choices.findIndex(isChosen) + 1] ?? null;
  }

  /** From an entity to its words, and from those to nothing. */
  release() {
    this.selection = this.active && { start: this.active.start, end: this.active.end };
  }

  stepWord(step) {
    const { units, selection } = this;
    const unit = step > 0
      ? units.find(({ start }) => !selection || start >= selection.end)
      : units.findLast(({ end }) => !selection || end <= selection.start);
    if (unit) this.select(unit);
  }

  stepEntity(step) {
    const { spans, selection, active } = this;
    const near = step > 0
      ? spans.find(({ end }) => !selection || end > selection.start)
      : spans.findLast(({ start }) => !selection || start < selection.end);
    const round = spans.at(step > 0 ? 0 : -1);
    this.selection = (active ? spans[spans.indexOf(active) + step] : near) ?? round ?? selection;
  }

  /** Moves the selection's "start" or "end" by one unit. An entity passes over another whole. */
  moveEdge(edge, step) {
    if (!this.selection) return this.stepWord(step);
    const { active } = this, now = this.selection[edge];
    const fits = (offset) => !active || !this.spans.some((other) => other !== active && crosses(other, { ...active, [edge]: offset }));
    const offsets = this.units.map((unit) => unit[edge]).filter(fits);
    const offset = step > 0 ? offsets.find((other) => other > now) : offsets.findLast((other) => other < now);
    if (offset !== undefined) this.resize({ [edge]: offset });
  }

  /** Makes the selection reach a unit. One that lies inside it becomes its last. */
  extendTo(unit) {
    if (!this.selection) this.select(unit);
    else this.resize(unit.start < this.selection.start ? { start: unit.start } : { end: unit.end });
  }

  resize(edges) {
    const range = { start: this.selection.start, end: this.selection.end, ...edges };
    if (range.start >= range.end) return;
    if (this.active) this.put({ ...range, label: this.active.label });
    else this.selection = range;
  }

  /** Gives the selection a type. */
  mark(label) {
    if (this.selection) this.put({ start: this.selection.start, end: this.selection.end, label });
  }

  /**
   * Adds a span in place of the selected one. It nests with those of other types that it holds or
   * lies in, and replaces any others that it overlaps. A proposal that it holds was most likely a
   * wrong guess at it, and goes too. Two that were nested before stay so.
   */
  put(span) {
    const { active } = this;
    const stays = (other) => {
      if (!overlaps(other, span)) return true;
      if (crosses(other, span) || coincides(other, span)) return false;
      if (active && overlaps(other, active)) return true;
      return other.label !== span.label && !(other.proposed && contains(span, other));
    };
    this.change([...this.spans.filter((other) => other !== active && stays(other)), span]);
    this.selection = span;
  }

  /** Removes the selected entity, or all within the selection, or else the innermost that it touches. */
  remove() {
    const { spans, selection, active } = this;
    if (!selection) return;
    const within = active ? [active] : spans.filter((span) => contains(selection, span));
    const removed = within.length ? within : spans.filter((span) => overlaps(span, selection)).slice(-1);
    if (!removed.length) return;
    this.release();
    this.change(spans.filter((span) => !removed.includes(span)));
  }

  change(spans) {
    this.history.push(this.spans);
    this.spans = spans.toSorted(outerFirst);
  }

  undo() {
    this.spans = this.history.pop();
    this.selection = null;
  }
}
