// Cards for open approvals and questions. An approval shows what would be done, above the agent's own options.

import { ApiError, read, write } from "../api/client.js";
import { can } from "../api/viewer.js";
import { sessionHref } from "../route.js";
import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { capitalized, clock } from "../ui/format.js";
import { errorState } from "../ui/states.js";
import { status } from "../ui/status.js";
import { kindOf } from "./log.js";
import { questionForm } from "./question.js";
import { toolDetail, updated, whole } from "./tool-detail.js";
import { revealed } from "./untrusted.js";

/** @import { Pending, Session, SessionEvent } from "../api/types.js" */
/** @typedef {(response: object) => Promise<void>} Respond */

/**
 * @typedef {object} Options
 * @property {() => void} onAnswered
 * @property {boolean} [namesSession] Whether a card links to its session.
 */

const ALREADY_ANSWERED = 40902;
const RECENT_EVENTS = 200;

export class InteractionCards {
  element = h("div", { class: "cards" });
  /** A card is made once, so that a half-filled form lasts. @type {Map<string, HTMLElement>} */
  #cards = new Map();
  #options;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
    // The next card takes the place of an answered one, and the second half of a double click must not answer it.
    this.element.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  }

  /** @param {Pending[]} pending */
  show(pending) {
    this.#cards = new Map(
      pending.map((each) => {
        const key = `${each.sessionId}/${each.id}`;
        return [key, this.#cards.get(key) ?? card(key, each, this.#options)];
      }),
    );
    patch(this.element, [...this.#cards.values()]);
  }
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
    try {
      await write(`session/${sessionId}/interactions:respond`, { id: pending.id, ...response });
    } catch (error) {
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
        ? [await subject(pending, session), note || choices(pending, respond)]
        : [note || questionForm(await whole(sessionId, pending.schema ?? {}), respond)];
    element.replaceChildren(header, h("h3", { class: "prose" }, revealed(title)), ...body);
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
  if (can("approve") || (kind === "question" && can("write"))) return "";
  return `To answer, sign in with a token that has the scope ${kind === "question" ? "write" : "approve"}.`;
}

/**
 * An agent may ask with little more than an id, having described the call in the events just before.
 * @param {Pending} pending
 * @param {Session} session
 */
async function subject({ sessionId, toolCall = {}, turn_id }, { head }) {
  const recent = { after: Math.max(0, head - RECENT_EVENTS), limit: RECENT_EVENTS };
  /** @type {SessionEvent[]} */
  const events = (await read(`session/${sessionId}/events:list`, recent)).items;
  const described = events
    .filter((event) => kindOf(event).startsWith("tool."))
    .map(({ data }) => data)
    .filter((data) => data.toolCallId === toolCall.toolCallId && data.turn_id === (turn_id ?? undefined));
  const { element, rendered } = toolDetail(sessionId, [...described, toolCall].reduce(updated, {}));
  await rendered;
  return element;
}

/**
 * @param {Pending} pending
 * @param {Respond} respond
 */
function choices({ options }, respond) {
  /** @type {(kind: string) => string} */
  const look = (kind) => (kind === "allow_once" ? "primary" : kind.startsWith("reject") ? "danger" : "");
  const buttons = options.map(({ optionId, name, kind }) =>
    button(name || optionId, () => respond({ optionId }), { class: look(kind), title: kind.replace("_", " ") }),
  );
  const canReject = options.some(({ kind }) => kind.startsWith("reject"));
  const reject = !canReject && button("Reject", () => respond({ decision: "rejected" }), { class: "danger" });
  return h("div", { class: "actions" }, buttons, reject);
}
