// The one dialog that is open. It lies over the classes, and leaves the selection in sight.

import { HELP } from "../keys.js";
import { classWithKey, counts, history, imageNames, isByEye, markOf } from "../state/book.js";
import { labelNow, redo, undo } from "../state/commands.js";
import { actAndWait, amend, classNamed, close, pick, pickerOptions } from "../state/dialogs.js";
import { counted, shortPath, number } from "../state/names.js";
import { state } from "../state/store.js";
import { Component, createRef } from "../vendor/preact.js";
import { tinted } from "./colours.js";
import { Choice, html } from "./html.js";
import { KeyList } from "./sidebar.js";

const MOST_NAME_LENGTH = 200;

const submitting = (command) => (event) => {
  event.preventDefault();
  command();
};

function Picker({ images, text, active, isNaming }) {
  const target = images.length === 1 ? shortPath(imageNames()[images[0]]) : counted(images.length, "image");
  const title = isNaming ? `New class${images.length ? ` for ${target}` : ""}` : images.length ? `Label ${target}` : "No image is selected";
  const option = (each, index) => html`
    <li id="option-${index}" role="option" aria-selected=${index === active} style=${each.id && tinted(each)} onClick=${() => pick(each)}>
      <span>${each.id ? each.name : `New class “${each.name}”`}</span>${each.key && html`<kbd>${each.key.toUpperCase()}</kbd>`}
    </li>
  `;
  return html`
    <form onSubmit=${submitting(() => pick())}>
      <h2>${title}</h2>
      <input
        autofocus role="combobox" aria-label=${isNaming ? "New class" : "Class"} aria-controls="options" aria-expanded="true"
        aria-activedescendant="option-${active}" autocomplete="off" maxlength=${MOST_NAME_LENGTH} placeholder=${isNaming ? "Its name" : "A few letters of its name"}
        value=${text} onInput=${({ target }) => amend({ text: target.value, active: target.value.trim() ? 0 : -1 })}
      />
      <ul id="options" role="listbox" aria-label="Classes">${pickerOptions().map(option)}</ul>
    </form>
  `;
}

function Replace({ to, images, replaced, unlabelled: rest }) {
  const give = (some) => () => {
    close();
    labelNow(to, some, images.length > 1);
  };
  return html`
    <h2>${to ? `Label ${counted(images.length, "image")} as ${to.name}?` : `Take away ${counted(replaced.length, "label")}?`}</h2>
    ${to && html`<p>${number(replaced.length)} of them ${replaced.length === 1 ? "has" : "have"} another label${replaced.every((image) => isByEye(markOf(image))) ? "" : ", or one that is only accepted. It then counts as checked by eye"}.</p>`}
    ${rest.length > 0 && html`<button autofocus class="primary" onClick=${give(rest)}>Label only the ${number(rest.length)} without a label</button>`}
    <button autofocus class=${rest.length ? "" : "primary"} onClick=${give(images)}>${to ? `Replace ${counted(replaced.length, "label")}${rest.length ? " too" : ""}` : "Take away"}</button>
    <button onClick=${close}>Cancel</button>
  `;
}

function Edit({ labelClass, name, classKey: key, error }) {
  const { id, name: oldName } = labelClass;
  const namesake = classNamed(name);
  const into = namesake?.id !== id && namesake;
  const isRenamed = name.trim() !== oldName;
  const words = into ? `Merged ${oldName} into ${into.name}` : isRenamed ? `Renamed ${oldName} to ${name.trim()}` : `Changed the key of ${oldName}`;
  const free = state.server.keys.filter((each) => each === labelClass.key || !classWithKey(each));
  const keys = [["", "No key"], ...free.map((each) => [each, `Key ${each.toUpperCase()}`])];
  const labels = counted(counts().byClass.get(id) ?? 0, "label");
  return html`
    <form onSubmit=${submitting(() => (isRenamed || key !== labelClass.key ? actAndWait({ kind: "edit", class_id: id, name, key, words }) : close()))}>
      <h2>${oldName}</h2>
      <input autofocus required aria-label="Name" maxlength=${MOST_NAME_LENGTH} value=${name} onInput=${({ target }) => amend({ name: target.value })} />
      <p>Give it another class's name to merge the two.</p>
      <${Choice} title="Key" value=${key} options=${keys} onPick=${(classKey) => amend({ classKey })} />
      ${error && html`<p class="bad" role="alert">${error}</p>`}
      <button class="primary">${into ? `Merge into ${into.name}` : "Save"}</button>
      <button type="button" onClick=${() => actAndWait({ kind: "delete", class_id: id, words: `Deleted ${oldName}` })}>Delete the class and its ${labels}</button>
      <button type="button" onClick=${close}>Cancel</button>
    </form>
  `;
}

function History() {
  const { done, undone } = history();
  const entry = (verb, command) => (step) => {
    const onClick = () => {
      close();
      command(step);
    };
    return html`<li class=${verb}><span>${step.words}</span><button onClick=${onClick}>${verb}</button></li>`;
  };
  return html`
    <div class="bar"><h2>History</h2><button autofocus onClick=${close}>Close</button></div>
    <p>${done.length + undone.length ? "The last step comes first. Each can be undone alone." : "Nothing was done yet."}</p>
    <ol class="history">${undone.map(entry("Redo", redo))}${done.toReversed().map(entry("Undo", undo))}</ol>
  `;
}

const Help = () => html`<div class="bar"><h2>Keys</h2><button autofocus onClick=${close}>Close</button></div><${KeyList} keys=${HELP} />`;

const CONTENTS = { picker: Picker, replace: Replace, edit: Edit, history: History, help: Help };

export class Dialog extends Component {
  element = createRef();

  componentDidMount() {
    this.element.current.showModal();
    const field = this.element.current.querySelector("input");
    field?.setSelectionRange(this.props.kind === "edit" ? 0 : field.value.length, field.value.length);
  }

  componentDidUpdate = () => this.element.current.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  // This gives the focus back.
  componentWillUnmount = () => this.element.current.close();

  render(dialog) {
    const onBackdrop = (event) => event.target === event.currentTarget && close();
    return html`<dialog ref=${this.element} onCancel=${close} onMouseDown=${onBackdrop}><div><${CONTENTS[dialog.kind]} ...${dialog} /></div></dialog>`;
  }
}
