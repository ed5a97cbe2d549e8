// The form that clusters a file.

import { callForJson } from "./api.js";
import { action, byId, element } from "./dom.js";
import { runJob } from "./jobs.js";

export let lastFit = null; // the job, the file that it clustered, and how that was read
let file = null;
let columnsAreChosen = false; // by the person; otherwise the service picks them

const tickBoxes = () => [...byId("columns").querySelectorAll("input")];
const readingFields = () => [...byId("reading").querySelectorAll("input")];

function chooseFile(chosen) {
  if (!chosen) return;
  file = chosen;
  lastFit = null;
  byId("file-name").textContent = file.name;
  byId("file-note").textContent = "Choose or drop another";
  byId("file").value = ""; // so that the same file can be chosen again, after an edit
  for (const field of readingFields()) field.value = "";
  byId("typed").hidden = false;
  byId("ticked").hidden = true;
}

function chosenColumns() {
  if (byId("ticked").hidden) {
    const typed = byId("typed-columns").value.split(",");
    return typed.map((name) => name.trim()).filter(Boolean);
  }
  const ticked = tickBoxes().filter((box) => box.checked);
  if (!ticked.length) throw new Error("Tick at least one column.");
  return columnsAreChosen ? ticked.map((box) => box.value) : [];
}

/** A model lists every column of its file, whatever the format. */
function offerColumns(model) {
  const tickBox = (value, checked, note) => {
    const box = element("input", { type: "checkbox", value, checked });
    return element("label", {}, box, element("span", {}, value, " ", element("small", {}, note)));
  };
  byId("columns").replaceChildren(
    ...model.recipe.map(({ column, kind }) => tickBox(column, true, kind)),
    ...model.ignored_columns.map(({ name, reason }) => tickBox(name, false, reason)),
  );
  byId("typed-columns").value = "";
  byId("typed").hidden = true;
  byId("ticked").hidden = false;
}

function tickAll(checked) {
  for (const box of tickBoxes()) box.checked = checked;
  columnsAreChosen = true;
}

async function fit() {
  if (!file) throw new Error("Choose a file first.");
  const sent = file;
  const columns = chosenColumns();
  const given = [...new FormData(byId("fit-form"))].filter(([, value]) => value);
  const reading = given.filter(([name]) => readingFields().some((field) => field.name === name));
  const fields = [
    ...given,
    ...columns.map((name) => ["columns", name]),
    ["tags", JSON.stringify({ file: sent.name })],
  ];
  const job = await runJob("fit", sent, fields, "Clustering");
  const model = await callForJson("GET", `/v1/models/${job.model_id}`);
  lastFit = { job, file: sent, reading };
  if (sent === file) {
    columnsAreChosen = columns.length > 0;
    offerColumns(model);
  }
  location.hash = model.id;
}

byId("fit-form").onsubmit = action(fit);
byId("file").onchange = action((event) => chooseFile(event.target.files[0]));
byId("columns").onchange = () => (columnsAreChosen = true);
byId("tick-all").onclick = () => tickAll(true);
byId("tick-none").onclick = () => tickAll(false);

// The whole page takes a drop: a near miss would make the browser open the file instead.
document.ondragover = (event) => {
  event.preventDefault();
  byId("drop").classList.add("hovered");
};
document.ondragleave = () => byId("drop").classList.remove("hovered");
document.ondrop = action(({ dataTransfer: { files } }) => {
  byId("drop").classList.remove("hovered");
  if (files.length > 1) throw new Error("Drop one file at a time.");
  chooseFile(files[0]);
  if (files.length) location.hash = "";
});
