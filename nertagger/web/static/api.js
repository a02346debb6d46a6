// The page that describes the server's routes, each with a form to try it.

import { $, element } from "./drawing.js";
import { send } from "./requests.js";

async function answerTo(method, path, body) {
  try {
    const [status, answer] = await send(method, `.${path}`, body, $("#token").value.trim());
    return `${status}\n${JSON.stringify(answer, null, 2)}`;
  } catch (error) {
    return error.message;
  }
}

function describe(method, path, operation) {
  const section = $("template").content.firstElementChild.cloneNode(true);
  const example = operation.requestBody?.content["application/json"].example;
  $("h2", section).textContent = `${method} ${path}`;
  $("p", section).textContent = operation.description;
  for (const [status, { description }] of Object.entries(operation.responses)) {
    $("dl", section).append(element("dt", "", status), element("dd", "", description));
  }
  $("label", section).hidden = !example;
  $("textarea", section).value = JSON.stringify(example);
  $("button", section).onclick = async () => {
    $("pre", section).textContent = await answerTo(method, path, example && $("textarea", section).value);
  };
  return section;
}

const [, { paths }] = await send("GET", "openapi.json", undefined, "");
for (const [path, operations] of Object.entries(paths)) {
  for (const [method, operation] of Object.entries(operations)) {
    $("main").append(describe(method.toUpperCase(), path, operation));
  }
}
