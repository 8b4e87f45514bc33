import { call, key } from "../api.js";
import { button, count, facts, fill, h, heading, number } from "../dom.js";
import { redraw } from "../router.js";
import { failure, region, sentence } from "../states.js";

const REFRESH_MS = 2000;
const STATES = {
  serving: ["good", "Serving"],
  "not-serving": ["bad", "Not serving"],
  unreachable: ["bad", "Unreachable"],
  elsewhere: ["unknown", "Runs elsewhere"],
};
const STAGES = {
  EMBEDDING: ["unknown", "Embedding the photos"],
  INDEXING: ["unknown", "Building indexes"],
  SWITCHING: ["unknown", "Switching"],
  FINISHED: ["good", "Finished"],
  REFUSED: ["bad", "Refused"],
  CANCELLED: ["unknown", "Cancelled"],
};

const pill = (tone, text) => h(`span.pill.${tone}`, {}, text);
const code = (text) => h("code", {}, text);
const section = (title, ...content) => h("section.box", {}, h("h2", {}, title), content);

export function status() {
  const board = h(".board");
  let shown;
  async function refresh() {
    const answer = await call("status");
    // Left alone while nothing changes, so that text in it can be selected.
    if (shown !== (shown = JSON.stringify(answer))) fill(board, sections(answer));
    return board;
  }
  let timer;
  new IntersectionObserver((changes) => {
    clearInterval(timer);
    const poll = () => refresh().catch((error) => ((shown = null), fill(board, failure(error))));
    if (changes.at(-1).isIntersecting) timer = setInterval(() => document.hidden || poll(), REFRESH_MS);
  }).observe(board);

  const signOut = key.get() && button("key", "Forget the key", () => (key.set(null), redraw()));
  return h("", {}, heading("Status", "The services, the model and the catalog, as they are now.", signOut), region(refresh));
}

function sections({ health, info, infoError, models }) {
  return [
    infoError && h("p.alert", { role: "alert" }, sentence(infoError)),
    section("Services", h("ul.services", {}, health.map(({ name, target, state }) => h("li", {},
      h("span", {}, name, h("small", {}, state === "elsewhere" ? `To check it, give the console --${name.toLowerCase()}-target` : target)),
      pill(...STATES[state]))))),
    info && [activeModel(info, models), catalog(info), limits(info.limits)],
  ];
}

function activeModel(info, { models = [], previousModelId, rollout } = {}) {
  const recipe = models.find((model) => model.id === info.modelId)?.recipe;
  const stage = rollout && (STAGES[rollout.stage.split("_").pop()] ?? ["unknown", "Unknown"]);
  return section("Active model", facts([
    ["Id", code(info.modelId)],
    recipe && ["Recipe", recipe],
    ["Dimensions", number(info.dimensions)],
    ["Clusters", number(info.clusters)],
    previousModelId && ["Previous model", code(previousModelId)],
    rollout && ["Latest rollout", [
      pill(...stage),
      h("small", {}, "To ", code(rollout.modelId), rollout.productsLeft > 0 && `, ${count(rollout.productsLeft, "product")} left`),
      rollout.detail && h("small", {}, sentence(rollout.detail)),
    ]],
  ].filter(Boolean)));
}

const catalog = ({ products, graphBacklog, attributes }) => section("Catalog", facts([
  ["Products", number(products)],
  ["Index", graphBacklog > 0 ? `${count(graphBacklog, "vector")} yet to join the graph` : "Up to date"],
  ["Attributes", attributes.length
    ? h("ul.chips", {}, attributes.map(({ name, types }) => h("li.tag", { title: types.join(", ") }, name)))
    : "None"],
]));

const limits = ({ imageBytes, imagePixels, depth, batchSize }) => section("Limits", facts([
  ["A photo", `${number(imageBytes / 2 ** 20)} MiB and ${number(imagePixels / 1e6)} megapixels`],
  ["A query", count(depth, "result")],
  ["A batch", count(batchSize, "item")],
]));
