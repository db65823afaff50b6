// The classifier's answers for single images.

import { classOf } from "./book.js";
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
