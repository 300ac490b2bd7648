// Going back to the end of a turn: the buttons and dialogs that fork and rewind, and the lines that say it was done.

import { read, write } from "../api/client.js";
import { sessionHref } from "../route.js";
import { button, field, select } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { clock } from "../ui/format.js";
import { marker } from "./markers.js";

/** @import { ForkedFrom, Session, SessionEvent } from "../api/types.js" */

/**
 * The line that ends a turn, with its buttons. The style sheet hides those that the session or the viewer cannot use.
 * @param {string} sessionId
 * @param {number} turnId
 * @param {HTMLElement | undefined} line
 */
export function withBranchButtons(sessionId, turnId, line) {
  /** @type {(verb: string, title: string, show: (sessionId: string, turnId: number) => unknown) => HTMLElement} */
  const action = (verb, title, show) =>
    button(verb, () => show(sessionId, turnId), {
      class: `quiet small ${verb.toLowerCase()}`,
      "aria-label": title,
      title,
    });
  return h(
    "div",
    { class: "turn-foot" },
    line,
    h(
      "a",
      {
        class: "changes",
        href: `${sessionHref(sessionId, "changes")}?turn=${turnId}`,
        title: `What turn ${turnId} changed`,
      },
      "Diff",
    ),
    action("Fork", `Fork at turn ${turnId}`, showFork),
    action("Rewind", `Rewind to turn ${turnId}`, showRewind),
  );
}

/** @param {ForkedFrom} forkedFrom */
export function parentLink({ sessionId }) {
  return h("a", { href: sessionHref(sessionId) }, sessionId);
}

/** @param {SessionEvent} event A `session.forked`. */
export function forkMarker({ data, time }) {
  const files = data.files ? "" : " Both work in the same directory.";
  const words = [
    "Forked from ",
    parentLink(data.forkedFrom),
    ` at the end of turn ${data.forkedFrom.turn_id}.${files}`,
  ];
  return h("p", { class: "marker plain" }, h("span", {}, words), clock(time));
}

/** @param {SessionEvent} event A `session.rewound`. */
export function rewindMarker({ data, time }) {
  const losses = [
    data.lostJobs.length > 0 && "What shell commands changed after the last turn is gone.",
    data.lostTurns.length > 0 && `No rewind leads back to turn ${data.lostTurns.join(", ")}, which was not saved.`,
  ].filter(Boolean);
  const sentences = [
    `Rewound to the end of turn ${data.turn_id}.`,
    !data.files && "The directory's files were left as they were.",
    ...losses,
  ];
  return marker(sentences.filter(Boolean).join(" "), time, losses.length ? "warn" : "plain");
}

/**
 * @param {string} sessionId
 * @param {number} turnId
 */
async function showFork(sessionId, turnId) {
  /** @type {[Session, {adapter: string}[]]} */
  const [session, offered] = await Promise.all([read(`session/${sessionId}/session:read`), read("adapters:list")]);
  const adapters = (offered.length ? offered.map(({ adapter }) => adapter) : [session.adapter]).map((id) => [id]);
  showForm(
    {
      title: `Fork at turn ${turnId}`,
      verb: "Fork",
      async submit(values) {
        const fork = await write(`session/${sessionId}/session:fork`, { ...values, turn_id: turnId });
        location.hash = sessionHref(fork.id);
      },
    },
    h("p", {}, "A new session gets the conversation and the files as they were then. A directory is shared as it is."),
    field("Prompt", h("textarea", { name: "prompt", rows: 4, placeholder: "What should the fork do?" })),
    h(
      "div",
      { class: "columns" },
      field("Adapter", select({ name: "adapter" }, adapters, session.adapter), "Another one is given a transcript."),
      field("Title", h("input", { name: "title", maxlength: 200, placeholder: "This one's, marked as a fork" })),
    ),
  );
}

/**
 * @param {string} sessionId
 * @param {number} turnId
 */
function showRewind(sessionId, turnId) {
  const submit = () => write(`session/${sessionId}/session:rewind`, { turn_id: turnId, waitMs: 0 });
  showForm(
    { title: `Rewind to turn ${turnId}`, verb: "Rewind", submit },
    h("p", {}, "The conversation and the files go back to the end of this turn. A directory's files stay as they are."),
    h("p", {}, "To undo it, rewind to a later turn. What shell commands changed after the last turn is lost."),
  );
}
