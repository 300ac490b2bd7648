// A tool call in the transcript: one line, which unfolds. An edit starts unfolded.

import { h, patch } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { icon } from "../ui/icons.js";
import { CallFields, commandOf, editsOf, exitCodeOf } from "./call-fields.js";
import { ToolDetail } from "./tool-detail.js";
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

export class ToolCall {
  /** Resolves once its diffs are drawn. @type {Promise<unknown>} */
  rendered = Promise.resolve();
  #fields;
  #label = h("span", { class: "line" });
  #fold;
  /** @type {ToolDetail | undefined} */
  #detail;
  /** @type {Promise<unknown> | undefined} */
  #body;
  #hasEdits = false;
  #isScheduled = false;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#fields = new CallFields(sessionId);
    this.#fold = fold(this.#label, () => {
      this.#detail ??= new ToolDetail();
      this.#body = this.#detail.draw(this.#fields);
      return this.#detail.element;
    });
    this.element = this.#fold.element;
  }

  /** @param {Fields} update */
  update(update) {
    this.#fields.add(update);
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    // Updates that come together, or while the last is being drawn, are drawn once.
    this.rendered = this.rendered.then(() => this.#draw());
  }

  async #draw() {
    this.#isScheduled = false;
    const { known } = this.#fields;
    const { kind, title, status, toolCallId } = known;
    // A command's exit code may be in what was too large for its event.
    const isCut = known.blob && kind === "execute" && status === "completed";
    const exitCode = exitCodeOf(isCut ? await this.#fields.whole().catch(() => known) : known);
    const state = exitCode ? `exit ${exitCode}` : asText(status).replace("_", " ");
    const isFault = state === "failed" || Boolean(exitCode);
    patch(
      this.#label,
      icon(ICONS.get(kind) ?? "tool"),
      h(
        "span",
        { class: "clip" },
        (title === "Shell" && commandOf(known)) || asText(title) || asText(toolCallId) || "Tool call",
      ),
      state !== "completed" && h("span", { class: isFault ? "fault" : "muted" }, state.slice(0, 20)),
    );
    if (!this.#hasEdits && editsOf(known).length) this.element.open = this.#hasEdits = true;
    this.#fold.redraw();
    return this.#body;
  }
}
