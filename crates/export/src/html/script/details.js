// The panel that says what is selected.
import { allBlocks, blockById, framesOf, laneName, lineOf, rangesOf, stepAt, stepNumbered, workBlocks, workOfRange } from "./blocks.js";
import { button, byId, data, element, heading, note, paragraph, tableRow } from "./dom.js";
import { counted, duration, exactDuration, moment, percent, whole } from "./format.js";
import { goToNext, kernelWithLine, link, markSelected, matcher, occurrences, picked, scrollToTimeline, selectBlock } from "./selection.js";
import { onChange, state, update } from "./state.js";
import { bringIntoView } from "./viewport.js";

const MOST_LISTED = 30;

const subheading = (text) => element("h3", {}, text);
const lineLink = (line) => link("line", line, data.lines[line].label, "code");
const kernelLink = ({ kernel, name }) => link("kernel", kernel, name, "code");

/** Adds blocks up by a key, and lists the sums with the most time first. `label` shows the first block of each. */
function tally(title, blocks, keyOf, label) {
  const sums = new Map();
  for (const block of blocks) {
    const sum = sums.get(keyOf(block)) ?? { block, count: 0, time: 0 };
    sums.set(keyOf(block), { ...sum, count: sum.count + 1, time: sum.time + block.busy });
  }
  const sorted = [...sums.values()].sort((one, other) => other.time - one.time);
  const rows = sorted.slice(0, MOST_LISTED).map(({ block, count, time }) => tableRow([duration(time), `${whole(count)} ×`, label(block)]));
  const rest = sorted.length > MOST_LISTED && note(`and ${whole(sorted.length - MOST_LISTED)} more`);
  return rows.length > 0 ? [subheading(title), element("table", {}, ...rows), rest] : [];
}

/** Lists the GPU work of a stretch, unless that has joined blocks. Those do not say what is in them, so a list would mislead. */
function kernelsIn(work, { start, end }) {
  if (workBlocks.some((block) => block.events > 1 && block.end > start && block.start < end)) {
    const command = `gputrace report PATH -f html -d detail --from ${Math.floor(start / 1e3)}us --to ${Math.ceil(end / 1e3)}us`;
    return [note("The page has no room for single kernels here. This makes a page of this stretch:"), element("code", {}, command)];
  }
  return work.length > 0 ? tally("GPU work", work, (block) => block.name, kernelLink) : [note("It has no GPU work.")];
}

function stackOf(block) {
  const line = lineOf(block);
  const frames = framesOf(block.site).map((frame) => element("li", {}, link("line", frame.line, frame.text, "code")));
  return [
    line !== null && paragraph("Line: ", lineLink(line)),
    ...(frames.length > 0 ? [subheading("Stack, from the innermost frame out"), element("ol", { id: "stack" }, ...frames)] : []),
  ];
}

function rangePathOf({ path }) {
  const ranges = rangesOf(path).flatMap(({ id, name }) => [" > ", link("range", id, name, "code")]);
  return ranges.length > 0 && paragraph("Ranges: ", ...ranges.slice(1));
}

function callOf(work) {
  const { name, start, end } = work.call;
  const block = allBlocks.find((other) => other.kind === "call" && other.start === start && other.lane.process === work.lane.process);
  const label = block?.events === 1 ? button(name, () => selectBlock(block)) : (name ?? "it was made");
  const delay = work.isUnfinished ? "" : ` The work began ${exactDuration(work.start - start)} after the call did.`;
  return paragraph("Call: ", label, ` at ${moment(start)}, which took ${exactDuration(end - start)}.${delay}`);
}

function causeOfSpace({ lane, start, end, previous, next }) {
  const isBeside = (work) => work.lane.process === lane.process && work.start < end && work.end > start;
  const beside = workBlocks.filter(isBeside);
  let busyUntil = start;
  let busy = 0;
  for (const work of beside) {
    busy += Math.max(0, Math.min(work.end, end) - Math.max(work.start, busyUntil));
    busyUntil = Math.max(busyUntil, work.end);
  }
  const isExact = beside.every(({ events }) => events === 1);
  const otherWork = busy > 0 ? ` Other streams had work for ${isExact ? "" : "at most "}${duration(busy)} of it.` : "";
  const wasQueued = next.call && (next.call.end <= start || next.call.start === previous.call?.start);
  if (wasQueued) return `Cause: the stream's next work had been issued, and had yet to start.${otherWork}`;
  if (next.call) return `The call for the stream's next work returned ${exactDuration(next.call.end - start)} after the gap began.${otherWork}`;
  return `The page does not have its cause.${otherWork}`;
}

function describeBlock(block) {
  const step = stepAt(block.start);
  const inStep = step ? [", in ", link("step", step.number, `step ${whole(step.number)}`)] : [];
  const length = block.isUnfinished ? "It never finished. It is drawn to the end of the run" : exactDuration(block.end - block.start);
  const when = paragraph(`${length} from ${moment(block.start)}, in the row “${laneName(block.lane)}”`, ...inStep, ".");
  if (block.kind === "space") return { title: "A gap in a stream", parts: [when, paragraph(causeOfSpace(block))] };
  if (block.events > 1) {
    const what = paragraph(`They take ${duration(block.busy)} together. The longest is `, kernelLink(block), ".");
    return { title: `${whole(block.events)} joined blocks`, parts: [when, what, ...stackOf(block)] };
  }
  if (block.kind === "step") return describeStep(block.step);
  if (block.kind === "gap") return { title: "The GPU is idle", parts: [when, paragraph(`Cause: ${block.name}.`), ...stackOf(block)] };
  if (block.kind === "range") return { title: block.name, parts: [when, rangePathOf(block), ...kernelsIn(workOfRange(block), block)] };
  const wholeName = data.kernels[block.kernel]?.whole;
  const nameInFull = wholeName && wholeName !== block.name && element("p", { class: "code note" }, wholeName);
  return { title: block.name, parts: [when, block.call && callOf(block), rangePathOf(block), ...stackOf(block), nameInFull] };
}

function describeStep(number) {
  const step = stepNumbered(number);
  const phase = number <= data.steps.warmUp ? "warm-up" : "steady";
  const length = step.end - step.start;
  const busy = step.busy === undefined ? "" : ` The GPU was busy for ${exactDuration(step.busy)}, with ${counted(step.kernels, "kernel")}.`;
  const isOwn = (block) => block.lane.process === data.steps.process;
  const inStep = allBlocks.filter(matcher({ type: "step", id: number })).filter(isOwn);
  const gaps = inStep.filter(({ kind, events }) => kind === "gap" && events === 1);
  const gapLabel = (gap) => element("span", {}, `${gap.name} `, lineOf(gap) !== null && lineLink(lineOf(gap)));
  const unlistedIdle = step.busy === undefined ? null : length - step.busy - gaps.reduce((sum, gap) => sum + gap.busy, 0);
  const otherGaps = "in gaps between work that was already queued, or in gaps that the page does not show singly.";
  const parts = [
    paragraph(`${exactDuration(length)} from ${moment(step.start)}, against a median of ${exactDuration(data.steps.median)}.${busy}`),
    ...tally("Gaps, each under its main cause", gaps, (gap) => `${gap.cause} ${lineOf(gap)}`, gapLabel),
    unlistedIdle === null && note(`More idle time may be ${otherGaps}`),
    unlistedIdle > 0 && note(`${duration(unlistedIdle)} of idle time is ${otherGaps}`),
    ...kernelsIn(inStep.filter(({ kind }) => kind === "work"), step),
  ];
  return { title: `Step ${whole(number)} (${phase})`, parts };
}

const singleWork = () => workBlocks.filter(matcher()).filter(({ events }) => events === 1);
const amongShown = () => (data.timeline.resolution > 0 ? ", where the timeline has single blocks" : "");

function describeKernel(id) {
  const { kernels, graphs, copies } = data.tables;
  const rows = [kernels, graphs, copies].flatMap((table) => table?.rows ?? []).filter((row) => row.kernel === id);
  const totals = (row) => paragraph(`${counted(row.calls, "call")}${row.grouping}, ${duration(row.total)} in all (${percent(row.share ?? 0)}).`);
  const withLine = singleWork().filter((block) => lineOf(block) !== null);
  const parts = [
    ...rows.map(totals),
    element("p", { class: "code note" }, data.kernels[id].whole),
    ...tally(`Launched from${amongShown()}`, withLine, lineOf, (block) => lineLink(lineOf(block))),
  ];
  return { title: data.kernels[id].short, parts };
}

function describeLine(id) {
  const row = data.tables.lines.rows.find(({ line }) => line === id);
  const kernel = kernelWithLine(id);
  const parts = [
    element("p", { class: "code note" }, data.lines[id].place),
    row && paragraph(`The line itself launched ${counted(row.kernels, "kernel")}, and left the GPU idle for ${duration(row.idle)} in the whole run.`),
    ...(kernel === undefined
      ? tally(`GPU work under it${amongShown()}`, singleWork(), (block) => block.name, kernelLink)
      : [paragraph("It lies in ", kernelLink({ kernel, name: data.kernels[kernel].short }), ".")]),
  ];
  return { title: data.lines[id].label, parts };
}

function describeRange(id) {
  const title = data.tables.ranges.rows.find(({ range }) => range === id)?.name ?? rangesOf(id).at(-1).name;
  return { title, parts: tally(`GPU work in it${amongShown()}`, singleWork(), (block) => block.name, kernelLink) };
}

function describeSelection() {
  const block = blockById(state.block);
  if (block) return describeBlock(block);
  const { type, id } = picked();
  return { kernel: describeKernel, line: describeLine, range: describeRange, step: describeStep }[type]?.(id);
}

function positionInWords() {
  const { type } = picked();
  if (!type || type === "step") return "";
  const blocks = occurrences();
  if (blocks.length === 0) return "It has no block of its own on the timeline.";
  const index = blocks.indexOf(blockById(state.block));
  return `${index >= 0 ? `${whole(index + 1)} of ` : ""}${whole(blocks.length)} on the timeline`;
}

function showOnTimeline() {
  const block = blockById(state.block);
  if (block) bringIntoView(block);
  else if (picked().type !== "step") goToNext(1);
  scrollToTimeline();
}

export function showDetails() {
  const panel = byId("details");
  const title = heading("");
  const position = element("output", { id: "position" });
  const content = element("div");
  const clear = () => update({ pick: null, block: null });
  const go = (direction) => () => {
    goToNext(direction);
    scrollToTimeline();
  };
  const moves = [button("Previous", go(-1)), button("Next", go(1)), button("Show on the timeline", showOnTimeline)];
  panel.append(element("div", { class: "bar" }, title, ...moves, button("Clear", clear), position), content);
  addEventListener("keydown", ({ key }) => key === "Escape" && clear());
  onChange(["pick", "block"], () => {
    const description = describeSelection();
    panel.hidden = !description;
    title.textContent = description?.title ?? "";
    position.textContent = positionInWords();
    const isOnTimeline = state.block !== null || picked().type === "step" || occurrences().length > 0;
    for (const move of moves) move.hidden = !isOnTimeline;
    content.replaceChildren(...(description?.parts ?? []).filter(Boolean));
    panel.scrollTop = 0;
    markSelected(panel);
  });
}
