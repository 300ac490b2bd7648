// Reads events as the steps of a conversation, and draws nothing.
// libs/domain/src/conversation.rs has the same rules, and libs/domain/cases/conversation.json tests both.

import { kindOf } from "./log.js";
import { asText } from "./untrusted.js";

/** @import { Fields, Prompt, SessionEvent } from "../api/types.js" */

/**
 * Its prompt is missing if it was queued before the first event that was read.
 * @typedef {{kind: "started", turnId: number, prompt?: Prompt}} StartedStep
 */
/** @typedef {{kind: "text" | "reasoning", text: string}} TextStep */
/**
 * The title is the last one that the call was given, and the fields are those that this step sets.
 * @typedef {{kind: "toolCall", id: string, isNew: boolean, title?: string, fields: Fields}} ToolCallStep
 */
/**
 * A turn can end while it is still queued, in the middle of another. `unstarted` is then its prompt, if that was read.
 * @typedef {{kind: "ended", turnId: number, outcome: string, hasRun: boolean, unstarted?: Prompt}} EndedStep
 */
/** @typedef {{kind: "steered", turnId: number, prompt: Prompt}} SteeredStep */
/** @typedef {{kind: "queued"} | StartedStep | SteeredStep | TextStep | ToolCallStep | EndedStep | {kind: "other"}} Step */

export const OF_RUNNING_TURN = /^(turn\.started|turn\.cancelling|text\.|reasoning\.|tool\.)/;

export class Steps {
  /** @type {Map<number, Prompt>} */
  #queued = new Map();
  /**
   * Each known tool call, with its title. They are kept until the next turn starts, because agents update calls after
   * a turn has ended, and use the same ids again in later turns.
   * @type {Map<string, string | undefined>}
   */
  #calls = new Map();
  /** @type {string | undefined} */
  #lastCallWithoutId;
  /** The turn that last showed a sign of running. @type {number | undefined} */
  #running;

  /**
   * @param {SessionEvent} event
   * @returns {Step}
   */
  add(event) {
    const { data } = event;
    const kind = kindOf(event);
    if (OF_RUNNING_TURN.test(kind)) this.#running = data.turn_id ?? this.#running;
    switch (kind) {
      case "turn.queued":
      case "turn.edited":
        this.#queued.set(data.turn_id, data);
        return { kind: "queued" };
      case "turn.started":
        this.#calls.clear();
        this.#lastCallWithoutId = undefined;
        return { kind: "started", turnId: data.turn_id, prompt: this.#takePrompt(data.turn_id) };
      case "turn.steered":
        return { kind: "steered", turnId: data.turn_id, prompt: data };
      case "text.delta":
        return { kind: "text", text: data.text };
      case "reasoning.delta":
        return { kind: "reasoning", text: data.text };
      case "tool.called":
        return this.#toolCall(asText(data.toolCallId) || this.#mintId(event), data);
      case "tool.updated":
        return this.#toolCall(asText(data.toolCallId) || this.#lastCallWithoutId || this.#mintId(event), data);
      case "turn.ended":
        return this.#ended(data.turn_id, data.outcome);
      default:
        return { kind: "other" };
    }
  }

  /**
   * A call that the agent gave no id is named after the event that began it.
   * @param {SessionEvent} event
   */
  #mintId(event) {
    this.#lastCallWithoutId = `daybook-call-${Number(event.sequence)}`;
    return this.#lastCallWithoutId;
  }

  /**
   * Only the id decides whether a call is new: agents announce some calls twice, and some never.
   * @param {string} id
   * @param {Fields} fields
   * @returns {ToolCallStep}
   */
  #toolCall(id, fields) {
    const isNew = !this.#calls.has(id);
    const title = asText(fields.title) || this.#calls.get(id);
    this.#calls.set(id, title);
    return { kind: "toolCall", id, isNew, title, fields };
  }

  /**
   * @param {number} turnId
   * @param {string} outcome
   * @returns {EndedStep}
   */
  #ended(turnId, outcome) {
    const unstarted = this.#takePrompt(turnId);
    // The page may not hold the event that queued it. If another turn is running, this one has not run.
    const isAnotherRunning = this.#running !== undefined && this.#running !== turnId;
    return { kind: "ended", turnId, outcome, hasRun: !unstarted && !isAnotherRunning, unstarted };
  }

  /** @param {number} turnId */
  #takePrompt(turnId) {
    const prompt = this.#queued.get(turnId);
    this.#queued.delete(turnId);
    return prompt;
  }
}
