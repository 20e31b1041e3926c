// Tables that sort and search.
import { button, data, element, heading, scrollingTable, tableRow } from "./dom.js";
import { whole } from "./format.js";
import { link, markSelected } from "./selection.js";

/** Gives a row of a kernel its short and its whole name, which the page holds only once. */
export function named(row) {
  const kernel = data.kernels[row.kernel];
  return kernel ? { ...row, name: kernel.short + row.grouping, whole: kernel.whole + row.grouping } : row;
}

export function nameLink(row) {
  const type = ["kernel", "line", "range"].find((key) => row[key] !== undefined);
  const made = link(type, row[type], row.name, "code");
  made.title = row.whole ?? row.name;
  return made;
}

/** Every word must occur, in the name as it is shown or in the whole of it. So a name can be pasted from either. */
function searchFor(text) {
  const words = text.toLowerCase().split(/[\s…]+/);
  return (row) => {
    const haystack = `${row.name} ${row.whole ?? ""}`.toLowerCase();
    return words.every((word) => haystack.includes(word));
  };
}

const compareCells = (one, other) => (typeof one === "string" ? one.localeCompare(other) : (one ?? -1) - (other ?? -1));

/**
 * A column is its heading, its key in a row, and a function that shows a value. The first column, of names, is added here.
 * A table with no rows is not shown.
 */
export function showTable(section, title, table, figureColumns) {
  if (!table || table.of === 0) return;
  const columns = [["Name", "name", (_name, row) => nameLink(row)], ...figureColumns];
  const rows = table.rows.map(named).map((row) => {
    const cells = columns.map(([, key, show]) => (row[key] === null ? "-" : show(row[key], row)));
    return { ...row, shown: tableRow(cells) };
  });
  const body = element("tbody");
  const search = element("input", { type: "search", placeholder: "Search", "aria-label": `Search ${title}` });
  const count = element("output");
  const leftOut = table.of > rows.length ? `. ${whole(table.of - rows.length)} with less time are left out, and are in the CSV` : "";
  const refresh = () => {
    const found = rows.filter(searchFor(search.value));
    body.replaceChildren(...found.map(({ shown }) => shown));
    count.textContent = `${whole(found.length)} of ${whole(rows.length)}${leftOut}`;
    markSelected(body);
  };
  const sortBy = (key, cell) => {
    const before = cell.getAttribute("aria-sort");
    const rises = before ? before === "descending" : key === "name";
    rows.sort((one, other) => (rises ? 1 : -1) * compareCells(one[key], other[key]));
    for (const other of headings) other.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", rises ? "ascending" : "descending");
    refresh();
  };
  const headings = columns.map(([text, key]) => {
    const cell = element("th", { scope: "col" });
    cell.append(key === "histogram" ? text : button(text, () => sortBy(key, cell)));
    return cell;
  });
  search.oninput = refresh;
  refresh();
  section.append(element("div", { class: "bar" }, heading(title), search, count), scrollingTable(title, headings, body));
}
