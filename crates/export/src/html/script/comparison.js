// The page of `gputrace diff`: its verdict, the two runs side by side, a differential flame graph, and its tables.
import { byId, data, element, heading, listItems, note, paragraph, textTable } from "./dom.js";
import { flameGraph } from "./flame.js";
import { duration } from "./format.js";
import { stepBar, stepTime } from "./step-bar.js";
import { followTheme } from "./theme.js";

// A part of a step is listed if it takes this share of the step.
const LEAST_PART = 0.005;

/** A warning says that the runs may not be comparable, so it goes above the figures. */
function showLine(line) {
  if (line.startsWith("Warning: ")) byId("warnings").append(...listItems([line]));
  else byId("changes").append(note(line));
}

/** A block is one of those in the terminal's document.rs. */
function showBlock({ kind, content }) {
  const changes = byId("changes");
  if (kind === "verdict") byId("verdict").append(element("p", { class: "headline" }, content));
  else if (kind === "paragraph") byId("verdict").append(paragraph(content));
  else if (kind === "tables") changes.append(...content.map(textTable));
  else if (kind === "sourceTable") changes.append(textTable(content));
  else content.forEach(showLine);
}

function sideSection(title, side, fullTime) {
  if (!side) return element("div", {}, heading(title), note("A baseline or a table holds only the figures below."));
  const time = stepTime(side.stepParts);
  const parts = side.stepParts.filter((part) => part.time >= LEAST_PART * time);
  const step = time > 0 ? [paragraph(`A step takes ${duration(time)}.`), ...stepBar(parts, { fullTime })] : [paragraph("It has no steps.")];
  const findings = side.findings.length > 0 ? element("ol", {}, ...listItems(side.findings)) : note("It has no findings.");
  return element("div", {}, heading(title), ...step, findings);
}

function showDifferentialFlame({ boxes, isPerStep }) {
  const change = (box) => box.new - box.base;
  const signed = (box) => `${change(box) > 0 ? "+" : ""}${duration(change(box))}`;
  // Full colour stands for the largest change, or for a tenth of the run, so that noise between like runs stays pale.
  const fullChange = Math.max(boxes[0].base / 10, ...boxes.map((box) => Math.abs(change(box))));
  const style = {
    weight: (box) => box.base + box.new,
    colour: (box) => `color-mix(in srgb, ${change(box) > 0 ? "#f0604d" : "#4d94f0"} ${(100 * Math.abs(change(box))) / fullChange}%, #e6e9ee)`,
    label: (box) => `${box.label} (${signed(box)})`,
    title: (box) => `${box.label}\nBase: ${duration(box.base)}\nNew: ${duration(box.new)}\nChange: ${signed(box)}`,
  };
  const section = byId("flame");
  section.append(heading("Where the time changed"));
  const draw = flameGraph(section, boxes, style, (id) => (location.hash = `flame=${id}`));
  const followUrl = () => draw(Number(new URLSearchParams(location.hash.slice(1)).get("flame")));
  addEventListener("hashchange", followUrl);
  followUrl();
  const times = isPerStep ? "estimates of the GPU time and the idle time of one step" : "the GPU time of the whole run";
  section.append(
    note(
      `Red takes longer in the new run, and blue takes less. The figures are ${times}, in the first run of each side. ` +
        "A box's width is its time in both runs together. The tables below say which changes are beyond noise.",
    ),
  );
}

followTheme();
document.title = "gputrace diff";
const [baseSide, newSide] = data.sides;
if (baseSide || newSide) {
  const fullTime = Math.max(...data.sides.map((side) => stepTime(side?.stepParts ?? [])));
  byId("sides").append(sideSection("Base", baseSide, fullTime), sideSection("New", newSide, fullTime));
}
if (data.flame) showDifferentialFlame(data.flame);
if (data.blocks.length > 1) byId("changes").append(heading("Changes"));
data.blocks.forEach(showBlock);
