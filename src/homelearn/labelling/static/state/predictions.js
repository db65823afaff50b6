// The classifier's answers for single images.

import { classOf, isByEye, markOf } from "./book.js";
import { derived, loaded, state } from "./store.js";

const NONE = { classIdOf: () => undefined, confidences: [], unfamiliar: new Set() };

export const latestPredictions = derived(
  () => [loaded("predictions")],
  (found) => {
    if (!found?.estimate) return NONE;
    const { class_ids: ids, classes, confidences } = found;
    return { classIdOf: (image) => ids[classes[image]], confidences, unfamiliar: new Set(found.unfamiliar) };
  },
);

/** A list that goes by predictions keeps those that it was made from. */
const shownPredictions = () => state.list?.predictions ?? latestPredictions();

/** The queue shows none: a random label that leans on one would measure nothing. */
export function predictionOf(image) {
  const { classIdOf, confidences, unfamiliar } = shownPredictions();
  const to = state.view !== "label" && classOf(classIdOf(image));
  return to ? { to, confidence: confidences[image], isUnfamiliar: unfamiliar.has(image) } : null;
}

/** The other class of each label that is probably wrong, the worst first. */
export const doubts = derived(
  () => [loaded("doubts")],
  (found) => new Map(found?.images.map((image, rank) => [image, found.class_ids[rank]])),
);

/** The class that an image's tile proposes, if any. */
export function proposalFor(image) {
  const mark = markOf(image);
  if (state.view === "label" || mark.note) return null;
  if (!isByEye(mark)) return classOf(mark.class_id) ?? predictionOf(image)?.to;
  return state.filter.label === "doubted" && isDoubted(mark, image) ? classOf(doubts().get(image)) : null;
}

export const isDoubted = (mark, image) => isByEye(mark) && !mark.note && doubts().has(image) && doubts().get(image) !== mark.class_id;
