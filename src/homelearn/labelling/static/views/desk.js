// Label: the selection, large, beside the queue.

import { imageNames } from "../state/book.js";
import { needsLabel } from "../state/selection.js";
import { state } from "../state/store.js";
import { Grid } from "./grid.js";
import { html, Notice } from "./html.js";
import { hasPictures, LargePicture, Picture, pictureAddress, SIDES } from "./picture.js";

const MOST_SIDE_BY_SIDE = 36;
const FETCHED_AHEAD = 3;

function Selected() {
  const { selection, queue } = state;
  const { images } = selection;
  if (images.length === 1) return html`<${LargePicture} image=${images[0]} /><p class="name">${imageNames()[images[0]]}</p>`;
  if (images.length) {
    const shown = images.slice(0, MOST_SIDE_BY_SIDE);
    const style = { "--columns": Math.ceil(Math.sqrt(shown.length)) };
    return html`<div class="mosaic" style=${style}>${shown.map((image) => html`<${Picture} key=${image} image=${image} />`)}</div>`;
  }
  if (queue.error) return html`<${Notice} kind="failed">${queue.error}<//>`;
  if (!queue.isOver || queue.isLoading) return html`<${Notice} kind="busy">Choosing images<//>`;
  return html`<${Notice}>Every image is labelled, skipped, or a copy of another. Go on to <a href="#review">Review</a>.<//>`;
}

export function Desk() {
  const ahead = hasPictures() ? state.queue.images.filter(needsLabel).slice(0, FETCHED_AHEAD) : [];
  return html`
    <div class="desk">
      <div class="stack"><${Selected} /></div>
      <div class="stack">
        <p class="hint">Most of these stand for many others. Some are random, and measure the accuracy, so label the hard ones too.</p>
        <${Grid} side=${88} rowsAhead=${1} />
      </div>
      <div hidden>${ahead.map((image) => html`<img key=${image} alt="" src=${pictureAddress(image, SIDES.large)} />`)}</div>
    </div>
  `;
}
