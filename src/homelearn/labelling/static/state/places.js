// The view and the filter, which the address holds too, and the list of images that they give.

import { allMarks } from "./book.js";
import { matching, ordered, passing, usesPredictions } from "./filters.js";
import { isCurrent, lackedBy } from "./loading.js";
import { latestPredictions } from "./predictions.js";
import { derived, loaded, NOTHING, state, UNZOOMED, update } from "./store.js";

export const VIEWS = { look: "Look", images: "Images", map: "Map", label: "Label", review: "Review" };
const MOST_BROUGHT = 32;
const NO_IMAGES = [];

export const hasGrid = () => state.view === "images" || state.view === "map";

/** In their order on the page. The selection is always among them. */
export const listed = () => (state.view === "label" ? state.queue.images : (state.list?.images ?? NO_IMAGES));

export function addressOf(view, filter = {}) {
  const query = String(new URLSearchParams(filter));
  return `#${view}${query && "?"}${query}`;
}

export function followAddress() {
  const [view, query] = location.hash.slice(1).split("?");
  const selection = { ...NOTHING, awaited: view === "label" ? null : history.state?.selected };
  enter(view in VIEWS ? view : "look", Object.fromEntries(new URLSearchParams(query)), { selection });
}

/** Going back then returns to the selected image. */
export function pushAddress(address) {
  history.replaceState({ selected: state.selection.images.length === 1 ? state.selection.images : [] }, "");
  history.pushState(null, "", address);
}

/** `select` is "all", or the images to select once the list is there. */
export function go(view, filter = {}, { select = null, isEnlarged = false, replaces = false } = {}) {
  if (replaces) history.replaceState(null, "", addressOf(view, filter));
  else pushAddress(addressOf(view, filter));
  enter(view, filter, { selection: { ...NOTHING, awaited: select }, isEnlarged });
}

/** An empty value takes that part away. */
export function refine(parts, options = { replaces: true }) {
  const entries = Object.entries({ ...state.filter, ...parts });
  go(state.view, Object.fromEntries(entries.filter(([, value]) => value !== "")), options);
}

export const refreshList = () => update({ list: null, selection: NOTHING, isEnlarged: false });

function enter(view, filter, changes = {}) {
  update({ view, filter, list: null, selection: NOTHING, isEnlarged: false, dialog: null, zoom: UNZOOMED, ...changes });
}

/** After an undo. A few are brought into view, but never so many that a key could do great harm. */
export function returnTo(images) {
  if (!images.length) return;
  const shown = new Set(listed());
  const absent = images.filter((image) => !shown.has(image));
  if (absent.length && images.length > MOST_BROUGHT) return;
  const isEnlarged = state.isEnlarged && images.length === 1;
  if (state.view !== "label" && !state.list) return go("images", { images: images.join(",") }, { select: images });
  const holder = state.view === "label" ? "queue" : "list";
  const widened = listed().toSpliced(Math.max(0, listed().indexOf(state.selection.cursor)), 0, ...absent);
  update({ ...(absent.length && { [holder]: { ...state[holder], images: widened } }), selection: chosen(images), isEnlarged });
}

export const chosen = (images, cursor = images[0] ?? null) => ({ images, cursor, anchor: cursor, isChosen: true });

export function keepListed() {
  const { filter, list, selection } = state;
  if (!hasGrid() || lackedBy(filter)) return;
  const awaitsDoubts = !list && filter.label === "doubted" && !isCurrent("doubts") && !state.failure;
  if (awaitsDoubts || (list && (list.images.length || !matches().length))) return;
  const predictions = latestPredictions();
  const images = ordered(matching(filter, predictions), filter, predictions);
  const wanted = selection.awaited === "all" ? images : passing(selection.awaited ?? [], filter, predictions);
  update({
    list: { images, predictions: usesPredictions(filter) ? predictions : null },
    selection: chosen(wanted),
    isEnlarged: state.isEnlarged && wanted.length === 1,
  });
}

const matches = derived(
  () => [state.filter, allMarks(), state.book.lost, state.loaded],
  (filter) => matching(filter, latestPredictions()),
);

/** The listed images that pass the filter still, although some were labelled since. */
export const stillMatching = derived(
  () => [state.list, allMarks(), state.book.lost, loaded("doubts"), loaded("columns")],
  (list) => (list ? passing(list.images, state.filter, list.predictions) : NO_IMAGES),
);

export function isListOld() {
  const { list } = state;
  if (!list || lackedBy(state.filter)) return false;
  if (list.predictions && list.predictions !== latestPredictions()) return true;
  return stillMatching().length !== list.images.length || matches().length !== list.images.length;
}
