// The list of stored models.

import { callForJson } from "./api.js";
import { action, byId, counted, element, titleOf } from "./dom.js";

const PAGE_SIZE = 10;
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function itemOf(model) {
  const title = (!model.name && model.tags.file) || titleOf(model);
  const aliases = model.aliases.map((alias) => `@${alias}`);
  const facts = [counted(model.k, "cluster"), counted(model.n_rows, "row"), model.algorithm];
  return element(
    "li",
    {},
    element("a", { href: `/#${model.id}` }, title),
    element("span", {}, [...facts, ...aliases].join(" · ")),
    element("time", {}, DATE.format(new Date(model.created_at))),
  );
}

/** With a token, the page of models is added to those shown. */
export async function listModels(token = "") {
  const page = await callForJson("GET", `/v1/models?page_size=${PAGE_SIZE}&page_token=${token}`);
  const earlier = token ? byId("models").children : [];
  const items = page.models.map(itemOf);
  byId("models").replaceChildren(...earlier, ...items);
  byId("no-models").hidden = byId("models").children.length > 0;
  byId("more-models").hidden = !page.next_page_token;
  byId("more-models").onclick = action(() => listModels(page.next_page_token));
  if (token) items[0]?.firstChild.focus();
}
