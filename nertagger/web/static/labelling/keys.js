// The keyboard. A key presses the button that bears it, so the two cannot differ.

import { $ } from "../drawing.js";

const BUTTONS = { enter: "#accept", s: "#skip", z: "#undo", b: "#back", n: "#forward", w: "#snap", delete: "#delete", backspace: "#delete" };
const FIELDS = { t: "#find-type input", "/": "#search input" };

/** On a keyboard without Latin letters or bare digits, a key goes by its place. */
function nameOf({ key, code }) {
  if (/^[!-~]+$/.test(key) && !(code.startsWith("Digit") && key !== "/")) return key.toLowerCase();
  return code.replace(/^(Key|Digit)/, "").toLowerCase();
}

/** `edit` takes a function of the editor, and draws the result. `isLeftward` says how the text runs. */
export function listenToKeys(edit, isLeftward) {
  function actionOf(event) {
    const name = nameOf(event), hasControl = event.ctrlKey || event.metaKey;
    if (name === "arrowleft" || name === "arrowright") {
      const step = (name === "arrowleft") === isLeftward() ? 1 : -1;
      if (event.shiftKey) return () => edit((editor) => editor.moveEdge(hasControl ? "start" : "end", step));
      return !hasControl && (() => edit((editor) => editor.stepWord(step)));
    }
    if (hasControl && (name !== "z" || event.shiftKey)) return null;
    if (name === "arrowup" || name === "arrowdown") {
      return () => edit((editor) => editor.stepEntity(name === "arrowup" ? -1 : 1));
    }
    if (name === "escape") return () => edit((editor) => editor.release());
    if (/^[1-9]$/.test(name)) return () => $("#types").children[name - 1]?.click();
    if (Object.hasOwn(FIELDS, name)) return () => $(FIELDS[name]).select();
    // A key that is held down must not answer texts that nobody has seen.
    return Object.hasOwn(BUTTONS, name) && (() => event.repeat || $(BUTTONS[name]).click());
  }

  document.onkeydown = (event) => {
    if (event.altKey || event.isComposing || !event.code) return;
    if (event.target.matches("input:not([type=checkbox])")) {
      if (event.key === "Escape") $("#text").focus();
      return;
    }
    if (event.key === "Enter" && event.target.matches("button, summary")) return;
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  };
}
