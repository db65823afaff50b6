// Contrast and bands. They hold for every picture alike, and change no label or prediction.

import { loaded, PLAIN, state, update } from "../state/store.js";
import { Choice, html } from "./html.js";

const COLOURS = ["Red", "Green", "Blue"];

const set = (parts) => update({ display: { ...state.display, ...parts } });

function Bands({ count }) {
  const bands = state.display.bands.split(",");
  const isMixed = bands.length === COLOURS.length;
  const each = (words) => Array.from({ length: count }, (_, band) => [`${band}`, words(band + 1)]);
  const mixed = isMixed ? state.display.bands : [0, 1, Math.min(2, count - 1)].join();
  const options = [["", "All bands"], ...each((band) => `Band ${band} alone`), [mixed, "A band for each colour"]];
  const colour = (title, at) => html`
    <${Choice} title=${title} value=${bands[at]} options=${each((band) => `${title}: band ${band}`)} onPick=${(band) => set({ bands: bands.with(at, band).join() })} />
  `;
  return html`<${Choice} title="Bands" value=${state.display.bands} options=${options} onPick=${(bands) => set({ bands })} />${isMixed && COLOURS.map(colour)}`;
}

/** Brightness doubles with each step. Contrast is the share of white that shows as black. */
export function Display() {
  const { black, white } = state.display;
  const count = loaded("images").bands;
  const onBrightness = ({ target }) => set({ white: 2 ** -target.value, black: (black / white) * 2 ** -target.value });
  return html`
    <details class="menu">
      <summary class=${JSON.stringify(state.display) === JSON.stringify(PLAIN) ? "" : "set"}>Contrast</summary>
      <div>
        <label class="slider">Brightness <input type="range" min="-2" max="6" step="0.25" value=${-Math.log2(white)} onInput=${onBrightness} /></label>
        <label class="slider">Black level <input type="range" max="0.95" step="0.05" value=${black / white} onInput=${({ target }) => set({ black: white * target.value })} /></label>
        ${count > 1 && html`<${Bands} count=${count} />`}
        <button onClick=${() => set(PLAIN)}>Reset</button>
      </div>
    </details>
  `;
}
