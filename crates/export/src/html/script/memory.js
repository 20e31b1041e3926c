// The GPU memory in use over the run.
import { byId, element, heading, note } from "./dom.js";
import { bytes, moment } from "./format.js";
import { axis, plot, timeAxis } from "./plot.js";
import { hue } from "./theme.js";
import { wholeRun } from "./viewport.js";

export function showMemory(changes) {
  const holder = element("div");
  byId("memory").append(heading("GPU memory"), holder);
  const [lastTime, lastBytes] = changes.at(-1);
  const points = [[0, 0], ...changes, [Math.max(lastTime, wholeRun[1]), lastBytes]];
  const powersOfTwo = Array.from({ length: 50 }, (_, power) => 2 ** power);
  const options = {
    height: 170,
    padding: [8, 30, 0, 0],
    scales: { x: { time: false } },
    axes: [timeAxis(), axis({ size: 80, incrs: powersOfTwo, values: (_plot, counts) => counts.map(bytes) })],
    series: [
      { label: "Time", value: (_plot, time) => (time === null ? "-" : moment(time)) },
      {
        label: "Allocated",
        stroke: hue(0),
        fill: hue(0).replace(")", " / 30%)"),
        paths: uPlot.paths.stepped({ align: 1 }),
        points: { show: false },
        value: (_plot, count) => (count === null ? "-" : bytes(count)),
      },
    ],
  };
  plot(holder, options, [points.map(([time]) => time), points.map(([, count]) => count)]);
  byId("memory").append(note("This is what was allocated on all GPUs. For a framework, that is its pool and not its tensors."));
}
