// Words and numbers as the page writes them, and finding a class by a few letters.

const SHORT_ENOUGH = 14;
const LETTERS_KEPT = 3;
const WORD_BREAK = /[^\p{L}\p{N}]/u;

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.floor(100 * share + 1e-6)}%`;
/** Files in different folders often share a name. */
export const shortPath = (path) => path.split("/").slice(-2).join("/");
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** Each long name without what it shares with others, so that its first letters tell it apart. */
export function shortNames(names) {
  return names.map((name) => {
    if (name.length <= SHORT_ENOUGH) return name;
    const forks = new Set(names.filter((other) => other !== name).map((other) => sharedLength(name, other)));
    const last = Math.max(0, ...forks);
    let [short, end] = ["", 0];
    for (const fork of [...forks].sort((a, b) => a - b)) {
      const from = wordStart(name, Math.min(fork, name.length - 1));
      const to = fork === last ? name.length : Math.max(fork + 1, from + LETTERS_KEPT);
      short += from > end + 1 ? `…${name.slice(from, to)}` : name.slice(end, to);
      end = Math.max(end, to);
    }
    return short || name;
  });
}

function sharedLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

function wordStart(name, index) {
  let start = index;
  while (start > 0 && index - start < 2 * LETTERS_KEPT && !WORD_BREAK.test(name[start - 1])) start--;
  return start;
}

export const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** As in a table, where only the shortest names differ by their case. */
export function isSameName(a, b) {
  const [first, second] = [a, b].map((name) => name.normalize().trim().replace(/\s+/g, " ").replace(/^(-?\d+)\.0$/, "$1"));
  return first === second || (first.length > 2 && first.toUpperCase() === second.toUpperCase());
}

/** Those that hold every typed word, the likeliest first. The order depends on the names alone. */
export function classesMatching(classes, text) {
  const typed = folded(text).trim();
  if (!typed) return classes;
  const parts = typed.split(/\s+/);
  const rankOf = ({ name }) => {
    const plain = folded(name);
    const words = plain.split(WORD_BREAK);
    return [
      isSameName(name, text),
      plain.startsWith(typed),
      parts.every((part) => words.some((word) => word.startsWith(part))),
      parts.every((part) => plain.includes(part)),
    ].indexOf(true);
  };
  return classes
    .map((each) => [rankOf(each), each])
    .filter(([rank]) => rank >= 0)
    .sort(([a, first], [b, second]) => a - b || first.name.length - second.name.length)
    .map(([, each]) => each);
}
