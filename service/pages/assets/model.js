// One stored model: its report, its clusters' names, labelled files and exports.

import { call, callForJson } from "./api.js";
import { action, byId, counted, element, saveFile, titleOf } from "./dom.js";
import { lastFit } from "./fit.js";
import { runJob, saveLabelled } from "./jobs.js";

let model = null;
let report = null; // its HTML
let frame = null;

const fileName = (suffix) => `${titleOf(model).replace(":", "-")}.${suffix}`;
const hasNames = () => model.clusters.some((cluster) => cluster.name);

export async function showModel(ref) {
  const { hash } = location;
  const loaded = await callForJson("GET", `/v1/models/${encodeURIComponent(ref)}`);
  const html = await (await call("GET", loaded.report_url)).text();
  if (hash !== location.hash) return; // the person has moved on
  model = loaded;
  report = html;
  const isOfOurFile = lastFit?.job.model_id === model.id;
  document.title = `${titleOf(model)} · Partita`;
  byId("back").textContent = isOfOurFile ? "← Change k or the columns" : "← All models";
  byId("download").hidden = !isOfOurFile;
  byId("names").replaceChildren(...model.clusters.map(nameField));
  byId("naming").hidden = !model.k;
  byId("naming").open = false;
  byId("model").hidden = false;
  byId("model").focus({ preventScroll: true });
  scrollTo(0, 0);
  showReport();
}

function showReport() {
  const sandbox = "allow-scripts allow-modals"; // printing is a modal
  const made = element("iframe", { title: "Report", src: "/pages/frame", sandbox });
  // A sandboxed frame has no origin to address.
  made.addEventListener("load", () => made.contentWindow.postMessage(report, "*"), { once: true });
  frame = made;
  byId("report").replaceChildren(frame);
}

function nameField({ label, name, size, description }) {
  return element(
    "label",
    {},
    `Cluster ${label}`,
    element("small", {}, `${counted(size, "row")} · ${description}`),
    element("input", { name: label, placeholder: "No name", defaultValue: name ?? "" }),
  );
}

async function saveNames() {
  const fields = [...byId("names").querySelectorAll("input")];
  const edited = fields.filter((field) => field.value !== field.defaultValue);
  const names = edited.map((field) => [field.name, field.value.trim() || null]);
  const body = JSON.stringify({ cluster_names: Object.fromEntries(names) });
  const headers = { "Content-Type": "application/json" };
  await call("PATCH", `/v1/models/${model.id}`, { body, headers });
  await showModel(model.id);
}

async function label(file, reading = []) {
  const fields = [["model", model.id], ...reading];
  if (hasNames()) fields.push(["include", "names"]);
  await saveLabelled(await runJob("predict", file, fields, "Labelling"), file);
}

/** The fit's own file has no later names. Predicting its rows gives the same labels, with them. */
function download() {
  const { job, file, reading } = lastFit;
  return hasNames() ? label(file, reading) : saveLabelled(job, file);
}

async function exportAs(format, options = []) {
  const query = new URLSearchParams([["format", format], ...options]);
  saveFile(await call("GET", `/v1/models/${model.id}/export?${query}`), fileName(format));
}

byId("download").onclick = action(download);
byId("label-other").onclick = () => byId("other-file").click();
byId("other-file").onchange = action(({ target }) => {
  const [file] = target.files;
  target.value = "";
  return label(file);
});
byId("save").onclick = () => saveFile(new Blob([report], { type: "text/html" }), fileName("html"));
byId("print").onclick = () => frame.contentWindow.postMessage("print", "*");
byId("names-form").onsubmit = action(saveNames);
byId("export-json").onclick = action(() => exportAs("json"));
byId("sql-form").onsubmit = action(({ target }) => exportAs("sql", new FormData(target)));

// The frame says how tall the report is, so that the page has a single scroll bar.
addEventListener("message", ({ source, data }) => {
  if (source === frame?.contentWindow) frame.height = Number(data) + 1; // it is rounded
});
