// A dialog holds the images that were selected when it opened, and acts on those alone.

import { classes } from "./book.js";
import { act, addClass, label, newClass } from "./commands.js";
import { classesMatching, isSameName } from "./names.js";
import { complain, state, update } from "./store.js";

export const open = (kind, parts = {}) => update({ dialog: { kind, ...parts } });
export const close = () => update({ dialog: null });
export const amend = (parts) => update({ dialog: { ...state.dialog, ...parts } });

/** It opens without a selection too, or the name that follows would run as shortcuts. */
export const openPicker = (text = "") => open("picker", { images: state.selection.images, text, active: text ? 0 : -1 });

/** It labels no image on which the page has put the cursor by itself. */
export function openNewClass() {
  const { images, isChosen } = state.selection;
  open("picker", { images: isChosen ? images : [], text: "", active: 0, isNaming: true });
}

export const classNamed = (name) => [...classes().values()].find((each) => isSameName(each.name, name));

/** Classes, and one without an id for a name that is new. */
export function pickerOptions() {
  const { text, isNaming } = state.dialog;
  const name = text.trim();
  const known = classNamed(name);
  if (isNaming) return name ? [known ?? { name }] : [];
  return [...classesMatching([...classes().values()], name), ...(name && !known ? [{ name }] : [])];
}

export function stepInPicker(by) {
  amend({ active: Math.max(0, Math.min(pickerOptions().length - 1, state.dialog.active + by)) });
}

export function pick(option = pickerOptions()[state.dialog.active]) {
  if (!option) return;
  const { images, isNaming } = state.dialog;
  close();
  if (!images.length && !isNaming) complain("No image was selected.");
  else if (images.length) label(option.id ? option : newClass(option.name), images);
  else if (option.id) complain(`The class ${option.name} exists already.`);
  else addClass(newClass(option.name));
}

/** The dialog stays until the server has answered, as the classes' keys may change. */
export const actAndWait = (action) => state.dialog.awaits || amend({ awaits: act(action), error: "" });
