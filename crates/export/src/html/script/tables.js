// The report's tables, and their columns.
import { byId, data, element, heading, paragraph, textTable } from "./dom.js";
import { duration, percent, rate, whole } from "./format.js";
import { showTable } from "./table.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function histogram({ least, most, bins }) {
  const tallest = Math.max(...bins);
  const bar = (count, index) => (count ? `M${index * 4} 18h3.4v${-Math.max(1.5, (18 * count) / tallest)}h-3.4z` : "");
  const path = document.createElementNS(SVG_NAMESPACE, "path");
  path.setAttribute("d", bins.map(bar).join(""));
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("viewBox", `0 0 ${bins.length * 4} 18`);
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", `Counts in bins of equal ratio: ${bins.join(", ")}`);
  svg.append(path);
  return element("div", { class: "histogram" }, element("span", {}, duration(least)), svg, element("span", {}, duration(most)));
}

const timeOrDash = (time) => (time === 0 ? "-" : duration(time));

const DURATION_COLUMNS = [
  ["Calls", "calls", whole],
  ["Total", "total", duration],
  ["Share", "share", percent],
  ["Median", "median", duration],
  ["P95", "p95", duration],
  ["P99", "p99", duration],
];
const HISTOGRAM_COLUMN = ["Durations", "histogram", histogram];
const OCCUPANCY_COLUMN = ["Occupancy", "occupancy", (_share, row) => row.occupancyInWords];
const WORK_COLUMNS = [
  ["GPU time", "gpu", timeOrDash],
  ["Backward", "backward", timeOrDash],
  ["Kernels", "kernels", whole],
];

function showRanks({ tables, stragglers }) {
  if (tables.length > 0) byId("ranks").append(heading("Ranks and collectives"), ...tables.map(textTable), ...stragglers.map((line) => paragraph(line)));
}

export function showTables() {
  showRanks(data.tables.ranks);
  const show = (name, title, columns) => showTable(byId(name), title, data.tables[name], columns);
  const idleColumn = data.steps ? ["Steady idle", "steadyIdle", timeOrDash] : ["GPU idle", "idle", timeOrDash];
  show("lines", "Source lines", WORK_COLUMNS.toSpliced(1, 0, idleColumn, ["Waiting", "waiting", timeOrDash]));
  show("operators", "Operators", WORK_COLUMNS);
  show("modules", "Modules", WORK_COLUMNS);
  show("kernels", "Kernels", [...DURATION_COLUMNS, OCCUPANCY_COLUMN, HISTOGRAM_COLUMN]);
  show("graphs", "Graphs", [...DURATION_COLUMNS, HISTOGRAM_COLUMN]);
  show("copies", "Copies", [...DURATION_COLUMNS, ["Bandwidth", "bandwidth", rate("B")], HISTOGRAM_COLUMN]);
  show("untimed", "Launches without times", [
    ["Launches", "calls", whole],
    ["Mean of the counter gpu_time", "counted", duration],
  ]);
  show("ranges", "Ranges", [
    ["GPU time", "gpu", duration],
    ["Exclusive", "exclusive", duration],
    ["Kernels", "kernels", whole],
    ["Calls", "calls", whole],
    ["Host time", "host", duration],
    ["Host durations", "histogram", histogram],
  ]);
}
