// Each sampled kernel's source, line by line.
import { byId, element, heading, headingCells, note, paragraph, scrollingTable, tableRow } from "./dom.js";
import { counted, percent } from "./format.js";
import { link } from "./selection.js";
import { named, nameLink } from "./table.js";
import { partColour } from "./theme.js";

function sourceRow({ number, text, line, share, stall, excess, callee }) {
  const source = element("span", { class: "code" }, text, callee && element("span", { class: "note" }, `  ${callee}`));
  const isMeasured = share !== undefined;
  const row = tableRow([link("line", line, String(number ?? ""), "code"), isMeasured ? percent(share) : "", stall, excess, source]);
  if (isMeasured) row.cells[1].style.backgroundImage = `linear-gradient(to right, ${partColour("launching")} ${share}%, transparent 0)`;
  return row;
}

function sourceFile({ path, rows, isCut }) {
  const headings = headingCells(["Line", "Share", "Main stall", "Against the ideal", "Source"]);
  const table = scrollingTable(path, headings, element("tbody", {}, ...rows.map(sourceRow)));
  table.classList.add("source");
  return element("div", {}, note(path), table, isCut && note("The rest is left out. gputrace annotate shows it all."));
}

export function showKernelSource({ rows, of }) {
  if (of === 0) return;
  const kernelSection = (kernel, index) => {
    const title = element("summary", { class: "code" }, kernel.name);
    const select = kernel.kernel !== undefined && paragraph(nameLink({ ...kernel, name: "Select its launches" }));
    const sentences = kernel.sentences.map((sentence) => paragraph(sentence));
    return element("details", { open: index === 0 }, title, ...sentences, select, ...kernel.files.map(sourceFile));
  };
  byId("source").append(heading("Inside the kernels"), ...rows.map(named).map(kernelSection));
  if (of > rows.length) byId("source").append(note(`gputrace annotate shows ${counted(of - rows.length, "more kernel")}.`));
}
