// Each kernel's operations against its bytes, under the GPU's peaks.
import { byId, element, heading, note } from "./dom.js";
import { duration, rate } from "./format.js";
import { axis, plot } from "./plot.js";
import { picked } from "./selection.js";
import { onChange } from "./state.js";
import { named, showTable } from "./table.js";
import { hue, themed } from "./theme.js";

const LABELLED_KERNELS = 5;
const flops = rate("FLOP");

function logAxis(show, more) {
  const isPowerOfTen = (number) => Math.abs(Math.log10(number) - Math.round(Math.log10(number))) < 1e-9;
  const filter = (_plot, numbers) => numbers.map((number) => (isPowerOfTen(number) ? number : null));
  const values = (_plot, numbers) => numbers.map((number) => number && show(number));
  return axis({ ...more, filter, values, grid: { ...axis().grid, filter } });
}

/** Names the longest kernels, and rings the selected one. */
function markKernels(chart, kernels) {
  const { ctx } = chart;
  const pixel = uPlot.pxRatio;
  const { type, id } = picked();
  ctx.save();
  Object.assign(ctx, { fillStyle: themed("--text")(), strokeStyle: themed("--text")(), textAlign: "center", textBaseline: "top" });
  kernels.forEach(({ kernel, name, intensity, operations }, rank) => {
    const x = chart.valToPos(intensity, "x", true);
    const y = chart.valToPos(operations, "y", true);
    const isSelected = type === "kernel" && id === kernel;
    if (isSelected || rank < LABELLED_KERNELS) ctx.fillText(name.split(/[<(]/)[0], x, y + 8 * pixel);
    if (isSelected) ctx.strokeRect(x - 7 * pixel, y - 7 * pixel, 14 * pixel, 14 * pixel);
  });
  ctx.restore();
}

function plotRoofline(holder, kernels, { bandwidth, peaks }) {
  const ridges = bandwidth ? peaks.map(([, peak]) => peak / bandwidth) : [];
  const intensities = [...kernels.map(({ intensity }) => intensity), ...ridges];
  const corners = [Math.min(...intensities) / 4, ...ridges, Math.max(...intensities) * 4].map((intensity) => ({ intensity }));
  const places = [...kernels, ...corners].sort((one, other) => one.intensity - other.intensity);

  // A roof is its label and its height at an intensity. Each ends where it meets another.
  const roofs = peaks.map(([name, peak]) => [name, (intensity) => (bandwidth && intensity < peak / bandwidth ? null : peak)]);
  const slopeEnd = ridges.length > 0 ? Math.max(...ridges) : Infinity;
  if (bandwidth) roofs.unshift([`device memory, ${rate("B")(bandwidth)}`, (intensity) => (intensity > slopeEnd ? null : intensity * bandwidth)]);
  const value = (_plot, number) => (number === null ? "-" : flops(number));
  const options = {
    height: 380,
    padding: [8, 40, 0, 0],
    scales: { x: { time: false, distr: 3 }, y: { distr: 3 } },
    axes: [logAxis(String, { size: 30, label: "Operations for each byte" }), logAxis(flops, { size: 100 })],
    series: [
      { label: "Operations for each byte", value: (_plot, number) => number?.toPrecision(3) ?? "-" },
      ...roofs.map(([label], number) => ({ label, value, stroke: hue(number + 1), width: 2, points: { show: false } })),
      {
        label: "kernel",
        value: (_plot, number, _series, index) => (number === null ? "-" : `${places[index].name}, ${flops(number)}`),
        stroke: hue(0),
        paths: () => null,
        points: { show: true, size: 9, fill: hue(0) },
      },
    ],
    hooks: { draw: [(chart) => markKernels(chart, kernels)] },
  };
  const heights = roofs.map(([, heightAt]) => places.map(({ intensity }) => heightAt(intensity)));
  const chart = plot(holder, options, [places.map(({ intensity }) => intensity), ...heights, places.map((place) => place.operations ?? null)]);
  onChange(["pick"], () => chart.redraw(false));
}

export function showRoofline(roofline) {
  const section = byId("roofline");
  const rows = roofline.table.rows.map((row) => named({ ...row, intensity: row.bytes > 0 ? row.operations / row.bytes : null }));
  const drawn = rows.filter(({ intensity }) => intensity > 0);
  const undrawn = rows.filter((row) => !drawn.includes(row)).map(({ name }) => name);
  const holder = element("div");
  section.append(heading("Roofline"), holder);
  if (drawn.length > 0) plotRoofline(holder, drawn, roofline);
  if (undrawn.length > 0) section.append(note(`These did no arithmetic or moved no bytes, so they are only in the table: ${undrawn.join("; ")}.`));
  showTable(section, "Kernels on the roofline", { ...roofline.table, rows }, [
    ["Limit", "limit", String],
    ["Total", "total", duration],
    ["Operations", "operations", flops],
    ["Device memory", "bytes", rate("B")],
    ["Operations for each byte", "intensity", (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 })],
  ]);
}
