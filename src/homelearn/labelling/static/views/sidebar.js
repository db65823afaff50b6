// The classes, always in reach, and how the labelling stands.

import { HELP } from "../keys.js";
import { classes, counts } from "../state/book.js";
import { label } from "../state/commands.js";
import { open, openNewClass, openPicker } from "../state/dialogs.js";
import { isCurrent } from "../state/loading.js";
import { counted, number } from "../state/names.js";
import { loaded } from "../state/store.js";
import { accuracyText } from "./accuracy.js";
import { tinted } from "./colours.js";
import { breakable, FilterLink, html, once } from "./html.js";

const KEYS_SHOWN = 6;
const MOST_CLASSES_BESIDE_KEYS = 8;

export const KeyList = ({ keys }) => html`<dl class="keys">${keys.map(([key, words]) => html`<dt><kbd>${key}</kbd></dt><dd>${words}</dd>`)}</dl>`;

function ClassRow({ labelClass }) {
  const { id, name, key } = labelClass;
  const count = counts().byClass.get(id) ?? 0;
  return html`
    <li style=${tinted(labelClass)}>
      <button class="give" title=${name} onClick=${once(() => label(labelClass))}>${key && html`<kbd>${key.toUpperCase()}</kbd>`}<span>${breakable(name)}</span></button>
      <${FilterLink} filter=${{ label: id }} title="Show the ${counted(count, "image")} of ${name}">${number(count)}<//>
      <button class="edit" aria-label="Edit ${name}" title="Rename, merge or delete" onClick=${() => open("edit", { labelClass, name, classKey: key })}>✎</button>
    </li>
  `;
}

export function Sidebar() {
  const all = [...classes().values()];
  const estimate = loaded("predictions")?.estimate;
  return html`
    <aside aria-label="Classes">
      <div class="bar">
        <h2>Classes</h2>
        <button onClick=${() => openPicker()}>Find <kbd>Space</kbd></button>
        <button onClick=${openNewClass}>New <kbd>N</kbd></button>
      </div>
      ${!all.length && html`<small>None yet. Name them now, or as they turn up.</small>`}
      <ol id="classes">${all.map((each) => html`<${ClassRow} key=${each.id} labelClass=${each} />`)}</ol>
      ${estimate && html`<a id="accuracy" href="#review" aria-busy=${!isCurrent("predictions")}>${accuracyText(estimate)}</a>`}
      ${all.length <= MOST_CLASSES_BESIDE_KEYS && html`<${KeyList} keys=${HELP.slice(0, KEYS_SHOWN)} />`}
    </aside>
  `;
}
