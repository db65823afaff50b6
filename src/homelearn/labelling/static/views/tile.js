// One image in a grid, and what is said of it.

import { classOf, imageNames, isByEye, markOf } from "../state/book.js";
import { percent } from "../state/names.js";
import { doubts, predictionOf } from "../state/predictions.js";
import { enlarge, extendTo, selected, selectOnly, toggle } from "../state/selection.js";
import { state } from "../state/store.js";
import { tinted } from "./colours.js";
import { html } from "./html.js";
import { Picture, SIDES } from "./picture.js";

/** Its label, or else its prediction. In the queue an accepted label is hidden, being one too. */
export function captionOf(image) {
  const mark = markOf(image);
  const given = classOf(mark.class_id);
  if (isByEye(mark) && given) {
    const other = state.filter.label === "doubted" && mark.note !== "confirmed" && classOf(doubts().get(image));
    return { kind: "given", to: given, other, words: `${given.name}${other ? `, or is it ${other.name}?` : ""}` };
  }
  if (mark.note === "skipped") return { kind: "skipped", words: "Skipped" };
  if (given && state.view !== "label") return { kind: "accepted", to: given, words: `${given.name}, accepted unchecked` };
  const { to, confidence, isUnfamiliar } = predictionOf(image) ?? {};
  if (!to) return { kind: "none", words: "No label" };
  const note = percent(confidence);
  return { kind: "predicted", to, note, words: `Predicted ${to.name}, ${note}${isUnfamiliar ? ", unlike every class" : ""}` };
}

export function Caption({ image }) {
  const { kind, to, other, note, words } = captionOf(image);
  if (kind === "none") return null;
  return html`
    ${other && html`<span class="caption other" style=${tinted(other)}><span>${other.short}</span>?</span>`}
    <span class="caption ${kind}" style=${to && tinted(to)}><span>${to?.short ?? words}</span>${kind === "accepted" ? "✓" : note}</span>
  `;
}

function onClick(event, image) {
  if (event.shiftKey) extendTo(image);
  else if (event.ctrlKey || event.metaKey) toggle(image);
  else selectOnly(image);
}

export function Tile({ image, place, side }) {
  const name = imageNames()[image];
  const isUnsaved = markOf(image).isPending && state.failure;
  return html`
    <div
      id="image-${image}" class="tile ${isUnsaved ? "unsaved" : ""}" role="option" style=${place}
      aria-label=${name} aria-selected=${selected().has(image)} title="${name}\n${captionOf(image).words}"
      onClick=${(event) => onClick(event, image)} onDblClick=${(event) => event.ctrlKey || event.shiftKey || enlarge(image)}
    >
      <${Picture} image=${image} side=${side > 1.2 * SIDES.small ? 2 * SIDES.small : SIDES.small} />
      <${Caption} image=${image} />
    </div>
  `;
}
