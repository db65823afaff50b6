// An image's picture: small, or large with a zoom.

import { imageNames } from "../state/book.js";
import { loaded, PLAIN, state, UNZOOMED, update } from "../state/store.js";
import { Component } from "../vendor/preact.js";
import { html } from "./html.js";

const MOST_ZOOM = 64;
export const TILE_SIDES = [72, 112, 176, 280];
export const SIDES = { small: 192, large: 1024, full: 4096 };

export const hasPictures = () => loaded("images").bands > 0;

export function pictureAddress(image, side) {
  const changed = Object.entries(state.display).filter(([name, value]) => value !== PLAIN[name]);
  return `images/${image}?${new URLSearchParams([["side", side], ...changed])}`;
}

/** Give it the image as its key, or the last picture would stay until the next has come. */
export class Picture extends Component {
  // Otherwise each picture that was scrolled past would still be fetched.
  componentWillUnmount = () => this.element?.removeAttribute("src");
  keep = (element) => (this.element = element ?? this.element);

  render({ image, side = SIDES.small }, { failed }) {
    const address = hasPictures() && pictureAddress(image, side);
    // The server's version changes when a missing file is back.
    const attempt = `${address} ${state.server.version}`;
    if (!address || failed === attempt) return html`<span class="unseen">${imageNames()[image]}</span>`;
    return html`<img ref=${this.keep} src=${address} alt="" draggable=${false} onError=${() => this.setState({ failed: attempt })} />`;
  }
}

export function resize(direction) {
  if (state.isEnlarged || state.view === "label") zoomBy(2 ** direction);
  else update({ tileSize: Math.max(0, Math.min(TILE_SIDES.length - 1, state.tileSize + direction)) });
}

/** Places are shares of the frame, from its middle. That at (x, y) stays where it is. */
function zoomBy(factor, x = 0, y = 0) {
  const old = state.zoom;
  const scale = Math.max(1, Math.min(MOST_ZOOM, old.scale * factor));
  setZoom(scale, x + ((old.x - x) * scale) / old.scale, y + ((old.y - y) * scale) / old.scale);
}

function setZoom(scale, x, y) {
  const within = (shift) => Math.max((1 - scale) / 2, Math.min((scale - 1) / 2, shift));
  update({ zoom: { scale, x: within(x), y: within(y) } });
}

export function pan(x, y) {
  setZoom(state.zoom.scale, state.zoom.x + x, state.zoom.y + y);
}

function onWheel(event) {
  event.preventDefault();
  const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
  zoomBy(Math.exp(-event.deltaY / 300), (event.clientX - left) / width - 0.5, (event.clientY - top) / height - 0.5);
}

function onDrag({ buttons, movementX, movementY, currentTarget: frame }) {
  if (buttons === 1) pan(movementX / frame.clientWidth, movementY / frame.clientHeight);
}

/** The small picture is there at once, and the large one covers it. */
export function LargePicture({ image }) {
  const { scale, x, y } = state.zoom;
  const sides = [SIDES.small, SIDES.large, ...(state.isEnlarged || scale > 1 ? [SIDES.full] : [])];
  return html`
    <div class="large" role="img" aria-label=${imageNames()[image]} data-zoomed=${scale > 1} onWheel=${onWheel} onPointerMove=${onDrag}>
      <div style=${{ transform: `translate(${100 * x}%, ${100 * y}%) scale(${scale})` }}>
        ${sides.map((side) => html`<${Picture} key="${image} ${side}" image=${image} side=${side} />`)}
      </div>
      <span class="zoom" hidden=${!hasPictures()}>
        <button aria-label="Zoom out" onClick=${() => resize(-1)}>−</button>
        <button title="Fit" onClick=${() => update({ zoom: UNZOOMED })}>${scale > 1 ? `${scale.toFixed(1)}×` : "Fit"}</button>
        <button aria-label="Zoom in" onClick=${() => resize(1)}>+</button>
      </span>
    </div>
  `;
}
