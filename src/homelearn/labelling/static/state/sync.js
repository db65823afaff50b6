// The outbox. Its actions go to the server one at a time, in order, each until it is answered.

import { withChanges } from "./book.js";
import { counted } from "./names.js";
import { returnTo } from "./places.js";
import { ask } from "./server.js";
import { complain, say, state, update } from "./store.js";

const POLL_MS = 500;
const PATIENCE_MS = 20_000;

export const newId = () => crypto.randomUUID().slice(-12);

// Both outlast a reload.
const stored = (name) => `${location.pathname} ${name}`;
export const TAB = (sessionStorage[stored("tab")] ??= newId());

const otherTabs = new BroadcastChannel(location.pathname);
let wake = () => {};
let isWanted = false;

/** `step` is how the history lists it. Its `changes` show at once, and are null if not known. */
export function send(action, step = {}) {
  const id = newId();
  const item = { action: { ...action, id }, step: { id, tab: TAB, words: action.words, changes: null, ...step } };
  setOutbox([...state.outbox, item]);
  syncNow();
  return id;
}

export const discardOutbox = () => setOutbox([]);

export function syncNow() {
  isWanted = true;
  wake();
}

export async function keepInSync() {
  setOutbox(JSON.parse(sessionStorage[stored("outbox")] ?? "[]"));
  otherTabs.onmessage = syncNow;
  addEventListener("focus", syncNow);
  addEventListener("beforeunload", (event) => state.outbox.length && event.preventDefault());
  for (;;) {
    isWanted = false;
    await syncOnce();
    if (isWanted || (state.outbox.length && !state.failure && state.server.ready)) continue;
    await new Promise((done) => setTimeout((wake = done), POLL_MS));
  }
}

async function syncOnce() {
  const [item] = state.outbox;
  const question = { revision: state.book.revision, action: item?.action, tab: TAB };
  let answer;
  try {
    answer = await ask("sync", question, AbortSignal.timeout(PATIENCE_MS));
  } catch (error) {
    return update({ failure: error.message });
  }
  const { book, outcome, problem = "", ...server } = answer;
  const changes = {};
  if (problem !== state.failure) changes.failure = problem;
  if (JSON.stringify(server) !== JSON.stringify(state.server)) changes.server = server;
  if (book) changes.book = { ...book, marks: withChanges(state.book.marks, book.marks) };
  if (outcome) {
    setOutbox(state.outbox.filter((each) => each !== item), changes);
    otherTabs.postMessage("changed");
    report(item, outcome);
  } else if (Object.keys(changes).length) {
    update(changes);
  }
}

function report({ action, step }, { refusal, images, left }) {
  const isInDialog = state.dialog?.awaits === action.id;
  if (isInDialog) {
    update({ dialog: refusal ? { ...state.dialog, awaits: null, error: refusal } : null });
  }
  if (refusal) {
    complain(`Not done: ${step.words}`);
    return update({ refusals: [...state.refusals, ...(isInDialog ? [] : [`Not done: ${step.words}. ${refusal}`])] });
  }
  const isReversal = Boolean(action.step);
  if (isReversal && !step.changes && !state.selection.images.length) returnTo(images);
  if (!left) return;
  const rest = `${counted(left, "change")} left out, as ${left === 1 ? "it was" : "they were"} altered elsewhere since.`;
  say(isReversal ? `${action.kind === "undo" ? "Undo" : "Redo"} of “${step.words}”: ${rest}` : `${step.words}: ${rest}`);
}

function setOutbox(outbox, changes = {}) {
  update({ ...changes, outbox });
  try {
    sessionStorage[stored("outbox")] = JSON.stringify(outbox);
  } catch {
    // It is past the browser's quota. Leaving the page still asks first.
    sessionStorage.removeItem(stored("outbox"));
  }
}
