// A prompt in the transcript, with who sent it.

import { read } from "../api/client.js";
import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { clock } from "../ui/format.js";
import { asFields, asList, asText, blockText } from "./untrusted.js";

/** @import { Prompt } from "../api/types.js" */

/** @type {Record<string, string>} */
const ORIGINS = {
  goal: "Goal",
  review: "Feedback on the pull request",
  continue: "Continued after an interruption",
  plugin: "Plugin command",
};

/** @param {{input: unknown}} prompt */
export function promptText({ input }) {
  return asList(input).map(blockText).join("\n");
}

/**
 * Its content blocks, also if they were too large for their event.
 * @param {string} sessionId
 * @param {Prompt} prompt
 */
export async function wholeInput(sessionId, prompt) {
  return asList((prompt.blob ? await read(`session/${sessionId}/blobs:get`, prompt.blob) : prompt).input);
}

/**
 * @param {string} sessionId
 * @param {Prompt} prompt
 * @param {string} time
 */
export function promptView(sessionId, prompt, time) {
  const sender = ORIGINS[prompt.origin] ?? prompt.actor?.onBehalfOf ?? prompt.actor?.token ?? "Prompt";
  const blocks = asList(prompt.input).map(asFields);
  const attached = blocks.filter(({ type }) => type !== "text");
  /** @param {unknown[]} all */
  const wordsOf = (all) => promptText({ input: all.filter((block) => asFields(block).type === "text") });
  const text = h("p", { class: "prose", tabindex: 0 }, wordsOf(blocks));
  const showAll = async () => patch(text, wordsOf(await wholeInput(sessionId, prompt)));
  // With attachments beside it, the text is whole.
  if (prompt.blob && !attached.length) text.append("… ", button("Show all", showAll, { class: "small" }));
  const tags = attached.map((block) => h("span", { class: "tag" }, attachmentName(block)));
  return h(
    "div",
    { class: "prompt" },
    h("header", {}, h("strong", {}, sender), clock(time)),
    text,
    tags.length > 0 && h("div", { class: "tags" }, tags),
  );
}

/** @param {Record<string, unknown>} block */
function attachmentName({ type, name, uri, resource }) {
  const address = asText(uri ?? asFields(resource).uri);
  const last = address.split("/").at(-1) ?? "";
  return asText(name) || new URLSearchParams(`name=${last.replaceAll("+", "%2B")}`).get("name") || asText(type);
}
