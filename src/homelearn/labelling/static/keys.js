// The only place that handles keys. In a field or a dialog, no key is a shortcut.

import { closeMenus } from "./focus.js";
import { classes, classWithKey } from "./state/book.js";
import { label, redo, skip, takePrediction, undo } from "./state/commands.js";
import { open, openNewClass, openPicker, stepInPicker } from "./state/dialogs.js";
import { go, hasGrid, refreshList } from "./state/places.js";
import { enlarge, move, selectAll, selectNone, shrink } from "./state/selection.js";
import { complain, loaded, state } from "./state/store.js";
import { pan, resize } from "./views/picture.js";

export const HELP = [
  ["1 to 9", "Label the selection"],
  ["Space", "Find a class by a few letters"],
  ["N", "Name a new class"],
  ["S", "Skip, or take a skip back"],
  ["U", "Undo; with Shift, redo"],
  ["Enter", "Enlarge, with similar images"],
  ["Delete", "Take the label away. So does 0, unless a class has that key."],
  ["Y", "Take the class that is proposed"],
  ["Arrows", "Move; with Shift, extend the selection. Home, End and the page keys go further."],
  ["A", "Select all that match"],
  ["Esc", "Leave the viewer or a field, or select nothing"],
  ["+ and -", "Resize the small pictures, or zoom the large one. Shift and the arrows then move it."],
  ["/", "Search by name"],
  ["R", "Apply the filters again"],
  ["?", "Show these keys"],
];

const WITH_CONTROL = { a: selectAll, z: (event) => (event.shiftKey ? redo() : undo()), y: () => redo() };

const PANS = { ArrowLeft: [0.2, 0], ArrowRight: [-0.2, 0], ArrowUp: [0, 0.2], ArrowDown: [0, -0.2] };

// Held down, these would reach images that nobody has seen.
const ONCE = {
  // Also on a button, and where nothing can be selected: a name follows it.
  " ": () => openPicker(),
  n: openNewClass,
  s: skip,
  u: (event) => (event.shiftKey ? redo() : undo()),
  y: takePrediction,
  a: selectAll,
  r: () => hasGrid() && refreshList(),
  0: () => label(null),
  Delete: () => label(null),
  Backspace: () => label(null),
  Enter: () => (state.isEnlarged ? shrink() : enlarge()),
  Escape: () => (state.isEnlarged ? shrink() : selectNone()),
  "/": search,
  "?": () => open("help"),
};

export function onKey(event) {
  if (event.isComposing || event.altKey || !loaded("images")) return;
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  command(event);
}

function commandFor(event) {
  const key = keyOf(event);
  if (state.dialog) return inDialog(key, event);
  if (key === "Escape" && document.querySelector(".menu[open]")) return () => closeMenus();
  if (event.target.matches("input, select")) return inField(key, event.target);
  if (event.ctrlKey || event.metaKey) return event.repeat ? null : WITH_CONTROL[key];
  if (key === "Enter" && event.target.matches("button, a, summary")) return event.repeat ? () => {} : null;
  const scrolls = !hasGrid() && state.view !== "label";
  if (scrolls && key in moves()) return null;
  if (event.shiftKey && state.zoom.scale > 1 && key in PANS) return () => pan(...PANS[key]);
  if (key in moves()) return () => moveAndFocus(moves()[key], event.shiftKey);
  if ("+=-".includes(key)) return () => resize(key === "-" ? -1 : 1);
  const command = forClass(key) ?? ONCE[key] ?? (/^[a-z0-9]$/.test(key) && (() => hint(key)));
  return command && event.repeat ? () => {} : command;
}

/** By its place on the keyboard where the layout puts another sign there, as French or Russian do. */
function keyOf({ key = "", code = "", shiftKey }) {
  if (/^[a-z0-9]$/i.test(key)) return key.toLowerCase();
  const place = code.match(shiftKey ? /^Key(.)$/ : /^(?:Key|Digit)(.)$/);
  const isOtherSign = code.startsWith("Digit") || /^\p{L}$/u.test(key);
  return place && isOtherSign ? place[1].toLowerCase() : key || "Unidentified";
}

function moves() {
  const { columns, rows } = state.isEnlarged ? { columns: 1, rows: 10 } : state.gridShape;
  const page = columns * rows;
  return { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity };
}

function forClass(key) {
  // Whoever types 12 for the class of that name must not give out the classes 1 and 2.
  const isNumber = (each) => /^\d\d+$/.test(each.name) && each.name[0] === key && (!each.key || classWithKey(key)?.name === key);
  if ([...classes().values()].some(isNumber)) return () => openPicker(key);
  const to = classWithKey(key);
  return to && (() => label(to));
}

function inDialog(key, event) {
  if (key === "Enter" && event.repeat) return () => {};
  const by = { ArrowUp: -1, ArrowDown: 1 }[key];
  return state.dialog.kind === "picker" && by && (() => stepInPicker(by));
}

function inField(key, field) {
  if (key === "Escape") return () => field.blur();
  return key === "Enter" && field.matches("input") && hasGrid() && (() => moveAndFocus(0));
}

function moveAndFocus(by, isExtending) {
  document.activeElement.blur();
  document.querySelector(".grid")?.focus({ preventScroll: true });
  move(by, isExtending);
}

function search() {
  if (hasGrid()) shrink();
  else go("images");
  document.querySelector("input[type=search]")?.select();
}

const hint = (key) => complain(`No class has the key ${key.toUpperCase()}. Space finds a class by name, and N makes one.`);
