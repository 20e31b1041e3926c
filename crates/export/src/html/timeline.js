// The plots of activity and of the timeline, which zoom together. Times are nanoseconds from the start.
/* global axis, byId, duration, hue, note, percent, plot, themed, uPlot, whole */
/* exported showTimeline */

const LANE_HEIGHT = 20;
const LABEL_WIDTH = 150;

// A block is five numbers, of which the first counts from the block before.
function unpacked(numbers) {
  const blocks = [];
  for (let at = 0, start = 0; at < numbers.length; at += 5) {
    const [since, length, name, events, busy] = numbers.slice(at, at + 5);
    start += since;
    blocks.push({ start, end: start + length, name, events, busy: events === 1 ? length : busy });
  }
  return blocks;
}

function timeLabels(_plot, times, _axis, _space, step) {
  const [size, unit] = times.at(-1) >= 1e9 ? [1e9, "s"] : times.at(-1) >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step)) + (String(step).startsWith("25") ? 1 : 0));
  return times.map((time) => `${(time / size).toFixed(decimals)} ${unit}`);
}

function drawLanes(on, lanes, names, chosen) {
  const { ctx, bbox } = on;
  const [pixel, { min, max }] = [uPlot.pxRatio, on.scales.x];
  const [place, height] = [(time) => bbox.left + (bbox.width * (time - min)) / (max - min), bbox.height / lanes.length];
  ctx.save();
  Object.assign(ctx, { font: `${11 * pixel}px system-ui, sans-serif`, textBaseline: "middle", textAlign: "left" });
  lanes.forEach((lane, row) => {
    const top = bbox.top + row * height;
    ctx.fillStyle = themed(row === chosen.row ? "--accent" : "--faint")();
    ctx.fillText(lane.name || (row === chosen.row ? "…" : ""), 0, top + height / 2, (LABEL_WIDTH - 8) * pixel);
    let paintedTo = 0;
    for (const block of lane.blocks) {
      if (block.start > max) break;
      const [left, right] = [place(Math.max(block.start, min)), place(Math.min(block.end, max))];
      if (block.end < min || (right - left < pixel && right < paintedTo && block !== chosen.block)) continue;
      const width = Math.max(right - left, pixel);
      paintedTo = left + width;
      ctx.globalAlpha = Math.min(1, 0.35 + block.busy / Math.max(1, block.end - block.start));
      ctx.fillStyle = block === chosen.block ? themed("--text")() : hue(block.name);
      ctx.fillRect(left, top + pixel, width, height - 2 * pixel);
      ctx.globalAlpha = 1;
      const letters = Math.floor(width / (6.5 * pixel)) - 1;
      if (letters > 2) {
        ctx.fillStyle = block === chosen.block ? themed("--page")() : "#000";
        const name = names[block.name].replace(/^void |\w+::(?=.*[<(])/g, "");
        ctx.fillText(name.slice(0, letters), left + 3 * pixel, top + height / 2, width - 4 * pixel);
      }
    }
  });
  ctx.restore();
}

function describeBlock({ start, end, name, events, busy }, names) {
  const when = `${duration(end - start)} at ${(start / 1e6).toFixed(3)} ms`;
  if (events === 1) return `${when}: ${names[name]}`;
  return `${when}: ${whole(events)} events that take ${duration(busy)}, of which the longest is ${names[name]}`;
}

// Without the few early and late blocks of start-up and shutdown, which can be seconds apart.
function mainStretch(lanes, [first, last]) {
  const blocks = lanes.flatMap((lane) => lane.blocks).sort((a, b) => a.start - b.start);
  const few = blocks.reduce((sum, { events }) => sum + events, 0) / 20;
  const pastFew = (seen) => (block) => (seen += block.events) > few;
  const [from, to] = [blocks.find(pastFew(0)).start, blocks.findLast(pastFew(0)).end];
  return [Math.max(first, from - (to - from) / 8), Math.min(last, to + (to - from) / 8)];
}

function plotBusy(holder, { start, width, series }, options) {
  const times = series[0].percents.map((_, bin) => start + bin * width);
  const line = ({ name }, number) => ({
    label: name,
    stroke: hue(number),
    fill: series.length <= 2 ? hue(number).replace(")", " / 30%)") : undefined,
    paths: uPlot.paths.stepped({ align: 1 }),
    points: { show: false },
    value: (_plot, share) => (share === null ? "-" : percent(share)),
  });
  const shares = (_plot, values) => values.map((share) => `${share}% busy`);
  const own = {
    height: 120,
    scales: { x: { time: false }, y: { range: [0, 100] } },
    axes: [axis({ size: 8, space: 110, values: () => [] }), axis({ size: LABEL_WIDTH, values: shares })],
    series: [{ label: "Time", value: (_plot, time) => (time === null ? "-" : duration(time)) }, ...series.map(line)],
  };
  const values = series.map(({ percents }) => [...percents, 0]);
  return plot(holder, { ...options, ...own }, [[...times, times.at(-1) + width], ...values]);
}

function showTimeline({ timeline, busy }) {
  const [section, holder, { names }] = [byId("timeline"), byId("plots"), timeline];
  const lanes = timeline.lanes.map(({ name, blocks }) => ({ name, blocks: unpacked(blocks) }));
  if (lanes.length === 0) return section.remove();
  const extent = (some) => [
    Math.min(...some.map(({ blocks }) => blocks[0].start)),
    some.flatMap(({ blocks }) => blocks).reduce((last, { end }) => Math.max(last, end), 0),
  ];
  const [everything, onGpu] = [extent(lanes), lanes.filter(({ name }) => name.startsWith("GPU"))];
  const chosen = { row: -1, block: null };
  const shown = [];
  let view = everything;

  const show = (from, to) => {
    const length = Math.max(100, Math.min(to - from, everything[1] - everything[0]));
    const min = Math.max(everything[0], Math.min(from, everything[1] - length));
    view = [min, min + length];
    for (const each of shown) each.setScale("x", { min, max: view[1] });
    byId("span").textContent = `Showing ${duration(length)} from ${duration(min)}`;
  };
  const zoom = (factor, around = (view[0] + view[1]) / 2) => show(...view.map((end) => around + (end - around) * factor));
  const move = (share) => show(...view.map((end) => end + share * (view[1] - view[0])));
  const point = (block) => (byId("pointed").textContent = block ? describeBlock(block, names) : "");
  const step = (rows, along) => {
    chosen.row = Math.max(0, Math.min(lanes.length - 1, chosen.row + rows));
    const { blocks } = lanes[chosen.row];
    const at = blocks.indexOf(chosen.block);
    chosen.block = at < 0 ? (blocks.find(({ end }) => end >= view[0]) ?? blocks.at(-1)) : (blocks[at + along] ?? chosen.block);
    if (chosen.block.end < view[0] || chosen.block.start > view[1]) move((chosen.block.start - view[0]) / (view[1] - view[0]) - 0.5);
    point(chosen.block);
    shown.at(-1).redraw(false);
  };
  const actions = {
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: () => show(...everything),
    g: () => show(...(onGpu.length > 0 ? mainStretch(onGpu, extent(onGpu)) : everything)),
    ArrowLeft: () => move(-0.25),
    ArrowRight: () => move(0.25),
    ArrowUp: () => step(-1, 0),
    ArrowDown: () => step(1, 0),
    ",": () => step(0, -1),
    ".": () => step(0, 1),
  };
  for (const button of section.querySelectorAll("[data-key]")) button.onclick = actions[button.dataset.key];
  holder.onkeydown = (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  };

  const zoomToSelection = (on) => {
    const { left, width } = on.select;
    if (width > 2) show(on.posToVal(left, "x"), on.posToVal(left + width, "x"));
    on.setSelect({ left: 0, width: 0 }, false);
  };
  const pointAtCursor = (on) => {
    const [from, to] = [-2, 2].map((offset) => on.posToVal(on.cursor.left + offset, "x"));
    const lane = lanes[Math.floor((on.cursor.top * lanes.length) / on.over.clientHeight)];
    if (lane) point(lane.blocks.findLast(({ start, end }) => start <= to && end >= from));
  };
  const cursor = { y: false, drag: { setScale: false }, points: { show: false }, bind: { dblclick: () => actions[0] } };
  const shared = { cursor, padding: [8, 30, 0, 0], hooks: { setSelect: [zoomToSelection] } };
  if (busy.series.length > 0) shown.push(plotBusy(holder, busy, shared));
  const own = {
    height: lanes.length * LANE_HEIGHT + 38,
    legend: { show: false },
    scales: { x: { time: false }, y: { range: [0, 1] } },
    axes: [axis({ size: 30, space: 110, values: timeLabels }), axis({ size: LABEL_WIDTH, splits: () => [] })],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { ...shared.hooks, draw: [(on) => drawLanes(on, lanes, names, chosen)], setCursor: [pointAtCursor] },
  };
  shown.push(plot(holder, { ...shared, ...own }, [everything, [0, 1]]));
  for (const each of shown) {
    each.over.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      zoom(event.deltaY < 0 ? 0.8 : 1.25, each.posToVal(each.cursor.left, "x"));
    };
  }
  actions.g();

  const notes = [
    busy.series.length > 0 && `Activity is the mean over each ${duration(busy.width)}.`,
    busy.hasLeftSomeOut && "It shows only the first GPUs.",
    timeline.resolution > 0 &&
      `The timeline is aggregated: events that start within ${duration(timeline.resolution)} are one block. ` +
        "For more detail, use report --from and --to, or -f pftrace.",
    timeline.leftOut > 0 && `${whole(timeline.leftOut)} events on further rows are left out.`,
  ];
  section.append(note(notes.filter(Boolean).join(" ")));
}
