import { call, key } from "../api.js";
import { fill, h } from "../dom.js";
import { redraw } from "../router.js";
import { notice, sentence } from "../states.js";

const REFUSED = "That key is not known here.";

export function signIn(wasRefused) {
  const input = h("input", {
    type: "password", "aria-label": "Key", placeholder: "Key", autocomplete: "current-password",
    required: true, pattern: "\\s*[!-~]+\\s*", title: "ASCII characters, without spaces",
  });
  const problem = h("p.problem", { role: "alert" }, wasRefused && REFUSED);

  async function onsubmit(event) {
    event.preventDefault();
    key.set(input.value.trim());
    try {
      await call("info");
      redraw();
    } catch (error) {
      key.set(null);
      fill(problem, error.reason === "UNAUTHENTICATED" ? REFUSED : sentence(error.message));
      input.select();
    }
  }
  const text = "A key that only reads is enough. It is passed on to the services, and kept until this tab closes.";
  return h(".sign-in", {}, notice("key", "This catalog needs a key", text,
    h("form", { onsubmit }, input, h("button.button.primary", {}, "Continue")), problem));
}
