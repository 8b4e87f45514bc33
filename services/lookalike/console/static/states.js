// What stands in for content: while it loads, when there is none, and when it fails.

import { ApiError } from "./api.js";
import { button, fill, h, icon } from "./dom.js";

const TITLES = {
  BAD_IMAGE: "This photo cannot be used",
  BAD_REQUEST: "This query cannot be answered",
  NOT_FOUND: "Not in the catalog",
  NO_PHOTO: "This product has no photo",
  OVERLOADED: "The services are busy",
  UNAVAILABLE: "A service cannot be reached",
  DEADLINE: "That took too long",
  OFFLINE: "The console is offline",
};
const HOPELESS = ["BAD_IMAGE", "NOT_FOUND", "NO_PHOTO"]; // trying again cannot help

export const sentence = (text) => text.replace(/^./, (c) => c.toUpperCase()).replace(/[^.?]$/, "$&.");

export const notice = (iconName, title, text, ...more) =>
  h(".notice", {}, h(".badge", {}, icon(iconName)), h("h2", {}, title), h("p", {}, text), more);

export const noProducts = () =>
  notice("catalog", "The catalog is empty", "Add products with this command, then reload the page.",
    h("code.command", {}, "lookalike ingest CATALOG"));

export function failure(error, retry) {
  if (error.name === "AbortError") return null; // something newer has taken its place
  if (!(error instanceof ApiError)) reportError(error);
  const again = retry && !HOPELESS.includes(error.reason) && button(null, "Try again", retry);
  const title = TITLES[error.reason] ?? "Something went wrong";
  return h(".failure", { role: "alert" }, notice("alert", title, sentence(error.message), again));
}

export const skeleton = (size = 12) =>
  h(".grid", { "aria-hidden": "true" }, Array.from({ length: size }, () => h(".ghost")));

/** An element that holds what `make(signal)` resolves to. Its `reload()` supersedes any load. */
export function region(make, placeholder = skeleton()) {
  const element = h(".region", {}, placeholder);
  let latest;
  element.reload = async () => {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    element.ariaBusy = "true";
    const content = await make(signal).catch((error) => failure(error, element.reload));
    if (!signal.aborted) fill(element, content).ariaBusy = "false";
  };
  element.reload();
  return element;
}

/**
 * A grid that grows by pages: `fetchPage(token)` gives {items, token}. Null if it has no items.
 * `restart` follows a token that has gone stale, as all do when the model changes.
 */
export async function pagedGrid(fetchPage, restart, { onScroll = false } = {}) {
  let { items, token } = await fetchPage("");
  if (!items.length) return null;
  const grid = h("ul.grid", {}, items);
  const more = button(null, "Show more", extend);
  const footer = h(".more", {}, token && more);
  const nearEnd = new IntersectionObserver(
    (changes) => changes.at(-1).isIntersecting && extend(), { rootMargin: "0px 0px 200px" });
  if (onScroll) nearEnd.observe(more);

  async function extend() {
    if (more.ariaDisabled) return;
    const hadFocus = footer.contains(document.activeElement);
    fill(footer, more);
    more.ariaDisabled = "true";
    try {
      ({ items, token } = await fetchPage(token));
      grid.append(...items);
      if (hadFocus) items[0]?.querySelector("a").focus({ preventScroll: true });
      if (!token) more.remove();
    } catch (error) {
      fill(footer, failure(error, error.reason === "BAD_REQUEST" ? restart : extend));
    }
    more.ariaDisabled = null;
  }
  return [grid, footer];
}

let toastTimer;
export function toast(text) {
  const element = fill(document.querySelector("#toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 5000);
}
