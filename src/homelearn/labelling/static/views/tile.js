// One image in a grid, and what is said of it.

import { classes, classOf, imageNames, isByEye, markOf } from "../state/book.js";
import { fileName, percent } from "../state/names.js";
import { predictionOf, proposalFor } from "../state/predictions.js";
import { enlarge, extendTo, selected, selectOnly, toggle } from "../state/selection.js";
import { derived, state } from "../state/store.js";
import { tinted } from "./colours.js";
import { breakable, html } from "./html.js";
import { Picture, SIDES } from "./picture.js";

const MOST_IN_A_LINE = 12;

/** Its label, or else its prediction. In the queue an accepted label is hidden, being one too. */
export function captionOf(image) {
  const mark = markOf(image);
  const given = classOf(mark.class_id);
  if (isByEye(mark) && given) {
    const other = proposalFor(image);
    return { kind: "given", to: given, other, words: `${given.name}${other ? `, or is it ${other.name}?` : ""}` };
  }
  if (mark.note === "skipped") return { kind: "skipped", words: "Skipped" };
  if (given && state.view !== "label") return { kind: "accepted", to: given, note: "accepted", words: `${given.name}, accepted unchecked` };
  const { to, confidence, isUnfamiliar } = predictionOf(image) ?? {};
  if (!to) return { kind: "none", words: "No label" };
  const note = percent(confidence);
  return { kind: "predicted", to, note, words: `Predicted ${to.name}, ${note}${isUnfamiliar ? ", unlike every class" : ""}` };
}

/** In pixels. It has two lines where any class needs them, and lies under the picture. */
export const captionHeight = derived(
  () => [classes()],
  (classes) => ([...classes.values()].some(({ short }) => short.length > MOST_IN_A_LINE) ? 31 : 17),
);

/** What is inside a tile. */
export function Card({ image, side, hasCaption = true }) {
  const { kind, to, other, note, words } = captionOf(image);
  const text = to?.short ?? (kind === "none" ? fileName(imageNames()[image]) : words);
  const wordBreak = text.length > 1.5 * MOST_IN_A_LINE ? "break-all" : "normal";
  const style = { ...(to && tinted(to)), height: `${captionHeight()}px`, wordBreak };
  return html`
    <span class="frame">
      <${Picture} image=${image} side=${side} />
      ${other && html`<span class="caption other" style=${tinted(other)}>${other.short}?</span>`}
      ${hasCaption && note && html`<small>${note}</small>`}
    </span>
    ${hasCaption && html`<span class="caption ${kind}" style=${style}>${breakable(text)}</span>`}
  `;
}

function onClick(event, image) {
  if (event.shiftKey) extendTo(image);
  else if (event.ctrlKey || event.metaKey) toggle(image);
  // The first click of a double one may have led here from another view, and chosen the image.
  else if (event.detail < 2) selectOnly(image);
}

export function Tile({ image, place, side }) {
  const name = imageNames()[image];
  const isUnsaved = markOf(image).isPending && state.failure;
  return html`
    <div
      id="image-${image}" class="tile ${isUnsaved ? "unsaved" : ""}" role="option" style=${place}
      aria-label=${name} aria-selected=${selected().has(image)} title="${name}\n${captionOf(image).words}"
      onClick=${(event) => onClick(event, image)} onDblClick=${(event) => event.ctrlKey || event.shiftKey || enlarge()}
    >
      <${Card} image=${image} side=${side > 1.2 * SIDES.small ? 2 * SIDES.small : SIDES.small} />
    </div>
  `;
}
