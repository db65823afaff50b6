// A row of pictures that lead elsewhere. None of them is ever the selection.

import { imageNames } from "../state/book.js";
import { html, once } from "./html.js";
import { Card } from "./tile.js";

/** Only the first takes the focus, so that Tab gets past. */
export const Strip = ({ images, onPick, hasCaptions = true }) => html`
  <div class="strip">
    ${images.map(
      (image, index) => html`
        <button key=${image} class="tile" title=${imageNames()[image]} tabindex=${index ? -1 : 0} onClick=${once(() => onPick(image))}>
          <${Card} image=${image} hasCaption=${hasCaptions} />
        </button>
      `,
    )}
  </div>
`;
