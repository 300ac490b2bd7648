// The part of a session's log that the page holds: its end at first, then what follows, and earlier parts on demand.

import { read } from "../api/client.js";

/** @import { Prompt, Session, SessionEvent, Turn } from "../api/types.js" */

const PAGE = 1000;
const EARLIER = 3 * PAGE;
const SEARCHED = 10 * PAGE;
const RECONNECT_MS = 500;
/** These stand between two messages. */
const ENDS_MESSAGE = /^(turn\.(started|steered|ended)|tool\.\w+|interaction\.resolved)$/;
/** A full queue, and the running turn. */
const OPEN_TURNS = 65;

/** @param {SessionEvent} event */
export function kindOf(event) {
  return event.type.replace("daybook.", "");
}

/**
 * A fork's inherited events come before its own, and are numbered apart.
 * @param {SessionEvent} event
 */
export function isInherited(event) {
  return /\/sessions\/[^/]+\/inherited$/.test(event.source);
}

/**
 * A page can end early, at its limit of bytes.
 * @param {string} id
 * @param {{after: number, last: number, inherited?: boolean}} range
 * @param {AbortSignal} [signal]
 */
export async function eventsBetween(id, { after, last, inherited }, signal) {
  /** @type {SessionEvent[]} */
  const events = [];
  while (after < last) {
    const query = { inherited, after, limit: Math.min(PAGE, last - after) };
    const { items } = await read(`session/${id}/events:list`, query, signal);
    events.push(...items);
    after = Number(items.at(-1)?.sequence ?? last);
  }
  return events;
}

export class SessionLog {
  /** In order, with no gap. @type {SessionEvent[]} */
  events = [];
  /** How many events come before those. */
  earlier = 0;
  /** The same two for what a fork has inherited, which is loaded once all its own events are. */
  inherited = { events: /** @type {SessionEvent[]} */ ([]), earlier: 0 };
  /**
   * If the events begin within a message: what it said before them, or null if that is too far back.
   * @type {string | null}
   */
  lead = "";
  #last = 0;
  #signal;

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   */
  constructor(id, signal) {
    this.id = id;
    this.#signal = signal;
  }

  /** How many events have yet to be loaded. */
  get unloaded() {
    return this.earlier + this.inherited.earlier;
  }

  /** @param {Session} session */
  async open({ head, inheritedHead = 0 }) {
    this.earlier = Math.max(0, head - PAGE);
    this.events = await this.#between(this.earlier, head);
    this.#last = head;
    this.inherited.earlier = inheritedHead;
    if (!this.earlier) await this.#loadInherited(PAGE);
    this.lead = await this.#leadOf(this.events, this.earlier);
  }

  async loadEarlier() {
    if (!this.earlier) return this.#loadInherited(EARLIER);
    const from = Math.max(0, this.earlier - EARLIER);
    const events = await this.#between(from, this.earlier);
    this.lead = await this.#leadOf(events, from);
    this.events = events.concat(this.events);
    this.earlier = from;
  }

  /**
   * Gives each new event once and in order, whatever becomes of the connection.
   * @param {(event: SessionEvent) => void} onEvent
   * @param {() => void} onBreak
   */
  follow(onEvent, onBreak) {
    /** @type {EventSource | undefined} */
    let source;
    const connect = () => {
      source?.close();
      // A browser allows six connections to a host, so a tab that nobody sees gives up its own.
      if (this.#signal.aborted || document.hidden) return;
      source = new EventSource(`/api/v2/session/${this.id}/events?after=${this.#last}`);
      source.onmessage = (message) => {
        const event = JSON.parse(message.data);
        this.#last = Number(event.sequence);
        this.events.push(event);
        onEvent(event);
      };
      // EventSource would give up for good at a proxy's 502.
      source.onerror = () => {
        source?.close();
        setTimeout(connect, RECONNECT_MS);
        onBreak();
      };
    };
    document.addEventListener("visibilitychange", connect, { signal: this.#signal });
    this.#signal.addEventListener("abort", () => source?.close());
    connect();
  }

  /**
   * The prompt of a turn that was queued before the events that are held.
   * @param {number} turnId
   */
  async promptOf(turnId) {
    return this.#prompt(await this.#read("turns:get", { turn_id: turnId }));
  }

  /** The prompts that still wait, and were queued before the events that are held. */
  async earlierQueue() {
    /** @type {{items: Turn[]}} */
    const { items } = await this.#read("turns:list", { newestFirst: true, limit: OPEN_TURNS });
    const queued = items.filter((turn) => turn.state === "queued" && turn.sequence <= this.earlier);
    return Promise.all(queued.map((turn) => this.#prompt(turn)));
  }

  /**
   * Looks some way back for the last event of a kind.
   * @param {string} kind
   */
  async findEarlier(kind) {
    const floor = Math.max(0, this.earlier - SEARCHED);
    for (let to = this.earlier; to > floor; to -= PAGE) {
      const found = (await this.#between(Math.max(floor, to - PAGE), to)).findLast((event) => kindOf(event) === kind);
      if (found) return found;
    }
    return undefined;
  }

  /**
   * @param {SessionEvent[]} events
   * @param {number} earlier How many come before them.
   */
  async #leadOf(events, earlier) {
    const first = events.map(kindOf).find((kind) => kind.endsWith(".delta") || ENDS_MESSAGE.test(kind));
    if (!first?.endsWith(".delta")) return "";
    let lead = "";
    for (let to = earlier; to > 0; to -= PAGE) {
      if (earlier - to >= SEARCHED) return null;
      for (const event of (await this.#between(Math.max(0, to - PAGE), to)).reverse()) {
        const kind = kindOf(event);
        if (kind === first) lead = event.data.text + lead;
        else if (kind.endsWith(".delta") || ENDS_MESSAGE.test(kind)) return lead;
      }
    }
    return lead;
  }

  /** @param {number} count */
  async #loadInherited(count) {
    const { events, earlier } = this.inherited;
    const from = Math.max(0, earlier - count);
    this.inherited = { events: (await this.#between(from, earlier, true)).concat(events), earlier: from };
  }

  /**
   * @param {Turn} turn
   * @returns {Promise<Prompt>}
   */
  async #prompt({ sequence, inherited }) {
    return (await this.#between(sequence - 1, sequence, inherited))[0]?.data;
  }

  /**
   * @param {number} after
   * @param {number} last
   * @param {boolean} [inherited]
   */
  #between(after, last, inherited) {
    return eventsBetween(this.id, { after, last, inherited }, this.#signal);
  }

  /**
   * @param {string} action
   * @param {object} argument
   */
  #read(action, argument) {
    return read(`session/${this.id}/${action}`, argument, this.#signal);
  }
}
