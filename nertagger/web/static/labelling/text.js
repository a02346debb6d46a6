// The text to label: drawing it, and what a mouse or a finger does on it.

import { $, element, mark, paragraphs } from "../drawing.js";

const TAP_PIXELS = 8;
const box = $("#text");
/** The {start, end} that a node shows: a unit, the space between two, or the entity that it names. */
const shown = new WeakMap();
let drawn = {};

/** The nodes stay while only the selection changes, so that none vanishes under a pointer. */
export function drawText(editor, types, unknown) {
  const { units, spans, selection, active } = editor;
  const layout = JSON.stringify([editor.text, units, types, unknown]);
  if (layout !== drawn.layout || spans !== drawn.spans) box.replaceChildren(...nodesOf(editor, types, unknown));
  drawn = { layout, spans };
  for (const node of box.querySelectorAll(".unit, .space")) {
    const { start, end } = shown.get(node);
    node.classList.toggle("selected", Boolean(selection && !active && selection.start <= start && end <= selection.end));
  }
  for (const node of box.querySelectorAll("mark")) node.classList.toggle("active", shown.get(node.lastChild) === active);
}

function nodesOf(editor, types, unknown) {
  const { units } = editor;

  function piece(className, range) {
    const node = element("span", className, editor.textOf(range));
    node.classList.toggle("unknown", unknown.some(([start, end]) => start <= range.start && range.end <= end));
    shown.set(node, range);
    return node;
  }

  function plain(start, end) {
    const nodes = [];
    for (const unit of units.filter((unit) => start <= unit.start && unit.end <= end)) {
      if (start < unit.start) nodes.push(piece("space", { start, end: unit.start }));
      nodes.push(piece("unit", unit));
      start = unit.end;
    }
    return start < end ? [...nodes, piece("space", { start, end })] : nodes;
  }

  function marked(span, content) {
    const node = mark(content, span.label, types);
    node.classList.toggle("proposed", Boolean(span.proposed));
    shown.set(node.lastChild, span);
    return node;
  }

  return paragraphs(editor.letters, editor.spans, plain, marked);
}

export function drawContext(node, text) {
  const letters = Array.from(text.replace(/\n\s*\n/g, "\n"));
  node.replaceChildren(...(text ? paragraphs(letters, [], (start, end) => letters.slice(start, end).join("")) : []));
}

/** What is drawn nearest to a pointer, on its line if there is anything. So a gap is no dead spot. */
function under({ clientX: x, clientY: y }) {
  let nearest = null, least = Infinity;
  for (const node of box.querySelectorAll(".unit, .type")) {
    for (const { left, right, top, bottom } of node.getClientRects()) {
      const distance = Math.max(left - x, 0, x - right) + 100 * Math.max(Math.abs(y - (top + bottom) / 2) - 20, 0);
      if (distance < least) [nearest, least] = [shown.get(node), distance];
    }
  }
  return nearest;
}

/** `edit` takes a function of the editor, and draws the result. */
export function listenToPointer(edit) {
  let anchor = null, origin, hasDragged;

  box.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    anchor = under(event);
    origin = event;
    hasDragged = false;
  };
  document.onpointermove = (event) => {
    if (!anchor) return;
    hasDragged ||= Math.hypot(event.clientX - origin.clientX, event.clientY - origin.clientY) > TAP_PIXELS;
    if (hasDragged) edit((editor) => editor.select(anchor, under(event)));
  };
  document.onpointerup = (event) => {
    if (anchor && !hasDragged) edit((editor) => tap(editor, anchor, event));
    anchor = null;
  };
  document.onpointercancel = () => (anchor = null);
}

function tap(editor, target, { shiftKey, pointerType }) {
  const { selection, active } = editor;
  // A finger has no Shift, so its second tap extends the words that its first has selected.
  const isOutside = selection && (target.end <= selection.start || selection.end <= target.start);
  if (shiftKey || (pointerType === "touch" && isOutside && !active)) editor.extendTo(target);
  else if (target.label) editor.selection = target;
  else editor.pick(target);
}
