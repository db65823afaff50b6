// What the views and filters need from the server. Each is asked for when it is missing or old.

import { usesPredictions } from "./filters.js";
import { ask, NO_ANSWER } from "./server.js";
import { loaded, state, update } from "./store.js";

// A fit would only slow the saving of labels that come in a burst.
const PAUSE_MS = 250;
const RETRY_MS = 1000;

const busy = new Set();

/** The version that each must have. One that is not needed now has none. */
function wanted() {
  const { view, filter, server, selection } = state;
  const versions = {
    images: true,
    predictions: server.version,
    columns: ["images", "map"].includes(view) && `${server.outside_edits}`,
    clusters: ["look", "images", "map"].includes(view),
    map: view === "map" || "region" in filter,
    doubts: (view === "review" || filter.label === "doubted") && server.version,
    like: filter.like,
    similar: state.isEnlarged && selection.cursor !== null && `${selection.cursor}`,
  };
  return Object.entries(versions).filter(([name, version]) => version && (name === "images" || loaded("images")));
}

export function loadWhatIsNeeded() {
  if (!state.server?.ready) return;
  for (const [name, version] of wanted()) {
    if (!busy.has(name) && state.loaded[name]?.version !== version) load(name, version);
  }
}

/** What the filter cannot be applied without. */
export function lackedBy(filter) {
  const needs = {
    images: true,
    predictions: usesPredictions(filter),
    columns: Object.keys(filter).some((name) => name.startsWith("column:")),
    clusters: "cluster" in filter,
    map: "region" in filter,
    doubts: filter.label === "doubted",
  };
  if ("like" in filter && loaded("like")?.[0] !== Number(filter.like)) return "like";
  return Object.keys(needs).find((name) => needs[name] && !loaded(name));
}

export const similarTo = (image) => (loaded("similar")?.[0] === image ? loaded("similar") : null);
export const isCurrent = (name) => !state.outbox.length && state.loaded[name]?.version === state.server.version;

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

async function load(name, version) {
  busy.add(name);
  if (name === "predictions" && loaded(name)) {
    do await pause(PAUSE_MS);
    while (state.outbox.length && !state.failure);
    version = state.server.version;
  }
  let result;
  try {
    result = { version, value: await (["like", "similar"].includes(name) ? ask("similar", { image: Number(version) }) : ask(name)) };
  } catch (error) {
    if (error.message === NO_ANSWER) await pause(RETRY_MS);
    result = error.message === NO_ANSWER ? state.loaded[name] : { version, error: error.message };
  }
  busy.delete(name);
  update({ loaded: { ...state.loaded, [name]: result } });
}
