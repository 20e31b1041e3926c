// The timeline's lanes and blocks, unpacked from what timeline_data.rs wrote. Times count from the run's start.
import { data } from "./dom.js";

const { names, paths, stacks } = data.timeline;
const OTHER_NAMES = "(other names)";

/** What a block is called, and the number of its kernel or the id of its cause, if it has one. */
function identify(kind, number) {
  const name = names[number] ?? OTHER_NAMES;
  if (kind === "step") return { name: `Step ${number}`, step: number };
  if (typeof name === "number") return { name: data.kernels[name].short, kernel: name };
  if (kind !== "gap") return { name };
  const [cause, description] = name.split(": ");
  return { name: description ?? name, cause };
}

function unpackLane(packed, row) {
  const lane = { ...packed, row };
  let start = 0;
  lane.blocks = packed.blocks.map(([sincePrevious, length, name, site, path, events, ...rest], index) => {
    start += sincePrevious;
    const block = { id: `${row}.${index}`, lane, index, kind: lane.kind, start, end: start + length, site, path, events };
    Object.assign(block, identify(lane.kind, name), { colour: name, busy: events > 1 ? rest[0] : length });
    if (events === 1 && rest.length > 0) {
      const [callName, lead, callLength] = rest;
      block.call = { name: names[callName], start: start - lead, end: start - lead + callLength };
    }
    return block;
  });
  return lane;
}

export const lanes = data.timeline.lanes.map(unpackLane);
export const allBlocks = lanes.flatMap((lane) => lane.blocks).sort((one, other) => one.start - other.start);
export const workBlocks = allBlocks.filter((block) => block.kind === "work");

/** The work that hung or faulted. */
export const unfinishedBlocks = data.timeline.unfinishedLanes.map((row) => lanes[row].blocks.at(-1));
for (const block of unfinishedBlocks) block.isUnfinished = true;

export const laneName = ({ owner, name }) => (owner ? `${owner}: ${name}` : name);

/** The empty stretch of a stream before one of its blocks. It can be selected as a block can. */
export function spaceBefore(next) {
  const previous = next?.lane.blocks[next.index - 1];
  if (!previous) return undefined;
  const { lane, index } = next;
  return { id: `${next.id}.space`, kind: "space", lane, index, start: previous.end, end: next.start, events: 1, previous, next };
}

export function blockById(id) {
  const [row, index, isSpace] = (id ?? "").split(".");
  const block = lanes[Number(row)]?.blocks[Number(index)];
  return isSpace ? spaceBefore(block) : block;
}

/** The user's line behind a block, or null. */
export const lineOf = ({ site }) => stacks.sites[site - 1]?.[1] ?? null;

/** A site's frames from the innermost out. Each has its text, and its line if it is the user's. */
export function framesOf(site) {
  const frames = [];
  for (let node = stacks.sites[site - 1]?.[0]; node; node = stacks.nodes[node - 1][0]) {
    const [text, line] = stacks.frames[stacks.nodes[node - 1][1] - 1];
    frames.push({ text, line });
  }
  return frames;
}

/** The numbers of the sites whose stacks pass through a line. */
export function sitesWithLine(line) {
  const sites = stacks.sites.map((_, index) => index + 1);
  return new Set(sites.filter((site) => lineOf({ site }) === line || framesOf(site).some((frame) => frame.line === line)));
}

/** A path of ranges from the outermost in. Each has its id and its name. */
export function rangesOf(path) {
  const ranges = [];
  for (let id = path; paths[id]; id = paths[id][0]) ranges.unshift({ id, name: paths[id][1] });
  return ranges;
}

export function isInRange(path, range) {
  while (path !== range && paths[path]) path = paths[path][0];
  return path === range;
}

/** The GPU work that was launched inside one occurrence of a range. */
export function workOfRange({ lane, start, end, path }) {
  const wasLaunchedIn = ({ call }) => call !== undefined && call.start >= start && call.start <= end;
  return workBlocks.filter((work) => work.lane.process === lane.process && wasLaunchedIn(work) && isInRange(work.path, path));
}

function knownSteps() {
  const steps = new Map();
  for (const block of lanes.find((lane) => lane.kind === "step")?.blocks ?? []) {
    if (block.events === 1) steps.set(block.step, { number: block.step, start: block.start, end: block.end });
  }
  for (const [number, start, length, busy, kernels] of data.steps?.bars ?? []) {
    steps.set(number, { number, start, end: start + length, busy, kernels });
  }
  return [...steps.values()].sort((one, other) => one.number - other.number);
}

/** The steps that the chart or the timeline shows by themselves. A long run has more. */
export const steps = knownSteps();
export const stepNumbered = (number) => steps.find((step) => step.number === number);
export const stepAt = (time) => steps.find(({ start, end }) => start <= time && time < end);
export const typicalStep = stepNumbered(data.timeline.detailedSteps[0]?.number);
