// Labels against what the classifier said while each was held out. A cell is a filter.

import { allMarks, classes, isByEye } from "../state/book.js";
import { latestPredictions } from "../state/predictions.js";
import { derived } from "../state/store.js";
import { tinted } from "./colours.js";
import { FilterLink, html } from "./html.js";

const MOST_CLASSES = 16;

const matrix = derived(
  () => [allMarks(), latestPredictions(), classes()],
  (marks, { classIdOf }, classes) => {
    const [cells, mistakes] = [new Map(), new Map()];
    const count = (map, key) => map.set(key, (map.get(key) ?? 0) + 1);
    marks.forEach((mark, image) => {
      const predicted = isByEye(mark) && classIdOf(image);
      if (!predicted) return;
      count(cells, `${mark.class_id} ${predicted}`);
      if (predicted !== mark.class_id) [mark.class_id, predicted].forEach((id) => count(mistakes, id));
    });
    const byMistakes = [...classes.keys()].sort((a, b) => (mistakes.get(b) ?? 0) - (mistakes.get(a) ?? 0));
    const kept = new Set(byMistakes.slice(0, MOST_CLASSES));
    return { cells, shown: [...classes.values()].filter(({ id }) => kept.has(id)) };
  },
);

function Cell({ given, predicted, count }) {
  if (!count) return html`<td></td>`;
  const filter = { label: given.id, source: "eye", predicted: predicted.id };
  const title = `Labelled ${given.name}, predicted ${predicted.name}`;
  return html`<td class=${given === predicted ? "hit" : "miss"}><${FilterLink} filter=${filter} title=${title}>${count}<//></td>`;
}

export function Confusions() {
  const { cells, shown } = matrix();
  if (!cells.size) return null;
  const row = (given) => html`
    <tr>
      <th scope="row" class="swatch" style=${tinted(given)} title=${given.name}>${given.short}</th>
      ${shown.map((predicted) => html`<${Cell} given=${given} predicted=${predicted} count=${cells.get(`${given.id} ${predicted.id}`)} />`)}
    </tr>
  `;
  return html`
    <section>
      <h2>Which classes are confused</h2>
      <p>
        Your labels in rows, against their predictions while each was held out. Chosen images are often hard, so this is no accuracy.
        ${shown.length < classes().size && ` These are the ${shown.length} classes with most mistakes.`}
      </p>
      <div class="wide">
        <table class="confusions">
          <tr><td></td>${shown.map(({ name, short }) => html`<th scope="col" title=${name}><span>${short}</span></th>`)}</tr>
          ${shown.map(row)}
        </table>
      </div>
    </section>
  `;
}
