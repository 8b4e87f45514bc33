// Panning and zooming an element by drag, pinch, wheel and keyboard.

import { clamp } from "./dom.js";

const CLOSEST = 40;
const KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** `view` is edited in place: the point (x, y) of a unit square that is in the middle, and zoom. */
export function steer(element, view, changed) {
  function pan(across, down) {
    view.x = clamp(view.x - across / element.clientWidth / view.zoom, 0, 1);
    view.y = clamp(view.y - down / element.clientHeight / view.zoom, 0, 1);
    changed();
  }

  /** What lies under the point `at` of the window stays there. */
  function zoom(factor, at) {
    const area = element.getBoundingClientRect();
    const before = view.zoom;
    view.zoom = clamp(before * factor, 1, CLOSEST);
    const shift = 1 - view.zoom / before;
    if (!at) return changed();
    pan(shift * (at.x - area.left - area.width / 2), shift * (at.y - area.top - area.height / 2));
  }

  const pointers = new Map();
  let travelled = 0;
  element.onpointerdown = (event) => event.button || (pointers.set(event.pointerId, event), (travelled = 0));
  element.onpointerup = element.onpointercancel = element.onpointerleave = (event) => void pointers.delete(event.pointerId);
  element.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    const gap = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    pointers.set(event.pointerId, event);
    // Captured only once it is a drag, so that a click still reaches the link under it.
    if ((travelled += gap(event, last)) > 6) element.setPointerCapture(event.pointerId);
    if (other) zoom(gap(event, other) / Math.max(gap(last, other), 1), other);
    else pan(event.x - last.x, event.y - last.y);
  };
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY * (event.ctrlKey || event.deltaMode ? 10 : 2), -300, 300) / 1000), event);
  }, { passive: false });
  element.ondblclick = (event) => zoom(2, event);
  element.onkeydown = (event) => {
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (KEYS[event.key]) pan(...KEYS[event.key].map((sign) => 80 * sign));
    else if (["+", "=", "-"].includes(event.key)) zoom(event.key === "-" ? 1 / 1.5 : 1.5);
    else return;
    event.preventDefault();
  };
  return { zoom, reset: () => (Object.assign(view, { x: 0.5, y: 0.5, zoom: 1 }), changed()) };
}
