// Which text is shown, and what becomes of it. The page moves on only once the server has saved.

import { ask, forget, recall, remember } from "./api.js";
import { Editor } from "./editor.js";

export const state = {
  /** Null at the end of the pool. */
  task: null,
  editor: null,
  /** The types that the person sees. An answer counts as labelled for these alone. */
  types: [],
  /** The {name, texts, index} of a list that is being worked through. */
  list: null,
  /** For each decision of this tab: the text before and after it, its marks, and any list that it was in. */
  decisions: [],
  snaps: true,
  notice: "",
};

const named = ({ key, part }) => ({ key, part });
const triples = (spans) => spans.map(({ start, end, label }) => [start, end, label]);

function show({ task, types }, notice = "") {
  Object.assign(state, { task, types, notice, editor: null });
  remember("shown", task && named(task));
  if (!task) return;
  const proposed = task.status !== "answered";
  state.editor = new Editor(task.text, task.spans.map(([start, end, label]) => ({ start, end, label, proposed })), state.snaps);
  const draft = recall(task.key);
  if (draft?.version === task.version) Object.assign(state.editor, { spans: draft.spans, history: draft.history });
}

/** Keeps the marks that are not yet sent, for a reload or a return to this text. */
export function keepDraft() {
  const { task, editor } = state;
  if (editor.spans !== editor.given) remember(task.key, { version: task.version, spans: editor.spans, history: editor.history });
  else forget(task.key);
}

export async function begin() {
  const shown = recall("shown");
  try {
    if (shown) return show(await ask("text", shown));
  } catch (error) {
    if (error.status !== 409) throw error;
  }
  await newText();
}

/** A text whose answer was undone comes before any new one, unless it has been dealt with. */
async function firstUndone() {
  const undone = recall("undone") ?? [];
  while (undone.length) {
    const answer = await ask("text", undone.at(-1)).catch((error) => (error.status === 409 ? null : Promise.reject(error)));
    if (answer?.task.status === "open") return answer;
    undone.pop();
    remember("undone", undone);
  }
}

export async function newText(notice) {
  const answer = (await firstUndone()) ?? (await ask("next"));
  state.list = null;
  show(answer, notice);
}

export async function review(name, texts, index, notice) {
  if (index >= texts.length) return newText(notice);
  show(await ask("text", named(texts[index])), notice);
  state.list = { name, texts, index };
}

function goOn(notice) {
  const { list } = state;
  return list ? review(list.name, list.texts, list.index + 1, notice) : newText(notice);
}

/** To the answer before this one, or after it. */
export async function step(by) {
  const { task, list } = state;
  if (list && list.index + by >= 0) return review(list.name, list.texts, list.index + by);
  const answer = await ask("answered", { position: task?.status === "answered" ? task.position + by : -1 });
  state.list = null;
  if (answer.task) show(answer);
  else if (by > 0) await newText();
  else state.notice = "There is no earlier answer.";
}

/** Tells the server what is to stand for a text. A fault says that nothing was saved, and why. */
async function save(task, status, spans, types) {
  try {
    return await ask("decide", { ...named(task), version: task.version, status, spans, types });
  } catch (error) {
    if (error.status === 409) error.message += await showRival(task);
    else if (!error.status) error.message = "The server has not confirmed this. If it has stopped, run the same command again. Then try again here: your marks are kept.";
    else error.message = `Not saved: ${error.message} Your marks are kept, so you can try again.`;
    throw error;
  }
}

async function showRival(task) {
  const ours = state.task === task && state.editor.spans;
  try {
    show(await ask("text", named(task)));
  } catch {
    await newText();
    return " Your change was not saved.";
  }
  if (!ours || state.task.text !== task.text) return " Your change was not saved, and this is what stands.";
  state.editor.history.push(ours);
  return " Your change was not saved, and this is what stands. Undo brings back your marks.";
}

export async function decide(status) {
  const { task, editor, types, list } = state;
  const saved = await save(task, status, triples(editor.spans), types);
  forget(task.key);
  state.decisions.push({ before: task, after: saved.task, types, list, spans: editor.spans });
  const notice = status === "answered" ? "Saved." : task.status === "answered" ? "The answer is removed." : "Skipped.";
  show(saved, notice);
  await goOn(notice);
}

/** Takes back the last edit of this text or, if there is none, the last decision. */
export async function undo() {
  if (state.editor?.history.length) {
    state.editor.undo();
    return keepDraft();
  }
  const { before, after, types, list, spans } = state.decisions.at(-1);
  const known = types.filter((label) => !before.unknown_types.includes(label));
  try {
    show(await save(after, before.status, before.spans, known), "Undone.");
  } catch (error) {
    if (error.status === 409) state.decisions.pop();
    throw error;
  }
  state.decisions.pop();
  state.list = list;
  if (before.status === "answered") return;
  state.editor.spans = spans;
  keepDraft();
  remember("undone", [...(recall("undone") ?? []), named(before)]);
}

export async function changeTypes(route, name) {
  state.types = (await ask(route, { name })).types;
  const { editor, types } = state;
  const kept = editor?.spans.filter(({ label }) => types.includes(label));
  if (kept?.length < editor?.spans.length) editor.change(kept);
}
