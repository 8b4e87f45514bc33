import { call } from "../api.js";
import { count, facts, fill, h, heading } from "../dom.js";
import { explorer } from "../explorer.js";
import { picture, swatch } from "../products.js";
import { address } from "../router.js";
import { noProducts, region } from "../states.js";

const percent = (share) => `${Math.round(100 * share)}%`;
// A number or a boolean says nothing without its name.
const traitText = ({ attribute, value }) => (/^(true|false|[-\d.]+)$/.test(value) ? `${attribute}: ${value}` : value);
const mosaic = ({ faces }) => h(".mosaic", {}, faces.map((hash) => picture(hash, 160)));

export function clusters() {
  const list = region(async () => {
    const all = (await call("clusters")).clusters.sort((a, b) => b.size - a.size);
    if (!all[0]?.size) return noProducts();
    return h("ul.clusters", {}, all.map((one) => h("li", {},
      h("a.box", { href: address("cluster", { cluster: one.number }) },
        mosaic(one),
        h("span.line", {}, h("h2.name", {}, swatch(one.number), `Cluster ${one.number}`),
          h("span.minor", {}, count(one.size, "product"))),
        h("span.line.minor", {}, h("span.name", {}, one.traits.slice(0, 3).map(traitText).join(" · ")))))));
  });
  return h("", {}, heading("Clusters", "The groups that the model found in the photos alone, largest first."), list);
}

export function cluster(parameters) {
  if (!parameters.has("cluster")) parameters.set("cluster", 0);
  const number = Number(parameters.get("cluster"));
  const about = h("");
  // If this fails, so does the search beside it, which says why.
  call("clusters").then(({ clusters: all }) => all[number] && fill(about, describe(all[number], all.length)), () => {});
  return explorer(parameters, {
    subject: [h("h1", {}, swatch(number), `Cluster ${number}`), about],
    title: "Products",
    note: "The most typical first, by distance from the cluster's centre.",
  });
}

function describe({ number, size, traits }, total) {
  const link = (label, page, to) => h("a.button", { href: address(page, { cluster: (to + total) % total }) }, label);
  const share = (trait) => [
    h("span.line", {}, h("span.name", {}, trait.value), percent(trait.share)),
    h("span.meter", { "--share": percent(trait.share) }),
    h("small", {}, `${percent(trait.catalogShare)} of the catalog`),
  ];
  return [
    h("p.minor", {}, count(size, "product")),
    h(".actions", {}, link("Previous", "cluster", number - 1), link("Next", "cluster", number + 1), link("On the map", "map", number)),
    traits.length > 0 && [h("h3", {}, "What set it apart in training"), facts(traits.map((t) => [t.attribute, share(t)]))],
  ];
}
