// The one selection. Keys act on it alone, and the large picture is drawn from it.

import { isByEye, markOf } from "./book.js";
import { chosen, listed, stillMatching } from "./places.js";
import { isDoubted } from "./predictions.js";
import { complain, derived, NOTHING, state, UNZOOMED, update } from "./store.js";

export const selected = derived(
  () => [state.selection.images],
  (images) => new Set(images),
);

/** An accepted prediction too is still to be seen. */
export function needsLabel(image) {
  const mark = markOf(image);
  if (state.filter.label === "doubted") return isDoubted(mark, image);
  return !isByEye(mark) && (mark.note !== "skipped" || state.filter.label === "skipped");
}

export const selectOnly = (image) => update({ selection: chosen([image]) });

export function toggle(image) {
  const { images, isChosen } = state.selection;
  if (selected().has(image)) update({ selection: chosen(images.filter((each) => each !== image), image) });
  else update({ selection: chosen([...(isChosen ? images : []), image], image) });
}

export function extendTo(image) {
  const anchor = state.selection.anchor ?? image;
  const [from, to] = [anchor, image].map((each) => listed().indexOf(each)).sort((a, b) => a - b);
  update({ selection: { ...chosen(listed().slice(from, to + 1), image), anchor } });
}

export function selectAll() {
  if (state.view === "label") return complain("These are to be seen one by one. Select many in Images or Map.");
  const images = stillMatching();
  update({ selection: chosen(images, state.selection.cursor ?? images[0]), isEnlarged: false });
}

export function selectNone() {
  update({ selection: { ...NOTHING, cursor: state.selection.cursor }, isEnlarged: false });
}

/** The first move selects the image at the cursor, or else the first in sight. */
export function move(by, isExtending = false) {
  const [all, { images, cursor }] = [listed(), state.selection];
  if (!all.length) return;
  const from = cursor === null ? (state.gridShape.first ?? 0) : all.indexOf(cursor);
  const to = all[Math.max(0, Math.min(all.length - 1, images.length || !isFinite(by) ? from + by : from))];
  if (isExtending && !state.isEnlarged) extendTo(to);
  else selectOnly(to);
}

export function enlarge() {
  const { images, cursor } = state.selection;
  if (images.length) update({ selection: chosen([selected().has(cursor) ? cursor : images[0]]), isEnlarged: true, zoom: UNZOOMED });
}

export const shrink = () => update({ isEnlarged: false, zoom: UNZOOMED });

/** To the next image that needs a label. Only the queue goes round to its start. */
export function advance() {
  const [all, { cursor }] = [listed(), state.selection];
  const index = all.indexOf(cursor);
  const next = all.find((image, at) => at > index && needsLabel(image)) ?? (state.view === "label" ? all.find(needsLabel) : undefined);
  if (next === undefined) selectNone();
  else update({ selection: { ...chosen([next]), isChosen: false } });
}
