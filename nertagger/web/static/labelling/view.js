// Drawing the task: where its text is from, what is selected, and which buttons apply.

import { $, element, thousands } from "../drawing.js";
import { drawContext, drawText } from "./text.js";
import { drawTypes } from "./types.js";

const isolated = (text) => element("bdi", "", text);

function placeOf({ task, list }) {
  const parts = [];
  if (list) parts.push([`${list.name} ${list.index + 1} of ${list.texts.length}`]);
  if (task.status === "answered") parts.push([`Your answer ${thousands(task.position + 1)}. Accept saves any change`]);
  if (task.status === "skipped") parts.push(["You skipped this text"]);
  if (task.unknown_types.length) parts.push(["Not yet labelled for ", isolated(task.unknown_types.join(", "))]);
  if (task.source) parts.push([isolated(task.source)]);
  return parts.flatMap((part, index) => [index ? " · " : "", ...part]);
}

function statusOf({ editor, types, notice }) {
  const { selection, active } = editor;
  if (!types.length) return ["Add a type, such as PER, in the field above."];
  if (!selection) return [notice];
  const words = ["“", isolated(editor.textOf(selection)), "”"];
  return active ? [...words, " is ", isolated(active.label), "."] : [...words, " is selected. Choose its type."];
}

export function drawTask(state) {
  const { task, editor, types, list, decisions } = state;
  const isAnswered = task?.status === "answered";
  $("#task").hidden = !task;
  $("#finished").hidden = Boolean(task);
  $("#decisions").hidden = false;
  $("#skip").hidden = isAnswered;
  $("#withdraw").hidden = !isAnswered;
  $("#leave").hidden = !list && !isAnswered;
  const applies = {
    "#accept": task && types.length,
    "#skip": task && !isAnswered,
    "#undo": decisions.length || editor?.history.length,
    "#back": task?.position !== 0,
    "#forward": isAnswered || list,
    "#delete, #start-out, #start-in, #end-in, #end-out": editor?.selection,
  };
  for (const [selector, isOn] of Object.entries(applies)) {
    for (const button of document.querySelectorAll(selector)) button.setAttribute("aria-disabled", !isOn);
  }
  if (!task) return;
  drawTypes(types);
  drawContext($("#before"), task.before);
  drawContext($("#after"), task.after);
  drawText(editor, types, isAnswered ? [] : task.unknown);
  $("#place").replaceChildren(...placeOf(state));
  $("#status").replaceChildren(...statusOf(state));
}
