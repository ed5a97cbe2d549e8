// The page's two views: the form with the stored models at `/`, and one model at `/#REF`.

import { callForJson } from "./api.js";
import { action, byId } from "./dom.js";
import { listModels } from "./list.js";
import { showModel } from "./model.js";

async function showView() {
  const ref = decodeURIComponent(location.hash.slice(1));
  document.title = "Partita";
  byId("home").hidden = Boolean(ref);
  byId("model").hidden = true;
  byId("loading").hidden = false;
  try {
    await (ref ? showModel(ref) : listModels());
  } finally {
    byId("loading").hidden = true;
  }
}

async function offerChoices() {
  const { components, paths } = await callForJson("GET", "/openapi.json");
  const offer = (id, names) => byId(id).append(...names.map((name) => new Option(name)));
  offer("algorithm", components.schemas.ModelSummary.properties.algorithm.enum);
  const { parameters } = paths["/v1/models/{ref}/export"].get;
  const [dialect] = parameters.find(({ name }) => name === "dialect").schema.anyOf; // or null
  offer("dialect", dialect.enum);
}

// The service sends this page in place of a report that needs a key.
const [, ref] = location.pathname.match(/^\/v1\/models\/(.+)\/report$/) ?? [];
if (ref) history.replaceState(null, "", `/#${ref}`);

onhashchange = action(showView);
action(showView)();
action(offerChoices)();
