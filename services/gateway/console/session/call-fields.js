// What a tool call is, after all its updates: its command, its edits, its other input and its output.

import { read } from "../api/client.js";
import { asFields, asList, asText, blockText, printed } from "./untrusted.js";

/** @import { Fields } from "../api/types.js" */
/** @typedef {{path: string, before: string, after: string}} Edit */

/** The parts of an input that its diff shows. */
const EDIT_INPUT = ["file_path", "filePath", "old_string", "new_string", "oldString", "newString", "content"];
/** Each agent has a place of its own for what a command printed. */
const OUTPUTS = ["output", "stdout", "stderr", "returnDisplay", "error"];
const STREAMED_CHARS = 2_000_000;

export class CallFields {
  /** What the events have, which lacks what was too large for them. @type {Fields} */
  known = {};
  /** The updates, with each run of small ones as one. @type {{fields: Fields, whole?: Promise<Fields>}[]} */
  #layers = [];
  #streamed = "";
  #sessionId;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
  }

  /** @param {Fields} update */
  add(update) {
    this.known = updated(this.known, update);
    const piece = asText(asFields(asFields(update._meta).terminal_output_delta).data);
    if (piece) this.#streamed = (this.#streamed + piece).slice(-STREAMED_CHARS);
    const last = this.#layers.at(-1);
    if (last && !last.fields.blob && !update.blob) last.fields = updated(last.fields, update);
    else this.#layers.push({ fields: update });
    // The first large updates may have the input and a diff. Of the others, each repeats the output so far.
    const [, , third, fourth] = this.#layers.filter(({ fields }) => fields.blob);
    if (third && fourth) this.#layers.splice(this.#layers.indexOf(third), 1);
  }

  /** @returns {Promise<Fields>} */
  async whole() {
    const layers = this.#layers.map((layer) => {
      if (!layer.fields.blob) return layer.fields;
      layer.whole ??= whole(this.#sessionId, layer.fields);
      layer.whole.catch(() => (layer.whole = undefined));
      return layer.whole;
    });
    const streamed = this.#streamed;
    return { ...(await Promise.all(layers)).reduce(updated, {}), streamed };
  }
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
  const newText = input.new_string ?? input.newString ?? input.content;
  if (!diffs.length && kind === "edit" && typeof newText === "string") {
    diffs.push({
      path: input.file_path ?? input.filePath ?? input.path,
      oldText: input.old_string ?? input.oldString,
      newText,
    });
  }
  return diffs.map((diff) => ({ path: asText(diff.path), before: asText(diff.oldText), after: asText(diff.newText) }));
}

/**
 * Gemini has it only in the title. Qwen has it only in its report, unless it has had to ask.
 * @param {Fields} call
 */
export function commandOf({ rawInput, kind, title, content }) {
  const { command } = asFields(rawInput);
  if (Array.isArray(command)) return command.map(quoted).join(" ");
  if (asText(command) || kind !== "execute") return asText(command);
  if (rawInput === undefined) return asText(title);
  const report = asText(asFields(asFields(asList(content)[0]).content).text);
  return /^Command: ([^]*?)\nDirectory: /.exec(report)?.[1] ?? "";
}

/**
 * All of the input that its command and its diffs do not show.
 * @param {Fields} call
 */
export function otherInputOf(call) {
  const input = asFields(call.rawInput);
  if (input !== call.rawInput) return printed(call.rawInput ?? "");
  const shown = [commandOf(call) && "command", ...(editsOf(call).length ? EDIT_INPUT : [])];
  return listed(Object.entries(input).filter(([name]) => !shown.includes(name)));
}

/** @param {Fields} call */
export function outputOf({ content, rawOutput, kind, status, streamed }) {
  const blocks = asList(content)
    .map(asFields)
    .filter(({ type }) => type === "content");
  const said = blocks.map((block) => withoutFence(blockText(block.content))).join("\n");
  const raw = asFields(rawOutput);
  const texts = [rawOutput, ...OUTPUTS.map((name) => raw[name])].map(asText).filter(Boolean);
  const isCommand = kind === "execute";
  const output = (isCommand && (texts.join("\n") || asText(streamed))) || said || texts.join("\n") || asText(streamed);
  if (output)
    return status === "failed" && !output.includes(said.trim()) && !said.includes(output.trim())
      ? `${output}\n${said}`
      : output;
  // What else they give only repeats the command or the diff.
  if (isCommand || (status === "completed" && editsOf({ content }).length)) return "";
  return raw === rawOutput ? listed(Object.entries(raw)) : printed(rawOutput ?? "");
}

/** @param {Fields} call */
export function exitCodeOf({ rawOutput, _meta }) {
  const raw = asFields(rawOutput);
  const places = [raw.exitCode, asFields(raw.metadata).exit, asFields(asFields(_meta).terminal_exit).exit_code];
  return places.find((code) => typeof code === "number");
}

/**
 * In ACP an update leaves alone a field that it omits or sets to null.
 * @param {Fields} call
 * @param {Fields} update
 * @returns {Fields}
 */
function updated(call, update) {
  return {
    ...call,
    ...Object.fromEntries(Object.entries(update).filter(([, value]) => value !== null && value !== undefined)),
  };
}

/**
 * Claude writes each result as a block of Markdown.
 * @param {string} text
 */
function withoutFence(text) {
  return /^(`{3,})[^\n]*\n([^]*?)\n?\1\s*$/.exec(text)?.[2] ?? text;
}

/** @param {[string, unknown][]} entries */
function listed(entries) {
  return entries.map(([name, value]) => `${name}: ${printed(value)}`).join("\n");
}

/**
 * An argument of a command, quoted where its bounds would not show.
 * @param {unknown} argument
 */
function quoted(argument) {
  const text = printed(argument);
  return /^[\w./:=@%+,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
