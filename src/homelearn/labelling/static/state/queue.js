// Label's images. The next round is fetched while the last few of this one are still to do.

import { chosen } from "./places.js";
import { needsLabel } from "./selection.js";
import { ask, NO_ANSWER } from "./server.js";
import { loaded, state, update } from "./store.js";

const FEWEST_WAITING = 4;
const RETRY_MS = 1000;

export function keepQueueGoing() {
  const { view, queue, selection, outbox } = state;
  if (view !== "label" || !loaded("images")) return;
  const waiting = queue.images.filter(needsLabel);
  const awaitsUndo = outbox.some(({ action, step }) => action.step && !step.changes);
  if (!selection.images.length && waiting.length && !awaitsUndo) {
    update({ selection: { ...chosen([waiting[0]]), isChosen: false } });
  }
  const isOld = queue.revision !== state.book.revision;
  const mayHaveMore = (!queue.isOver && !queue.error) || (isOld && !waiting.length);
  if (waiting.length <= FEWEST_WAITING && mayHaveMore && !queue.isLoading && !outbox.length) fetchRound(waiting);
}

async function fetchRound(waiting) {
  const { revision } = state.book;
  update({ queue: { ...state.queue, isLoading: true } });
  let [round, error] = [[], ""];
  try {
    round = await ask("queue", { waiting });
  } catch ({ message }) {
    if (message === NO_ANSWER) await new Promise((done) => setTimeout(done, RETRY_MS));
    error = message;
  }
  const images = [...new Set([...state.queue.images, ...round])];
  const isOver = !error && images.length === state.queue.images.length;
  update({ queue: { images, isLoading: false, isOver, revision, error: error === NO_ANSWER ? "" : error } });
}
