// A query's subject beside its rules and its results. Products, photos and clusters share it.

import { call, info } from "./api.js";
import { button, h } from "./dom.js";
import { card } from "./products.js";
import { address, amend, pageName } from "./router.js";
import { rulesBar, rulesOf } from "./rules.js";
import { showSnippets } from "./snippets.js";
import { notice, pagedGrid, region } from "./states.js";

const PAGE = 30;
const NOTE = "The smaller the distance, the more alike.";

/**
 * `photo` is the File to search by, and `actionsFor(id)` gives a result's buttons. Whoever edits
 * `parameters` afterwards calls the element's `changed`.
 */
export function explorer(parameters, { subject, photo, actionsFor, title = "Look-alikes", note = NOTE }) {
  const query = async (more) =>
    [...parameters, ["size", Math.min(PAGE, (await info()).limits.depth)], ...Object.entries(more)];

  const results = region(async (signal) => {
    const rules = rulesOf(parameters);
    let reason;
    const fetchPage = async (token) => {
      const page = await call("recommend", await query({ token }), { body: photo, signal });
      reason = page.emptyReason;
      const items = page.results.map((item) => card(item, { rules, actions: actionsFor?.(item.productId) }));
      return { items, token: page.nextPageToken };
    };
    return (await pagedGrid(fetchPage, () => results.reload())) ?? nothing(parameters, reason);
  });
  const changed = (how) => (amend(parameters, how), results.reload());
  const showCode = async () => showSnippets(await query(photo ? { file: photo.name } : {}).catch(() => []));

  const element = h(".explorer", {},
    h("aside.subject", {}, subject),
    h("section.results", { "aria-label": title },
      h("header.heading", {}, h("", {}, h("h2", {}, title), h("p", {}, note))),
      rulesBar(parameters, changed, button("code", "Code", showCode, ".last")),
      results));
  return Object.assign(element, { changed });
}

function nothing(parameters, reason) {
  const names = rulesOf(parameters).map(([name]) => name);
  if (!names.length) return notice("catalog", "Nothing to show", "The catalog has no other product to offer here.");
  const bare = address(pageName(), [...parameters].filter(([name]) => !names.includes(name)));
  return notice("filter", "No product matches", `The cause: ${reason}.`,
    h("a.button", { href: bare }, "Clear the rules"));
}
