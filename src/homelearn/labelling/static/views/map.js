// Map: every image as a point, with a legend. A region of it is a filter on the grid beside it.

import { allMarks, classes, counts } from "../state/book.js";
import { number } from "../state/names.js";
import { refine } from "../state/places.js";
import { latestPredictions } from "../state/predictions.js";
import { derived, loaded, state, update } from "../state/store.js";
import { colourAt } from "./colours.js";
import { FilterBar } from "./filter_bar.js";
import { Awaited, Choice, html } from "./html.js";
import { FilteredGrid } from "./images.js";
import { Plot } from "./plot.js";

const MODES = [["cluster", "Coloured by cluster"], ["label", "Coloured by label"], ["predicted", "Coloured by prediction"]];

const mode = () => state.mapColours || (counts().labelled ? "predicted" : "cluster");

/** Each with its images. An image that is in none is grey. */
const groups = derived(
  () => (mode() === "cluster" ? ["cluster", loaded("clusters")] : [mode(), classes(), allMarks(), latestPredictions()]),
  (mode, all, marks, predictions) => {
    if (mode === "cluster") return (all ?? []).map((images, at) => ({ value: `${at}`, short: `Cluster ${at}`, colour: at, images }));
    const byId = new Map([...all.values()].map((each) => [each.id, { ...each, value: each.id, images: [] }]));
    for (let image = 0; image < loaded("map").x.length; image++) {
      byId.get(marks[image]?.class_id ?? (mode === "predicted" && predictions.classIdOf(image)))?.images.push(image);
    }
    return [...byId.values()];
  },
);

function Legend() {
  const entry = ({ value, short, name, colour }) => {
    const isSet = state.filter[mode()] === value;
    const onClick = () => refine({ [mode()]: isSet ? "" : value });
    return html`<button aria-pressed=${isSet} title=${name} style=${{ "--colour": colourAt(colour) }} onClick=${onClick}>${short}</button>`;
  };
  return html`<div class="legend" role="group" aria-label="Legend">${groups().map(entry)}</div>`;
}

function Chart() {
  const { x, laid_out: laidOut } = loaded("map");
  const rest = x.length > laidOut ? ` ${number(laidOut)} images were laid out, and the others lie beside those most like them.` : "";
  return html`
    <div class="bar">
      <${Choice} title="Colours" value=${mode()} options=${MODES} onPick=${(mapColours) => update({ mapColours })} />
      <small>Drag to select, Shift-drag to move, scroll to zoom.${rest}</small>
    </div>
    <${Plot} groups=${groups()} />
    <${Legend} />
  `;
}

export const MapView = () => html`
  <div class="desk">
    <div class="stack">${loaded("map") ? html`<${Chart} />` : html`<${Awaited} name="map" doing="Laying out the map" />`}</div>
    <div class="stack"><${FilterBar} /><${FilteredGrid} /></div>
  </div>
`;
