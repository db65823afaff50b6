// Look: the clusters as galleries, and the images that have one label.

import { awaited, button, element, heading } from "./elements.js";
import { gallery } from "./gallery.js";
import { rename } from "./labels.js";
import { ask } from "./server.js";

export function look() {
  const sample = awaited("Loading", async () => [gallery("At random", await ask("sample"))]);
  const clusters = awaited("Finding the kinds of images", async () => {
    const { clusters } = await ask("clusters");
    // They go above the sample, unless someone has begun to work in it.
    if (!sample.querySelector("[aria-selected=true]")) sample.remove();
    return clusters.map((own, id) => gallery(`Cluster ${id}`, own, (start) => ask("cluster", { id, start })));
  });
  const note = "The most typical images of each cluster. Select some, and press a class's key.";
  return [...heading("Kinds of images", note), clusters, sample];
}

export function oneClass(label) {
  const name = element("input", { value: label, maxLength: 200, required: true, ariaLabel: "New name" });
  const form = element("form", {}, name, Object.assign(button("Rename"), { type: "submit" }));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const newLabel = name.value.trim();
    if (!newLabel || newLabel === label) return;
    await rename(label, newLabel);
    location.hash = `class/${encodeURIComponent(newLabel)}`;
  };
  const labelled = (start) => ask("labelled", { label, start });
  const predicted = (start) => ask("predicted", { kind: "class", label, start });
  return [
    ...heading(label, "Giving it another class's name merges the two."),
    element("section", {}, form),
    awaited("Loading", async () => [gallery("Labelled", await labelled(0), labelled)]),
    awaited("Predicting", async () => [gallery("Predicted, the surest first", await predicted(0), predicted)]),
  ];
}
