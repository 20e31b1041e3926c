// The top of the report: whether the capture is whole, the answer, and the totals.
import { button, byId, element, heading, listItems, note, paragraph } from "./dom.js";
import { link, showEvidence } from "./selection.js";
import { stepBar } from "./step-bar.js";

function findingItem(finding) {
  const title = element("strong", {}, finding.heading);
  const cure = element("em", {}, `${finding.cure}. `);
  return element("li", {}, title, `: ${finding.evidence}. `, cure, button("Show the evidence", () => showEvidence(finding)));
}

function showAnswer({ headline, stepParts, findings, inPlaceOfFindings, remarks }) {
  const section = byId("answer");
  if (headline) section.append(element("p", { class: "headline" }, headline));
  if (stepParts.length > 0) section.append(...stepBar(stepParts, { label: ({ line, name }) => link("line", line, name) }));
  if (findings.length > 0) section.append(element("ol", { id: "findings" }, ...findings.map(findingItem)));
  if (inPlaceOfFindings) section.append(paragraph(inPlaceOfFindings));
  section.append(...remarks.map(note));
}

export function showOverview(overview) {
  const { command, gpus, incomplete, warnings, notes, figures } = overview;
  if (command) document.title = `gputrace: ${command}`;
  byId("command").textContent = command;
  byId("gpus").textContent = gpus.length > 0 ? `on ${gpus.join(" and ")}` : "";
  if (incomplete.length > 0) {
    byId("incomplete").append(heading("This capture is incomplete, so its figures may be too low"), element("ul", {}, ...listItems(incomplete)));
  }
  byId("warnings").append(...listItems(warnings));
  showAnswer(overview);
  const figure = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  byId("figures").append(...figures.map(figure));
  if (notes.length > 0) byId("notes").append(heading("Notes"), element("ul", {}, ...listItems(notes)));
}

/** Adds a link to each section. They are buttons and not anchors, because the URL's fragment holds the view. */
export function showContents() {
  for (const title of document.querySelectorAll("#contents ~ section h2:first-of-type")) {
    const jump = button(title.textContent, () => title.scrollIntoView());
    jump.className = "link";
    byId("contents").append(jump);
  }
}
