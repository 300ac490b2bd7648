// What a tool call does and what it gave: its command, its edits as diffs, its other input and its output.

import { read } from "../api/client.js";
import { renderDiff } from "../api/render.js";
import { diffStat, diffView, linesOf } from "../ui/diff.js";
import { h } from "../ui/dom.js";
import { explain } from "../ui/states.js";
import { asFields, asList, asText, blockText, printed, revealed, withoutColours } from "./untrusted.js";

/** @import { Fields } from "../api/types.js" */
/** @typedef {{path: string, before: string, after: string}} Edit */

const SHOWN_CHARS = 20_000;
/** The parts of an input that its diff shows. */
const EDIT_INPUT = ["file_path", "old_string", "new_string", "content"];

/**
 * @param {string} sessionId
 * @param {Fields} call
 */
export function toolDetail(sessionId, call) {
  const element = h("div", { class: "tool-detail" });
  const rendered = whole(sessionId, call).then(
    (fields) => draw(element, fields),
    (error) => element.append(h("p", { class: "fault" }, explain(error)), output(asText(call.preview))),
  );
  return { element, rendered };
}

/**
 * In ACP an update leaves alone a field that it omits or sets to null.
 * @param {Fields} call
 * @param {Fields} update
 * @returns {Fields}
 */
export function updated(call, update) {
  return { ...call, ...Object.fromEntries(Object.entries(update).filter(([, value]) => value !== null)) };
}

/**
 * The fields, with those that were too large for their event.
 * @param {string} sessionId
 * @param {Fields} fields
 * @returns {Promise<Fields>}
 */
export async function whole(sessionId, fields) {
  return fields.blob ? { ...fields, ...(await read(`session/${sessionId}/blobs:get`, fields.blob)) } : fields;
}

/**
 * ACP's diffs, or else the edit in the input of a terminal agent's tool.
 * @param {Fields} call
 * @returns {Edit[]}
 */
export function editsOf({ content, rawInput, kind }) {
  const diffs = asList(content)
    .map(asFields)
    .filter(({ type }) => type === "diff");
  const input = asFields(rawInput);
  const newText = input.new_string ?? input.content;
  if (!diffs.length && kind === "edit" && typeof newText === "string") {
    diffs.push({ path: input.file_path ?? input.path, oldText: input.old_string, newText });
  }
  return diffs.map((diff) => ({ path: asText(diff.path), before: asText(diff.oldText), after: asText(diff.newText) }));
}

/**
 * @param {HTMLElement} element
 * @param {Fields} call
 */
async function draw(element, call) {
  const edits = editsOf(call);
  const input = asFields(call.rawInput);
  const command = Array.isArray(input.command) ? input.command.map(quoted).join(" ") : asText(input.command);
  const shown = [command && "command", ...(edits.length ? EDIT_INPUT : [])];
  const rest = Object.entries(input).filter(([name]) => !shown.includes(name));
  const otherInput =
    input === call.rawInput
      ? rest.map(([name, value]) => `${name}: ${printed(value)}`)
      : [printed(call.rawInput ?? "")];
  const blocks = asList(call.content)
    .map(asFields)
    .filter(({ type }) => type === "content");
  const result = blocks.map(({ content }) => blockText(content)).join("\n") || printed(call.rawOutput ?? "");
  const paths = asList(call.locations).map((location) => asText(asFields(location).path));

  const parts = [
    command && h("pre", { class: "output command" }, revealed(command)),
    ...(await Promise.all(edits.map(editView))),
    otherInput.join("") && output(revealed(otherInput.join("\n"))),
    result && output(withoutColours(result)),
  ].filter(Boolean);
  if (!parts.length)
    parts.push(h("p", { class: "muted prose" }, revealed(paths.join("\n")) || "The agent gave no details."));
  element.append(...parts);
}

/** @param {Edit} edit */
async function editView({ path, before, after }) {
  const name = h("span", { class: "path" }, revealed(path));
  try {
    const lines = linesOf(await renderDiff([revealed(before), revealed(after)]));
    return h("div", { class: "file" }, h("header", {}, name, diffStat(lines)), diffView(lines));
  } catch {
    const note = h("span", { class: "muted" }, "Could not be compared. This is the new text.");
    return h("div", { class: "file" }, h("header", {}, name, note), output(revealed(after)));
  }
}

/** @param {string} text */
function output(text) {
  const element = h("pre", { class: "output" }, text.slice(0, SHOWN_CHARS));
  const showAll = () => element.replaceChildren(text);
  if (text.length > SHOWN_CHARS) element.append("\n", h("button", { class: "small", onclick: showAll }, "Show all"));
  return element;
}

/**
 * An argument of a command, quoted where its bounds would not show.
 * @param {unknown} argument
 */
function quoted(argument) {
  const text = printed(argument);
  return /^[\w./:=@%+,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
