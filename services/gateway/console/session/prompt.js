// A prompt in the transcript, with who sent it.

import { read } from "../api/client.js";
import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { clock } from "../ui/format.js";
import { asList, blockText } from "./untrusted.js";

/** @import { Prompt } from "../api/types.js" */

/** @type {Record<string, string>} */
const ORIGINS = { goal: "Goal", continue: "Continued after an interruption", plugin: "Plugin command" };

/** @param {{input: unknown}} prompt */
export function promptText({ input }) {
  return asList(input).map(blockText).join("\n");
}

/**
 * @param {string} sessionId
 * @param {Prompt} prompt
 * @param {string} time
 */
export function promptView(sessionId, prompt, time) {
  const sender = ORIGINS[prompt.origin] ?? prompt.actor?.onBehalfOf ?? prompt.actor?.token ?? "Prompt";
  const text = h("p", { class: "prose" }, promptText(prompt));
  const showAll = async () => patch(text, promptText(await read(`session/${sessionId}/blobs:get`, prompt.blob)));
  if (prompt.blob) text.append("… ", button("Show all", showAll, { class: "small" }));
  return h("div", { class: "prompt" }, h("header", {}, h("strong", {}, sender), clock(time)), text);
}
