// Which stretch of the run the timeline shows.
import { allBlocks, blockById, workBlocks } from "./blocks.js";
import { state, update } from "./state.js";

const SHORTEST_VIEW_NS = 100;

const extent = (blocks) => [blocks[0]?.start ?? 0, blocks.reduce((latest, { end }) => Math.max(latest, end), 0)];

export const wholeRun = extent(allBlocks);

/** Shows a stretch, moved or shortened to lie within the run. */
export function showStretch(from, to) {
  const [first, last] = wholeRun;
  const length = Math.round(Math.max(SHORTEST_VIEW_NS, Math.min(to - from, last - first)));
  const start = Math.round(Math.max(first, Math.min(from, last - length)));
  update({ from: start, to: start + length });
}

export function showWithMargins({ start, end }, share = 0.05) {
  const margin = share * (end - start);
  showStretch(start - margin, end + margin);
}

/** Zooms about a moment, which stays where it is on the screen. */
export function zoomAbout(time, factor) {
  showStretch(time + (state.from - time) * factor, time + (state.to - time) * factor);
}

/** Zooms about the middle of the view. If the selected block is in view, it is brought to the middle, so it is never lost. */
export function zoom(factor) {
  const half = (factor * (state.to - state.from)) / 2;
  const block = blockById(state.block);
  let middle = (state.from + state.to) / 2;
  if (block && block.end >= state.from && block.start <= state.to) {
    const fillsView = block.end - block.start > 2 * half;
    middle = fillsView ? Math.min(Math.max(middle, block.start + half), block.end - half) : (block.start + block.end) / 2;
  }
  showStretch(middle - half, middle + half);
}

/** Moves the view by a share of its length. */
export function pan(share) {
  const distance = share * (state.to - state.from);
  showStretch(state.from + distance, state.to + distance);
}

/** Moves the view no more than it must for a block to be seen. */
export function bringIntoView({ start, end }) {
  const length = state.to - state.from;
  if (end < state.from || start > state.to) showStretch(start - length / 3, start + (2 * length) / 3);
}

/** Leaves out the few early and late blocks of start-up and shutdown, which can be seconds apart. */
export function showMainWork() {
  if (workBlocks.length === 0) return showStretch(...wholeRun);
  const few = workBlocks.reduce((sum, { events }) => sum + events, 0) / 20;
  const pastFew = () => {
    let seen = 0;
    return (block) => (seen += block.events) > few;
  };
  const start = workBlocks.find(pastFew()).start;
  const end = workBlocks.findLast(pastFew()).end;
  const margin = (end - start) / 8;
  const [first, last] = extent(workBlocks);
  showStretch(Math.max(first, start - margin), Math.min(last, end + margin));
}
