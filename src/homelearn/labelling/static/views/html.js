// What all views are made of. Users' text goes in as values, and so is never markup.

import { addressOf } from "../state/places.js";
import { state } from "../state/store.js";
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);

/** The second click of a double one would act on the next image. */
export const once = (command) => (event) => event.detail === 2 || command();

/** A name such as AnnualCrop or early_blight then wraps between its words. */
export const breakable = (name) => name.split(/(?<=\p{Ll})(?=\p{Lu})|(?<=_)(?!_)/u).map((part) => html`${part}<wbr />`);

export const Notice = ({ kind = "", children }) => html`<p class="notice ${kind}">${children}</p>`;

/** In place of something that the server has yet to give. */
export function Awaited({ name, doing }) {
  const error = state.loaded[name]?.error;
  return html`<${Notice} kind=${error ? "failed" : "busy"}>${error ?? doing}<//>`;
}

export const FilterLink = ({ filter, children, ...rest }) => html`<a href=${addressOf("images", filter)} ...${rest}>${children}</a>`;

/** `options` are pairs of a value and its words. */
export const Choice = ({ title, value = "", options, onPick }) => html`
  <select aria-label=${title} title=${title} class=${value && "set"} value=${value} onChange=${(event) => onPick(event.target.value)}>
    ${options.map(([each, words]) => html`<option value=${each}>${words}</option>`)}
  </select>
`;
