// Draws a conversation's steps as the entries of a transcript. An entry is added once, and then only grows.

import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { icon } from "../ui/icons.js";
import { forkMarker, rewindMarker, withBranchButtons } from "./branches.js";
import { isInherited, kindOf } from "./log.js";
import { marker, markerOf, pathsMarker, resolution } from "./markers.js";
import { Message } from "./message.js";
import { promptText, promptView } from "./prompt.js";
import { Steps } from "./steps.js";
import { ToolCall } from "./tool-call.js";

/** @import { Pending, Prompt, RewoundRange, SessionEvent, Skipped } from "../api/types.js" */
/** @import { SessionLog } from "./log.js" */
/** @import { EndedStep, TextStep, ToolCallStep } from "./steps.js" */

export class Transcript {
  element = h("div", { class: "transcript" });
  #log;
  #steps = new Steps();
  /** The latest call with each id. @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** @type {Map<string, Pending>} */
  #asked = new Map();
  /** The entries that take a while to draw. @type {(Message | ToolCall)[]} */
  #slowEntries = [];
  /** The last entry, while more deltas may join it. @type {{kind: string, message: Message} | undefined} */
  #open;
  #runner = "";
  /** What the first message said before the first event. @type {string | null} */
  #lead = "";
  #isRunning = false;
  /** The prompts that were dropped during the running turn. They show when it ends. @type {HTMLElement[]} */
  #dropped = [];
  /** The paths that the last checkpoint left out. @type {Set<string>} */
  #skipped = new Set();

  /** @param {SessionLog} log */
  constructor(log) {
    this.#log = log;
  }

  /** @param {string | null} lead As the log has it. */
  beginWithin(lead) {
    this.#lead = lead;
  }

  /** @param {SessionEvent} event */
  add(event) {
    const step = this.#steps.add(event);
    this.#isRunning ||= step.kind === "started" || (step.kind === "text" && event.data.turn_id !== undefined);
    switch (step.kind) {
      case "queued":
        // Its prompt is shown when it starts.
        return;
      case "started":
      case "steered":
        return this.#showPrompt(step.turnId, step.prompt, event);
      case "text":
      case "reasoning":
        return this.#showText(step, event);
      case "toolCall":
        return this.#showToolCall(step, event);
      case "ended":
        return this.#showEnding(step, event);
      case "other":
        return this.#showOther(event);
    }
  }

  /** Resolves once what was added so far has its final height. */
  rendered() {
    return Promise.all(this.#slowEntries.map((entry) => entry.rendered));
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

  /** @param {RewoundRange[]} ranges */
  showRewound(ranges) {
    for (const entry of this.element.children) {
      // That of an inherited entry is no number, and so in no range.
      const sequence = Number(entry.getAttribute("data-sequence"));
      const isRewound = ranges.some(({ after, before }) => after < sequence && sequence < before);
      entry.classList.toggle("rewound", isRewound);
    }
  }

  /**
   * @param {number} turnId
   * @param {Prompt | undefined} prompt
   * @param {SessionEvent} event
   */
  #showPrompt(turnId, prompt, event) {
    if (prompt) return this.#append(promptView(this.#log.id, prompt, event.time), event);

    const standIn = marker(`Turn ${turnId} started`, event.time);
    this.#append(standIn, event);
    this.#log.promptOf(turnId).then(
      (earlier) => {
        const view = promptView(this.#log.id, earlier, event.time);
        this.#label(view, event);
        view.classList.toggle("rewound", standIn.classList.contains("rewound"));
        standIn.replaceWith(view);
      },
      () => standIn.append(" Load earlier events to see its prompt."),
    );
  }

  /**
   * @param {TextStep} step
   * @param {SessionEvent} event
   */
  #showText({ kind, text }, event) {
    if (this.#open?.kind === kind) return this.#open.message.append(text);
    if (!text.trim() && !this.#lead) return;
    const message = new Message(this.#lead);
    this.#lead = "";
    if (kind === "text") {
      this.#slowEntries.push(message);
      this.#append(message.element, event);
    } else {
      const label = [icon("thought"), h("span", {}, "Reasoning")];
      this.#append(fold(label, () => message.element).element, event);
    }
    message.append(text);
    this.#open = { kind, message };
  }

  /**
   * @param {ToolCallStep} step
   * @param {SessionEvent} event
   */
  #showToolCall({ id, isNew, title, fields }, event) {
    if (isNew) {
      const call = new ToolCall(this.#log.id);
      this.#calls.set(id, call);
      this.#slowEntries.push(call);
      call.element.classList.toggle("of-subagent", "subagent" in fields);
      this.#append(call.element, event);
    }
    this.#calls.get(id)?.update({ ...fields, title });
  }

  /**
   * @param {EndedStep} step
   * @param {SessionEvent} event
   */
  #showEnding({ turnId, outcome, hasRun, unstarted }, event) {
    if (!hasRun) {
      if (outcome === "cancelled") return this.#showDropped(turnId, unstarted, event);
      this.#showPrompt(turnId, unstarted, event);
    }
    const line = markerOf(event, this.#runner);
    const hasCheckpoint = hasRun && event.data.saved !== false && !isInherited(event);
    const ending = hasCheckpoint ? withBranchButtons(this.#log.id, turnId, line) : line;
    const dropped = hasRun ? this.#dropped.splice(0) : [];
    this.#isRunning &&= !hasRun;
    this.#append(dropped.length ? h("div", {}, ending, dropped) : ending, event);
  }

  /**
   * It must not split the message of a turn that is running.
   * @param {number} turnId
   * @param {Prompt | undefined} prompt
   * @param {SessionEvent} event
   */
  #showDropped(turnId, prompt, event) {
    if (prompt?.origin === "goal") return;
    const line = marker(`Dropped from the queue: ${prompt ? promptText(prompt) : `turn ${turnId}`}`, event.time);
    line.classList.add("dropped");
    if (this.#isRunning) this.#dropped.push(line);
    else this.#append(line, event);
  }

  /** @param {SessionEvent} event */
  #showOther(event) {
    const { data } = event;
    const kind = kindOf(event);
    if (kind === "interaction.opened") this.#asked.set(data.id, data);
    else if (kind === "interaction.resolved") this.#append(resolution(event, this.#asked.get(data.id)), event);
    else if (kind === "session.rewound") this.#append(rewindMarker(event), event);
    else if (kind === "session.forked")
      this.#append(withBranchButtons(this.#log.id, data.forkedFrom.turn_id, forkMarker(event)), event);
    else if (kind === "checkpoint.saved") this.#showSkipped(data.skipped ?? [], event);
    else this.#append(markerOf(event, this.#runner), event);
    if (kind === "run.ready") this.#runner = data.runner;
  }

  /**
   * Every checkpoint repeats what is still left out, so only what is new is shown.
   * @param {Skipped[]} skipped
   * @param {SessionEvent} event
   */
  #showSkipped(skipped, event) {
    const added = skipped.filter(({ path }) => !this.#skipped.has(path));
    this.#skipped = new Set(skipped.map(({ path }) => path));
    this.#append(pathsMarker("Not saved, and lost if the session moves", added, event.time), event);
  }

  /**
   * @param {HTMLElement | undefined} entry
   * @param {SessionEvent} event
   */
  #append(entry, event) {
    if (!entry) return;
    this.#open = undefined;
    this.#label(entry, event);
    this.element.append(entry);
  }

  /**
   * @param {HTMLElement} entry
   * @param {SessionEvent} event
   */
  #label(entry, event) {
    entry.dataset.sequence = isInherited(event) ? `inherited-${event.sequence}` : event.sequence;
    entry.classList.toggle("inherited", isInherited(event));
  }
}
