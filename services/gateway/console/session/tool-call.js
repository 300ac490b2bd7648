// A tool call in the transcript: one line, which unfolds. An edit starts unfolded.

import { h, patch } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { icon } from "../ui/icons.js";
import { editsOf, toolDetail, updated } from "./tool-detail.js";
import { asText } from "./untrusted.js";

/** @import { Fields } from "../api/types.js" */
/** @import { IconName } from "../ui/icons.js" */

/** @type {Map<unknown, IconName>} */
const ICONS = new Map([
  ["read", "file"],
  ["edit", "edit"],
  ["search", "search"],
  ["execute", "terminal"],
  ["think", "thought"],
]);

const IN_BODY = ["content", "rawInput", "rawOutput", "locations", "blob"];

export class ToolCall {
  /** The call, with its updates applied. @type {Fields} */
  fields = {};
  /** Resolves once its diffs are drawn. @type {Promise<unknown>} */
  rendered = Promise.resolve();
  #label = h("span", { class: "line" });
  #fold;
  #hasEdits = false;
  #isScheduled = false;
  #isBodyStale = false;
  /** @type {Promise<unknown> | undefined} */
  #diffs;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#fold = fold(this.#label, () => {
      const { element, rendered } = toolDetail(sessionId, this.fields);
      this.#diffs = rendered;
      return element;
    });
    this.element = this.#fold.element;
  }

  /** @param {Fields} update */
  update(update) {
    this.fields = updated(this.fields, update);
    this.#isBodyStale ||= IN_BODY.some((name) => name in update);
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    // Updates that come together are drawn once.
    this.rendered = Promise.resolve().then(() => this.#draw());
  }

  #draw() {
    const { kind, title, status, toolCallId } = this.fields;
    const state = asText(status).replace("_", " ");
    patch(
      this.#label,
      icon(ICONS.get(kind) ?? "tool"),
      h("span", { class: "clip" }, asText(title) || asText(toolCallId) || "Tool call"),
      state !== "completed" && h("span", { class: state === "failed" ? "fault" : "muted" }, state.slice(0, 20)),
    );
    if (!this.#hasEdits && editsOf(this.fields).length) this.element.open = this.#hasEdits = true;
    if (this.#isBodyStale) this.#fold.redraw();
    this.#isScheduled = this.#isBodyStale = false;
    return this.#diffs;
  }
}
