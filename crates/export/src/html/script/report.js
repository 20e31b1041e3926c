// Putting the report together.
import { typicalStep, unfinishedBlocks, workBlocks } from "./blocks.js";
import { showDetails } from "./details.js";
import { byId, data, heading, note } from "./dom.js";
import { flameGraph } from "./flame.js";
import { duration } from "./format.js";
import { showKernelSource } from "./kernel-source.js";
import { showMemory } from "./memory.js";
import { showContents, showOverview } from "./overview.js";
import { showRoofline } from "./roofline.js";
import { followLinks, markSelected, selectBlock } from "./selection.js";
import { onChange, state, stateInUrl, update } from "./state.js";
import { showSteps } from "./steps.js";
import { showTables } from "./tables.js";
import { followTheme, partColour } from "./theme.js";
import { showTimeline } from "./timeline.js";
import { showMainWork, showStretch, showWithMargins } from "./viewport.js";

// With no more blocks of GPU work than this, they can all be read at once, so the timeline does not open on one step.
const FEW_BLOCKS = 100;

function showFlameGraph(boxes) {
  const section = byId("flame");
  section.append(heading("Flame graph"));
  const colours = { line: "#f3dc8c", library: "#d5dae3", work: "#9cc2f2", idle: partColour("host-busy") };
  const style = {
    weight: ({ gpu, idle }) => gpu + idle,
    colour: ({ kind }) => colours[kind],
    label: ({ label, gpu, idle }) => `${label} (${duration(gpu + idle)})`,
    title: ({ label, gpu, idle }) => `${label}\nGPU time: ${duration(gpu)}\nGPU idle: ${duration(idle)}`,
    pick: ({ line = null, kernel = null }) => (line !== null ? `line:${line}` : kernel !== null ? `kernel:${kernel}` : null),
  };
  const draw = flameGraph(section, boxes, style, (id) => update({ flame: id || null }));
  draw(null);
  onChange(["flame"], () => {
    draw(state.flame);
    markSelected(section);
  });
  const idle = data.steps ? "the idle time of the steady steps" : "its idle time";
  section.append(note(`A box's width is the GPU time of the whole run, and ${idle}. Your lines are yellow. Click a box to zoom to it, and one above it to zoom out.`));
}

/** The timeline opens on work that never finished, or else on a typical step. */
function showFirstView() {
  const [unfinished] = unfinishedBlocks;
  if (unfinished) {
    showWithMargins(unfinished, 0.2);
    selectBlock(unfinished, null);
  } else if (typicalStep && workBlocks.length > FEW_BLOCKS) {
    showWithMargins(typicalStep);
  } else {
    showMainWork();
  }
}

function followUrl() {
  const { from, to, ...selection } = stateInUrl();
  update(selection);
  if (from !== null && to !== null) showStretch(from, to);
  else showFirstView();
}

followTheme();
followLinks();
showOverview(data.overview);
if (data.steps) showSteps(data.steps);
showTimeline();
if (data.flame) showFlameGraph(data.flame);
showTables();
showKernelSource(data.kernelSource);
if (data.memory) showMemory(data.memory);
if (data.roofline) showRoofline(data.roofline);
showContents();
showDetails();
followUrl();
addEventListener("hashchange", followUrl);
