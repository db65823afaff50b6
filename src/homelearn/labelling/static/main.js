// The frame: views by address, the classes, the keys, and word from the command.

import { button, byId, element, notice, number, styled } from "./elements.js";
import { currentTile, move, select, selectGallery, selectedTiles } from "./gallery.js";
import { addClass, adopt, announce, classNames, colourOf, events, setLabels, state, undo } from "./labels.js";
import { look, oneClass } from "./look.js";
import { map } from "./map.js";
import { queue } from "./queue.js";
import { accuracyText, review } from "./review.js";
import { ask } from "./server.js";
import { showImage } from "./viewer.js";

const VIEWS = { look, map, label: queue, review };
const POLL_MILLISECONDS = { loading: 250, ready: 1500 };

let leaving = new AbortController();
let isPredicting = false;
// A change that was not saved stays on show until one is. Other problems pass by themselves.
const problems = { unsaved: "", passing: "" };

function showView() {
  leaving.abort();
  leaving = new AbortController();
  const [name, argument] = (location.hash.slice(1) || "look").split("/");
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const view = name === "class" ? () => oneClass(decodeURIComponent(argument)) : (VIEWS[name] ?? look);
  const waiting = `Embedding ${number(state.images ?? 0)} images. The terminal shows the progress.`;
  document.querySelector("main").replaceChildren(...(state.ready ? view(leaving.signal) : [notice(waiting, "busy")]));
}

function showClasses() {
  const counts = new Map(state.classes);
  const items = classNames.map((name, place) => {
    const apply = button(element("kbd", {}, place < 9 ? place + 1 : "·"), () => labelSelection(name));
    apply.append(element("span", {}, name));
    const count = element("a", { href: `#class/${encodeURIComponent(name)}`, title: "Show or rename" }, number(counts.get(name) ?? 0));
    return element("li", {}, styled(apply, { colour: colourOf(name) }), count);
  });
  byId("classes").replaceChildren(...(items.length ? items : [element("p", {}, "None yet. Name one below.")]));
  const labelled = state.classes.reduce((sum, [, count]) => sum + count, 0);
  byId("facts").textContent = `${number(labelled)} of ${number(state.images)} labelled · ${state.data}`;
}

function showUnmatched() {
  const { count, rows } = state.unmatched;
  const more = count > rows.length ? [`and ${number(count - rows.length)} more`] : [];
  const box = byId("unmatched");
  box.hidden = !count;
  box.firstChild.textContent = count === 1 ? "1 row of the table names no image" : `${number(count)} rows of the table name no image`;
  box.lastChild.replaceChildren(...[...rows, ...more].map((row) => element("li", {}, row)));
}

function showProblem(kind, text) {
  problems[kind] = text;
  const shown = problems.unsaved || problems.passing;
  Object.assign(byId("problem"), { textContent: shown, hidden: !shown });
}

function showSaved(text, problem) {
  byId("saved").textContent = text;
  showProblem("unsaved", problem);
}

function labelSelection(label) {
  const chosen = selectedTiles();
  if (!chosen.length) return;
  setLabels(chosen.map((tile) => tile.image.id), label);
  select([chosen.at(-1)]);
  move(1, false);
}

async function followPredictions() {
  if (isPredicting || !state.ready) return;
  isPredicting = true;
  try {
    let found;
    do {
      found = await ask("review");
      byId("live").textContent = found.estimate ? `${accuracyText(found.estimate)}.` : "";
      byId("live").dataset.revision = found.revision;
      announce("predicted", found);
    } while (found.revision < state.revision);
  } catch (error) {
    showProblem("passing", error.message);
  }
  isPredicting = false;
}

async function poll() {
  try {
    const fresh = await ask("state");
    showProblem("passing", fresh.problem);
    if (!fresh.problem) adopt(fresh);
  } catch (error) {
    showProblem("passing", error.message);
  }
  setTimeout(poll, POLL_MILLISECONDS[state.ready ? "ready" : "loading"]);
}

function pressed(event) {
  if (event.target.matches("input") || event.altKey) return;
  const key = event.key.toLowerCase();
  const actions = event.ctrlKey || event.metaKey ? { z: undo } : {
    ...Object.fromEntries(classNames.slice(0, 9).map((name, place) => [place + 1, () => labelSelection(name)])),
    0: () => labelSelection(null),
    u: undo,
    a: selectGallery,
    n: () => byId("new-name").focus(),
    arrowleft: () => move(-1, event.shiftKey),
    arrowright: () => move(1, event.shiftKey),
    enter: currentTile() && !event.target.matches("button, a") && (() => showImage(currentTile().image)),
  };
  if (!actions[key]) return;
  event.preventDefault();
  actions[key]();
}

byId("new-class").onsubmit = (event) => {
  event.preventDefault();
  const name = byId("new-name").value.trim();
  if (name) labelSelection(addClass(name));
  event.target.reset();
  document.activeElement.blur();
};
const on = (name, react) => events.addEventListener(name, ({ detail }) => react(detail));
on("stale", showView);
on("open", showImage);
on("classes", showClasses);
on("classes", showUnmatched);
on("classes", followPredictions);
on("saving", () => showSaved("Saving", problems.unsaved));
on("labelled", () => showSaved(`Saved in ${state.table}`, ""));
on("unsaved", (text) => showSaved("", `Not saved. ${text}`));
on("failed", (text) => showProblem("passing", text));
addEventListener("hashchange", showView);
addEventListener("keydown", pressed);
// After a click, Enter belongs to the selected image, and not to the button again.
addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());
poll();
