// What a key would act on, wherever the grid is scrolled to, and what the last one did.

import { allMarks, history, imageNames, isByEye, markOf } from "../state/book.js";
import { isAcceptable, label, nextToReverse, redo, skip, takePrediction, undo } from "../state/commands.js";
import { open } from "../state/dialogs.js";
import { counted, shortPath, number } from "../state/names.js";
import { proposalFor } from "../state/predictions.js";
import { derived, state } from "../state/store.js";
import { html, once } from "./html.js";
import { hasPictures, Picture } from "./picture.js";
import { captionOf } from "./tile.js";

const labelledAmongSelected = derived(
  () => [state.selection.images, allMarks()],
  (images) => images.filter((image) => isByEye(markOf(image))).length,
);

function Selection() {
  const { images } = state.selection;
  if (!images.length) return html`<div id="selection"><small>Nothing is selected</small></div>`;
  const [image] = images;
  const isSingle = images.length === 1;
  const labelled = labelledAmongSelected();
  return html`
    <div id="selection">
      ${hasPictures() && html`<${Picture} key=${image} image=${image} />`}
      <div>
        <b title=${isSingle ? imageNames()[image] : null}>${isSingle ? shortPath(imageNames()[image]) : `${counted(images.length, "image")} selected`}</b>
        <small>${isSingle ? captionOf(image).words : `${number(images.length - labelled)} to label, ${number(labelled)} labelled`}</small>
      </div>
    </div>
    ${(isSingle ? proposalFor(image) : images.some(isAcceptable)) && html`<button onClick=${once(takePrediction)}>Accept <kbd>Y</kbd></button>`}
    ${labelled < images.length && html`<button onClick=${once(skip)}>${markOf(image).note === "skipped" ? "Unskip" : "Skip"} <kbd>S</kbd></button>`}
    ${labelled > 0 && html`<button onClick=${() => label(null)}>No label <kbd>Del</kbd></button>`}
  `;
}

export function Footer() {
  const { text, isBad } = state.message;
  const [done, undone] = [history().done, history().undone].map(nextToReverse);
  return html`
    <footer>
      <${Selection} />
      <span id="message" role="status" class=${isBad ? "bad" : ""} title=${text}>${text}</span>
      <button disabled=${!done} title=${done?.words} onClick=${() => undo()}>Undo <kbd>U</kbd></button>
      <button disabled=${!undone} title=${undone?.words} onClick=${() => redo()}>Redo</button>
      <button onClick=${() => open("history")}>History</button>
    </footer>
  `;
}
