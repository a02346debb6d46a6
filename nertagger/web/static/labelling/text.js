// The text to label: drawing it, and what a mouse or a finger does on it.

import { $, element, mark, paragraphs } from "../drawing.js";

const box = $("#text");
/** The unit that a node shows, or the entity that it names. */
const shown = new WeakMap();

export function drawText(editor, types, unknown) {
  const { units, selection, active } = editor;
  const isSelected = ({ start, end }) => selection && !active && selection.start <= start && end <= selection.end;

  function piece(range, isUnit) {
    const node = element("span", "", editor.textOf(range));
    node.classList.toggle("selected", Boolean(isSelected(range)));
    node.classList.toggle("unknown", unknown.some(([start, end]) => start <= range.start && range.end <= end));
    if (isUnit) shown.set(node, range);
    return node;
  }

  function plain(start, end) {
    const nodes = [];
    for (const unit of units.filter((unit) => start <= unit.start && unit.end <= end)) {
      if (start < unit.start) nodes.push(piece({ start, end: unit.start }, false));
      nodes.push(piece(unit, true));
      start = unit.end;
    }
    return start < end ? [...nodes, piece({ start, end }, false)] : nodes;
  }

  function marked(span, content) {
    const node = mark(content, span.label, types);
    node.classList.toggle("proposed", Boolean(span.proposed));
    node.classList.toggle("active", span === active);
    shown.set(node.lastChild, span);
    return node;
  }

  box.replaceChildren(...paragraphs(editor.letters, editor.spans, plain, marked));
}

export function drawContext(node, text) {
  const letters = Array.from(text.replace(/\n\s*\n/g, "\n"));
  node.replaceChildren(...(text ? paragraphs(letters, [], (start, end) => letters.slice(start, end).join("")) : []));
}

/** What is drawn nearest to a pointer, on its line if there is anything. So a gap is no dead spot. */
function under({ clientX: x, clientY: y }) {
  let nearest = null, least = Infinity;
  for (const node of [...box.querySelectorAll("span, bdi")].filter((node) => shown.has(node))) {
    for (const { left, right, top, bottom } of node.getClientRects()) {
      const distance = Math.max(left - x, 0, x - right) + 100 * Math.max(Math.abs(y - (top + bottom) / 2) - 20, 0);
      if (distance < least) [nearest, least] = [shown.get(node), distance];
    }
  }
  return nearest;
}

/** `edit` takes a function of the editor, and draws the result. */
export function listenToPointer(edit) {
  let anchor = null, hasDragged = false;

  box.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    anchor = under(event);
    hasDragged = false;
    box.setPointerCapture(event.pointerId);
  };
  box.onpointermove = (event) => {
    const reached = anchor && under(event);
    hasDragged ||= Boolean(reached) && (reached.start !== anchor.start || reached.end !== anchor.end);
    if (reached && hasDragged) edit((editor) => editor.select(anchor, reached));
  };
  box.onpointerup = (event) => {
    if (anchor && !hasDragged) edit((editor) => tap(editor, anchor, event));
    anchor = null;
  };
  box.onpointercancel = () => (anchor = null);
}

function tap(editor, target, { shiftKey, pointerType }) {
  const { selection, active } = editor;
  // A finger has no Shift, so its second tap extends the words that its first has selected.
  const isOutside = selection && (target.end <= selection.start || selection.end <= target.start);
  if (shiftKey || (pointerType === "touch" && isOutside && !active)) editor.extendTo(target);
  else if (target.label) editor.selection = target;
  else editor.pick(target);
}
