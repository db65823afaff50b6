// The map's points on a canvas, which can be zoomed, moved, and dragged over.

import { imageNames } from "../state/book.js";
import { listed, refine } from "../state/places.js";
import { loaded, state } from "../state/store.js";
import { Component, createRef } from "../vendor/preact.js";
import { colourAt } from "./colours.js";
import { html } from "./html.js";
import { Card } from "./tile.js";

const MARGIN = 0.04;
const MOST_ZOOM = 60;
const REACH = 8;
const MOST_RINGED = 300;
const GREY = "#8b949e";

export class Plot extends Component {
  canvas = createRef();
  // The map's unit square goes to the canvas's, so that both keep their place when it is resized.
  state = { view: { scale: 1 - 2 * MARGIN, x: MARGIN, y: MARGIN }, drag: null, hovered: null };

  componentDidMount() {
    this.observer = new ResizeObserver(() => this.forceUpdate());
    this.observer.observe(this.canvas.current);
  }

  componentWillUnmount = () => this.observer.disconnect();

  componentDidUpdate() {
    const { clientWidth, clientHeight } = this.canvas.current;
    const inputs = [this.props.groups, this.state.view, listed(), clientWidth, clientHeight];
    if (inputs.some((each, index) => each !== this.drawn?.[index])) this.draw();
    this.drawn = inputs;
  }

  /** Straight into the pixels, as a call for each of many points would take too long. */
  draw() {
    const canvas = this.canvas.current;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio) || 1);
    Object.assign(canvas, { width, height });
    const [pen, { x, y }, view] = [canvas.getContext("2d"), loaded("map"), this.state.view];
    const colours = new Uint32Array(x.length).fill(packed(GREY));
    for (const { colour, images } of this.props.groups) {
      const value = packed(colourAt(colour));
      for (const image of images) colours[image] = value;
    }
    const picture = pen.createImageData(width, height);
    const pixels = new Uint32Array(picture.data.buffer);
    const disc = discOf(devicePixelRatio * Math.max(1, Math.min(4, (130 * view.scale) / Math.sqrt(x.length))), width);
    const plot = (image, colour) => {
      const [column, row] = [Math.round(width * (view.x + view.scale * x[image])), Math.round(height * (view.y + view.scale * y[image]))];
      if (column < disc.reach || column >= width - disc.reach || row < 0 || row >= height) return;
      for (const offset of disc.offsets) pixels[row * width + column + offset] = colour;
    };
    if (listed().length < x.length) colours.forEach((colour, image) => plot(image, colour & 0x40ffffff));
    const grey = packed(GREY);
    for (const image of listed()) if (colours[image] === grey) plot(image, grey & 0x90ffffff);
    for (const image of listed()) if (colours[image] !== grey) plot(image, colours[image]);
    pen.putImageData(picture, 0, 0);
  }

  /** In the canvas's unit square. */
  at({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.current.getBoundingClientRect();
    return { x: (clientX - left) / width, y: (clientY - top) / height };
  }

  onMap({ x, y }) {
    const { view } = this.state;
    return [(x - view.x) / view.scale, (y - view.y) / view.scale];
  }

  nearestTo(place) {
    const [[atX, atY], { x, y }, { clientWidth, clientHeight }] = [this.onMap(place), loaded("map"), this.canvas.current];
    let [nearest, least] = [null, (REACH / this.state.view.scale) ** 2];
    for (let image = 0; image < x.length; image++) {
      const distance = ((x[image] - atX) * clientWidth) ** 2 + ((y[image] - atY) * clientHeight) ** 2;
      if (distance < least) [nearest, least] = [image, distance];
    }
    return nearest;
  }

  onWheel = (event) => {
    event.preventDefault();
    const [at, { view }] = [this.at(event), this.state];
    const scale = Math.max(0.5, Math.min(MOST_ZOOM, view.scale * Math.exp(-event.deltaY / 400)));
    const ratio = scale / view.scale;
    this.setState({ view: { scale, x: at.x + ratio * (view.x - at.x), y: at.y + ratio * (view.y - at.y) } });
  };

  onDown = (event) => {
    this.canvas.current.setPointerCapture(event.pointerId);
    const from = this.at(event);
    this.setState({ hovered: null, drag: { from, to: from, moved: event.shiftKey && this.state.view } });
  };

  onMove = (event) => {
    const [to, { drag }] = [this.at(event), this.state];
    if (!drag) return this.setState({ hovered: this.nearestTo(to) });
    const { from, moved } = drag;
    this.setState(moved ? { view: { ...moved, x: moved.x + to.x - from.x, y: moved.y + to.y - from.y } } : { drag: { ...drag, to } });
  };

  onUp = (event) => {
    const [to, { drag }] = [this.at(event), this.state];
    this.setState({ drag: null });
    if (!drag || drag.moved) return;
    const isClick = Math.hypot(to.x - drag.from.x, to.y - drag.from.y) * this.canvas.current.clientWidth < REACH / 2;
    if (!isClick) return refine({ region: boxOf(this.onMap(drag.from), this.onMap(to)).map((edge) => edge.toFixed(5)).join() }, { select: "all" });
    const image = this.nearestTo(to);
    refine({ region: "" }, { select: image === null ? [] : [image], replaces: true });
  };

  placeOf(x, y) {
    const { view } = this.state;
    return { left: `${100 * (view.x + view.scale * x)}%`, top: `${100 * (view.y + view.scale * y)}%` };
  }

  render(_, { drag, hovered, view }) {
    const { x, y } = loaded("map");
    const { images } = state.selection;
    const box = drag && !drag.moved ? boxOf(this.onMap(drag.from), this.onMap(drag.to)) : state.filter.region?.split(",").map(Number);
    const size = box && { width: `${100 * view.scale * (box[2] - box[0])}%`, height: `${100 * view.scale * (box[3] - box[1])}%` };
    const ring = (image) => html`<i style=${this.placeOf(x[image], y[image])} />`;
    return html`
      <div class="plot">
        <canvas
          ref=${this.canvas} role="img" aria-label="Map of the images" onWheel=${this.onWheel} onPointerDown=${this.onDown}
          onPointerMove=${this.onMove} onPointerUp=${this.onUp} onPointerLeave=${() => this.setState({ hovered: null })}
        />
        ${box && html`<div class="box" style=${{ ...this.placeOf(box[0], box[1]), ...size }} />`}
        ${images.length <= MOST_RINGED && images.map(ring)}
        ${hovered !== null && this.preview(hovered)}
      </div>
    `;
  }

  /** On the side of its point that has more room. */
  preview(image) {
    const place = this.placeOf(loaded("map").x[image], loaded("map").y[image]);
    const shift = (share) => (parseFloat(share) > 50 ? `calc(-100% - ${REACH}px)` : `${REACH}px`);
    const style = { ...place, translate: `${shift(place.left)} ${shift(place.top)}` };
    return html`
      <div key=${image} class="tile preview" role="tooltip" aria-label=${imageNames()[image]} style=${style}>
        <${Card} image=${image} />
      </div>
    `;
  }
}

const boxOf = ([x0, y0], [x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

function discOf(radius, width) {
  const [reach, offsets] = [Math.floor(radius), []];
  for (let row = -reach; row <= reach; row++) {
    for (let column = -reach; column <= reach; column++) if (Math.hypot(row, column) <= radius + 0.3) offsets.push(row * width + column);
  }
  return { reach, offsets };
}

const swatch = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

function packed(colour) {
  swatch.fillStyle = colour;
  swatch.fillRect(0, 0, 1, 1);
  return new Uint32Array(swatch.getImageData(0, 0, 1, 1).data.buffer)[0];
}
