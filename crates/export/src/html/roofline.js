// Each kernel's operations against its bytes, under the GPU's peaks.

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
  const powersOfTen = (show) => (_plot, values) =>
    values.map((number) => (number !== null && Math.abs(Math.log10(number) % 1) < 1e-9 ? show(number) : null));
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
    scales: { x: { time: false, distr: 3 }, y: { distr: 3 } },
    axes: [
      axis({ label: "Operations for each byte", values: powersOfTen(String) }),
      axis({ size: 100, values: powersOfTen(flops) }),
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
