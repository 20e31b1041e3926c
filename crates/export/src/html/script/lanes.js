// Drawing the timeline's lanes on a canvas.
import { blockById, laneName, lanes } from "./blocks.js";
import { data } from "./dom.js";
import { state } from "./state.js";
import { hue, partColour, themed } from "./theme.js";

export const LANE_HEIGHT = 20;
const LETTER_WIDTH = 6.5;
const DIMMED_OPACITY = 0.22;

/** On a phone, the labels must leave room for the blocks. */
export const labelWidth = () => Math.min(lanes.some(({ owner }) => owner) ? 180 : 130, innerWidth / 4);

function blockColour(block) {
  if (block.isUnfinished) return themed("--alarm")();
  if (block.kind === "gap") return partColour(block.cause);
  if (block.kind === "step") return block.step <= data.steps.warmUp ? partColour("warm-up") : ["#b9cdea", "#dbe5f5"][block.step % 2];
  return hue(block.kernel ?? block.colour);
}

function blockLabel(block) {
  if (block.isUnfinished) return `never finished: ${block.name}`;
  if (block.kind === "step" && block.step <= data.steps.warmUp) return `${block.name}, warm-up`;
  return block.name.replace(/^void /, "");
}

/** `isLit` tells the blocks of the selection, and is null if nothing is selected. */
export function drawLanes({ ctx, bbox, scales }, isLit) {
  const pixel = uPlot.pxRatio;
  const { min, max } = scales.x;
  const place = (time) => bbox.left + (bbox.width * (Math.min(Math.max(time, min), max) - min)) / (max - min);
  const height = bbox.height / lanes.length;
  const chosen = blockById(state.block);

  const drawBlock = (block, top, left, width) => {
    const isDimmed = isLit !== null && !isLit(block);
    // Several events that were joined are as pale as they are sparse.
    ctx.globalAlpha = isDimmed ? DIMMED_OPACITY : Math.min(1, 0.35 + block.busy / Math.max(1, block.end - block.start));
    ctx.fillStyle = blockColour(block);
    ctx.fillRect(left, top + pixel, width, height - 2 * pixel);
    ctx.globalAlpha = 1;
    const letters = Math.floor(width / (LETTER_WIDTH * pixel)) - 1;
    if (letters <= 2) return;
    ctx.fillStyle = block.isUnfinished ? "#fff" : isDimmed ? themed("--faint")() : "#000";
    const label = blockLabel(block);
    // Without the ellipsis, a clipped "Step 59" would read as step 5.
    const clipped = label.length > letters ? `${label.slice(0, letters - 1)}…` : label;
    ctx.fillText(clipped, left + 3 * pixel, top + height / 2, width - 4 * pixel);
  };

  ctx.save();
  Object.assign(ctx, { font: `${11 * pixel}px system-ui, sans-serif`, textBaseline: "middle", textAlign: "left" });
  for (const lane of lanes) {
    const top = bbox.top + lane.row * height;
    ctx.fillStyle = themed(lane === chosen?.lane ? "--accent" : "--faint")();
    if (lane.level === 0) ctx.fillText(laneName(lane), 0, top + height / 2, bbox.left - 6 * pixel);
    // A block inside a pixel that is already painted is skipped, unless it is the first lit one there.
    const paintedTo = { lit: 0, other: 0 };
    for (const block of lane.blocks) {
      if (block.start > max) break;
      const left = place(block.start);
      const right = place(block.end);
      const layer = isLit?.(block) ? "lit" : "other";
      if (block.end < min || right < paintedTo[layer]) continue;
      const width = Math.max(right - left, layer === "lit" ? 2 * pixel : pixel);
      paintedTo[layer] = left + width;
      drawBlock(block, top, left, width);
    }
  }
  if (chosen && chosen.end >= min && chosen.start <= max) {
    Object.assign(ctx, { strokeStyle: themed("--text")(), lineWidth: 2 * pixel });
    const left = place(chosen.start);
    ctx.strokeRect(left - pixel, bbox.top + chosen.lane.row * height, place(chosen.end) - left + 2 * pixel, height);
  }
  ctx.restore();
}
