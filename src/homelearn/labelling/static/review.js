// Review: what the classifier makes of the other images, and how far to trust it.

import { awaited, button, element, heading, notice, number, styled } from "./elements.js";
import { gallery } from "./gallery.js";
import { announce, colourOf, events, state } from "./labels.js";
import { ask } from "./server.js";

const percent = (value) => `${Math.round(value)}%`;

export function accuracyText({ accuracy, accuracy_interval: interval, classes }) {
  if (classes.length === 1) return "With one class, images are only marked as unfamiliar";
  if (accuracy === null) return "Too few labels a class to estimate the accuracy";
  return `Accuracy about ${percent(accuracy)} (${interval.map(Math.round).join(" to ")}%)`;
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
  const note = `Cross-validated on ${number(estimate.labelled)} labels. They were chosen, not drawn at random, so the figures are biased.`;
  const titles = ["Class", "Labels", "Predicted", "Recall", "95% interval", ""];
  const head = element("tr", {}, ...titles.map((title) => element("th", {}, title)));
  const rows = estimate.classes.map((name, place) => classRow(name, counts[place], estimate.by_class?.per_class[name]));
  return [...heading(accuracyText(estimate), note), element("table", {}, head, ...rows)];
}

function classRow(name, predicted, score) {
  const link = element("a", { href: `#class/${encodeURIComponent(name)}` }, name);
  const cells = [link, number(new Map(state.classes).get(name) ?? 0), number(predicted), "untested", "", ""];
  if (score?.interval) {
    const [low, high] = score.interval.map(percent);
    const range = styled(element("span", { className: "range" }), { low, high, colour: colourOf(name) });
    cells.splice(3, 3, percent(score.recall), `${low} to ${high}`, range);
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
