// Sending a file as a job, with its progress in view, and getting it back labelled.

import { call, callForJson } from "./api.js";
import { byId, saveFile } from "./dom.js";

const POLL_MILLISECONDS = 250;
// The first that matches a file's name is the form in which it comes back.
const FORMS = [
  {
    names: /\.xls[xm]$/i,
    suffix: "xlsx",
    type: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
  },
  {
    names: /\.(parquet|pq|arrows?|feather|ipc|npy)$/i,
    suffix: "parquet",
    type: "application/vnd.apache.parquet",
  },
  { names: /\.(tsv|tab)$/i, suffix: "tsv", type: "text/csv" },
  { names: /$/, suffix: "csv", type: "text/csv" },
];

function labelledForm(file) {
  const name = file.name.replace(/\.gz$/i, "");
  const { suffix, type } = FORMS.find((form) => form.names.test(name));
  return { type, name: `${name.replace(/\.[^.]*$/, "")}-labelled.${suffix}` };
}

/** Resolves to the job once it has succeeded. Its result is the labelled file. */
export async function runJob(kind, file, fields, stage) {
  const cancelling = new AbortController();
  byId("cancel").onclick = () => cancelling.abort();
  showWorking(true);
  try {
    const job = await submit(kind, file, fields, cancelling.signal);
    return await follow(job, stage, cancelling.signal);
  } finally {
    showWorking(false);
  }
}

export async function saveLabelled(job, file) {
  saveFile(await call("GET", `/v1/jobs/${job.id}/result`), labelledForm(file).name);
}

async function submit(kind, file, fields, signal) {
  await checkReadable(file);
  const body = new FormData();
  for (const [name, value] of [...fields, ["file", file]]) body.append(name, value);
  const onUpload = (share) => showProgress("Uploading", share);
  const headers = { Accept: labelledForm(file).type };
  onUpload(0);
  try {
    return await callForJson("POST", `/v1/jobs/${kind}`, { body, headers, onUpload, signal });
  } catch (error) {
    if (error.status !== 415) throw error; // whose advice is about headers
    throw new Error(`Partita cannot read ${file.name}. Save its table as CSV, xlsx or Parquet.`);
  }
}

async function checkReadable(file) {
  if (!file.size) throw new Error(`${file.name} is empty.`);
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    // Sending it would look like a failure of the network.
    throw new Error(`${file.name} has changed or cannot be opened. Choose the file again.`);
  }
}

async function follow(job, stage, signal) {
  const path = `/v1/jobs/${job.id}`;
  while (job.state === "queued" || job.state === "running") {
    if (signal.aborted) showProgress("Cancelling", 0);
    else showProgress(job.state === "queued" ? "Waiting to start" : stage, job.progress);
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    job = await (signal.aborted ? callForJson("POST", `${path}/cancel`) : callForJson("GET", path));
  }
  if (job.state === "succeeded") return job;
  signal.throwIfAborted();
  throw new Error(job.error?.detail ?? "Someone else cancelled the job.");
}

function showWorking(isWorking) {
  byId("working").hidden = !isWorking;
  for (const button of document.querySelectorAll(".starts-job")) button.disabled = isWorking;
  if (isWorking) byId("cancel").focus();
}

/** A bar with no value shows only that something is going on. */
function showProgress(stage, share) {
  if (byId("stage").textContent !== stage) byId("stage").textContent = stage; // it is read aloud
  if (share) byId("progress").value = share;
  else byId("progress").removeAttribute("value");
}
