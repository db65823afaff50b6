// The listed images. Only the rows in sight are on the page.

import { listed } from "../state/places.js";
import { state, update } from "../state/store.js";
import { Component, createRef } from "../vendor/preact.js";
import { html } from "./html.js";
import { captionHeight, Tile } from "./tile.js";

const GAP = 8;
const SPARE_ROWS = 1;
// Browsers lay out nothing much taller. Past it, the rows move faster than the scroll bar.
const MOST_HEIGHT = 8e6;

export class Grid extends Component {
  frame = createRef();

  componentDidMount() {
    this.observer = new ResizeObserver(this.redraw);
    this.observer.observe(this.frame.current);
    this.redraw();
  }

  componentWillUnmount = () => this.observer.disconnect();
  redraw = () => update({});

  componentDidUpdate() {
    const { columns, pitch, height, speed, offset } = this.layout();
    const { list, selection, gridShape } = state;
    let top = list === this.list ? offset : 0;
    const place = [selection.cursor, selection.images, columns, pitch];
    const hasMoved = place.some((each, index) => each !== this.place?.[index]);
    if (hasMoved && selection.images.length && height) {
      const row = Math.floor(listed().indexOf(selection.cursor) / columns);
      top = Math.min(row * pitch, Math.max(top, (row + 1 + (this.props.rowsAhead ?? 0)) * pitch + GAP - height));
    }
    [this.list, this.place] = [list, height ? place : null];
    const before = this.frame.current.scrollTop;
    if (top !== offset) this.frame.current.scrollTop = top / speed;
    const shape = { columns, rows: Math.max(1, Math.floor(height / pitch)), first: columns * Math.ceil((top - GAP) / pitch) };
    const isScrolled = before !== this.frame.current.scrollTop;
    if (isScrolled || JSON.stringify(shape) !== JSON.stringify(gridShape)) update({ gridShape: shape });
  }

  layout() {
    const { clientWidth: width = 0, clientHeight: height = 0, scrollTop = 0 } = this.frame.current ?? {};
    const columns = Math.max(1, Math.round((width - GAP) / (this.props.side + GAP)));
    const side = Math.max(GAP, Math.floor((width - GAP) / columns) - GAP);
    const pitch = side + captionHeight() + GAP;
    const full = Math.ceil(listed().length / columns) * pitch + GAP;
    const speed = full > MOST_HEIGHT ? (full - height) / (MOST_HEIGHT - height) : 1;
    return { columns, side, pitch, height, full, speed, scrollTop, offset: scrollTop * speed };
  }

  render() {
    const { columns, side, pitch, height, full, scrollTop, offset } = this.layout();
    const first = columns * Math.max(0, Math.floor(offset / pitch) - SPARE_ROWS);
    const end = height && columns * (Math.ceil((offset + height) / pitch) + SPARE_ROWS);
    const tiles = listed().slice(first, end).map((image, index) => {
      const left = GAP + ((first + index) % columns) * (side + GAP);
      const top = GAP + Math.floor((first + index) / columns) * pitch + scrollTop - offset;
      const place = { left: `${left}px`, top: `${top}px`, width: `${side}px` };
      return html`<${Tile} key=${image} image=${image} place=${place} side=${side} />`;
    });
    const { images, cursor } = state.selection;
    return html`
      <div
        class="grid" ref=${this.frame} role="listbox" aria-label="Images" aria-multiselectable="true" tabindex="0"
        aria-activedescendant=${images.length ? `image-${cursor}` : null} onScroll=${this.redraw}
      >
        <div style=${{ height: `${Math.min(full, MOST_HEIGHT)}px` }}>${tiles}</div>
      </div>
    `;
  }
}
