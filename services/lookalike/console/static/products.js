// How a product is shown: its name, its photo and its card.

import { key, request } from "./api.js";
import { h, icon } from "./dom.js";
import { address } from "./router.js";

const NAMES = ["title", "name", "product_name", "product_type", "type", "category"];

export function nameOf(id, attributes) {
  const texts = Object.entries(attributes ?? {}).filter(([, value]) => value && typeof value === "string");
  const byName = new Map(texts.map(([name, value]) => [name.toLowerCase(), value]));
  return byName.get(NAMES.find((name) => byName.has(name))) ?? id;
}

/** The first image that is not set aside as junk, or else the first. */
export const mainHash = (images) => (images.find(({ junk }) => junk === "JUNK_REASON_UNSPECIFIED") ?? images[0]).hash;

export const valueText = (value) => [value].flat().join(", ");

// Models differ in scale, so it is the digits that are fixed and not the decimals.
export const distanceText = (value) =>
  value < 0.0005 ? "0" : value.toFixed(value < 1 ? 3 : value < 10 ? 2 : value < 1000 ? 1 : 0);

// Steps of the golden angle keep neighbouring numbers apart in hue.
export const colourOf = (cluster) =>
  `oklch(${cluster % 2 ? 72 : 60}% 0.14 ${(170 + cluster * 137.5) % 360})`;

export const swatch = (cluster) => h("span.swatch", { "--colour": colourOf(cluster) });

// An <img> cannot send a key, so with one its bytes are fetched as it nears the window.
const loaders = new WeakMap();
const nearWindow = new IntersectionObserver((changes) => {
  for (const { target } of changes.filter((change) => change.isIntersecting)) {
    nearWindow.unobserve(target);
    loaders.get(target)();
  }
}, { rootMargin: "400px" });

/** A stored photo in a frame, which shows a sign if the catalog has only its vector. */
export function picture(hash, side = 320, alt = "") {
  const missing = () => frame.replaceChildren(h("span.absent", { title: "No photo" }, icon("photo")));
  const image = h("img", { alt, loading: "lazy", decoding: "async", draggable: "false", onerror: missing });
  const frame = h("span.frame", {}, image);
  const parameters = { hash, side: side * (devicePixelRatio > 1.25 ? 1.5 : 1) };
  if (!key.get()) {
    image.src = address("api/image", parameters);
    return frame;
  }
  image.onload = () => URL.revokeObjectURL(image.src);
  loaders.set(frame, () => request("image", parameters).then((response) => response.blob())
    .then((blob) => (image.src = URL.createObjectURL(blob)), missing));
  nearWindow.observe(frame);
  return frame;
}

/** For a `Product` or a `Recommendation`. `rules` are carried on to its own look-alikes. */
export function card(item, { rules = [], actions } = {}) {
  const id = item.productId ?? item.id;
  const name = nameOf(id, item.attributes);
  const price = item.attributes?.price;
  return h("li.card", { "data-id": id },
    h("a", { href: address("similar", [["id", id], ...rules]), title: name.slice(0, 300) },
      picture(item.imageHash ?? mainHash(item.images)),
      h("span.line", {},
        h("span.name", { dir: "auto" }, name),
        price != null && h("span.price", {}, valueText(price))),
      h("span.line.minor", {},
        "distance" in item && h("span.distance", { title: "L1 distance" }, distanceText(item.distance)),
        h("span.name", { dir: "auto" }, name !== id && id))),
    actions && h(".card-actions", {}, actions));
}
