// Calls to the API. The key goes in a header and never in a cookie, so no other site can use it.

import { byId, showSentence } from "./dom.js";

const KEY_ITEM = "partita-key";
let awaitedKey = null; // shared by the requests that wait for one

/** Resolves to the answer as a Blob, or throws the problem's sentence. */
export async function call(method, path, options = {}) {
  while (true) {
    const key = sessionStorage.getItem(KEY_ITEM);
    const { status, response } = await send(method, path, key, options);
    if (status < 300) return response;
    const detail = await detailOf(response, status);
    if (status === 401) await askForKey(key ? "That key is not valid." : "");
    else if (status === 403 && key) await askForKey(detail);
    else throw Object.assign(new Error(detail), { status });
  }
}

export async function callForJson(method, path, options) {
  return JSON.parse(await (await call(method, path, options)).text());
}

/** `fetch` cannot tell how much of an upload has gone. */
function send(method, path, key, { body, headers = {}, onUpload, signal }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "blob";
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    if (key) request.setRequestHeader("Authorization", `Bearer ${asUtf8(key)}`);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);

    // A body that has all gone is acted on, so its answer is needed to undo that.
    const abort = () => request.abort();
    signal?.addEventListener("abort", abort);
    request.upload.onload = () => signal?.removeEventListener("abort", abort);

    request.onload = () => resolve(request);
    request.onabort = () => reject(signal.reason);
    request.onerror = () => reject(new Error("The service cannot be reached. Try again."));
    request.send(body);
  });
}

const asUtf8 = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function detailOf(response, status) {
  if (response.type === "application/problem+json") return JSON.parse(await response.text()).detail;
  return `A proxy in front of the service answered with status ${status}.`;
}

function askForKey(reason) {
  const form = byId("key-form");
  keepKey(null);
  awaitedKey ??= new Promise((resolve) => {
    showSentence(byId("key-error"), reason);
    form.hidden = false;
    byId("key").focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      keepKey(byId("key").value);
      form.reset();
      form.hidden = true;
      awaitedKey = null;
      resolve();
    };
  });
  return awaitedKey;
}

function keepKey(key) {
  if (key) sessionStorage.setItem(KEY_ITEM, key);
  else sessionStorage.removeItem(KEY_ITEM);
  byId("forget-key").hidden = !key;
}

keepKey(sessionStorage.getItem(KEY_ITEM));
byId("forget-key").onclick = () => {
  keepKey(null);
  location.reload();
};
