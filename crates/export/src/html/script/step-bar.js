// Where a step's time goes, as one bar and its legend.
import { element } from "./dom.js";
import { duration } from "./format.js";
import { partColour } from "./theme.js";

export const stepTime = (parts) => parts.reduce((sum, { time }) => sum + time, 0);

/** `fullTime` is the time that fills the bar's width, and `label` shows a part's name. */
export function stepBar(parts, { fullTime = stepTime(parts), label = (part) => part.name } = {}) {
  const piece = ({ id, name, time }) =>
    element("div", { title: name, style: `width: ${(100 * time) / fullTime}%; background: ${partColour(id)}` });
  const entry = (part) => {
    const swatch = element("span", { class: "swatch", style: `background: ${partColour(part.id)}` });
    const share = part.percent ?? Math.round((100 * part.time) / stepTime(parts));
    return element("li", {}, swatch, element("strong", {}, `${duration(part.time)}, ${share}% `), label(part));
  };
  return [element("div", { class: "step-bar" }, ...parts.map(piece)), element("ul", { class: "step-parts" }, ...parts.map(entry))];
}
