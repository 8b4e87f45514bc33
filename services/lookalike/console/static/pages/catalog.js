import { call, info } from "../api.js";
import { button, count, fill, h, heading } from "../dom.js";
import { card } from "../products.js";
import { address, go } from "../router.js";
import { noProducts, pagedGrid, region, skeleton } from "../states.js";

const PAGE = 36;

export const newSeed = () => Math.floor(Math.random() * 1e6);

export function catalog(parameters) {
  const seed = parameters.get("seed");
  const note = h("span", {}, "Choose a product to see its look-alikes.");
  const fetchPage = async (token) => {
    const page = await (seed ? call("sample", { seed, size: 2 * PAGE }) : call("products", { token, size: PAGE }));
    return { items: page.products.map((product) => card(product)), token: page.nextPageToken };
  };
  const list = region(async () => {
    const [{ products }, grid] = await Promise.all([info(), pagedGrid(fetchPage, () => list.reload(), { onScroll: true })]);
    if (!grid) return noProducts();
    fill(note, `${seed ? "A random few of " : ""}${count(products, "product")}. Choose one to see its look-alikes.`);
    return grid;
  }, skeleton(18));
  return h("", {},
    heading("Catalog", note,
      seed && h("a.button", { href: address("") }, "In order"),
      button("shuffle", "Shuffle", () => go(address("", { seed: newSeed() })))),
    list);
}
