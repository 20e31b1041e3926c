// The timeline and the plot of activity above it, which move together.
import { allBlocks, blockById, lanes, spaceBefore, steps, typicalStep } from "./blocks.js";
import { byId, data, note } from "./dom.js";
import { counted, duration, exactDuration, moment, percent, whole } from "./format.js";
import { followGestures } from "./gestures.js";
import { drawLanes, labelWidth, LANE_HEIGHT } from "./lanes.js";
import { axis, plot, timeAxis } from "./plot.js";
import { goToNext, matcher, picked, selectBlock, selectStep } from "./selection.js";
import { onChange, state, update } from "./state.js";
import { hue } from "./theme.js";
import { bringIntoView, pan, showMainWork, showStretch, wholeRun, zoom } from "./viewport.js";

// A block counts as under the pointer if it is this many pixels away at most.
const POINTER_REACH = 2;
const PLOT_PADDING = [8, 30, 0, 0];

function plotActivity(holder, { start, width, series }) {
  const times = series[0].percents.map((_, bin) => start + bin * width);
  const line = ({ name }, number) => ({
    label: name,
    stroke: hue(number),
    fill: series.length <= 2 ? hue(number).replace(")", " / 30%)") : undefined,
    paths: uPlot.paths.stepped({ align: 1 }),
    points: { show: false },
    value: (_plot, share) => (share === null ? "-" : percent(share)),
  });
  const options = {
    height: 70,
    padding: PLOT_PADDING,
    cursor: { y: false, drag: { x: false }, points: { show: false }, bind: { dblclick: () => null } },
    scales: { x: { time: false }, y: { range: [0, 100] } },
    axes: [
      axis({ size: 8, space: 110, values: () => [] }),
      axis({ size: labelWidth, splits: [0, 100], values: (_plot, shares) => shares.map((share) => `${share}% busy`) }),
    ],
    series: [{ label: "Time", value: (_plot, time) => (time === null ? "-" : moment(time)) }, ...series.map(line)],
  };
  return plot(holder, options, [[...times, times.at(-1) + width], ...series.map(({ percents }) => [...percents, 0])]);
}

function plotLanes(holder) {
  let isLit = null;
  onChange(["pick"], () => {
    const lit = new Set(allBlocks.filter(matcher()));
    isLit = picked().type ? (block) => lit.has(block) : null;
  });
  const options = {
    height: lanes.length * LANE_HEIGHT + 38,
    padding: PLOT_PADDING,
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false }, y: { range: [0, 1] } },
    axes: [timeAxis(), axis({ size: labelWidth, splits: () => [] })],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [(chart) => drawLanes(chart, isLit)] },
  };
  return plot(holder, options, [wholeRun, [0, 1]]);
}

/** The block under a pointer. Between a stream's blocks it is the GPU's idle gap there, or else that empty stretch. */
function blockUnder(chart, { clientX, clientY }) {
  const box = chart.over.getBoundingClientRect();
  const lane = lanes[Math.floor(((clientY - box.top) * lanes.length) / box.height)];
  const timeAt = (offset) => chart.posToVal(clientX - box.left + offset, "x");
  const time = timeAt(0);
  const covers = ({ start, end }) => start <= time && time <= end;
  const isNear = ({ start, end }) => start <= timeAt(POINTER_REACH) && end >= timeAt(-POINTER_REACH);
  const block = lane?.blocks.find(covers) ?? lane?.blocks.findLast(isNear);
  if (block || lane?.kind !== "work") return block;
  const idleLane = lanes.find(({ kind, process }) => kind === "gap" && process === lane.process);
  return idleLane?.blocks.find(covers) ?? spaceBefore(lane.blocks.find(({ start }) => start > time));
}

function readOut(block) {
  const when = `${exactDuration(block.end - block.start)} from ${moment(block.start)}`;
  if (block.kind === "space") return `${when}: nothing runs on this stream`;
  if (block.events > 1) return `${when}: ${whole(block.events)} that take ${duration(block.busy)}, of which the longest is ${block.name}`;
  return `${when}: ${block.kind === "gap" ? "the GPU is idle for " : ""}${block.name}`;
}

/** Moves the chosen block by some rows, or along its row. That highlights nothing else, and keeps the zoom. */
function moveChoice(rows, along) {
  const current = blockById(state.block);
  const lane = lanes[Math.max(0, Math.min(lanes.length - 1, (current?.lane.row ?? -1) + rows))];
  const time = Math.max(current?.start ?? 0, state.from);
  const inLane = lane === current?.lane ? lane.blocks[current.index + along] : undefined;
  const next = inLane ?? lane.blocks.find(({ end }) => end > time) ?? lane.blocks.at(-1);
  update({ pick: null, block: next.id });
  bringIntoView(next);
}

function slowestStep() {
  const length = ({ start, end }) => end - start;
  const steady = steps.filter(({ number }) => number > data.steps.warmUp);
  return steady.reduce((slowest, step) => (length(step) > length(slowest) ? step : slowest), typicalStep);
}

function followKeys(holder) {
  const actions = {
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: () => showStretch(...wholeRun),
    g: showMainWork,
    n: () => goToNext(1),
    p: () => goToNext(-1),
    ArrowLeft: () => pan(-0.25),
    ArrowRight: () => pan(0.25),
    ArrowUp: () => moveChoice(-1, 0),
    ArrowDown: () => moveChoice(1, 0),
    ",": () => moveChoice(0, -1),
    ".": () => moveChoice(0, 1),
    Enter: () => blockById(state.block) && selectBlock(blockById(state.block)),
    ...(typicalStep && { t: () => selectStep(typicalStep), s: () => selectStep(slowestStep()) }),
  };
  for (const each of document.querySelectorAll("#timeline [data-key]")) {
    each.onclick = actions[each.dataset.key];
    each.hidden = !each.onclick;
  }
  holder.onkeydown = (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  };
}

function limitsInWords({ timeline: { resolution, detailedSteps, leftOut }, busy }) {
  const stepInWords = ({ number, isCut }) => `${isCut ? "the start of " : ""}step ${whole(number)}`;
  const exceptions = detailedSteps.length > 0 ? `, except in ${new Intl.ListFormat("en").format(detailedSteps.map(stepInWords))}` : "";
  const sentences = [
    busy.series.length > 0 && `Activity is the mean over each ${duration(busy.width)}.`,
    busy.hasLeftSomeOut && "It shows only the first GPUs.",
    resolution > 0 &&
      `The timeline is aggregated: events that start within ${duration(resolution)} are one block${exceptions}. ` +
        "Such a block is named and highlighted after its longest event. For more detail, use report --from and --to, or -f pftrace.",
    leftOut > 0 && `The timeline has no rows for ${counted(leftOut, "more event")}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

export function showTimeline() {
  if (lanes.length === 0) return byId("timeline").remove();
  const holder = byId("plots");
  const charts = data.busy.series.length > 0 ? [plotActivity(holder, data.busy)] : [];
  const laneChart = plotLanes(holder);
  charts.push(laneChart);

  const pointAt = (block) => (byId("pointed").textContent = block ? readOut(block) : "");
  const selectUnder = (event) => {
    const block = blockUnder(laneChart, event);
    if (block) selectBlock(block);
    else update({ pick: null, block: null });
  };
  for (const chart of charts) followGestures(chart.over, selectUnder);
  laneChart.over.onmousemove = (event) => pointAt(blockUnder(laneChart, event));
  followKeys(holder);
  onChange(["from", "to"], () => {
    for (const chart of charts) chart.setScale("x", { min: state.from, max: state.to });
    byId("span").textContent = `Showing ${exactDuration(state.to - state.from)} from ${moment(state.from)}`;
  });
  onChange(["pick", "block"], () => {
    laneChart.redraw(false);
    pointAt(blockById(state.block));
  });
  byId("timeline").append(note(limitsInWords(data)));
}
