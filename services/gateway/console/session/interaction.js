// Cards for open approvals and questions.

import { ApiError, read, write } from "../api/client.js";
import { can } from "../api/viewer.js";
import { sessionHref } from "../route.js";
import { h, patch } from "../ui/dom.js";
import { keepDraft } from "../ui/drafts.js";
import { capitalized, clock } from "../ui/format.js";
import { guardIfMoved, isPointedAt } from "../ui/pointer.js";
import { errorState } from "../ui/states.js";
import { status } from "../ui/status.js";
import { approvalView } from "./approval.js";
import { whole } from "./call-fields.js";
import { questionForm } from "./question.js";
import { revealed } from "./untrusted.js";

/** @import { Pending, Session } from "../api/types.js" */
/** @typedef {(response: object) => Promise<void>} Respond */

/**
 * @typedef {object} Options
 * @property {() => void} onAnswered
 * @property {boolean} [namesSession] Whether a card links to its session.
 * @property {(card: HTMLElement) => void} [onDrawn]
 */

const ALREADY_ANSWERED = 40902;

export class InteractionCards {
  element = h("div", { class: "cards" });
  /** A card is made once, so that a half-filled form lasts. @type {Map<string, HTMLElement>} */
  #cards = new Map();
  #options;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
  }

  /** @param {Pending[]} pending */
  show(pending) {
    const waiting = new Map(pending.map((each) => [`${each.sessionId}/${each.id}`, each]));
    const isHeld = isPointedAt(this.element);
    const before = [...this.#cards.keys()];
    for (const [key, element] of this.#cards) {
      if (waiting.has(key)) continue;
      // Or the next would slide under a pointer that is about to press this one's button.
      if (isHeld && !element.dataset.answered) leaveGap(element);
      else this.#cards.delete(key);
    }
    for (const [key, each] of waiting) {
      if (!this.#cards.has(key)) this.#cards.set(key, card(key, each, this.#options));
    }
    patch(this.element, [...this.#cards.values()]);
    guardIfMoved(this.element, before, [...this.#cards.keys()]);
  }
}

/** @param {HTMLElement} card */
function leaveGap(card) {
  card.style.height = `${card.getBoundingClientRect().height}px`;
  card.className = "gap";
  card.ariaLabel = "No longer waiting";
  card.removeAttribute("aria-keyshortcuts");
  card.replaceChildren(
    h("p", { class: "muted" }, "This no longer waits. It was answered elsewhere, or its time ran out."),
  );
}

/**
 * Its buttons appear only with what they would approve.
 * @param {string} key
 * @param {Pending} pending
 * @param {Options} options
 */
function card(key, pending, options) {
  const { sessionId, kind, title, deadline } = pending;
  const attributes = { tabindex: -1, "aria-label": capitalized(kind), "aria-keyshortcuts": "a", "data-key": key };
  const element = h("article", { class: "card", ...attributes });
  /** @type {Respond} */
  const respond = async (response) => {
    element.dataset.answered = "true";
    try {
      await write(`session/${sessionId}/interactions:respond`, { id: pending.id, ...response });
    } catch (error) {
      delete element.dataset.answered;
      if (!(error instanceof ApiError && error.code === ALREADY_ANSWERED)) throw error;
      throw new Error("Someone answered this first. The transcript shows how.", { cause: error });
    } finally {
      options.onAnswered();
    }
  };

  async function draw() {
    /** @type {Session} */
    const session = await read(`session/${sessionId}/session:read`);
    const header = h(
      "header",
      {},
      status(capitalized(kind), "warn"),
      options.namesSession && h("a", { class: "clip", href: sessionHref(sessionId) }, session.title || sessionId),
      deadline ? h("span", { class: "muted" }, "Refused at ", clock(deadline)) : null,
    );
    const obstacle = whyNot(pending, session);
    const note = obstacle && h("p", { class: "actions muted" }, obstacle);
    const body =
      kind === "approval"
        ? await approvalView(pending, session, note || respond)
        : [note || questionForm(await whole(sessionId, pending.schema ?? {}), respond)];
    if (element.className === "gap") return;
    element.replaceChildren(header, h("h2", { class: "prose" }, revealed(title)), ...body);
    for (const [place, input] of [...element.querySelectorAll("input")].entries()) {
      if (!["checkbox", "radio"].includes(input.type)) keepDraft(input, `answer/${key}/${place}`);
    }
    options.onDrawn?.(element);
  }
  const tryToDraw = () => draw().catch((error) => element.replaceChildren(errorState(error, tryToDraw)));
  void tryToDraw();
  return element;
}

/**
 * @param {Pending} pending
 * @param {Session} session
 */
function whyNot({ kind }, session) {
  if (session.terminal) return "Answer this in the session's terminal.";
  if (!session.rights.includes("change")) return `You can only watch this session. ${session.owner} can answer.`;
  if (can("approve") || (kind === "question" && can("write") && session.rights.includes("prompt"))) return "";
  const scope = kind === "question" && !can("write") ? "write" : "approve";
  return `To answer, sign in with a token that has the scope ${scope}.`;
}
