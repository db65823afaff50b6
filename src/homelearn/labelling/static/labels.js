// The classes and the labels. A label shows only once the command has it on disk.

import { ask } from "./server.js";

const COLOURS = ["#0072b2", "#b85c00", "#00805d", "#a8487f", "#5b4bb5", "#7a6a00", "#b3261e", "#00707f", "#6d4c41"];

export const events = new EventTarget();
export const state = { ready: false, classes: [], unmatched: { count: 0, rows: [] } };
// In the order of their keys. A class that was just made up has no label yet.
export const classNames = [];
const undoable = [];
let lastChange = Promise.resolve();

export const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));
export const colourAt = (place) => COLOURS[place % COLOURS.length];
export const colourOf = (name) => colourAt(Math.max(0, classNames.indexOf(name)));

export function adopt(fresh) {
  if (fresh.revision < state.revision) return;
  const before = { ...state };
  Object.assign(state, fresh);
  for (const [name] of state.classes) if (!classNames.includes(name)) classNames.push(name);
  if (before.revision !== state.revision || before.ready !== state.ready) announce("classes");
  if (before.outside_edits !== state.outside_edits || before.ready !== state.ready) announce("stale");
}

// The name that the class has, which may differ in case from `name`.
export function addClass(name) {
  const fold = (text) => (text.length > 2 ? text.toLowerCase() : text);
  const known = classNames.find((other) => fold(other) === fold(name));
  if (known === undefined) classNames.push(name);
  announce("classes");
  return known ?? name;
}

export function setLabels(ids, label) {
  const changes = Object.fromEntries(ids.map((id) => [id, label]));
  return inTurn(async () => undoable.push(await send("change", { changes }, () => changes)));
}

export function undo() {
  return inTurn(async () => {
    const changes = undoable.at(-1);
    if (changes) await send("change", { changes }, () => changes);
    undoable.pop();
  });
}

export function rename(label, newLabel) {
  return inTurn(async () => {
    const renamed = (before) => Object.fromEntries(Object.keys(before).map((id) => [id, newLabel]));
    const [place, isMerged] = [classNames.indexOf(label), classNames.includes(newLabel)];
    undoable.push(await send("rename", { label, new_label: newLabel }, renamed));
    if (!isMerged && classNames.includes(newLabel)) classNames.splice(classNames.indexOf(newLabel), 1);
    classNames.splice(place, 1, ...(isMerged ? [] : [newLabel]));
    announce("classes");
  });
}

async function send(name, question, changesOf) {
  announce("saving");
  const { before, ...fresh } = await ask(name, question);
  adopt(fresh);
  announce("labelled", changesOf(before));
  return before;
}

// Keys may come faster than answers, and their order must hold.
function inTurn(change) {
  lastChange = lastChange.then(change).catch((error) => announce("unsaved", error.message));
  return lastChange;
}
