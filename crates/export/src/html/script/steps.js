// The time of each step over the run, with the warm-up marked.
import { stepNumbered } from "./blocks.js";
import { byId, element, heading, note } from "./dom.js";
import { counted, duration, exactDuration, whole } from "./format.js";
import { axis, plot } from "./plot.js";
import { picked, selectStep } from "./selection.js";
import { onChange } from "./state.js";
import { partColour, themed } from "./theme.js";

export function showSteps({ bars, stepsPerBar, warmUp, median }) {
  const holder = element("div");
  byId("steps").append(heading("Steps"), holder);
  const numbers = bars.map(([number]) => number);
  const lengths = bars.map(([, , length]) => length);
  const busyTimes = bars.map(([, , , busy]) => busy);
  const only = (times, isWanted) => times.map((time, index) => (isWanted(numbers[index]) ? time : null));
  const isSteady = (number) => number > warmUp;
  const isSelected = (number) => picked().type === "step" && picked().id === number;

  // A first step can take seconds, so the scale is that of the steady ones.
  const top = 1.15 * Math.max(median, ...only(lengths, isSteady));
  const paths = uPlot.paths.bars({ size: [0.85, 40, 1] });
  const value = (_plot, time) => (time === null ? "-" : exactDuration(time));
  const series = (label, fill) => ({ label, fill, stroke: fill, width: 0, paths, value, points: { show: false } });
  const options = {
    height: 170,
    scales: { x: { time: false, range: [0.5, numbers.at(-1) + 0.5] }, y: { range: [0, top] } },
    axes: [
      axis({ size: 30, filter: (_plot, ticks) => ticks.map((tick) => (Number.isInteger(tick) ? tick : null)), grid: { show: false } }),
      axis({ size: 70, values: (_plot, times) => times.map(duration) }),
    ],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    series: [
      { label: "Step", value: (_plot, number) => (number === null ? "-" : whole(number)) },
      series("warm-up", partColour("warm-up")),
      series("steady", partColour("launching")),
      series("of which the GPU was busy", partColour("compute")),
      series("selected", themed("--text")),
    ],
  };
  const values = () => [
    numbers,
    only(lengths, (number) => !isSteady(number)),
    only(lengths, isSteady),
    only(busyTimes, isSteady),
    only(lengths, isSelected),
  ];
  const chart = plot(holder, options, values());
  chart.over.onclick = ({ offsetX }) => selectStep(stepNumbered(numbers[chart.posToIdx(offsetX)]));
  onChange(["pick"], () => chart.setData(values()));

  const notes = [
    "Click a step to see it on the timeline.",
    lengths.some((length) => length > top) && "A warm-up step that is longer than the scale is cut off.",
    stepsPerBar > 1 && `Each bar is the slowest of ${counted(stepsPerBar, "step")}.`,
  ];
  byId("steps").append(note(notes.filter(Boolean).join(" ")));
}
