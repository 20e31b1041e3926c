// What the reader is looking at. It is kept in the URL, so that it survives a reload and can be sent.

/**
 * `from` and `to` are the ends of the timeline's view. `pick` is what is selected everywhere, such as `kernel:3`, `line:17`,
 * `range:4` or `step:12`. `block` is the id of one block on the timeline, and `flame` that of the box that the flame graph is zoomed to.
 */
export const state = { from: null, to: null, pick: null, block: null, flame: null };

const NUMERIC_KEYS = ["from", "to", "flame"];
// Browsers limit how often the URL may change, and a drag changes the view at every frame.
const URL_DELAY_MS = 100;

const stateListeners = [];
let urlTimer;

/** Calls `listener` whenever one of these keys changes. */
export const onChange = (keys, listener) => stateListeners.push({ keys, listener });

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => changes[key] !== state[key]);
  Object.assign(state, changes);
  for (const { keys, listener } of stateListeners) {
    if (keys.some((key) => changed.includes(key))) listener();
  }
  clearTimeout(urlTimer);
  urlTimer = setTimeout(writeUrl, URL_DELAY_MS);
}

function writeUrl() {
  const entries = Object.entries(state).filter(([, value]) => value !== null);
  history.replaceState(null, "", `#${entries.map((entry) => entry.join("=")).join("&")}`);
}

/** A key that the URL lacks or garbles is null. */
export function stateInUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const read = (key) => {
    const text = parameters.get(key);
    if (text === null || !NUMERIC_KEYS.includes(key)) return text;
    return Number.isFinite(Number(text)) ? Number(text) : null;
  };
  return Object.fromEntries(Object.keys(state).map((key) => [key, read(key)]));
}
