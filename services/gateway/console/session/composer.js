// Where prompts are written, and the running turn is cancelled.

import { write } from "../api/client.js";
import { can } from "../api/viewer.js";
import { button, form } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";

/** @import { Session } from "../api/types.js" */

const WAITS = {
  no_runner: "No live runner offers this session's adapter. It starts when one does: see Runners.",
  pool_full: "Every slot of the pool is taken. It starts when one is free, so stop another session to make room.",
  agent_silent: "The agent has said nothing for a while. Wait, read its log under Details, or cancel the turn.",
  model_retry: "A call to the model failed, and the agent is trying again.",
  starting: "",
};

/**
 * Why the viewer cannot prompt this session, if they cannot.
 * @param {Session} session
 */
export function whyClosed(session) {
  if (session.destroyed) return "This session was destroyed. Its history stays, and it takes no prompts.";
  if (session.archived) return "This session is archived. Unarchive it to send a prompt.";
  if (session.terminal) return "This session runs in a terminal. Prompt it and answer it there.";
  return can("write") ? "" : "Your token can only watch. To send prompts, sign in with one that has the scope write.";
}

export class Composer {
  #input = h("textarea", { rows: 1, placeholder: "Send a prompt", "aria-label": "Prompt", "aria-keyshortcuts": "/" });
  #buttons = h("div", { class: "actions" });
  #note = h("p", { class: "notice" });
  #form = form(() => this.#send("queue"), h("div", { class: "composer" }, this.#input, this.#buttons));
  element = h("div", { class: "stack", hidden: true }, this.#note, this.#form);
  #agent;
  #onSent;
  #isSending = false;

  /**
   * @param {string} sessionId
   * @param {() => void} onSent
   */
  constructor(sessionId, onSent) {
    this.#agent = `session/${sessionId}/agent/main`;
    this.#onSent = onSent;
    this.#input.onkeydown = (event) => {
      // A phone's keyboard has no Shift+Enter, so there Enter stays a new line.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches)
        return;
      event.preventDefault();
      this.#form.requestSubmit();
    };
  }

  /** @param {Session} session */
  show(session) {
    const closed = whyClosed(session);
    const isBusy = session.status !== "idle";
    this.element.hidden = false;
    this.#form.hidden = Boolean(closed);
    patch(this.#note, closed || (session.waiting && WAITS[session.waiting.reason]));
    const interrupt = { class: "needs-text", title: "Cancel the running turn and send this next", "data-key": "now" };
    patch(
      this.#buttons,
      isBusy && button("Cancel turn", () => write(`${this.#agent}/prompts:cancel`), { "data-key": "cancel" }),
      isBusy && button("Send now", () => this.#send("interrupt"), interrupt),
      h("button", { class: isBusy ? "primary needs-text" : "primary", "data-key": "send" }, isBusy ? "Queue" : "Send"),
    );
  }

  /**
   * The text stays until it is accepted, so a failure loses nothing.
   * @param {"queue" | "interrupt"} ifBusy
   */
  async #send(ifBusy) {
    const text = this.#input.value;
    if (!text.trim() || this.#isSending) return;
    this.#isSending = true;
    try {
      await write(`${this.#agent}/prompts:submit`, { input: [{ type: "text", text }], ifBusy });
    } finally {
      this.#isSending = false;
    }
    if (this.#input.value.startsWith(text)) this.#input.value = this.#input.value.slice(text.length);
    this.#onSent();
  }
}
