// What the page's parts share. Text from the run only ever becomes a text node, or is drawn.
/* global uPlot */
/* exported axis, data, duration, hue, note, percent, plot, rate, whole */

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const themed = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);
const hue = (number) => `hsl(${(215 + number * 137.5) % 360} 58% 55%)`;

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const note = (text) => element("p", { class: "note" }, text);
const whole = (number) => number.toLocaleString("en");
const percent = (number) => `${number.toFixed(1)}%`;

function scaled(value, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`;
}

const duration = (nanoseconds) => scaled(nanoseconds, ["ns", "µs", "ms", "s"]);
const rate = (unit) => (value) => scaled(value, ["", "k", "M", "G", "T", "P"].map((prefix) => `${prefix}${unit}/s`));

const plots = [];
const axis = (more) => ({
  stroke: themed("--faint"),
  grid: { stroke: themed("--line"), width: 1 },
  ticks: { show: false },
  ...more,
});

// One that follows its holder's width and the theme.
function plot(holder, options, values) {
  const made = new uPlot({ width: holder.clientWidth, ...options }, values, holder);
  addEventListener("resize", () => made.setSize({ width: holder.clientWidth, height: options.height }));
  plots.push(made);
  return made;
}
