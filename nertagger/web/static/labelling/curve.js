// The learning curve, and what it says about labelling more.

import { $, counted } from "../drawing.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [30, 266, 8, 116];
const points = (share) => Math.round(100 * share);
const range = ([low, high]) => `${points(low)} to ${points(high)}`;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return Object.assign(node, { textContent: text });
}

function chart(curve, answered) {
  const most = Math.max(10 * Math.ceil(Math.max(curve.at(-1).learned, answered) / 10), 10);
  const x = (learned) => LEFT + ((RIGHT - LEFT) * learned) / most;
  const y = (share) => BOTTOM - (BOTTOM - TOP) * share;
  return [
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((share) => [
      shape("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y(share), y2: y(share) }),
      shape("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, points(share)),
    ]),
    ...[0, most / 2, most].map((learned) => shape("text", { x: x(learned), y: BOTTOM + 15, "text-anchor": "middle" }, learned)),
    shape("text", { x: x(most / 2), y: BOTTOM + 30, "text-anchor": "middle" }, "F1 by the answers learned"),
    ...curve.map(({ learned, interval }) =>
      shape("line", { class: "range", x1: x(learned), x2: x(learned), y1: y(interval[0]), y2: y(interval[1]) }),
    ),
    shape("polyline", { class: "line", points: curve.map(({ learned, f1 }) => [x(learned), y(f1)]).join(" ") }),
    ...curve.map(({ learned, f1 }) => shape("circle", { cx: x(learned), cy: y(f1), r: 3.5 })),
  ];
}

function verdict(gain) {
  if (!gain) return "It is too early to tell, so yes.";
  const change = `doubling the answers changed F1 by ${gain.f1 < 0 ? "" : "+"}${points(gain.f1)} (${range(gain.interval)}).`;
  return {
    yes: `Yes: ${change} The next doubling will likely bring less.`,
    unclear: `Not clear yet: ${change}`,
    no: `Probably not: ${change}`,
  }[gain.is_worth_more];
}

export function drawCurve(curve, gain, answered) {
  const last = curve.at(-1);
  $("#curve").toggleAttribute("hidden", !last);
  $("#curve").replaceChildren(...(last ? chart(curve, answered) : []));
  const described = curve.map(({ learned, f1 }) => `${points(f1)} after ${counted(learned, "answer")}`);
  $("#curve").setAttribute("aria-label", `Learning curve. F1 is ${described.join(", ")}.`);
  $("#score").textContent = last
    ? `F1 was ${points(last.f1)} (${range(last.interval)}) on the last ${counted(last.texts, "random text")}, when it had about ${counted(last.learned, "answer")}.`
    : "Some texts are drawn at random, to score it on. There are too few of them so far.";
  $("#verdict").textContent = `Worth labelling more? ${verdict(gain)}`;
}
