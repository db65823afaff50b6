// A map of the images that can be zoomed, moved, and selected from.

import { awaited, element, heading, notice, number } from "./elements.js";
import { gallery, select } from "./gallery.js";
import { colourAt, colourOf, events } from "./labels.js";
import { ask } from "./server.js";

const SIDE = 1400;
const MOST_SHOWN = 200;
const MOST_ZOOM = 60;
const CLICK_REACH = 12;

export function map(signal) {
  const note = "Similar images lie together, coloured by cluster. Scroll to zoom, drag to select, and Shift-drag to move.";
  return [
    ...heading("Map", note),
    awaited("Laying out the map", async () => {
      const { points } = await ask("map");
      const chosen = element("div", {}, notice(`Drag over some of these ${number(points.length)} images.`));
      const plot = new Plot(points, (images) => {
        chosen.replaceChildren(gallery("Selected", { images: images.slice(0, MOST_SHOWN) }));
        select([...chosen.querySelectorAll(".tile")].reverse());
      });
      events.addEventListener("labelled", ({ detail }) => plot.relabel(detail), { signal });
      return [element("div", { className: "desk even" }, plot.canvas, chosen)];
    }),
  ];
}

class Plot {
  #view = { x: 0.04 * SIDE, y: 0.04 * SIDE, scale: 0.92 * SIDE };
  #box = null;

  constructor(points, onSelect) {
    Object.assign(this, { points, onSelect });
    this.canvas = element("canvas", { width: SIDE, height: SIDE, role: "img", ariaLabel: "Map of the images" });
    this.canvas.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
    this.canvas.onpointerdown = (event) => this.#drag(event);
    this.#draw();
  }

  relabel(changes) {
    for (const point of this.points) if (point.id in changes) point.label = changes[point.id];
    this.#draw();
  }

  #at(event) {
    const { clientWidth, clientHeight } = this.canvas;
    return { x: (event.offsetX * SIDE) / clientWidth, y: (event.offsetY * SIDE) / clientHeight };
  }

  #placeOf(point) {
    const { x, y, scale } = this.#view;
    return { x: x + scale * point.x, y: y + scale * point.y };
  }

  #zoom(event) {
    event.preventDefault();
    const [at, view] = [this.#at(event), this.#view];
    const scale = Math.min(MOST_ZOOM * SIDE, Math.max(SIDE / 2, view.scale * Math.exp(-event.deltaY / 400)));
    const ratio = scale / view.scale;
    this.#view = { scale, x: at.x + ratio * (view.x - at.x), y: at.y + ratio * (view.y - at.y) };
    this.#draw();
  }

  #drag(down) {
    const [from, view] = [this.#at(down), this.#view];
    const follow = (event) => {
      const to = this.#at(event);
      if (down.shiftKey) this.#view = { ...view, x: view.x + to.x - from.x, y: view.y + to.y - from.y };
      else this.#box = boxBetween(from, to);
      this.#draw();
    };
    this.canvas.setPointerCapture(down.pointerId);
    this.canvas.onpointermove = follow;
    this.canvas.onpointerup = (event) => {
      follow(event);
      this.canvas.onpointermove = this.canvas.onpointerup = null;
      const box = this.#box;
      if (box) this.onSelect(this.points.filter((point) => holds(box, this.#placeOf(point))));
      this.#box = null;
    };
  }

  #draw() {
    const pen = this.canvas.getContext("2d");
    pen.clearRect(0, 0, SIDE, SIDE);
    for (const point of this.points) {
      const [{ x, y }, isLabelled] = [this.#placeOf(point), point.label !== null];
      pen.globalAlpha = isLabelled ? 1 : 0.6;
      pen.fillStyle = isLabelled ? colourOf(point.label) : colourAt(point.cluster);
      pen.beginPath();
      if (isLabelled) pen.rect(x - 9, y - 9, 18, 18);
      else pen.arc(x, y, 6, 0, 2 * Math.PI);
      pen.fill();
    }
    if (!this.#box) return;
    const { left, top, right, bottom } = this.#box;
    Object.assign(pen, { globalAlpha: 1, lineWidth: 3, strokeStyle: getComputedStyle(this.canvas).color });
    pen.strokeRect(left, top, right - left, bottom - top);
  }
}

function boxBetween(a, b) {
  const [left, top] = [Math.min(a.x, b.x) - CLICK_REACH, Math.min(a.y, b.y) - CLICK_REACH];
  return { left, top, right: Math.max(a.x, b.x) + CLICK_REACH, bottom: Math.max(a.y, b.y) + CLICK_REACH };
}

const holds = (box, { x, y }) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
