// Making elements. Text from the run only ever becomes a text node or is drawn, so it cannot be markup.

export const byId = (id) => document.getElementById(id);

/** What the Rust code in the folder above put into the page. */
export const data = JSON.parse(byId("data").textContent);

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** Attributes and children that are null, undefined or false are left out. */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) made.setAttribute(name, value);
  }
  made.append(...children.filter(isPresent));
  return made;
}

export const paragraph = (...children) => element("p", {}, ...children);
export const note = (text) => element("p", { class: "note" }, text);
export const heading = (text) => element("h2", {}, text);
export const listItems = (texts) => texts.map((text) => element("li", {}, text));

export function button(label, onClick) {
  const made = element("button", { type: "button" }, label);
  made.onclick = onClick;
  return made;
}

/** A table in a box that scrolls. `headings` are cells, and `body` is a tbody. */
export function scrollingTable(label, headings, body) {
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element("div", { class: "scroll", tabindex: 0 }, element("table", { "aria-label": label }, head, body));
}

export const tableRow = (cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
export const headingCells = (names) => names.map((name) => element("th", { scope: "col" }, name));

/** A table whose cells are already text. Its first row has the headings. */
export function textTable([names, ...rows]) {
  const cells = ([name, ...figures]) => [element("span", { class: "code" }, name.trim()), ...figures];
  return scrollingTable(names[0], headingCells(names), element("tbody", {}, ...rows.map((row) => tableRow(cells(row)))));
}
