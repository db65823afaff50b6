// A filter is an object of strings, as the address holds it. An image must pass each of its parts.

import { allMarks, BLANK, imageNames, isByEye } from "./book.js";
import { doubts, isDoubted } from "./predictions.js";
import { derived, loaded, state } from "./store.js";

export const COLUMN = "column:";
// A column with more values is searched by text.
export const MOST_VALUES_LISTED = 300;

export const usesPredictions = (filter) => ["predicted", "least", "below", "order"].some((name) => name in filter);

const lowerNames = derived(
  () => [imageNames()],
  (names) => names.map((name) => name.normalize().toLowerCase()),
);

const among = (images) => Set.prototype.has.bind(new Set(images));
const numbers = (text) => text.split(",").map(Number);

function byMark(test) {
  const marks = allMarks();
  return (image) => test(marks[image] ?? BLANK, image);
}

const PARTS = {
  name(text) {
    const [names, words] = [lowerNames(), text.normalize().toLowerCase().split(/\s+/)];
    return (image) => words.every((word) => names[image].includes(word));
  },
  label(value) {
    if (value === "lost") return among(state.book.lost.images);
    const tests = {
      none: (mark) => mark.class_id === null,
      any: (mark) => mark.class_id !== null,
      skipped: (mark) => mark.note === "skipped",
      doubted: isDoubted,
    };
    return byMark(tests[value] ?? ((mark) => mark.class_id === value));
  },
  source: (value) => byMark(value === "eye" ? isByEye : (mark) => mark.class_id !== null && mark.source === value),
  predicted: (value, { classIdOf, unfamiliar }) =>
    value === "unfamiliar" ? (image) => unfamiliar.has(image) : (image) => classIdOf(image) === value,
  least: (value, { classIdOf, confidences }) => (image) => classIdOf(image) && confidences[image] >= value / 100,
  below: (value, { classIdOf, confidences }) => (image) => classIdOf(image) && confidences[image] < value / 100,
  cluster: (value) => among(loaded("clusters")[value] ?? []),
  like: () => among(loaded("like")),
  images: (text) => among(numbers(text)),
  region(text) {
    const [{ x, y }, [left, top, right, bottom]] = [loaded("map"), numbers(text)];
    return (image) => left <= x[image] && x[image] <= right && top <= y[image] && y[image] <= bottom;
  },
};

function inColumn(title, wanted) {
  const column = loaded("columns").find((each) => each.title === title);
  if (!column) return () => false;
  const isListed = column.values.length <= MOST_VALUES_LISTED;
  // An empty part is no part, so the empty cell goes by a space.
  const passes = column.values.map((value) => (isListed ? (value || " ") === wanted : value.toLowerCase().includes(wanted.toLowerCase())));
  return (image) => passes[column.codes[image]];
}

export function passing(images, filter, predictions) {
  for (const [name, value] of Object.entries(filter)) {
    const test = name.startsWith(COLUMN) ? inColumn(name.slice(COLUMN.length), value) : PARTS[name]?.(value, predictions);
    if (test) images = images.filter(test);
  }
  return images;
}

const allImages = derived(
  () => [imageNames()],
  (names) => names.map((_, image) => image),
);

/** The most similar, the most suspect or the most typical first, where the filter has such. */
function inOwnOrder(filter) {
  if ("like" in filter) return loaded("like");
  if (filter.label === "doubted") return [...doubts().keys()];
  return "cluster" in filter ? (loaded("clusters")[filter.cluster] ?? []) : allImages();
}

export const matching = (filter, predictions) => passing(inOwnOrder(filter), filter, predictions);

export function ordered(images, { order }, { classIdOf, confidences }) {
  if (!order) return images;
  const sign = order === "surest" ? -1 : 1;
  const ranks = confidences.map((confidence, image) => (classIdOf(image) ? sign * confidence : 2));
  return images.slice().sort((a, b) => ranks[a] - ranks[b]);
}
