// Tables that sort and search.
/* global byId, duration, element, percent, whole */
/* exported showTables */

function histogram({ least, most, bins }) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const tallest = Math.max(...bins);
  const bar = (count, at) => (count ? `M${at * 4} 18h3.4v${-Math.max(1.5, (18 * count) / tallest)}h-3.4z` : "");
  path.setAttribute("d", bins.map(bar).join(""));
  svg.setAttribute("viewBox", `0 0 ${bins.length * 4} 18`);
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", `Counts in bins of equal ratio: ${bins.join(", ")}`);
  svg.append(path);
  const [first, last] = [least, most].map((time) => element("span", {}, duration(time)));
  return element("div", { class: "histogram" }, first, svg, last);
}

const nameCell = (name, row) => element("details", {}, element("summary", {}, name), element("p", {}, row.whole));

// A column is a heading, a row's key, and a function that shows the value. Rows come sorted by `sortedBy`.
function table(section, title, { rows, of }, sortedBy, columns) {
  const line = (row) => {
    const cells = columns.map(([, key, show]) => element("td", {}, row[key] === null ? "-" : show(row[key], row)));
    return { row, shown: element("tr", {}, ...cells), text: row.whole.toLowerCase() };
  };
  const [lines, body] = [rows.map(line), element("tbody")];
  const search = element("input", { type: "search", placeholder: "Search", "aria-label": `Search ${title}` });
  const count = element("output");
  const refresh = () => {
    const found = lines.filter(({ text }) => text.includes(search.value.toLowerCase()));
    body.replaceChildren(...found.map(({ shown }) => shown));
    const rest = of > rows.length ? `. ${whole(of - rows.length)} with less time are left out, and are in the CSV` : "";
    count.textContent = `${whole(found.length)} of ${whole(rows.length)}${rest}`;
  };
  const headings = columns.map(([heading, key]) => {
    if (key === "histogram") return element("th", { scope: "col" }, heading);
    const button = element("button", { type: "button" }, heading);
    const cell = element("th", { scope: "col", ...(key === sortedBy && { "aria-sort": "descending" }) }, button);
    button.onclick = () => {
      const before = cell.getAttribute("aria-sort");
      const rises = before ? before === "descending" : key === "name";
      const order = (a, b) => (key === "name" ? a.localeCompare(b) : (a ?? -1) - (b ?? -1));
      lines.sort((a, b) => (rises ? 1 : -1) * order(a.row[key], b.row[key]));
      for (const other of headings) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", rises ? "ascending" : "descending");
      refresh();
    };
    return cell;
  });
  search.oninput = refresh;
  refresh();
  const grid = element("table", { "aria-label": title }, element("thead", {}, element("tr", {}, ...headings)), body);
  section.append(element("div", { class: "bar" }, element("h2", {}, title), search, count));
  section.append(element("div", { class: "scroll" }, grid));
}

function showTables({ kernels, ranges }) {
  if (kernels.of > 0) {
    table(byId("kernels"), "Kernels", kernels, "total", [
      ["Name", "name", nameCell],
      ["Calls", "calls", whole],
      ["Total", "total", duration],
      ["Share", "share", percent],
      ["Median", "median", duration],
      ["P95", "p95", duration],
      ["P99", "p99", duration],
      ["Occupancy", "occupancy", (share, { limit }) => `${Math.round(share)}%${limit ? ` by ${limit}` : ""}`],
      ["Durations", "histogram", histogram],
    ]);
  }
  if (ranges.of > 0) {
    table(byId("ranges"), "Ranges", ranges, "gpu", [
      ["Path", "name", nameCell],
      ["GPU time", "gpu", duration],
      ["Exclusive", "exclusive", duration],
      ["Kernels", "kernels", whole],
      ["Calls", "calls", whole],
      ["Host time", "host", duration],
      ["Host durations", "histogram", histogram],
    ]);
  }
}
