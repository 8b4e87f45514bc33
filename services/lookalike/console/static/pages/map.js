import { call } from "../api.js";
import { button, clamp, count, fill, h, heading, iconButton, number } from "../dom.js";
import { colourOf, picture } from "../products.js";
import { address, amend, go } from "../router.js";
import { noProducts, region } from "../states.js";
import { steer } from "../viewport.js";
import { newSeed } from "./catalog.js";

const DOT = 3.5; // a dot's radius
const MARGIN = 40; // pixels around the whole map

export function map(parameters) {
  const note = h("span", {}, "Products that look alike lie together.");
  const choice = h("select", { "aria-label": "Cluster to show" }, h("option", { value: "" }, "All clusters"));
  const content = region(async () => {
    const { points, products } = await call("map", { seed: parameters.get("seed") ?? 0 });
    if (!points.length) return noProducts();
    const some = points.length < products ? `${number(points.length)} of ` : "";
    fill(note, `${some}${count(products, "product")}. Those that look alike lie together; zoom in for more photos.`);
    const present = [...new Set(points.map((point) => point.cluster))].sort((a, b) => a - b);
    fill(choice, choice.firstChild, present.map((n) =>
      h("option", { value: n, selected: String(n) === parameters.get("cluster") }, `Cluster ${n}`)));
    return chart(points, parameters, choice);
  }, h(".map.ghost"));
  const resample = button("shuffle", "Resample", () => go(address("map", { seed: newSeed() })));
  return h("", {}, heading("Map", note, choice, resample), content);
}

/** Every product is a dot, and as many as fit without touching are photos too. */
function chart(points, parameters, choice) {
  const given = parameters.get("view")?.split(",").map(Number) ?? [];
  const [x, y, zoom] = given.length === 3 && given.every(Number.isFinite) ? given : [0.5, 0.5, 1];
  const view = { x, y, zoom: clamp(zoom, 1, 40) };
  const canvas = h("canvas", { "aria-hidden": "true" });
  const photos = h(".pins");
  const surface = h(".surface", {
    tabindex: 0, role: "group", "aria-label": "Map. The arrow keys pan, and plus and minus zoom.",
  }, canvas, photos);
  const pins = new Map();
  let frame, saving;

  function draw() {
    const [width, height] = [surface.clientWidth, surface.clientHeight];
    if (!width) return;
    const side = Math.min((width < 600 ? 36 : 50) * view.zoom ** 0.3, 96);
    const placed = points.map((point) => ({
      point,
      x: width / 2 + (point.x - view.x) * view.zoom * (width - 2 * MARGIN),
      y: height / 2 + (point.y - view.y) * view.zoom * (height - 2 * MARGIN),
      isChosen: !choice.value || String(point.cluster) === choice.value,
    }));
    drawDots(canvas, width, height, placed);
    const inView = apart(placed.filter((one) => one.isChosen), side + 6).filter(
      (one) => one.x > -side && one.x < width + side && one.y > -side && one.y < height + side);
    const wanted = new Set(inView.map((one) => one.point));
    for (const [point, element] of pins) if (!wanted.has(point)) element.remove();
    photos.style.setProperty("--side", `${side}px`);
    for (const one of inView) {
      if (!pins.has(one.point)) pins.set(one.point, pin(one.point));
      const element = pins.get(one.point);
      element.style.translate = `${one.x - side / 2}px ${one.y - side / 2}px`;
      if (!element.parentNode) photos.append(element);
    }
  }

  const controls = steer(surface, view, () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
    clearTimeout(saving); // browsers limit how often the address may change
    parameters.set("view", [view.x, view.y, view.zoom].map((value) => +value.toFixed(4)).join(","));
    saving = setTimeout(() => surface.isConnected && amend(parameters, { replace: true }), 200);
  });
  choice.onchange = () => {
    if (choice.value) parameters.set("cluster", choice.value);
    else parameters.delete("cluster");
    amend(parameters);
    draw();
  };
  new ResizeObserver(draw).observe(surface);
  return h(".map", {}, surface, h(".zoom", {},
    iconButton("plus", "Zoom in", () => controls.zoom(1.6)),
    iconButton("minus", "Zoom out", () => controls.zoom(1 / 1.6)),
    iconButton("fit", "Show the whole map", controls.reset)));
}

const pin = ({ id, hash, cluster }) => h("a.pin", {
  href: address("similar", { id }), title: `${id}, in cluster ${cluster}`, draggable: "false", "--colour": colourOf(cluster),
}, picture(hash, 128));

/** Earlier ones win, so that a photo does not come and go as the map is panned. */
function apart(placed, gap) {
  const chosen = [];
  for (const one of placed) {
    if (!chosen.some((other) => Math.abs(one.x - other.x) < gap && Math.abs(one.y - other.y) < gap)) chosen.push(one);
  }
  return chosen;
}

function drawDots(canvas, width, height, placed) {
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const [cluster, members] of Map.groupBy(placed, (one) => one.point.cluster)) {
    pen.fillStyle = colourOf(cluster);
    pen.globalAlpha = members[0].isChosen ? 0.75 : 0.2;
    pen.beginPath();
    for (const { x, y } of members) pen.roundRect(x - DOT, y - DOT, 2 * DOT, 2 * DOT, DOT);
    pen.fill();
  }
}
