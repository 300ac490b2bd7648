// The prompts that wait for their turn, and the ways to edit and remove one.

import { write } from "../api/client.js";
import { may } from "../api/viewer.js";
import { button, field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { promptText, wholeInput } from "./prompt.js";
import { asFields } from "./untrusted.js";

/** @import { Prompt, Session } from "../api/types.js" */

export class Queue {
  element = h("ol", { class: "queue", "aria-label": "Queued prompts", tabindex: 0 });
  /** @type {Map<number, Prompt>} */
  #waiting = new Map();
  /** Turns that have started or ended. An earlier part of the log must not bring them back. @type {Set<number>} */
  #left = new Set();
  /** @type {Session | undefined} */
  #session;

  /** In the order in which they will run. */
  get prompts() {
    /** @param {Prompt} prompt */
    const rank = ({ steer, first, origin }) => (steer ? 0 : first ? 1 : origin === "goal" ? 3 : 2);
    /** @param {Prompt} prompt */
    const place = (prompt) => (rank(prompt) === 1 ? -prompt.turn_id : prompt.turn_id);
    return [...this.#waiting.values()].sort((a, b) => rank(a) - rank(b) || place(a) - place(b));
  }

  /** @param {Session} session */
  show(session) {
    this.#session = session;
    this.#draw();
  }

  /** @param {Prompt} prompt */
  add(prompt) {
    // An edit keeps the turn's place.
    const { first, steer } = this.#waiting.get(prompt.turn_id) ?? prompt;
    if (!this.#left.has(prompt.turn_id)) this.#waiting.set(prompt.turn_id, { ...prompt, first, steer });
    this.#draw();
  }

  /** @param {number} turnId */
  remove(turnId) {
    this.#left.add(turnId);
    if (this.#waiting.delete(turnId)) this.#draw();
  }

  #draw() {
    const session = this.#session;
    if (!session) return;
    const rows = this.prompts.map((prompt) => {
      const cancel = () => write(`session/${session.id}/agent/main/prompts:cancel`, { turn_id: prompt.turn_id });
      const edit = () => showEdit(session.id, prompt);
      return h(
        "li",
        { class: "line", "data-key": `turn-${prompt.turn_id}` },
        h("span", { class: "tag" }, "Queued"),
        h("span", { class: "clip" }, promptText(prompt).slice(0, 500)),
        may(session, "prompt") && button(icon("edit"), edit, { class: "quiet small", title: "Edit this prompt" }),
        may(session, "stop") && button(icon("cross"), cancel, { class: "quiet small", title: "Remove from the queue" }),
      );
    });
    patch(this.element, rows);
  }
}

/**
 * Its attachments stay.
 * @param {string} sessionId
 * @param {Prompt} prompt
 */
async function showEdit(sessionId, prompt) {
  const blocks = await wholeInput(sessionId, prompt);
  const attached = blocks.filter((block) => asFields(block).type !== "text");
  const words = promptText({ input: blocks.filter((block) => !attached.includes(block)) });
  const area = h("textarea", { name: "text", rows: 6, required: !attached.length }, words);
  const submit = () => {
    const input = [{ type: "text", text: area.value }, ...attached];
    return write(`session/${sessionId}/agent/main/prompts:edit`, { turn_id: prompt.turn_id, input });
  };
  showForm({ title: `Edit queued turn ${prompt.turn_id}`, verb: "Save", submit }, field("Text", area));
}
