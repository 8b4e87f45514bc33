// Building elements. Strings only ever become text nodes or attribute values, never markup.

/** h("a.card.wide", {href, onclick}, ...children). Children that are null or false are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const ICONS = {
  catalog: "M4 4h6v7H4zM14 4h6v7h-6zM4 15h6v5H4zM14 15h6v5h-6z",
  photo: "M3 8h4l2-3h6l2 3h4v11H3zM12 16.5a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7z",
  clusters: "M12 10a3 3 0 1 0 0-6 3 3 0 0 0 0 6zM6.5 20a3 3 0 1 0 0-6 3 3 0 0 0 0 6zM17.5 20a3 3 0 1 0 0-6 3 3 0 0 0 0 6z",
  map: "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14",
  duplicates: "M9 9h11v11H9zM15 9V4H4v11h5",
  status: "M3 12h4l3-7 4 14 3-7h4",
  filter: "M4 6h16M7 12h10M10 18h4",
  options: "M4 8h9M17 8h3M4 16h3M11 16h9M15 5v6M9 13v6",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  shuffle: "M3 7h4l9 10h5M3 17h4l9-10h5M18 4l3 3-3 3M18 14l3 3-3 3",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.01",
  key: "M8 20a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM11 13l9-9M16 8l3 3",
  check: "M5 13l4 4L19 7",
};

export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", ICONS[name]);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  return svg;
}

export const button = (iconName, label, onclick, kind = "") =>
  h(`button.button${kind}`, { type: "button", onclick }, iconName && icon(iconName), label);

export const iconButton = (iconName, label, onclick) =>
  h("button.round", { type: "button", onclick, title: label, "aria-label": label }, icon(iconName));

export const heading = (title, note, ...actions) =>
  h("header.heading", {}, h("", {}, h("h1", {}, title), h("p", {}, note)), h(".actions", {}, actions));

/** A list of [name, value] pairs. */
export const facts = (pairs) =>
  h("dl.facts", {}, pairs.map(([name, value]) => h("", {}, h("dt", {}, name), h("dd", {}, value))));

export const number = (value) => Number(value).toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
