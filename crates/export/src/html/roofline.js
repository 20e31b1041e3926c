// Each kernel's operations against its bytes, under the GPU's peaks.
/* global axis, byId, duration, element, hue, nameCell, plot, rate, table, themed, uPlot */
/* exported showRoofline */

function showRoofline({ roofline }) {
  if (roofline === null) return;
  const { rows, bandwidth, peaks } = roofline;
  const [holder, flops] = [element("div"), rate("FLOP")];
  byId("roofline").append(element("h2", {}, "Roofline"), holder);
  for (const row of rows) row.intensity = row.operations / row.bytes;

  const ridges = bandwidth ? peaks.map(([, peak]) => peak / bandwidth) : [];
  const all = [...rows.map(({ intensity }) => intensity), ...ridges];
  const others = [Math.min(...all) / 4, ...ridges, Math.max(...all) * 4].map((intensity) => ({ intensity }));
  const places = [...rows, ...others].sort((a, b) => a.intensity - b.intensity);
  const roofs = peaks.length > 0 || !bandwidth ? peaks : [["memory", Infinity]];
  const roof = ([, peak]) => places.map(({ intensity }) => Math.min(peak, intensity * (bandwidth ?? Infinity)));

  const value = (_plot, number) => (number === null ? "-" : flops(number));
  const isPowerOfTen = (number) => Math.abs(Math.log10(number) - Math.round(Math.log10(number))) < 1e-9;
  const filter = (_plot, values) => values.map((number) => (isPowerOfTen(number) ? number : null));
  const logAxis = (show, more) => {
    const values = (_plot, numbers) => numbers.map((number) => number && show(number));
    return axis({ ...more, filter, values, grid: { ...axis().grid, filter } });
  };
  const labelLongest = (on) => {
    on.ctx.save();
    Object.assign(on.ctx, { fillStyle: themed("--text")(), textAlign: "center", textBaseline: "top" });
    for (const { name, intensity, operations } of rows.slice(0, 5)) {
      const [x, y] = [on.valToPos(intensity, "x", true), on.valToPos(operations, "y", true)];
      on.ctx.fillText(name.split(/[<(]/)[0], x, y + 8 * uPlot.pxRatio);
    }
    on.ctx.restore();
  };
  const options = {
    height: 380,
    padding: [8, 40, 0, 0],
    scales: { x: { time: false, distr: 3 }, y: { distr: 3 } },
    axes: [
      logAxis(String, { size: 30, label: "Operations for each byte" }),
      logAxis(flops, { size: 100 }),
    ],
    series: [
      { label: "Operations for each byte", value: (_plot, number) => number?.toPrecision(3) ?? "-" },
      ...roofs.map(([label], number) => ({ label, value, stroke: hue(number + 1), width: 2, points: { show: false } })),
      {
        label: "kernel",
        value: (_plot, number, _series, at) => (number === null ? "-" : `${places[at].name}, ${flops(number)}`),
        stroke: hue(0),
        paths: () => null,
        points: { show: true, size: 9, fill: hue(0) },
      },
    ],
    hooks: { draw: [labelLongest] },
  };
  const [intensities, measured] = ["intensity", "operations"].map((key) => places.map((place) => place[key] ?? null));
  plot(holder, options, [intensities, ...roofs.map(roof), measured]);
  table(byId("roofline"), "Kernels on the roofline", roofline, "total", [
    ["Name", "name", nameCell],
    ["Total", "total", duration],
    ["Operations", "operations", flops],
    ["Device memory", "bytes", rate("B")],
    ["Operations for each byte", "intensity", (number) => number.toPrecision(3)],
  ]);
}
