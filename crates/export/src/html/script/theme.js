// Colours, and the choice between light and dark.
import { byId } from "./dom.js";

/** A function that gives one of page.css's colours in the present theme. */
export const themed = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/** Neighbouring numbers get colours that are far apart. */
export const hue = (number) => `hsl(${(215 + number * 137.5) % 360} 58% 66%)`;

// The GPU's own work has cool colours, and the causes of idle time have warm ones.
const PART_COLOURS = {
  compute: "#5b9be8",
  communication: "#a48ae8",
  copies: "#4fc3b5",
  "host-busy": "#ee7b6b",
  launching: "#f2a950",
  synchronising: "#e58bbd",
  allocating: "#c79a6b",
  "staging-copies": "#e3cb55",
  queued: "#d9b8a5",
};
export const partColour = (id) => PART_COLOURS[id] ?? "#a9b0bc";

/** Canvases do not follow CSS, so each adds a function here that draws it again. */
export const themeListeners = [];

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  for (const listener of themeListeners) listener();
}

export function followTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  byId("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
  setTheme(prefersDark.matches);
}
