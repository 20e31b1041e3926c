// A flame graph that grows downwards. Each box is a button, so that the keyboard can reach it.
import { element } from "./dom.js";

const FLAME_ROW_HEIGHT = 20;
// These are shares of the graph's width, in percent.
const NARROWEST_BOX = 0.15;
const NARROWEST_TAB_STOP = 2;

/**
 * `boxes` are what flame.rs wrote, with the root first. `style` gives a box's `weight`, `colour`, `label`, `title` and
 * optional `pick`. Returns a function that draws the graph zoomed to the box with some id. `onZoom` is told of clicks.
 */
export function flameGraph(holder, boxes, style, onZoom) {
  const boxesById = new Map(boxes.map((box) => [box.id, { ...box, children: [] }]));
  const root = boxesById.get(0);
  for (const box of boxesById.values()) {
    if (box !== root) boxesById.get(box.parent).children.push(box);
  }
  const graph = element("div", { class: "flame" });
  holder.append(graph);

  const boxButton = (box, depth, left, width) => {
    const place = `top: ${depth * FLAME_ROW_HEIGHT}px; left: ${left}%; width: ${width}%; background: ${style.colour(box)}`;
    const attributes = { type: "button", style: place, title: style.title(box), "data-pick": style.pick?.(box), "data-box": box.id };
    const made = element("button", { ...attributes, tabindex: width < NARROWEST_TAB_STOP ? -1 : 0 }, style.label(box));
    if (box.children.length > 0) made.onclick = () => onZoom(box.id);
    return made;
  };

  return (zoomedId) => {
    const zoomed = boxesById.get(zoomedId) ?? root;
    const ancestors = [];
    for (let box = zoomed; box !== root; box = boxesById.get(box.parent)) ancestors.unshift(boxesById.get(box.parent));
    const buttons = ancestors.map((box, depth) => boxButton(box, depth, 0, 100));
    let deepest = 0;
    const addBox = (box, depth, left) => {
      const width = (100 * style.weight(box)) / style.weight(zoomed);
      if (!(width >= NARROWEST_BOX)) return 0;
      buttons.push(boxButton(box, depth, left, width));
      deepest = Math.max(deepest, depth);
      let childLeft = left;
      for (const child of box.children) childLeft += addBox(child, depth + 1, childLeft);
      return width;
    };
    addBox(zoomed, ancestors.length, 0);
    const hadFocus = graph.contains(document.activeElement);
    graph.replaceChildren(...buttons);
    graph.style.height = `${(deepest + 1) * FLAME_ROW_HEIGHT}px`;
    if (hadFocus) graph.querySelector(`[data-box="${zoomed.id}"]`)?.focus();
  };
}
