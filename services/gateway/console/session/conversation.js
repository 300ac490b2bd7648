// The transcript tab: the transcript, and below it what waits for an answer, the queue and the composer.

import { may } from "../api/viewer.js";
import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { showFailure } from "../ui/notices.js";
import { emptyState } from "../ui/states.js";
import { Composer } from "./composer.js";
import { InteractionCards } from "./interaction.js";
import { kindOf } from "./log.js";
import { Plan } from "./plan.js";
import { Queue } from "./queue.js";
import { Scroller } from "./scroller.js";
import { OF_RUNNING_TURN } from "./steps.js";
import { Transcript } from "./transcript.js";

/** @import { Pending, RewoundRange, Session, SessionEvent } from "../api/types.js" */
/** @import { SessionLog } from "./log.js" */

export class Conversation {
  plan = new Plan();
  /** Those of the events that are held. @type {Set<string>} */
  refusedHosts = new Set();
  /** What the agent says that its running turn has cost. It is booked when the turn ends. */
  unbookedUsd = 0;
  /** The proxy has counted this turn's calls, and those are booked at once. */
  #isMetered = false;
  #earlier = h("div", { class: "earlier" });
  #end = h("div");
  #log;
  #signal;
  #queue;
  #composer;
  #cards;
  #transcript;
  /** One that is being drawn out of sight, to replace the other. @type {Transcript | undefined} */
  #next;
  /** @type {Promise<void> | undefined} */
  #loading;
  /** @type {RewoundRange[]} */
  #rewound = [];
  /** @type {number | undefined} */
  #running;

  /**
   * @param {SessionLog} log
   * @param {AbortSignal} signal
   * @param {() => void} refresh
   */
  constructor(log, signal, refresh) {
    this.#log = log;
    this.#signal = signal;
    this.#queue = new Queue();
    this.#transcript = new Transcript(log);
    this.#composer = new Composer(log.id, () => this.scroller.toEnd());
    this.#cards = new InteractionCards({ onAnswered: refresh, onDrawn: (card) => this.#reveal(card) });
    this.scroller = new Scroller(
      h("div", { class: "column" }, this.#earlier, this.#transcript.element, this.#end),
      signal,
    );
    const dock = h("div", { class: "dock column" }, this.#cards.element, this.#queue.element, this.#composer.element);
    this.element = h("div", { class: "conversation" }, this.scroller.element, dock);
  }

  /** Draws all the events that the log holds. */
  async draw() {
    const next = (this.#next = new Transcript(this.#log));
    next.beginWithin(this.#log.lead);
    for (const event of this.#log.inherited.events) next.add(event);
    for (const event of this.#log.events) {
      next.add(event);
      this.#track(event);
    }
    await next.rendered();
    next.openLike(this.#transcript);
    next.showRewound(this.#rewound);
    this.scroller.keepInView(() => {
      this.#transcript.element.replaceWith(next.element);
      const { unloaded } = this.#log;
      patch(
        this.#earlier,
        unloaded > 0 && button(`Load earlier (${counted(unloaded, "event")})`, () => this.loadEarlier()),
      );
    });
    [this.#transcript, this.#next] = [next, undefined];
  }

  /** All is drawn again, since a message or a tool call may begin in the earlier part. */
  loadEarlier() {
    this.#loading ??= this.#log
      .loadEarlier()
      .then(() => this.draw())
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** A long turn can push the queue and the plan out of the events that are held. */
  recoverEarlierState() {
    if (!this.#log.earlier) return;
    const queue = this.#log.earlierQueue().then((prompts) => prompts.forEach((prompt) => this.#queue.add(prompt)));
    const plan =
      this.plan.sequence || this.#log.findEarlier("plan.updated").then((event) => event && this.plan.show(event));
    Promise.all([queue, plan]).catch((error) => this.#signal.aborted || showFailure(error));
  }

  /** @param {SessionEvent} event */
  add(event) {
    (this.#next ?? this.#transcript).add(event);
    this.#track(event);
  }

  /**
   * @param {Session} session
   * @param {Pending[]} pending
   */
  show(session, pending) {
    this.#queue.show(session);
    this.#composer.show(session, this.#running ?? this.#queue.prompts[0]?.turn_id);
    this.#cards.show(pending);
    this.showBranches(session);
    const isNew =
      session.status === "idle" && !this.#log.earlier && !(this.#next ?? this.#transcript).element.firstChild;
    const doing = session.waiting?.reason === "starting" ? "Starting the agent…" : !session.waiting && "Working…";
    patch(
      this.#end,
      isNew && emptyState("Nothing has been said yet", "The first prompt starts the agent."),
      session.status === "running" && doing && h("p", { class: "working" }, doing),
    );
  }

  /**
   * Shows which turns are rewound, and what can be done at the end of one.
   * @param {Session} session
   */
  showBranches(session) {
    const { rewoundRanges = [] } = session;
    const hasCheckpoints = !session.terminal && !session.destroyed;
    this.element.classList.toggle("can-fork", hasCheckpoints && may(session, "fork"));
    this.element.classList.toggle("can-rewind", hasCheckpoints && may(session, "change") && !session.archived);
    if (JSON.stringify(rewoundRanges) === JSON.stringify(this.#rewound)) return;
    this.#rewound = rewoundRanges;
    this.#transcript.showRewound(rewoundRanges);
  }

  /**
   * On a small screen the first card may be out of view. One who is typing is left where they are.
   * @param {HTMLElement} card
   */
  #reveal(card) {
    const isTyping = document.activeElement?.matches("input, textarea");
    if (card === this.#cards.element.firstChild && !isTyping) card.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {string} kind Of an event of the running turn.
   * @param {number | undefined} turnCostUsd
   */
  #trackCost(kind, turnCostUsd) {
    if (kind === "model.called" || kind === "turn.ended") {
      this.#isMetered = kind === "model.called";
      this.unbookedUsd = 0;
    } else if (kind === "usage.updated" && !this.#isMetered) {
      this.unbookedUsd = turnCostUsd ?? this.unbookedUsd;
    }
  }

  /** @param {SessionEvent} event */
  #track(event) {
    const kind = kindOf(event);
    const { turn_id, host } = event.data;
    if (OF_RUNNING_TURN.test(kind)) this.#running = turn_id ?? this.#running;
    if (turn_id !== undefined && turn_id === this.#running) this.#trackCost(kind, event.data.turnCostUsd);
    if (kind === "turn.ended" && turn_id === this.#running) this.#running = undefined;
    if (kind === "network.refused") this.refusedHosts.add(host);
    if (kind === "plan.updated") this.plan.show(event);
    else if (kind === "turn.queued" || kind === "turn.edited") this.#queue.add(event.data);
    else if (kind === "turn.started" || kind === "turn.ended") this.#queue.remove(event.data.turn_id);
  }
}
