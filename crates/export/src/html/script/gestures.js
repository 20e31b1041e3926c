// Moving and zooming the timeline with a mouse, a wheel or fingers.
import { element } from "./dom.js";
import { state } from "./state.js";
import { pan, showStretch, zoomAbout } from "./viewport.js";

// A pointer that moves less than this many pixels has clicked.
const LEAST_DRAG = 4;

/** `surface` spans the view's time. `onClick` gets the pointer's last event. */
export function followGestures(surface, onClick) {
  const xOf = (event) => event.clientX - surface.getBoundingClientRect().left;
  const timeAt = (x) => state.from + ((state.to - state.from) * x) / surface.clientWidth;
  const band = element("div", { class: "zoom-band" });
  // For each pointer that is down: where it went down, where it is now, and the time that it holds on to.
  const pointers = new Map();
  let hasDragged = false;

  const holdOn = () => pointers.forEach((pointer) => (pointer.time = timeAt(pointer.x)));

  /** Shows the stretch in which each pointer is over the time that it holds. */
  const followPointers = () => {
    const [first, second] = pointers.values();
    const pinched = second && (second.time - first.time) / (second.x - first.x);
    const timePerPixel = pinched > 0 && Number.isFinite(pinched) ? pinched : (state.to - state.from) / surface.clientWidth;
    const from = first.time - first.x * timePerPixel;
    showStretch(from, from + surface.clientWidth * timePerPixel);
  };

  surface.onpointerdown = (event) => {
    if (event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    hasDragged = pointers.size > 0;
    pointers.set(event.pointerId, { downX: xOf(event), x: xOf(event), selects: event.shiftKey });
    holdOn();
  };
  surface.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return;
    pointer.x = xOf(event);
    hasDragged ||= Math.abs(pointer.x - pointer.downX) >= LEAST_DRAG;
    if (!hasDragged) return;
    if (!pointer.selects) return followPointers();
    band.style.left = `${Math.min(pointer.x, pointer.downX)}px`;
    band.style.width = `${Math.abs(pointer.x - pointer.downX)}px`;
    surface.append(band);
  });
  surface.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    band.remove();
    holdOn();
  };
  surface.onpointerup = (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return;
    surface.onpointercancel(event);
    const ends = [pointer.downX, pointer.x].map(timeAt);
    if (!hasDragged) onClick(event);
    else if (pointer.selects) showStretch(Math.min(...ends), Math.max(...ends));
  };
  surface.onwheel = (event) => {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!event.ctrlKey && !isSideways) return;
    event.preventDefault();
    if (event.ctrlKey) zoomAbout(timeAt(xOf(event)), event.deltaY < 0 ? 0.8 : 1.25);
    else pan(event.deltaX / surface.clientWidth);
  };
}
