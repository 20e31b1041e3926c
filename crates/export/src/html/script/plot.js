// What the page's uPlot charts share.
import { themed, themeListeners } from "./theme.js";

export const axis = (more) => ({
  stroke: themed("--faint"),
  grid: { stroke: themed("--line"), width: 1 },
  ticks: { show: false },
  ...more,
});

/** Labels each tick with as many decimals as it takes to tell it from the next. */
function timeLabels(_plot, times, _axis, _space, step) {
  const latest = times.at(-1);
  const [size, unit] = latest >= 1e9 ? [1e9, "s"] : latest >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step)) + (String(step).startsWith("25") ? 1 : 0));
  return times.map((time) => `${(time / size).toFixed(decimals)} ${unit}`);
}

export const timeAxis = () => axis({ size: 30, space: 110, values: timeLabels });

/** A chart that follows its holder's width and the theme. */
export function plot(holder, options, values) {
  const made = new uPlot({ width: holder.clientWidth, ...options }, values, holder);
  addEventListener("resize", () => made.setSize({ width: holder.clientWidth, height: options.height }));
  themeListeners.push(() => made.redraw(false, true));
  return made;
}
