// Where prompts are written, and the running turn is steered or cancelled.

import { write } from "../api/client.js";
import { can, may } from "../api/viewer.js";
import { button, form } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { keepDraft } from "../ui/drafts.js";
import { Attachments } from "./attachments.js";
import { SlashCommands } from "./slash-commands.js";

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
  if (!can("write")) return "Your token can only watch. To send prompts, sign in with one that has the scope write.";
  if (!may(session, "change")) return `You can watch this session. ${session.owner} can share it with you.`;
  return may(session, "prompt")
    ? ""
    : "This session approves in advance, so only its owner or an approver can prompt it.";
}

export class Composer {
  #input = h("textarea", { rows: 1, placeholder: "Send a prompt", "aria-label": "Prompt", "aria-keyshortcuts": "/" });
  #attachments = new Attachments(this.#input);
  #buttons = h("div", { class: "actions" });
  #note = h("p", { class: "notice", role: "status" });
  #form;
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
    keepDraft(this.#input, `prompt/${sessionId}`);
    const commands = new SlashCommands(this.#input, sessionId);
    const { element: attached, picker } = this.#attachments;
    const box = h("div", { class: "composer" }, commands.element, attached, picker, this.#input, this.#buttons);
    this.#form = form(() => this.#send("queue"), box);
    this.element = h("div", { class: "stack", hidden: true }, this.#note, this.#form);
    this.#input.onkeydown = (event) => {
      if (event.isComposing) return;
      if (commands.takesKey(event.key)) {
        event.preventDefault();
        event.stopPropagation();
        return;
      }
      // A phone's keyboard has no Shift+Enter, so there Enter stays a new line.
      if (event.key !== "Enter" || event.shiftKey || matchMedia("(pointer: coarse)").matches) return;
      event.preventDefault();
      this.#form.requestSubmit();
    };
  }

  /**
   * @param {Session} session
   * @param {number | undefined} turnId The turn that is running, or else the next.
   */
  show(session, turnId) {
    const closed = whyClosed(session);
    const isBusy = session.status !== "idle";
    this.element.hidden = false;
    this.#form.hidden = Boolean(closed);
    const { waiting } = session;
    patch(this.#note, closed || (waiting && [WAITS[waiting.reason], waiting.detail].filter(Boolean).join(" ")));
    const cancel = () => write(`${this.#agent}/prompts:cancel`, { turn_id: turnId });
    /** @type {(label: string, ifBusy: "steer" | "interrupt", title: string) => HTMLElement} */
    const send = (label, ifBusy, title) =>
      button(label, () => this.#send(ifBusy), { class: "needs-text", title, "data-key": `${ifBusy}-${turnId}` });
    // The last two keep their places, whatever is typed or sent.
    patch(
      this.#buttons,
      isBusy && send("Send now", "interrupt", "Cancel the running turn and send this next"),
      isBusy && send("Steer", "steer", "Give these words to the running turn"),
      isBusy && turnId !== undefined && button("Cancel turn", cancel, { "data-key": `cancel-${turnId}` }),
      h("button", { class: "primary send", "data-key": "send" }, isBusy ? "Queue" : "Send"),
    );
  }

  /**
   * The text and the files stay until they are accepted, so a failure loses nothing.
   * @param {"queue" | "steer" | "interrupt"} ifBusy
   */
  async #send(ifBusy) {
    const text = this.#input.value;
    const { files } = this.#attachments;
    if ((!text.trim() && !files.length) || this.#isSending) return;
    this.#isSending = true;
    try {
      const input = await this.#attachments.after(text);
      // An interruption names no turn, so a later try could cancel another.
      const mostTries = ifBusy === "interrupt" ? 1 : undefined;
      await write(`${this.#agent}/prompts:submit`, { input, ifBusy }, { mostTries });
    } finally {
      this.#isSending = false;
    }
    if (this.#input.value.startsWith(text)) this.#input.value = this.#input.value.slice(text.length);
    this.#input.dispatchEvent(new Event("input"));
    this.#attachments.remove(files);
    this.#onSent();
  }
}
