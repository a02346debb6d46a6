// The server's page: it tags the text of its form.

import { $, counted, mark, paragraphs, percent } from "./drawing.js";
import { post, send } from "./requests.js";

function show({ text, entities }, types) {
  const letters = Array.from(text);
  const plain = (start, end) => letters.slice(start, end).join("");
  const marked = ({ label, rule, confidence }, content) =>
    mark(content, label, types, rule ? "by a rule" : percent(confidence));
  $("#status").textContent = counted(entities.length, "entity", "entities");
  for (const paragraph of paragraphs(letters, entities, plain, marked)) $("#result").append(paragraph);
}

$("form").onsubmit = async (event) => {
  event.preventDefault();
  const button = $("form button");
  if (button.getAttribute("aria-disabled") === "true") return;
  button.setAttribute("aria-disabled", true);
  $("#status").textContent = "Tagging…";
  $("#fault").textContent = "";
  $("#result").replaceChildren();
  try {
    const { records } = await post("tag", { texts: [$("#text").value] }, $("#token").value.trim());
    const [, { labels }] = await send("GET", "health", undefined, "");
    show(records[0], labels);
  } catch (error) {
    $("#status").textContent = "";
    $("#fault").textContent = error.message;
    if (error.status === 401) {
      $("#locked").hidden = false;
      $("#token").focus();
    }
  } finally {
    button.setAttribute("aria-disabled", false);
  }
};
