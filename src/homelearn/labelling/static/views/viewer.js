// The image at the cursor, as large as it fits, with those most like it.

import { imageNames } from "../state/book.js";
import { similarTo } from "../state/loading.js";
import { number } from "../state/names.js";
import { go, listed } from "../state/places.js";
import { move, shrink } from "../state/selection.js";
import { state } from "../state/store.js";
import { html } from "./html.js";
import { LargePicture } from "./picture.js";
import { Strip } from "./strip.js";

const SIMILAR = 12;

export function Viewer() {
  const image = state.selection.cursor;
  const index = listed().indexOf(image);
  const similar = similarTo(image)?.slice(1, SIMILAR + 1) ?? [];
  const like = { like: `${image}` };
  return html`
    <section class="viewer stack" aria-label="Viewer">
      <div class="bar">
        <h1>${imageNames()[image]}</h1>
        <button aria-label="Previous" disabled=${index === 0} onClick=${() => move(-1)}>←</button>
        <small>${number(index + 1)} of ${number(listed().length)}</small>
        <button aria-label="Next" disabled=${index === listed().length - 1} onClick=${() => move(1)}>→</button>
        <button onClick=${() => go("images", like, { select: [image] })}>More like this</button>
        <button onClick=${shrink}>Close <kbd>Esc</kbd></button>
      </div>
      <${LargePicture} image=${image} />
      <${Strip} images=${similar} hasCaptions=${state.view !== "label"} onPick=${(other) => go("images", like, { select: [other], isEnlarged: true })} />
    </section>
  `;
}
