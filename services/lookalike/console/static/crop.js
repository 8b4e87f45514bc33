// A box on a photo, for pointer and keyboard. It is in whole pixels of the full upright photo.

import { clamp, h } from "./dom.js";

const STEP = 0.02; // of a side, for an arrow key
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SLIP = 6; // a pointer that moves fewer pixels than this has only clicked

/** `crop` is [left, top, width, height], or null for the whole photo; so is `changed`'s argument. */
export function cropper(source, [width, height], crop, changed) {
  const whole = [0, 0, width, height];
  const corners = ["00", "10", "01", "11"].map((corner) => h("span.corner", { "data-corner": corner }));
  const frame = h(".crop-box", {
    tabindex: 0, role: "application", "aria-label": "Crop box", "aria-describedby": "crop-keys",
  }, corners);
  const image = h("img", { src: source, alt: "Your photo", draggable: "false" });
  const element = h(".cropper", { "--ratio": width / height }, h(".shaded", {}, image, h(".shade")), frame);
  let box, settling;

  function place([left, top, across, down]) {
    across = clamp(Math.round(across), 1, width);
    down = clamp(Math.round(down), 1, height);
    box = [clamp(Math.round(left), 0, width - across), clamp(Math.round(top), 0, height - down), across, down];
    ["left", "top", "width", "height"].forEach((name, n) =>
      element.style.setProperty(`--${name}`, `${(100 * box[n]) / (n % 2 ? height : width)}%`));
    element.classList.toggle("whole", isWhole());
  }
  const isWhole = () => box[2] === width && box[3] === height;
  const report = () => changed(isWhole() ? null : box);

  function pointOf(event) {
    const area = element.getBoundingClientRect();
    return [
      Math.round(clamp((event.clientX - area.left) / area.width, 0, 1) * width),
      Math.round(clamp((event.clientY - area.top) / area.height, 0, 1) * height),
    ];
  }

  element.onpointerdown = (down) => {
    if (down.button || !down.isPrimary) return;
    const before = box, corner = down.target.dataset.corner;
    const isMove = down.target === frame && !isWhole();
    // A corner is dragged by drawing a new box from the opposite one.
    const [x0, y0] = corner ? [0, 1].map((n) => box[n] + (corner[n] === "0" ? box[n + 2] : 0)) : pointOf(down);
    element.setPointerCapture(down.pointerId);
    element.onpointermove = (event) => {
      if (box === before && Math.hypot(event.x - down.x, event.y - down.y) < SLIP) return;
      const [x, y] = pointOf(event);
      if (isMove) place([before[0] + x - x0, before[1] + y - y0, before[2], before[3]]);
      else place([Math.min(x, x0), Math.min(y, y0), Math.abs(x - x0), Math.abs(y - y0)]);
    };
    element.onlostpointercapture = () => {
      element.onpointermove = null;
      if (box !== before) report();
    };
  };

  frame.onkeydown = (event) => {
    if (event.key === "Escape") return element.reset();
    if (!ARROWS[event.key] || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    const [x, y] = ARROWS[event.key].map((sign, n) => sign * Math.ceil(STEP * (n ? height : width)));
    const [left, top, across, down] = box;
    place(event.shiftKey ? [left, top, across + x, down + y] : [left + x, top + y, across, down]);
    clearTimeout(settling);
    settling = setTimeout(() => element.isConnected && report(), 250);
  };

  element.reset = () => isWhole() || (place(whole), report());
  place(crop ?? whole);
  return element;
}
