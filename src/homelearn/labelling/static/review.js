// Review: what the classifier makes of the other images, and how far to trust it.

import { awaited, button, element, heading, notice, number, styled } from "./elements.js";
import { gallery } from "./gallery.js";
import { announce, colourOf, events, state } from "./labels.js";
import { ask } from "./server.js";

const percent = (value) => `${Math.round(value)}%`;

export function accuracyText({ accuracy, accuracy_interval: interval, classes, measured_on: basis, random_labels_needed: needed }) {
  if (classes.length === 1) return "With one class, images are only marked as unfamiliar";
  if (accuracy === null) return `No accuracy yet: it takes ${needed} more of the random images in Label`;
  const figure = `${percent(accuracy)} (${Math.floor(interval[0])} to ${Math.ceil(interval[1])}%)`;
  return basis === "random" ? `Accuracy about ${figure}` : `Accuracy on these labels alone ${figure}`;
}

function accuracyNote({ measured_on: basis, labelled, random_labels: random, weakest, rare }) {
  const sparing = rare.length ? ` Taken for rare, and so predicted sparingly: ${rare.join(", ")}.` : "";
  const learned = `Learned from ${number(labelled)} labels.${sparing}`;
  if (basis === "random") return `${learned} Measured on the ${number(random)} random ones.${weakest ? ` The weakest class is ${weakest}.` : ""}`;
  return `${learned} Only random labels can measure the predictions. Label mixes such images in: skip none of them.`;
}

export function review(signal) {
  return [
    awaited("Predicting", async () => {
      const found = await ask("review");
      if (!found.estimate) return [...heading("Review", ""), notice("Label a few images, and their predictions appear here.")];
      // The galleries stay while someone labels in them. The figures follow each label.
      const figures = element("div", {}, ...summary(found));
      const follow = ({ detail }) => detail.estimate && figures.replaceChildren(...summary(detail));
      events.addEventListener("predicted", follow, { signal });
      const more = (kind) => (start) => ask("predicted", { kind, start });
      return [
        figures,
        saving(),
        found.estimate.classes.length > 1 && gallery("The most doubtful first", found.doubtful, more("doubtful")),
        gallery("Unlike every class", found.unfamiliar, more("unfamiliar")),
      ].filter(Boolean);
    }),
  ];
}

function summary({ estimate, counts }) {
  const titles = ["Class", "Labels", "Predicted", "True count", "Recall", "95% interval", ""];
  const head = element("tr", {}, ...titles.map((title) => element("th", {}, title)));
  const rows = estimate.classes.map((name) => classRow(name, counts[name], estimate.per_class[name]));
  return [...heading(accuracyText(estimate), accuracyNote(estimate)), element("table", {}, head, ...rows)];
}

function classRow(name, count, score) {
  const link = element("a", { href: `#class/${encodeURIComponent(name)}` }, name);
  const corrected = count.interval ? `${number(count.count)} (${count.interval.map(number).join(" to ")})` : "";
  const cells = [link, number(new Map(state.classes).get(name) ?? 0), number(count.predicted), corrected, "untested", "", ""];
  if (score?.interval) {
    const [low, high] = score.interval.map(percent);
    const range = styled(element("span", { className: "range" }), { low, high, colour: colourOf(name) });
    cells.splice(4, 3, percent(score.recall), `${low} to ${high}`, range);
  }
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

function saving() {
  const outcome = element("small", { role: "status" });
  const save = async () => {
    outcome.textContent = "Saving";
    try {
      const { predictions, classifier } = await ask("save");
      outcome.textContent = `Saved ${predictions} and ${classifier}`;
    } catch (error) {
      outcome.textContent = "";
      announce("unsaved", error.message);
    }
  };
  const refresh = button("Refresh the galleries", () => announce("stale"));
  return element("section", { className: "bar" }, button("Save predictions and classifier", save, "primary"), refresh, outcome);
}
