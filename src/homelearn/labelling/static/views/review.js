// Review: how far to trust the classifier, what to look at again, and the results.

import { allMarks, classes, markOf } from "../state/book.js";
import { accept, isAcceptable, save } from "../state/commands.js";
import { matching, ordered } from "../state/filters.js";
import { isCurrent } from "../state/loading.js";
import { counted, fileName, number } from "../state/names.js";
import { go } from "../state/places.js";
import { latestPredictions } from "../state/predictions.js";
import { derived, loaded, state, update } from "../state/store.js";
import { Accuracy } from "./accuracy.js";
import { Confusions } from "./confusions.js";
import { Awaited, Choice, FilterLink, html, Notice } from "./html.js";
import { Strip } from "./strip.js";

const A_GALLERY = 10;
const GALLERIES = [
  ["Labels that are probably wrong", { label: "doubted" }],
  ["The least sure predictions", { label: "none", order: "doubtful" }],
  ["Unlike every class", { label: "none", predicted: "unfamiliar", order: "doubtful" }],
];
const STATUS = {
  none: "Not saved yet.",
  current: "Saved, for the labels as they are.",
  stale: "Out of date: the labels or the saved files have changed since.",
  earlier: "These files were saved before this page was opened, and may be out of date.",
};

const galleries = derived(
  () => [allMarks(), latestPredictions(), loaded("doubts")],
  (_, predictions) => GALLERIES.map(([title, filter]) => ({ title, filter, images: ordered(matching(filter, predictions), filter, predictions) })),
);

function Gallery({ title, filter, images }) {
  const isAwaited = filter.label === "doubted" && !loaded("doubts");
  const count = images.length ? html`<${FilterLink} filter=${filter}>${counted(images.length, "image")}<//>` : html`<small>None</small>`;
  return html`
    <section>
      <div class="bar"><h2>${title}</h2>${isAwaited ? html`<small>${state.loaded.doubts?.error ?? "Looking"}</small>` : count}</div>
      <${Strip} images=${images.slice(0, A_GALLERY)} onPick=${(image) => go("images", filter, { select: [image] })} />
    </section>
  `;
}

const acceptable = derived(
  () => [state.accepting, allMarks(), latestPredictions()],
  ({ classId, least }, _, predictions) => {
    const sure = { least: `${least}`, ...(classId && { predicted: classId }) };
    const filter = { label: "none", ...sure, order: "doubtful" };
    const tested = matching({ source: "random", ...sure }, predictions);
    const right = tested.filter((image) => predictions.classIdOf(image) === markOf(image).class_id);
    return { filter, images: matching(filter, predictions).filter(isAcceptable), tested: tested.length, right: right.length };
  },
);

function Accepting() {
  const { filter, images, tested, right } = acceptable();
  const set = (parts) => update({ accepting: { ...state.accepting, ...parts } });
  const options = [["", "Every class"], ...[...classes().values()].map(({ id, name }) => [id, name])];
  return html`
    <section>
      <h2>Accept predictions</h2>
      <p>They are marked as accepted, and never count as the truth.${tested > 0 && ` Of the random labels with such a prediction, ${right} of ${tested} agree with it.`}</p>
      <div class="bar">
        <${Choice} title="Class to accept" value=${state.accepting.classId} options=${options} onPick=${(classId) => set({ classId })} />
        <label class="slider">
          <input type="range" aria-label="Least confidence" max="99" value=${state.accepting.least} onInput=${(event) => set({ least: Number(event.target.value) })} />
          at least ${state.accepting.least}% sure
        </label>
        <button disabled=${!images.length || !isCurrent("predictions")} onClick=${() => accept(images)}>Accept ${number(images.length)}</button>
        <${FilterLink} filter=${filter}>Look at them first<//>
      </div>
    </section>
  `;
}

function Saving() {
  const { server, saving, outbox } = state;
  const { files, status } = server.results;
  const words = saving.error ? `Not saved. ${saving.error}` : STATUS[outbox.length && status === "current" ? "stale" : status];
  const [predictions, whole, classifier] = files.map((file) => html`<code title=${file}>${fileName(file)}</code>`);
  return html`
    <section class="saving">
      <div class="bar">
        <button class="primary" disabled=${saving.isBusy || outbox.length > 0} onClick=${save}>Save predictions and classifier</button>
        <span id="results" role="status" class=${saving.error && "bad"}>${saving.isBusy ? "Saving…" : words}</span>
      </div>
      <p>Beside your table: ${predictions}, ${classifier}, and ${whole}, an export of every image with its label and that label's source.</p>
    </section>
  `;
}

export function Review() {
  const found = loaded("predictions");
  if (!found || (!found.estimate && !isCurrent("predictions"))) return html`<${Awaited} name="predictions" doing="Predicting" />`;
  if (!found.estimate) return html`<${Notice}><a href="#label">Label</a> a few images, and their predictions appear here.<//>`;
  return html`
    <div class="sheet" aria-busy=${!isCurrent("predictions")}>
      <${Accuracy} ...${found} />
      <${Saving} />
      ${galleries().map((gallery) => html`<${Gallery} ...${gallery} />`)}
      <${Confusions} />
      <${Accepting} />
    </div>
  `;
}
