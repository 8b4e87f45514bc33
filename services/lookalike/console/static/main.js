// Puts the console together: its pages, the bar above them, and what works on every page.

import { call, events, key } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { catalog } from "./pages/catalog.js";
import { cluster, clusters } from "./pages/clusters.js";
import { duplicates } from "./pages/duplicates.js";
import { map } from "./pages/map.js";
import { acceptPhotos, photo } from "./pages/photo.js";
import { signIn } from "./pages/sign-in.js";
import { similar } from "./pages/similar.js";
import { status } from "./pages/status.js";
import { address, go, pageName, redraw, start } from "./router.js";
import { toast } from "./states.js";

const PAGES = {
  "": { draw: catalog, title: "Catalog", sign: "catalog" },
  similar: { draw: similar, title: "Look-alikes", under: "" },
  photo: { draw: photo, title: "Photo", sign: "photo" },
  clusters: { draw: clusters, title: "Clusters", sign: "clusters" },
  cluster: { draw: cluster, title: "Cluster", under: "clusters" },
  map: { draw: map, title: "Map", sign: "map" },
  duplicates: { draw: duplicates, title: "Duplicates", sign: "duplicates" },
  status: { draw: status, title: "Status", sign: "status" },
};
const WATCH_MS = 5000;
const main = document.querySelector("main");
const find = document.querySelector("#find");

const links = new Map(Object.entries(PAGES).filter(([, page]) => page.sign).map(([name, page]) =>
  [name, h("a", { href: address(name) }, icon(page.sign), page.title)]));
fill(document.querySelector("nav"), [...links.values()]);

main.addEventListener("shown", () => {
  const page = PAGES[pageName()];
  document.title = `${page.title} · Lookalike`;
  for (const [name, link] of links) link.ariaCurrent = name === (page.under ?? pageName()) ? "page" : null;
});

find.onsubmit = (event) => {
  event.preventDefault();
  go(address("similar", new FormData(find)));
  find.reset();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select, dialog")) return;
  event.preventDefault();
  find.elements[0].focus();
});

const isLocked = () => main.querySelector(".sign-in");
events.addEventListener("locked", () => {
  if (isLocked()) return;
  const wasRefused = Boolean(key.get());
  key.set(null);
  fill(main, signIn(wasRefused)).querySelector("input").focus();
});

// Distances, clusters and page tokens all belong to one model, so a rollout redraws the page.
let model;
async function watchModel() {
  if (document.hidden || isLocked()) return;
  const answer = await call("info").catch(() => null);
  links.get("status").classList.toggle("troubled", !answer && !isLocked());
  if (!answer) return;
  if (model && answer.modelId !== model) {
    toast("A new model is active, and this page now shows its answers.");
    redraw();
  }
  model = answer.modelId;
}

acceptPhotos();
start((parameters) => PAGES[pageName()].draw(parameters));
watchModel();
setInterval(watchModel, WATCH_MS);
addEventListener("visibilitychange", watchModel);
