// The filter's parts, each with its own control.

import { classes, imageNames } from "../state/book.js";
import { COLUMN, MOST_VALUES_LISTED } from "../state/filters.js";
import { counted, fileName, number } from "../state/names.js";
import { go, isListOld, refine, refreshList, stillMatching } from "../state/places.js";
import { selectAll } from "../state/selection.js";
import { loaded, state } from "../state/store.js";
import { Choice, html } from "./html.js";

const MOST_COLUMNS_IN_LINE = 3;

function Part({ name, title, options }) {
  const value = state.filter[name] ?? "";
  const gone = options.some(([each]) => each === value) ? [] : [[value, `${title}: no longer there`]];
  return html`<${Choice} title=${title} value=${value} options=${[...options, ...gone]} onPick=${(value) => refine({ [name]: value })} />`;
}

const Field = ({ name, title, ...rest }) => html`
  <input aria-label=${title} value=${state.filter[name] ?? ""} onInput=${(event) => refine({ [name]: event.target.value })} ...${rest} />
`;

const Confidence = ({ name, title, placeholder }) => html`
  <${Field} name=${name} title=${title} placeholder=${placeholder} inputmode="decimal" class="percent" />
`;

function Column({ title, values }) {
  if (values.length > MOST_VALUES_LISTED) return html`<${Field} name=${COLUMN + title} title=${title} placeholder=${title} />`;
  const sorted = values.slice().sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  const options = [["", `Any ${title}`], ...sorted.map((value) => [value || " ", `${title}: ${value || "(empty)"}`])];
  return html`<${Part} name=${COLUMN + title} title=${title} options=${options} />`;
}

function Columns() {
  const columns = loaded("columns") ?? [];
  const isInLine = ({ title }) => columns.length <= MOST_COLUMNS_IN_LINE || COLUMN + title in state.filter;
  const control = (column) => html`<${Column} key=${column.title} ...${column} />`;
  const others = columns.filter((column) => !isInLine(column));
  return html`
    ${columns.filter(isInLine).map(control)}
    ${others.length > 0 && html`<details class="menu"><summary>Columns</summary><div>${others.map(control)}</div></details>`}
  `;
}

function Chips() {
  const { like, region, images } = state.filter;
  const words = { like: like && `Like ${fileName(imageNames()[like] ?? "")}`, region: region && "A region of the map", images: images && "The images of that step" };
  const chip = ([name, text]) => html`<button class="set" title="Take this filter away" onClick=${() => refine({ [name]: "" })}>${text} ✕</button>`;
  return Object.entries(words).filter(([, text]) => text).map(chip);
}

export function FilterBar() {
  const { filter, list } = state;
  const each = (prefix) => [...classes().values()].map(({ id, name }) => [id, `${prefix}${name}`]);
  const labels = [["", "Any label"], ["none", "No label"], ["any", "Labelled"], ["skipped", "Skipped"], ["doubted", "Probably wrong"]];
  if (state.book.lost.count || filter.label === "lost") labels.push(["lost", "Saved over"]);
  const sources = [["", "Any source"], ["eye", "Given by eye"], ["chosen", "Chosen"], ["random", "Random"], ["accepted", "Accepted"]];
  const predictions = [["", "Any prediction"], ["unfamiliar", "Unlike every class"], ...each("Predicted ")];
  const clusters = (loaded("clusters") ?? []).map((_, cluster) => [`${cluster}`, `Cluster ${cluster}`]);
  const orders = [["", "Usual order"], ["doubtful", "Least sure first"], ["surest", "Surest first"]];
  const matching = stillMatching().length;
  return html`
    <div class="filters" role="search">
      <${Field} name="name" title="Search by name" placeholder="Search by name (/)" type="search" />
      <${Part} name="label" title="Label" options=${[...labels, ...each("Labelled ")]} />
      <${Part} name="source" title="Source" options=${sources} />
      <${Part} name="predicted" title="Prediction" options=${predictions} />
      <span class="range">
        Sure <${Confidence} name="least" title="Least confidence" placeholder="0" />
        to <${Confidence} name="below" title="Confidence below" placeholder="100" />%
      </span>
      <${Part} name="cluster" title="Cluster" options=${[["", "Any cluster"], ...clusters]} />
      <${Columns} />
      <${Chips} />
    </div>
    <div class="tally">
      <b id="matching">${list ? counted(list.images.length, "image") : "…"}</b>
      <${Part} name="order" title="Order" options=${orders} />
      <button disabled=${!matching} onClick=${selectAll}>Select all ${number(matching)} that match <kbd>A</kbd></button>
      ${Object.keys(filter).length > 0 && html`<button onClick=${() => go(state.view)}>Clear the filters</button>`}
      ${isListOld() && html`<button class="set" onClick=${refreshList}>Apply the filters again <kbd>R</kbd></button>`}
      ${filter.label === "doubted" && html`<small>Press each image's true class, even if it has that one already.</small>`}
    </div>
  `;
}
