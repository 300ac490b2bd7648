// The status of a session, a task or a goal, as a coloured dot and a word.

import { h } from "./dom.js";
import { capitalized } from "./format.js";

/** @import { Session } from "../api/types.js" */
/** @typedef {"plain" | "busy" | "good" | "warn" | "bad"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  running: "busy",
  active: "busy",
  done: "good",
  complete: "good",
  failed: "bad",
  blocked: "warn",
  open: "busy",
  merged: "good",
  pending: "busy",
  passed: "good",
};

const WAITS = {
  no_runner: "No runner",
  pool_full: "Pool full",
  starting: "Starting",
  agent_silent: "Agent silent",
  model_retry: "Retrying",
};

/**
 * @param {string} label
 * @param {Tone} tone
 */
export function status(label, tone) {
  return h("span", { class: `status ${tone}` }, label);
}

/** @param {string} state Of a task, a goal, a pull request or a check. */
export function stateStatus(state) {
  return status(capitalized(state), TONES[state] ?? "plain");
}

/** @param {"approval" | "question"} kind */
export function waitStatus(kind) {
  return status(kind === "approval" ? "Needs approval" : "Needs an answer", "warn");
}

/** @param {Session} session */
export function sessionStatus(session) {
  if (session.destroyed) return status("Destroyed", "plain");
  if (session.archived) return status("Archived", "plain");
  if (session.status === "awaiting_approval") return waitStatus("approval");
  if (session.status === "awaiting_question") return waitStatus("question");
  const reason = session.waiting?.reason;
  return reason ? status(WAITS[reason], reason === "starting" ? "busy" : "warn") : stateStatus(session.status);
}
