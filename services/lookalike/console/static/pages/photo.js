import { ApiError, info, request } from "../api.js";
import { cropper } from "../crop.js";
import { button, h, heading, number } from "../dom.js";
import { explorer } from "../explorer.js";
import { address, go } from "../router.js";
import { rulesOf } from "../rules.js";
import { notice, region, skeleton } from "../states.js";

const KEPT = 8;
// An address cannot hold a photo. It names one of these, so that the back button finds it again.
const photos = new Map();

function open(file) {
  if (!file) return;
  const name = Math.random().toString(36).slice(2, 8);
  photos.set(name, { file });
  if (photos.size > KEPT) {
    const [oldest, { source }] = photos.entries().next().value;
    URL.revokeObjectURL(source);
    photos.delete(oldest);
  }
  go(address("photo", [["photo", name], ...rulesOf(new URLSearchParams(location.search))]));
}

/** A photo can be dropped or pasted on any page. */
export function acceptPhotos() {
  const hover = (isOver) => document.body.classList.toggle("dropping", isOver);
  addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault(), hover(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || hover(false));
  for (const [kind, holder] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
    addEventListener(kind, (event) => {
      hover(false);
      if (event[holder].files.length) event.preventDefault(), open(event[holder].files[0]);
    });
  }
}

function chooser(label, kind) {
  const input = h("input", { type: "file", accept: "image/*,.heic,.heif", hidden: true });
  input.onchange = () => (open(input.files[0]), (input.value = ""));
  return [input, button(null, label, () => input.click(), kind)];
}

const dropZone = (title) => h(".drop-zone", {},
  notice("photo", title, "Drop one here or paste it. It can be a JPEG, PNG, WebP, AVIF or HEIC file.",
    chooser("Choose a photo", ".primary")));

export function photo(parameters) {
  const chosen = photos.get(parameters.get("photo"));
  const top = heading("Search by photo", "Find the products that look like a photo, or like a part of it.");
  if (!chosen) {
    const wasLost = parameters.has("photo");
    return h("", {}, top, dropZone(wasLost ? "A link cannot carry its photo: add it again" : "Add a photo"));
  }
  return region(async () => {
    try {
      await prepare(chosen);
    } catch (error) {
      if (error.reason !== "BAD_IMAGE") throw error;
      return [top, h("p.alert", { role: "alert" }, `${chosen.file.name}: ${error.message}.`), dropZone("Try another photo")];
    }
    return search(parameters, chosen);
  }, h(".explorer", {}, h(".ghost.subject"), skeleton()));
}

async function prepare(chosen) {
  if (chosen.source) return;
  const most = Number((await info()).limits.imageBytes);
  if (chosen.file.size > most) {
    throw new ApiError({ reason: "BAD_IMAGE", message: `the file is larger than the limit of ${number(most)} bytes` });
  }
  const response = await request("preview", {}, { body: chosen.file });
  chosen.size = response.headers.get("upright-size").split(",").map(Number);
  chosen.source = URL.createObjectURL(await response.blob());
}

function search(parameters, { file, source, size }) {
  const box = cropper(source, size, parameters.get("crop")?.split(",").map(Number), (crop) => {
    if (crop) parameters.set("crop", crop.join(","));
    else parameters.delete("crop");
    view.changed();
  });
  const subject = h(".upload", {},
    box,
    h("h1", { dir: "auto" }, file.name),
    h("p.minor", {}, "Drag a box around the part to look for. ",
      h("span.keys", { id: "crop-keys" }, "With the keyboard, Shift and the arrows resize it, and the arrows move it.")),
    h(".actions", {}, button("fit", "Whole photo", box.reset), chooser("Change photo")));
  const view = explorer(parameters, { subject, photo: file });
  return view;
}
