// The dialog that shows the current query as code.

import { call } from "./api.js";
import { button, fill, h, iconButton } from "./dom.js";
import { region } from "./states.js";

let language = "Python";

export function showSnippets(parameters) {
  const content = region(async () => chooser(await call("snippets", parameters)), h("pre"));
  const dialog = h("dialog", {
    "aria-label": "This query as code",
    onclose: () => dialog.remove(),
    onmousedown: (event) => event.target === dialog && dialog.close(), // its backdrop
  }, h(".sheet", {},
    h("header", {}, h("h2", {}, "This query as code"), iconButton("close", "Close", () => dialog.close())),
    content));
  document.querySelector("main").appendChild(dialog).showModal();
}

function chooser(snippets) {
  const code = h("pre", { tabindex: 0 }, snippets[language]);
  const said = h("span.minor", { role: "status" });
  const choices = Object.keys(snippets).map((name) => h("label", {},
    h("input", {
      type: "radio", name: "language", checked: name === language,
      onchange: () => (fill(code, snippets[(language = name)]), fill(said)),
    }), name));

  async function copy() {
    try {
      await navigator.clipboard.writeText(snippets[language]);
      fill(said, "Copied");
    } catch { // there is a clipboard only on HTTPS and on loopback
      getSelection().selectAllChildren(code);
      fill(said, "Selected: copy it with the keyboard");
    }
  }
  const languages = h(".segments", { role: "radiogroup", "aria-label": "Language" }, choices);
  return [h(".toolbar", {}, languages, said, button("duplicates", "Copy", copy, ".primary")), code];
}
