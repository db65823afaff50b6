// Marks, classes and history as the page shows them: the server's, with the outbox on top.

import { shortNames } from "./names.js";
import { derived, loaded, state } from "./store.js";

export const BLANK = { class_id: null, source: null, note: "" };

export const isByEye = (mark) => mark.class_id !== null && mark.source !== "accepted";
export const imageNames = () => loaded("images")?.names ?? [];
export const markOf = (image) => marks()[image] ?? BLANK;
export const classOf = (id) => classes().get(id);
export const classWithKey = (key) => [...classes().values()].find((each) => each.key === key);

export function withChanges(marks, changes, extra = {}) {
  const changed = marks.slice();
  for (const { after, images } of changes) {
    const mark = { ...after, ...extra };
    for (const image of images) changed[image] = mark;
  }
  return changed;
}

const marks = derived(
  () => [state.book.marks, state.outbox],
  (saved, outbox) => {
    const changes = outbox.flatMap(({ step }) => step.changes ?? []);
    return changes.length ? withChanges(saved, changes, { isPending: true }) : saved;
  },
);
export { marks as allMarks };

const byKeyThenName = (a, b) =>
  !a.key - !b.key || a.key.localeCompare(b.key) || a.name.localeCompare(b.name, undefined, { numeric: true });

const classesAsText = derived(
  () => [state.book.classes, state.outbox],
  (saved, outbox) => {
    const named = outbox.flatMap(({ action }) => action.groups?.map((group) => group.to) ?? []).filter(Boolean);
    return JSON.stringify([...new Map([...named, ...saved].map((each) => [each.id, each])).values()].sort(byKeyThenName));
  },
);

/** By id, in the order in which they are listed. */
export const classes = derived(
  () => [classesAsText()],
  (text) => {
    const all = JSON.parse(text);
    const short = shortNames(all.map((each) => each.name));
    return new Map(all.map((each, index) => [each.id, { ...each, short: short[index] }]));
  },
);

export const counts = derived(
  () => [marks(), state.book.labels_outside],
  (marks, outside) => {
    const found = { byClass: new Map(Object.entries(outside)), labelled: 0, accepted: 0, skipped: 0 };
    for (const mark of marks) {
      if (mark?.note === "skipped") found.skipped++;
      if (!mark?.class_id) continue;
      found.byClass.set(mark.class_id, (found.byClass.get(mark.class_id) ?? 0) + 1);
      found[isByEye(mark) ? "labelled" : "accepted"]++;
    }
    return found;
  },
);

export const history = derived(
  () => [state.book.done, state.book.undone, state.outbox],
  (done, undone, outbox) => {
    for (const { action, step } of outbox) {
      const others = (steps) => steps.filter((each) => each.id !== step.id);
      if (action.kind === "undo") [done, undone] = [others(done), [...others(undone), step]];
      else [done, undone] = [[...others(done), step], action.kind === "redo" ? others(undone) : []];
    }
    return { done, undone };
  },
);
