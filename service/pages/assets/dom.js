// Small helpers for the document. Text is only ever added as text, never as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const titleOf = (model) => (model.name ? `${model.name}:${model.version}` : model.id);

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** The API marks the names of options with backticks. */
export function showSentence(place, sentence) {
  const parts = sentence.split("`");
  place.replaceChildren(...parts.map((part, i) => (i % 2 ? element("code", {}, part) : part)));
}

/** An event handler that does `work`, and shows any error as a sentence. */
export function action(work) {
  return async (event) => {
    event?.preventDefault();
    byId("error").replaceChildren();
    try {
      await work(event);
    } catch (error) {
      if (error.name !== "AbortError") showSentence(byId("error"), error.message);
    }
  };
}
