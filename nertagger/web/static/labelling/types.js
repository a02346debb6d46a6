// The buttons of the types, and the field that finds one among many or adds one.

import { $, coloured, element } from "../drawing.js";

const field = $("#find-type input");
const typed = () => field.value.trim();
let types = [], choose;

const isTyped = (label) => label.toLowerCase() === typed().toLowerCase();
const holdsTyped = (label) => label.toLowerCase().includes(typed().toLowerCase());

function filter() {
  types.forEach((label, index) => ($("#types").children[index].hidden = !holdsTyped(label)));
  $("#add-type").hidden = !typed() || types.some(isTyped);
  $("#add-type").replaceChildren("Add ", element("bdi", "", typed()));
}

export function drawTypes(current) {
  if (JSON.stringify(current) === JSON.stringify(types)) return;
  types = current;
  const buttons = types.map((label, index) => {
    const key = index < 9 ? [" ", Object.assign(element("kbd", "", index + 1), { ariaHidden: true })] : [];
    const button = coloured(element("button", "", element("bdi", "", label), key), label, types);
    return Object.assign(button, { onclick: () => choose(label) });
  });
  $("#types").replaceChildren(...buttons);
  filter();
}

/** `onChoice` is given a type, which may be new. */
export function listenToTypes(onChoice) {
  choose = (label) => {
    field.value = "";
    filter();
    onChoice(label);
  };
  field.oninput = filter;
  $("#add-type").onclick = () => choose(typed());
  $("#find-type").onsubmit = (event) => {
    event.preventDefault();
    if (typed()) choose(types.find(isTyped) ?? types.find(holdsTyped) ?? typed());
  };
}
