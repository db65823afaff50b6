// Label: the images most worth labelling, a round at a time.

import { awaited, button, element, heading, notice } from "./elements.js";
import { gallery, picture, select } from "./gallery.js";
import { announce, events } from "./labels.js";
import { ask } from "./server.js";

// A round stays as it is while other views are visited.
let round = null;
const passedOver = [];

export function queue(signal) {
  const note = "Most stand for many others, and some are random, to measure the accuracy. Press a class's key, and the next one follows.";
  return [...heading("Worth labelling", note), awaited("Choosing images", () => desk(signal))];
}

async function desk(signal) {
  const { images } = await (round ? ask("describe", { ids: round }) : ask("suggestions", { ids: passedOver }));
  round = images.length ? images.map((image) => image.id) : null;
  if (!round) return [notice("Every image is labelled, a copy, or was passed over. Go on to Review.")];

  const [current, shown] = [element("figure"), gallery("This round", { images })];
  const show = ({ detail: image }) => current.replaceChildren(picture(image, true), element("p", {}, image.name));
  events.addEventListener("pointed", show, { signal });
  shown.append(element("p"), button("Next round", () => nextRound(images), "primary"));
  const all = [...shown.querySelectorAll(".tile")];
  const goOn = () => all.every((tile) => tile.image.label !== null) && nextRound(images);
  events.addEventListener("labelled", goOn, { signal });
  // The tiles can be selected only once they are on the page.
  setTimeout(() => signal.aborted || select([all.find((tile) => tile.image.label === null) ?? all[0]]));
  return [element("div", { className: "desk" }, current, shown)];
}

function nextRound(images) {
  passedOver.push(...images.filter((image) => image.label === null).map((image) => image.id));
  round = null;
  announce("stale");
}
