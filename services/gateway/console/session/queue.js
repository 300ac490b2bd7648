// The prompts that wait for their turn.

import { write } from "../api/client.js";
import { can } from "../api/viewer.js";
import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { promptText } from "./prompt.js";

/** @import { Prompt } from "../api/types.js" */

export class Queue {
  element = h("ol", { class: "queue", "aria-label": "Queued prompts" });
  /** @type {Map<number, Prompt>} */
  #waiting = new Map();
  /** Turns that have started or ended. An earlier part of the log must not bring them back. @type {Set<number>} */
  #left = new Set();
  #sessionId;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
  }

  /** @param {Prompt} prompt */
  add(prompt) {
    // An edit keeps the turn's place.
    const known = this.#waiting.get(prompt.turn_id);
    if (!this.#left.has(prompt.turn_id)) this.#waiting.set(prompt.turn_id, { ...known, ...prompt });
    this.#draw();
  }

  /** @param {number} turnId */
  remove(turnId) {
    this.#left.add(turnId);
    if (this.#waiting.delete(turnId)) this.#draw();
  }

  #draw() {
    /** @param {Prompt} prompt */
    const place = ({ first, turn_id }) => (first ? -turn_id : turn_id);
    const rows = [...this.#waiting.values()]
      .sort((a, b) => place(a) - place(b))
      .map((prompt) => {
        const cancel = () => write(`session/${this.#sessionId}/agent/main/prompts:cancel`, { turn_id: prompt.turn_id });
        return h(
          "li",
          { class: "line", "data-key": `turn-${prompt.turn_id}` },
          h("span", { class: "tag" }, "Queued"),
          h("span", { class: "clip" }, promptText(prompt).slice(0, 500)),
          can("write") && button(icon("cross"), cancel, { class: "quiet small", title: "Remove from the queue" }),
        );
      });
    patch(this.element, rows);
  }
}
