// Images: the one grid, behind its filters.

import { lackedBy } from "../state/loading.js";
import { state } from "../state/store.js";
import { FilterBar } from "./filter_bar.js";
import { Grid } from "./grid.js";
import { Awaited, html, Notice } from "./html.js";
import { TILE_SIDES } from "./picture.js";

export function FilteredGrid() {
  if (!state.list) return html`<${Awaited} name=${lackedBy(state.filter)} doing="Finding the images" />`;
  if (!state.list.images.length) return html`<${Notice}>No image matches these filters.<//>`;
  return html`<${Grid} side=${TILE_SIDES[state.tileSize]} />`;
}

export const Images = () => html`<div class="stack"><${FilterBar} /><${FilteredGrid} /></div>`;
