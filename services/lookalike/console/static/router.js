// The address holds a page's whole state. Recent pages are also kept as they were drawn, so that
// going back returns to the same place in a long list.

const KEPT = 12;
const main = document.querySelector("main");
const kept = new Map(); // a history entry's name -> {view, scroll}
let draw, entry;

export const pageName = () => location.pathname.split("/").pop();

export function address(page, parameters = {}) {
  const query = new URLSearchParams(parameters).toString();
  return (page || "./") + (query && `?${query}`);
}

/** `drawPage(parameters)` gives the element for the current address. */
export function start(drawPage) {
  draw = drawPage;
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => show());
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const isPlain = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (!link || !isPlain || event.defaultPrevented || link.origin !== location.origin) return;
    event.preventDefault();
    if (link.hash) main.focus();
    else go(link.href);
  });
  show({ focus: false });
}

export function go(href) {
  const isHere = new URL(href, location.href).href === location.href;
  history[isHere ? "replaceState" : "pushState"](newEntry(), "", href);
  show();
}

/** Record a change that the page has already made to itself. */
export function amend(parameters, { replace = false } = {}) {
  const href = address(pageName(), parameters);
  if (replace) return history.replaceState(history.state, "", href);
  const page = kept.get(entry);
  kept.delete(entry);
  history.pushState(newEntry(), "", href);
  kept.set((entry = history.state), page);
}

/** Forget what was drawn, as when the model or the key has changed. */
export function redraw() {
  kept.clear();
  show({ focus: false });
}

const newEntry = () => Math.random().toString(36);

function show({ focus = true } = {}) {
  if (kept.has(entry)) kept.get(entry).scroll = scrollY;
  if (!history.state) history.replaceState(newEntry(), "");
  entry = history.state;
  const page = kept.get(entry) ?? { view: draw(new URLSearchParams(location.search)), scroll: 0 };
  kept.set(entry, page);
  if (kept.size > KEPT) kept.delete([...kept.keys()].find((name) => name !== entry));
  main.replaceChildren(page.view);
  scrollTo(0, page.scroll);
  if (focus) main.focus({ preventScroll: true });
  main.dispatchEvent(new Event("shown"));
}
