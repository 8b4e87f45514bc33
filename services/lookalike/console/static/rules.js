// The controls of a query's rules. They edit `parameters` in place, then call `changed`.

import { call, info } from "./api.js";
import { fill, h, icon, iconButton } from "./dom.js";

const SWITCHES = {
  hide_duplicates: ["Hide near-duplicates", "One result for photos that are nearly the same"],
  all_variants: ["All variants", "Several results from one group"],
  include_own_group: ["The query's own variants", "Products in the same group as the query"],
  same_cluster: ["Same cluster only", "Stay within the query's cluster"],
  exact: ["Exact search", "Consider every product, never the graph"],
};
const OPERATORS = { "=": "is", "!=": "is not", "<": "<", "<=": "≤", ">": ">", ">=": "≥" };

export const rulesOf = (parameters) =>
  [...parameters].filter(([name]) => name === "where" || name === "diversity" || Object.hasOwn(SWITCHES, name));

export function rulesBar(parameters, changed, ...more) {
  const chips = h("ul.chips", { "aria-label": "Filters" });
  const filter = menu("filter", "Filter", () => filterForm((test) => {
    if (!parameters.has("where", test)) parameters.append("where", test);
    filter.close();
    filtersChanged();
  }));
  const drawChips = () => fill(chips, parameters.getAll("where").map((test) =>
    h("li.chip", {}, h("span", {}, test), iconButton("close", `Remove ${test}`, () => {
      parameters.delete("where", test);
      filter.close();
      filtersChanged();
    }))));
  const filtersChanged = () => (drawChips(), changed());
  const set = (name, value) => (value ? parameters.set(name, value) : parameters.delete(name), changed());
  drawChips();

  const switched = () => Object.keys(SWITCHES).filter((name) => parameters.has(name)).length || null;
  const tally = h("span.tally", {}, switched());
  const options = menu("options", ["Options", tally], async () =>
    Object.entries(SWITCHES).map(([name, [label, note]]) => {
      const onchange = (event) => (set(name, event.target.checked && 1), fill(tally, switched()));
      const box = h("input", { type: "checkbox", checked: parameters.has(name), onchange });
      return h("label.switch", {}, box, h("span", {}, label, h("small", {}, note)));
    }));
  const diversity = diversitySlider(parameters.get("diversity") ?? 0, (value) => set("diversity", value));
  return h(".rules", {}, h(".toolbar", {}, filter, options, diversity, more), chips);
}

function diversitySlider(value, changed) {
  const text = (given) => Number(given).toFixed(2);
  const shown = h("span.value", { "aria-hidden": "true" }, text(value));
  const slider = h("input", {
    type: "range", min: 0, max: 1, step: 0.05, value,
    oninput: () => fill(shown, text(slider.value)),
    onchange: () => changed(slider.valueAsNumber),
  });
  return h("label.slider", {}, "Diversity", slider, shown);
}

/** A button with a panel below it, which `make` fills each time it opens. */
function menu(iconName, label, make) {
  const summary = h("summary.button", {}, icon(iconName), label);
  const panel = h(".panel");
  const element = h("details.menu", { name: "rules" }, summary, panel);
  const outside = (event) => element.contains(event.target) || (element.open = false);
  element.close = () => ((element.open = false), summary.focus());
  element.addEventListener("keydown", (event) => event.key === "Escape" && element.close());
  element.ontoggle = async () => {
    for (const kind of ["pointerdown", "focusin"]) {
      document[element.open ? "addEventListener" : "removeEventListener"](kind, outside);
    }
    fill(panel, element.open && (await make().catch((error) => h("p.minor", {}, error.message))));
    panel.querySelector("select, input")?.focus();
  };
  return element;
}

async function filterForm(add) {
  const { attributes } = await info();
  if (!attributes.length) {
    return h("p.minor", {}, "These products have no attributes. In a table, each further column becomes one.");
  }
  const option = (value, text = value) => h("option", { value }, text);
  const attribute = h("select", { "aria-label": "Attribute" }, attributes.map(({ name }) => option(name)));
  const operator = h("select", { "aria-label": "Comparison" });
  const value = h("input", { "aria-label": "Value", placeholder: "Value", list: "values", required: true, autocomplete: "off" });
  const values = h("datalist", { id: "values" });
  // The API lists no attribute's values, so the suggestions are those of a sample.
  const sample = call("sample", { size: 256 }).catch(() => ({ products: [] }));
  attribute.onchange = async () => {
    const isNumber = attributes[attribute.selectedIndex].types.includes("number");
    fill(operator, Object.entries(OPERATORS).slice(0, isNumber ? 6 : 2).map((pair) => option(...pair)));
    const seen = (await sample).products.flatMap((product) => product.attributes?.[attribute.value] ?? []);
    const texts = [...new Set(seen.map(String))].filter((text) => text.length <= 80);
    fill(values, texts.sort(new Intl.Collator("en", { numeric: true }).compare).map((text) => option(text)));
  };
  attribute.onchange();
  const onsubmit = (event) => (event.preventDefault(), add(attribute.value + operator.value + value.value));
  return h("form.filter", { onsubmit }, attribute, operator, value, values,
    h("button.button.primary", {}, "Add filter"));
}
