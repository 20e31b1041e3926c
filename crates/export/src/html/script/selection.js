// Selecting a kernel, a line, a range or a step, and going from one of its blocks to the next.
import { allBlocks, blockById, isInRange, lineOf, sitesWithLine, stepAt, stepNumbered, steps, workOfRange } from "./blocks.js";
import { byId, data, element } from "./dom.js";
import { onChange, state, update } from "./state.js";
import { bringIntoView, showWithMargins } from "./viewport.js";

/** Something to click that selects the thing with this `type` and `id`. With a null `id` it is plain text. */
export function link(type, id, text, className = "") {
  if (id === null || id === undefined) return element("span", { class: className }, text);
  return element("button", { type: "button", class: `link ${className}`, "data-pick": `${type}:${id}` }, text);
}

/** The type and the id of the selection. The type is undefined if nothing is selected, or the URL names something unknown. */
export function picked(pick = state.pick) {
  const [type, text] = (pick ?? "").split(":");
  const id = Number(text);
  const exists = {
    kernel: data.kernels[id],
    line: data.lines[id],
    range: data.timeline.paths[id] ?? data.tables.ranges.rows.find((row) => row.range === id),
    step: stepNumbered(id),
  };
  return Object.hasOwn(exists, type) && exists[type] ? { type, id } : {};
}

/** The kernel that a line lies inside, if it is a line of GPU code. */
export function kernelWithLine(line) {
  const hasLine = ({ rows }) => rows.some((row) => row.line === line);
  return data.kernelSource.rows.find(({ files }) => files.some(hasLine))?.kernel;
}

/** A test for the blocks that belong to the selection. */
export function matcher({ type, id } = picked()) {
  if (type === "kernel") return (block) => block.kernel === id;
  if (type === "range") return (block) => isInRange(block.path, id);
  if (type === "step") {
    const { start, end } = stepNumbered(id);
    return (block) => block.start >= start && block.start < end;
  }
  if (type !== "line") return () => false;
  const sites = sitesWithLine(id);
  const kernel = kernelWithLine(id);
  return (block) => sites.has(block.site) || (kernel !== undefined && block.kernel === kernel);
}

/** The blocks that next and previous go through, in the order of time. */
export function occurrences(selection = picked()) {
  const matches = allBlocks.filter(matcher(selection));
  const isMain =
    selection.type === "range"
      ? (block) => block.kind === "range" && block.path === selection.id
      : (block) => block.kind === "work" || block.kind === "gap";
  return matches.some(isMain) ? matches.filter(isMain) : matches;
}

/** What selecting a block also selects everywhere else. */
function pickOf(block) {
  const line = lineOf(block);
  if (block.kernel !== undefined) return `kernel:${block.kernel}`;
  if (block.kind === "range") return block.path === 0 ? null : `range:${block.path}`;
  if (block.kind === "step") return `step:${block.step}`;
  return line === null ? null : `line:${line}`;
}

/** A range's kernels may run after it has ended, so the view takes them in too. */
function showRange(range) {
  const end = workOfRange(range).reduce((latest, work) => Math.max(latest, work.end), range.end);
  showWithMargins({ start: range.start, end });
}

function showBlock(block) {
  if (block.kind === "range") showRange(block);
  else if (block.kind === "step") showWithMargins(block);
  else bringIntoView(block);
}

export function selectBlock(block, pick = pickOf(block)) {
  update({ pick, block: block.id });
  showBlock(block);
}

export function selectStep(step) {
  update({ pick: `step:${step.number}`, block: null });
  showWithMargins(step);
}

/** Goes to the next match if `direction` is 1, and to the previous if it is -1. With none selected yet, it starts from the view. */
export function goToNext(direction) {
  const { type, id } = picked();
  if (type === "step") return selectStep(steps[steps.indexOf(stepNumbered(id)) + direction] ?? stepNumbered(id));
  const current = blockById(state.block);
  const blocks = type ? occurrences() : (current?.lane.blocks ?? []);
  const index = blocks.indexOf(current);
  const time = current?.start ?? state.from;
  const nearest = direction > 0 ? blocks.find(({ start }) => start >= time) : blocks.findLast(({ start }) => start < time);
  const next = index >= 0 ? blocks[index + direction] : (nearest ?? blocks.at(direction > 0 ? -1 : 0));
  if (next) selectBlock(next, state.pick);
}

function select(pick) {
  const { type, id } = picked(pick);
  if (type === "step") return selectStep(stepNumbered(id));
  // A range that is picked from a block's own path is the occurrence around that block.
  const time = blockById(state.block)?.call?.start ?? state.from;
  const ranges = type === "range" ? occurrences({ type, id }).filter((block) => block.kind === "range") : [];
  const range = ranges.find(({ end }) => end >= time) ?? ranges.at(-1);
  if (range) selectBlock(range, pick);
  else update({ pick, block: null });
}

export const scrollToTimeline = () => byId("timeline")?.scrollIntoView();

/** Selects the block of a finding's example, and shows the step around it. */
function showExample({ kind, start, end }, pick) {
  // The example's call may not have been traced, and the GPU may have had work while the host was busy.
  const isExample = (block) => (kind === "gap" ? block.start < end && block.end > start : block.start === start);
  const [block] = allBlocks.filter((block) => block.kind === kind && isExample(block)).sort((one, other) => other.busy - one.busy);
  const shown = block ?? { start, end };
  const step = stepAt(shown.start);
  // A step of thousands of launches would hide a short example.
  const isLostInStep = !step || shown.end - shown.start < (step.end - step.start) / 200;
  if (isLostInStep) showWithMargins(shown, kind === "gap" ? 0.5 : 20);
  else showWithMargins(step);
  if (block) selectBlock(block, pick ?? undefined);
  scrollToTimeline();
}

/** A finding about the host has an example on the timeline. One about a kernel has its source, or else its row in a table. */
export function showEvidence({ id, line, kernel, example }) {
  const linePick = line === null ? null : `line:${line}`;
  const kernelPick = kernel === null ? null : `kernel:${kernel}`;
  const pick = linePick ?? kernelPick;
  update({ pick, block: null });
  if (example) return showExample(example, pick);
  if (id === "exposed-communication") return byId("ranks").scrollIntoView();
  const linkIn = (selector, wanted) => document.querySelector(`${selector} [data-pick="${wanted}"]`);
  const target = linkIn("#source", linePick) ?? linkIn("#source", kernelPick) ?? linkIn("#roofline", kernelPick) ?? linkIn(".scroll", kernelPick);
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView({ block: "center" });
}

/** Marks the links to the selection. A part of the page that makes new links calls this again. */
export function markSelected(root = document) {
  for (const each of root.querySelectorAll("[data-pick]")) each.classList.toggle("selected", each.dataset.pick === state.pick);
}

export function followLinks() {
  onChange(["pick"], markSelected);
  document.addEventListener("click", ({ target }) => {
    const pick = target.closest("[data-pick]")?.dataset.pick;
    if (pick) select(pick);
  });
}
