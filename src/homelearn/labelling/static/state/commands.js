// What keys and buttons do to labels. Each shows at once, and goes to the outbox.

import { BLANK, classes, classWithKey, history, imageNames, isByEye, markOf } from "./book.js";
import { counted, shortPath } from "./names.js";
import { returnTo } from "./places.js";
import { predictionOf, proposalFor } from "./predictions.js";
import { advance, needsLabel, selectNone } from "./selection.js";
import { ask } from "./server.js";
import { complain, say, state, update } from "./store.js";
import { newId, send, syncNow, TAB } from "./sync.js";

const DEALT_KEYS = [..."123456789"];

const some = (images) => (images.length === 1 ? shortPath(imageNames()[images[0]]) : counted(images.length, "image"));

/** The selected images, or none and the reason. */
export function targets() {
  const { images } = state.selection;
  if (!images.length) complain("No image is selected.");
  return images;
}

/** Its key works before the server has answered. A class that is called 3 gets that key. */
export function newClass(name) {
  const key = [...(/^\d$/.test(name) ? [name] : []), ...DEALT_KEYS].find((each) => !classWithKey(each)) ?? "";
  const colours = new Set([...classes().values()].map((each) => each.colour));
  let colour = 0;
  while (colours.has(colour)) colour++;
  return { id: newId(), name, key, colour };
}

export const addClass = (to) => sendLabels([{ to, images: [] }], `New class ${to.name}`);

/** `to` is a class, or null to take labels away. It replaces unasked only what was picked alone. */
export function label(to, images = targets()) {
  const isShown = (mark) => (state.view === "label" ? isByEye(mark) : mark.class_id !== null);
  const replaced = images.filter((image) => isShown(markOf(image)) && !(isByEye(markOf(image)) && markOf(image).class_id === to?.id));
  // Another tab may have labelled the image on which the page put the cursor.
  const isMeant = images.length === 1 && (state.selection.isChosen || needsLabel(images[0]));
  const unlabelled = to ? images.filter((image) => !isShown(markOf(image))) : [];
  if (replaced.length && !isMeant) update({ dialog: { kind: "replace", to, images, replaced, unlabelled } });
  else if (images.length) labelNow(to, images, images.length > 1);
}

export function labelNow(to, images, isOfSeveral) {
  // Predictions that are taken over together, in their own gallery, have not been checked.
  const isGallery = isOfSeveral && to && state.filter.predicted === to.id;
  const isTakenOver = (image) => isGallery && markOf(image).class_id === null;
  const groups = [
    { to, images: images.filter((image) => !isTakenOver(image)) },
    { to, images: images.filter(isTakenOver), is_accepted: true },
  ].filter((group) => group.images.length);
  const verb = groups.some((group) => group.is_accepted) ? "accepted as" : "→";
  const wasNeeded = to && images.some(needsLabel);
  if (!sendLabels(groups, to ? `${some(images)} ${verb} ${to.name}` : `No label for ${some(images)}`)) return;
  if (state.view === "label" ? to : wasNeeded && !isOfSeveral) advance();
  else if (isOfSeveral) selectNone();
}

/** One image is taken to have been checked by eye. */
export function takePrediction() {
  const images = targets();
  if (images.length > 1) return accept(images);
  const proposed = images.length && proposalFor(images[0]);
  if (proposed) label(proposed, images);
  else if (images.length) complain("No class is proposed for this image.");
}

export const isAcceptable = (image) => markOf(image).class_id === null && markOf(image).note !== "skipped" && predictionOf(image);

export function accept(candidates) {
  const images = candidates.filter(isAcceptable);
  if (!images.length) return complain("None of these is without a label and with a prediction.");
  const groups = [...groupedBy(images, (image) => predictionOf(image).to)].map(([to, images]) => ({ to, images, is_accepted: true }));
  if (sendLabels(groups, `Accepted the predictions for ${some(images)}`)) selectNone();
}

/** On images that are all skipped already, it takes the skip back. */
export function skip() {
  const images = targets().filter((image) => !isByEye(markOf(image)));
  const isSkipped = images.some((image) => markOf(image).note !== "skipped");
  const isSingle = state.selection.images.length === 1;
  if (images.length) {
    const words = `${isSkipped ? "Skipped" : "No longer skipped"}: ${some(images)}`;
    const changes = changesTo(images, (before) => ({ ...before, note: isSkipped ? "skipped" : "" }));
    if (!act({ kind: "skip", images, is_skipped: isSkipped, words }, changes) || !isSkipped) return;
  }
  if (isSingle || state.view === "label") advance();
  else selectNone();
}

function sendLabels(groups, words) {
  const isSingle = groups.flatMap((group) => group.images).length === 1;
  // Until the server has decided on the source, it only matters whether it is "accepted".
  const changes = groups.flatMap(({ to, images, is_accepted: isAccepted }) =>
    changesTo(images, (before) => {
      if (!to) return before.class_id ? BLANK : before;
      const isSame = isByEye(before) && before.class_id === to.id;
      if (isSame && (!isSingle || before.note)) return before;
      const source = isAccepted ? "accepted" : isByEye(before) ? before.source : "chosen";
      return { class_id: to.id, source, note: isSame ? "confirmed" : "" };
    }),
  );
  if (!changes.length && groups.every(({ to }) => !to || classes().has(to.id))) {
    say("That changes nothing.");
    return true;
  }
  return act({ kind: "label", groups, in_queue: state.view === "label", words }, changes);
}

function changesTo(images, markAfter) {
  const changes = [...groupedBy(images, markOf)].map(([before, images]) => ({ before, after: markAfter(before), images }));
  return changes.filter(({ before, after }) => before !== after);
}

function groupedBy(images, keyOf) {
  const groups = new Map();
  for (const image of images) {
    const key = keyOf(image);
    if (groups.has(key)) groups.get(key).push(image);
    else groups.set(key, [image]);
  }
  return groups;
}

/** Gives the action's id, unless the table cannot be written. */
export function act(action, changes = null) {
  if (state.server.read_only) return complain(state.server.read_only);
  say(action.words);
  return send(action, { changes });
}

/** This tab's last step, or else the last of any. */
export const nextToReverse = (steps) => steps.findLast((step) => step.tab === TAB) ?? steps.at(-1);

export const undo = (step = nextToReverse(history().done)) => reverse("undo", step, "Undid");
export const redo = (step = nextToReverse(history().undone)) => reverse("redo", step, "Redid");

function reverse(kind, step, verb) {
  if (!step || state.server.read_only) return complain(state.server.read_only || `There is nothing to ${kind}.`);
  const isAsLeft = (image, after) => markOf(image).class_id === after.class_id && isByEye(markOf(image)) === isByEye(after);
  // Only the server can tell what becomes of a class that is not there now.
  const isKnown = step.changes?.every(({ before }) => !before.class_id || classes().has(before.class_id));
  const changes = (isKnown ? step.changes : null)?.map(({ before, after, images }) => ({
    before: after,
    after: before,
    images: images.filter((image) => isAsLeft(image, after)),
  }));
  send({ kind, step: step.id }, { ...step, tab: TAB, changes: changes ?? null });
  say(`${verb}: ${step.words}`);
  // Until the server names the step's images, a key must find nothing to label.
  if (changes) returnTo(changes.flatMap((change) => change.images));
  else selectNone();
}

export async function save() {
  update({ saving: { isBusy: true, error: "" } });
  let error = "";
  try {
    await ask("save");
    const { results } = await ask("sync", { revision: state.book.revision });
    update({ server: { ...state.server, results } });
  } catch ({ message }) {
    error = message;
  }
  update({ saving: { isBusy: false, error } });
  syncNow();
}
