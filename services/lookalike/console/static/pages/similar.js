import { call } from "../api.js";
import { facts, fill, h, icon, iconButton } from "../dom.js";
import { explorer } from "../explorer.js";
import { mainHash, nameOf, picture, swatch, valueText } from "../products.js";
import { address, go } from "../router.js";
import { region, skeleton } from "../states.js";

export function similar(parameters) {
  const [id = "", ...others] = parameters.getAll("id");
  const goWith = (edit) => {
    const next = new URLSearchParams(parameters);
    edit(next);
    go(address("similar", next));
  };
  const actionsFor = (other) => [
    iconButton("plus", "More like this", () => goWith((next) => next.append("id", other))),
    iconButton("minus", "Less like this", () => goWith((next) => next.append("unlike", other))),
  ];
  const examples = (title, name, ids) => ids.length > 0 && h("section.examples", {},
    h("h3", {}, title),
    h("ul", {}, ids.map((other) => example(other, () => goWith((next) => next.delete(name, other))))));

  // The search starts at once, beside the call for the product itself.
  return region(async () => {
    const subject = h(".product");
    const view = explorer(parameters, { subject, actionsFor });
    const product = await call("product", { id });
    fill(subject, gallery(product), h(".about", {},
      h("h1", { dir: "auto" }, nameOf(product.id, product.attributes)),
      examples("Also like", "id", others),
      examples("Unlike", "unlike", parameters.getAll("unlike")),
      details(product)));
    return view;
  }, h(".explorer", {}, h(".ghost.subject"), skeleton()));
}

function gallery({ images }) {
  const shown = h(".hero", {}, picture(mainHash(images), 640, "The product's photo"));
  const choose = ({ hash }, n) => h("button", {
    type: "button", "aria-label": `Photo ${n + 1}`, onclick: () => fill(shown, picture(hash, 640, `Photo ${n + 1}`)),
  }, picture(hash, 96));
  return h(".gallery", {}, shown, images.length > 1 && h(".views", {}, images.map(choose)));
}

function details({ id, cluster, groupId, attributes = {} }) {
  const link = h("a", { href: address("cluster", { cluster }) }, swatch(cluster), `Cluster ${cluster}`);
  const named = Object.keys(attributes).sort().map((name) => [name, valueText(attributes[name])]);
  const list = facts([["id", id], ...(groupId ? [["group", groupId]] : []), ["cluster", link], ...named]);
  // On a phone, the results matter more than a long list above them.
  return h("details.attributes", { open: matchMedia("(min-width: 761px)").matches }, h("summary", {}, "Details"), list);
}

function example(id, remove) {
  const element = h("button", { type: "button", title: `Remove ${id}`, "aria-label": `Remove ${id}`, onclick: remove },
    h("span.frame"), icon("close"));
  // One that was deleted keeps its empty frame, and the search says why it fails.
  call("product", { id }).then(({ images }) => element.firstChild.replaceWith(picture(mainHash(images), 96)), () => {});
  return h("li", {}, element);
}
