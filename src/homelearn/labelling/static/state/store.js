// The one state. Only `update` changes it, and the page is drawn before that returns.

export const NOTHING = { images: [], cursor: null, anchor: null, isChosen: false };
export const UNZOOMED = { scale: 1, x: 0, y: 0 };
export const PLAIN = { black: 0, white: 1, bands: "" };

export let state = {
  // The server's last word, and the actions that it has yet to take.
  server: null,
  book: { revision: -1, classes: [], marks: [], done: [], undone: [], lost: { count: 0, images: [] }, labels_outside: {} },
  outbox: [],
  failure: "",
  refusals: [],
  // By name, each with the `version` that was asked for, and a `value` or an `error`.
  loaded: {},
  saving: { isBusy: false, error: "" },

  view: "look",
  filter: {},
  // The filter's images. They keep their places while they are labelled.
  list: null,
  queue: { images: [], isLoading: false, isOver: false, error: "" },
  // `isChosen` is false where the page has moved the cursor by itself.
  selection: NOTHING,
  isEnlarged: false,
  dialog: null,
  message: { text: "", isBad: false },

  zoom: UNZOOMED,
  display: PLAIN,
  tileSize: 1,
  gridShape: { columns: 1, rows: 1 },
  mapColours: "",
  accepting: { classId: "", least: 90 },
};

let rules = [];
let draw = () => {};
let isSettling = false;

export function start(...given) {
  [rules, draw] = given;
}

export function update(changes) {
  state = { ...state, ...changes };
  if (isSettling) return;
  isSettling = true;
  try {
    // Drawing too can change the state, as when a grid learns its width.
    for (let settled = null; settled !== state; ) {
      settled = state;
      for (const rule of rules) rule();
      if (settled === state) draw();
    }
  } finally {
    isSettling = false;
  }
}

export const say = (text) => update({ message: { text, isBad: false } });
export const complain = (text) => update({ message: { text, isBad: true } });
export const loaded = (name) => state.loaded[name]?.value;

/** A value that is worked out again only when one of its `inputs()` is another. */
export function derived(inputs, work) {
  let [last, value] = [null, undefined];
  return () => {
    const now = inputs();
    if (!last?.every((each, index) => each === now[index])) [last, value] = [now, work(...now)];
    return value;
  };
}
