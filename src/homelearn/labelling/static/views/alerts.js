// What is wrong, on show until it is put right.

import { act } from "../state/commands.js";
import { counted } from "../state/names.js";
import { state, update } from "../state/store.js";
import { discardOutbox } from "../state/sync.js";
import { FilterLink, html } from "./html.js";

const MOST_LISTED = 50;

function Named({ summary, count, names }) {
  if (!count) return null;
  const rest = count > names.length && html`<li>and ${count - names.length} more</li>`;
  return html`<details><summary>${summary}</summary><ul>${names.map((name) => html`<li>${name}</li>`)}${rest}</ul></details>`;
}

function Failure() {
  const { failure, outbox } = state;
  const names = outbox.slice(0, MOST_LISTED).map(({ action, step }) => (action.step ? `${action.kind}: ${step.words}` : step.words));
  const summary = `Not saved: ${counted(outbox.length, "change")}. The page keeps trying. If the command was stopped, give ${outbox.length === 1 ? "it" : "them"} again on its new page.`;
  return html`
    <div class="alert bad" role="alert">
      <span>${failure}</span>
      <${Named} summary=${summary} count=${outbox.length} names=${names} />
      ${outbox.length > 0 && html`<button onClick=${discardOutbox}>Discard</button>`}
    </div>
  `;
}

function Lost({ count }) {
  const labels = counted(count, "label");
  return html`
    <div class="alert" role="alert">
      <span>Another program saved over ${labels} that you gave here. <${FilterLink} filter=${{ label: "lost" }}>Show the images<//></span>
      <button class="primary" onClick=${() => act({ kind: "restore", words: `Put back ${labels}` })}>Put back</button>
      <button onClick=${() => act({ kind: "keep", words: `Kept the table in place of ${labels}` })}>Keep the table as it is</button>
    </div>
  `;
}

export function Alerts() {
  const { unmatched, unreadable, read_only: readOnly } = state.server ?? {};
  const isOne = (found) => found.count === 1;
  return html`
    <div id="alerts">
      ${state.failure && html`<${Failure} />`}
      ${state.refusals.length > 0 && html`
        <div class="alert bad" role="alert">
          ${state.refusals.map((text) => html`<span>${text}</span>`)}
          <button onClick=${() => update({ refusals: [] })}>Dismiss</button>
        </div>
      `}
      ${state.book.lost.count > 0 && html`<${Lost} ...${state.book.lost} />`}
      ${readOnly && html`<div class="alert">${readOnly} The page only shows them.</div>`}
      ${unmatched?.count + unreadable?.count > 0 && html`
        <div class="alert">
          <${Named} ...${unmatched} summary="${counted(unmatched.count, "row")} of the table ${isOne(unmatched) ? "names" : "name"} no image" />
          <${Named} ...${unreadable} summary="${counted(unreadable.count, "image")} ${isOne(unreadable) ? "is" : "are"} missing or unreadable, and passed over" />
        </div>
      `}
    </div>
  `;
}
