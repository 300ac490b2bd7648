// The inside of an approval's card: what would be done, and right below that the ways to answer.

import { button, checkbox } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { CallFields } from "./call-fields.js";
import { eventsBetween, kindOf } from "./log.js";
import { ToolDetail } from "./tool-detail.js";
import { revealed } from "./untrusted.js";

/** @import { Pending, Session } from "../api/types.js" */
/** @import { Respond } from "./interaction.js" */

const RECENT_EVENTS = 200;
/** What holds only this once comes first, to the keyboard too. */
const ORDER = ["allow_once", "reject_once", "allow_always", "reject_always"];

/**
 * @param {Pending} pending
 * @param {Session} session
 * @param {Respond | HTMLElement} respond Or a note that says why the viewer cannot.
 */
export async function approvalView(pending, session, respond) {
  const edge = h("div", { class: "edge" });
  const subject = h("div", { class: "subject" }, await subjectOf(pending, session), edge);
  const why = pending.rule
    ? [h("p", { class: "muted" }, "Asked because of the rule ", h("code", {}, pending.rule))]
    : [];
  if (respond instanceof HTMLElement) return [...why, subject, respond];

  const answers = answersTo(pending, respond);
  const seen = new IntersectionObserver(
    (entries) => answers.classList.toggle("unseen", (entries.at(-1)?.intersectionRatio ?? 0) < 0.9),
    { threshold: 0.9 },
  );
  seen.observe(edge);
  answers.addEventListener("focusin", () => edge.scrollIntoView({ block: "nearest" }));
  return [...why, subject, answers];
}

/**
 * An agent may ask with little more than an id, having described the call in the events just before.
 * @param {Pending} pending
 * @param {Session} session
 */
async function subjectOf({ sessionId, toolCall = {}, turn_id }, { head }) {
  const events = await eventsBetween(sessionId, { after: Math.max(0, head - RECENT_EVENTS), last: head });
  const fields = new CallFields(sessionId);
  for (const event of events) {
    const { data } = event;
    const isSame = data.toolCallId === toolCall.toolCallId && data.turn_id === (turn_id ?? undefined);
    if (kindOf(event).startsWith("tool.") && isSame) fields.add(data);
  }
  fields.add(toolCall);
  const detail = new ToolDetail();
  if (!(await detail.draw(fields))) throw new Error("What it asks for could not be read");
  detail.unfoldInput();
  return detail.element;
}

/**
 * @param {Pending} pending
 * @param {Respond} respond
 */
function answersTo({ options, remember = [] }, respond) {
  const reason = h("input", { placeholder: "Why not? The agent is told", "aria-label": "Reason for a refusal" });
  const rules = remember.map((rule) => h("code", {}, revealed(rule)));
  const remembering = checkbox({}, h("span", { class: "clip", title: remember.join("\n") }, "Remember ", rules));
  /** @type {(answer: object, kind: string) => Promise<void>} */
  const answer = (answer, kind) =>
    respond({
      ...answer,
      remember: (kind.endsWith("once") && remembering.querySelector("input")?.checked) || undefined,
      reason: (kind.startsWith("reject") && reason.value.trim()) || undefined,
    });

  /** @type {(kind: string) => string} */
  const look = (kind) => (kind === "allow_once" ? "primary" : kind.startsWith("reject") ? "danger" : "");
  /** @type {(kind: string) => number} */
  const rank = (kind) => (ORDER.includes(kind) ? ORDER.indexOf(kind) : ORDER.length);
  const choices = options.map(({ optionId, name, kind }) => ({
    label: name || optionId,
    kind,
    given: /** @type {object} */ ({ optionId }),
  }));
  if (!options.some(({ kind }) => kind === "reject_once")) {
    choices.push({ label: "Reject", kind: "reject_once", given: { decision: "rejected" } });
  }
  const buttons = choices
    .sort((a, b) => rank(a.kind) - rank(b.kind))
    .map(({ label, kind, given }) =>
      button(revealed(label), () => answer(given, kind), { class: look(kind), title: kind.replace("_", " ") }),
    );
  return h(
    "div",
    { class: "answers" },
    h("div", { class: "actions" }, buttons),
    h("div", { class: "remarks" }, rules.length > 0 && remembering, reason),
  );
}
