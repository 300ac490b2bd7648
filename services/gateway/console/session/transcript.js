// Turns events into the entries of a transcript. An entry is added once, and then only grows.

import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { icon } from "../ui/icons.js";
import { kindOf } from "./log.js";
import { marker, markerOf, resolution } from "./markers.js";
import { Message } from "./message.js";
import { promptView } from "./prompt.js";
import { ToolCall } from "./tool-call.js";
import { asText } from "./untrusted.js";

/** @import { Pending, Prompt, SessionEvent } from "../api/types.js" */
/** @import { SessionLog } from "./log.js" */

const OF_RUNNING_TURN = /^(turn\.started|turn\.cancelling|text\.|reasoning\.|tool\.)/;

export class Transcript {
  element = h("div", { class: "transcript" });
  #log;
  /** Prompts that are queued, and so not shown yet. @type {Map<number, Prompt>} */
  #queued = new Map();
  /** @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** @type {Map<string, Pending>} */
  #asked = new Map();
  /** @type {Message[]} */
  #messages = [];
  /** The last entry, while more deltas may join it. @type {{kind: string, append: (text: string) => void} | undefined} */
  #open;
  #runner = "";
  /** The turn that last showed a sign of running. @type {number | undefined} */
  #running;

  /** @param {SessionLog} log */
  constructor(log) {
    this.#log = log;
  }

  /** @param {SessionEvent} event */
  add(event) {
    const { data } = event;
    const kind = kindOf(event);
    if (OF_RUNNING_TURN.test(kind)) this.#running = data.turn_id ?? this.#running;
    switch (kind) {
      case "text.delta":
      case "reasoning.delta":
        return this.#say(kind, event);
      case "tool.called":
      case "tool.updated":
        return this.#useTool(kind, event);
      case "turn.queued":
        return void this.#queued.set(data.turn_id, data);
      case "turn.started":
        return this.#showPrompt(event);
      case "turn.ended":
        if (this.#queued.has(data.turn_id) || data.turn_id !== (this.#running ?? data.turn_id))
          return this.#dropQueued(event);
        this.#open = undefined;
        return this.#append(markerOf(event, this.#runner), event);
      case "interaction.opened":
        return void this.#asked.set(data.id, data);
      case "interaction.resolved":
        return this.#append(resolution(event, this.#asked.get(data.id)), event);
      default:
        this.#append(markerOf(event, this.#runner), event);
        if (kind === "run.ready") this.#runner = data.runner;
    }
  }

  /** Resolves once what was added so far has its final height. */
  rendered() {
    return Promise.all([...this.#messages, ...this.#calls.values()].map((entry) => entry.rendered));
  }

  /**
   * Unfolds what the reader had unfolded in another transcript of the same events.
   * @param {Transcript} other
   */
  openLike(other) {
    for (const { dataset, open } of other.element.querySelectorAll("details")) {
      const same = dataset.sequence && this.element.querySelector(`details[data-sequence="${dataset.sequence}"]`);
      if (same) same.toggleAttribute("open", open);
    }
  }

  /**
   * @param {string} kind
   * @param {SessionEvent} event
   */
  #say(kind, event) {
    const { text } = event.data;
    if (this.#open?.kind === kind) return this.#open.append(text);
    if (!text.trim()) return;
    const message = new Message();
    if (kind === "text.delta") {
      this.#messages.push(message);
      this.#append(message.element, event);
    } else {
      const label = [icon("thought"), h("span", {}, "Reasoning")];
      this.#append(fold(label, () => message.element).element, event);
    }
    message.append(text);
    this.#open = { kind, append: (more) => message.append(more) };
  }

  /**
   * @param {string} kind
   * @param {SessionEvent} event
   */
  #useTool(kind, event) {
    const id = asText(event.data.toolCallId);
    let call = this.#calls.get(id);
    // Agents announce one call twice, and also use an id again in a later turn.
    if (!call || (kind === "tool.called" && (!id || call.fields.turn_id !== event.data.turn_id))) {
      call = new ToolCall(this.#log.id);
      this.#calls.set(id, call);
      this.#append(call.element, event);
    }
    call.update(event.data);
  }

  /** @param {SessionEvent} event */
  #showPrompt(event) {
    const turnId = event.data.turn_id;
    const prompt = this.#queued.get(turnId);
    this.#queued.delete(turnId);
    if (prompt) return this.#append(promptView(this.#log.id, prompt, event.time), event);

    const standIn = marker(`Turn ${turnId} started`, event.time);
    this.#append(standIn, event);
    this.#log.promptOf(turnId).then(
      (earlier) => standIn.replaceWith(promptView(this.#log.id, earlier, event.time)),
      () => standIn.append(" Load earlier events to see its prompt."),
    );
  }

  /**
   * A turn that ended before it started.
   * @param {SessionEvent} event
   */
  #dropQueued(event) {
    // One that was only taken from the queue must not split the message of the turn that is running.
    if (event.data.outcome === "cancelled") return void this.#queued.delete(event.data.turn_id);
    this.#showPrompt(event);
    this.#append(markerOf(event, this.#runner), event);
  }

  /**
   * @param {HTMLElement | undefined} entry
   * @param {SessionEvent} event
   */
  #append(entry, event) {
    if (!entry) return;
    this.#open = undefined;
    entry.dataset.sequence = event.sequence;
    this.element.append(entry);
  }
}
