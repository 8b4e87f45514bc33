import { call, info } from "../api.js";
import { button, count, fill, h, heading, number } from "../dom.js";
import { card } from "../products.js";
import { amend } from "../router.js";
import { failure, noProducts, notice, region } from "../states.js";

const [FIRST_STEP, STEP] = [32, 256]; // products a call; a short first one shows something soon
const ENOUGH = 48; // products shown before the scan waits to be asked for more

export function duplicates(parameters) {
  const within = h("input", { type: "number", min: 0, step: "any", value: parameters.get("within") });
  const variants = h("input", { type: "checkbox", checked: parameters.has("variants") });
  const scanned = region(async (signal) => {
    const { products, duplicateDistance } = await info();
    within.placeholder = Number(duplicateDistance.toPrecision(3));
    return Number(products) ? scan(new URLSearchParams(parameters), Number(products), signal) : noProducts();
  });
  const onchange = () => {
    for (const [name, value] of [["within", within.value], ["variants", variants.checked && 1]]) {
      if (value) parameters.set(name, value);
      else parameters.delete(name);
    }
    amend(parameters);
    scanned.reload();
  };
  return h("", {},
    heading("Near-duplicates", "Products whose photos are the same, or nearly so.",
      h(".actions", { onchange },
        h("label.field", {}, "Within a distance of", within),
        h("label.field", {}, variants, "Variants too"))),
    scanned);
}

/** Resolves after the first step, and goes on scanning while it is on show. */
async function scan(parameters, total, signal) {
  const sets = h("ul.sets");
  const bar = h("progress", { max: total, "aria-label": "Products scanned" });
  const [said, end] = [h("span"), h(".more")];
  const setOf = new Map(); // a product's id -> the list that shows it
  let [token, done, wanted, isScanning] = ["", 0, ENOUGH, false];
  const isOver = () => done > 0 && !token;

  // A set is met again from each of its members, and a large one is met in parts.
  function add({ product, results }) {
    const known = [product.id, ...results.map((result) => result.productId)].find((id) => setOf.has(id));
    const set = known ? setOf.get(known) : sets.appendChild(h("li.box", {}, h("ul.set"))).firstChild;
    for (const item of [known ? { ...product, distance: results[0].distance } : product, ...results]) {
      const id = item.productId ?? item.id;
      if (setOf.has(id)) continue;
      setOf.set(id, set);
      set.append(card(item));
    }
  }

  async function step() {
    const page = await call("duplicates", [...parameters, ["token", token], ["size", done ? STEP : FIRST_STEP]], { signal });
    page.sets.forEach(add);
    token = page.nextPageToken;
    done += Math.max(page.scanned, 1);
  }

  async function run(more) {
    wanted = setOf.size + more;
    if (isScanning) return;
    isScanning = true;
    let error;
    try {
      while (!isOver() && setOf.size < wanted && sets.isConnected) {
        report();
        await step();
      }
    } catch (caught) {
      error = caught;
    }
    isScanning = false;
    report();
    if (error) fill(end, failure(error, () => run(more)));
  }

  const toggle = button(null, "", () => run(isScanning ? 0 : Infinity));
  function report() {
    bar.value = isOver() ? total : done;
    const share = isOver() ? `all ${count(total, "product")}` : `${number(done)} of ${count(total, "product")}`;
    fill(said, `${count(sets.childElementCount, "set")} in ${share}`);
    fill(toggle, isScanning ? "Pause" : "Scan all").hidden = isOver();
    if (!isOver()) fill(end, !isScanning && button(null, "Find more", () => run(ENOUGH)));
    else fill(end, !sets.childElementCount && notice("check", "No near-duplicates", "Raise the distance to find looser matches."));
  }

  await step();
  report();
  setTimeout(() => run(ENOUGH)); // once the list is on the page
  return [h(".scan", {}, said, bar, toggle), sets, end];
}
