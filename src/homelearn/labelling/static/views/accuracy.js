// The figures that `predict` prints: the accuracy, and each class's counts and recall.

import { classOf, counts } from "../state/book.js";
import { counted, number } from "../state/names.js";
import { tinted } from "./colours.js";
import { FilterLink, html } from "./html.js";

const whole = (value) => `${Math.round(value)}%`;
const span = ([low, high]) => `${Math.floor(low)} to ${Math.ceil(high)}%`;

export function accuracyText({ accuracy, accuracy_interval: interval, classes, measured_on: basis, random_labels_needed: needed, unlabelled, accepted }) {
  if (classes.length === 1) return "With one class, images are only marked as unfamiliar";
  const isOfRest = accepted > 0 && unlabelled > 0;
  if (basis === "random") return `Accuracy ${isOfRest ? `on the ${number(unlabelled)} that remain ` : ""}about ${whole(accuracy)} (${span(interval)})`;
  if (accuracy !== null) return `Accuracy on these labels alone ${whole(accuracy)} (${span(interval)})`;
  if (needed >= unlabelled + accepted) return "No accuracy: too few images are left to measure on";
  return `No accuracy yet: it takes ${needed} more of the random images in Label`;
}

function note({ measured_on: basis, labelled, random_labels: random, weakest, rare, accepted }) {
  const { skipped } = counts();
  return [
    `Learned from ${counted(labelled, "label")}.`,
    basis === "random" ? `Measured on the ${number(random)} random ones.` : "Only random labels can measure the predictions, and Label mixes such images in.",
    weakest && `The weakest class is ${weakest}.`,
    accepted && `Neither learned from nor scored: ${counted(accepted, "accepted prediction")}.`,
    accepted && basis === "random" && "The accuracy is that with them or without them, whichever is lower.",
    basis === "random" && skipped && `It does not cover images like the ${number(skipped)} that you skipped.`,
    "The counts of predictions are of the images without a label.",
    rare.length && `Taken for rare, and so predicted sparingly: ${rare.join(", ")}.`,
  ].filter(Boolean).join(" ");
}

function Row({ labelClass, count, score, isMeasured, isCounted }) {
  const { id, name } = labelClass;
  const limits = score?.interval && { "--low": `${score.interval[0]}%`, "--high": `${score.interval[1]}%` };
  return html`
    <tr style=${tinted(labelClass)}>
      <th scope="row" class="swatch">${name}</th>
      <td><${FilterLink} filter=${{ label: id }}>${number(counts().byClass.get(id) ?? 0)}<//></td>
      <td><${FilterLink} filter=${{ label: "none", predicted: id, order: "surest" }}>${number(count.predicted)}<//></td>
      ${isCounted && html`<td>${number(count.count)} (${count.interval.map(number).join(" to ")})</td>`}
      ${isMeasured && html`
        <td>${limits ? `${whole(score.recall)} (${span(score.interval)})` : "untested"}</td>
        <td class="optional">${limits && html`<span class="interval" style=${limits} />`}</td>
      `}
    </tr>
  `;
}

export function Accuracy({ estimate, counts, class_ids: ids }) {
  const isMeasured = estimate.accuracy !== null;
  const isCounted = Object.values(counts).every((count) => count.interval);
  const rows = estimate.classes.map((name, index) => {
    const labelClass = classOf(ids[index]);
    return labelClass && html`<${Row} labelClass=${labelClass} count=${counts[name]} score=${estimate.per_class[name]} isMeasured=${isMeasured} isCounted=${isCounted} />`;
  });
  return html`
    <h1>${accuracyText(estimate)}</h1>
    <p>${note(estimate)}</p>
    <div class="wide tall">
      <table class="figures">
        <tr>
          <th>Class</th><th>Labels</th><th>Predicted</th>
          ${isCounted && html`<th>True count</th>`}
          ${isMeasured && html`<th>Recall</th><th class="optional"></th>`}
        </tr>
        ${rows}
      </table>
    </div>
  `;
}
