// Galleries of tiles, and the selection among them.

import { button, element, notice, number } from "./elements.js";
import { announce, colourOf, events, state } from "./labels.js";

let cursor = null;

const scope = () => document.querySelector("dialog[open]") ?? document.querySelector("main");
const tilesInScope = () => [...scope().querySelectorAll(".tile")];
const mark = (tile, isSelected) => tile.setAttribute("aria-selected", isSelected);
const isSelected = (tile) => tile.getAttribute("aria-selected") === "true";

export const selectedTiles = () => tilesInScope().filter(isSelected);
export const currentTile = () => (scope().contains(cursor) ? cursor : null);

export function select(tiles) {
  for (const tile of selectedTiles()) mark(tile, false);
  for (const tile of tiles) mark(tile, true);
  if (tiles.length) pointAt(tiles.at(-1));
}

export function move(step, extend) {
  const tiles = tilesInScope();
  const next = tiles[currentTile() ? tiles.indexOf(cursor) + step : 0];
  if (next) select(extend ? [...selectedTiles(), next] : [next]);
}

export function selectGallery() {
  const tile = currentTile() ?? tilesInScope()[0];
  if (tile) select([...tile.parentElement.children]);
}

export function picture(image, isFull) {
  if (!state.has_pictures) return element("span", {}, image.name);
  const src = `images/${image.id}${isFull ? "?full" : ""}`;
  return element("img", { src, alt: image.name, loading: "lazy", className: isFull ? "large" : "" });
}

export function tiles(images) {
  const grid = element("div", { className: "tiles", role: "listbox" }, ...images.map(tile));
  grid.ariaMultiSelectable = true;
  return grid;
}

// `more(start)` gives the next images of `size` in all.
export function gallery(title, { images, size = images.length }, more = null) {
  const grid = tiles(images);
  const showMore = button("Show more", async () => {
    showMore.disabled = true;
    try {
      grid.append(...(await more(grid.children.length)).images.map(tile));
    } catch (error) {
      announce("failed", error.message);
    }
    Object.assign(showMore, { disabled: false, hidden: grid.children.length >= size });
  });
  showMore.hidden = !more || images.length >= size;
  const count = element("small", {}, `${number(size)} image${size === 1 ? "" : "s"}`);
  const selectShown = images.length > 0 && button("Select shown", () => select([...grid.children]));
  const bar = element("div", { className: "bar" }, element("h2", {}, title), count, selectShown, showMore);
  return element("section", {}, bar, images.length ? grid : notice("None."));
}

function tile(image) {
  const properties = { className: "tile", title: image.name, role: "option", image };
  const node = element("figure", properties, picture(image, false), element("figcaption"));
  node.onclick = (event) => clicked(node, event);
  node.ondblclick = () => announce("open", image);
  caption(node);
  return node;
}

function caption(node) {
  const { label, predicted, confidence } = node.image;
  const guess = predicted === undefined ? "" : `${Math.round(100 * confidence)}% ${predicted ?? "no class"}?`;
  node.lastChild.textContent = label ?? guess;
  node.style.setProperty("--colour", label === null ? "" : colourOf(label));
}

function clicked(node, event) {
  const all = tilesInScope();
  if (event.shiftKey && currentTile()) {
    const [first, last] = [all.indexOf(cursor), all.indexOf(node)].sort((a, b) => a - b);
    select([...selectedTiles(), ...all.slice(first, last + 1), node]);
  } else if (event.ctrlKey || event.metaKey) {
    mark(node, !isSelected(node));
    pointAt(node);
  } else {
    select([node]);
  }
}

function pointAt(node) {
  cursor = node;
  node.scrollIntoView({ block: "nearest" });
  announce("pointed", node.image);
}

events.addEventListener("labelled", ({ detail: changes }) => {
  for (const node of document.querySelectorAll(".tile")) {
    if (node.image.id in changes) node.image.label = changes[node.image.id];
    caption(node);
  }
});
