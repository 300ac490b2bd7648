// What stands in for content: nothing yet, still loading, or a failure. Each says what to do next.

import { ApiError } from "../api/client.js";
import { h } from "./dom.js";
import { capitalized } from "./format.js";

/** @import { Child } from "./dom.js" */

/** By code, or by its HTTP status. */
const REMEDIES = new Map([
  [40403, "See which adapters there are under Runners."],
  [413, "Send less at once."],
  [42901, "Wait for some of the queue to finish."],

  [500, "Try again. If it lasts, look for this request in the gateway's log."],
  [50302, "An admin can find the cause in the gateway's log."],
  [503, "Try again, or run `daybook doctor` to see what is down."],
]);

/** The API's names, as the console's pages have them. */
const WORDS = new Map([
  ["git.url", "the address"],
  ["root", "the directory"],
  ["input", "the prompt"],
  ["argument", "this"],
  ["maxUsd", "cap"],
  ["monthlyUsd", "monthly cap"],
  ["workspaceId", "the workspace"],
  ["completionCriterion", "the condition"],
  ["budget.wallClockMs", "the time"],
  ["expiresAt", "the expiry"],
  ["pushToBase", "“push to base”"],
]);

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function emptyState(title, ...advice) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, ...advice));
}

export function loadingState() {
  return h("div", { class: "empty loading" }, "Loading…");
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function errorState(error, retry) {
  return h(
    "div",
    { class: "empty", role: "alert" },
    h("h2", {}, "This could not be loaded"),
    h("p", {}, explain(error)),
    h("button", { type: "button", onclick: () => retry() }, "Try again"),
  );
}

/**
 * @param {unknown} error
 * @param {(path: string) => string | undefined} [labelOf] What a form calls the field that the API refused.
 */
export function explain(error, labelOf) {
  if (!(error instanceof ApiError)) return sentence(error instanceof Error ? error.message : String(error));
  const message = sentence(inPlainWords(error, labelOf));
  const remedy = REMEDIES.get(error.code) ?? REMEDIES.get(Math.floor(error.code / 100));
  const reference = error.code >= 50000 && `(Request ${error.requestId})`;
  return [message, remedy, reference].filter(Boolean).join(" ");
}

/**
 * @param {ApiError} error
 * @param {(path: string) => string | undefined} [labelOf]
 */
function inPlainWords({ message, details: [detail] }, labelOf) {
  /** @param {string} path */
  const nameOf = (path) => labelOf?.(path) ?? WORDS.get(path) ?? path.replace(/[.[\]]+/g, " ").trim();
  const missing = /missing field `(\w+)`/.exec(message)?.[1];
  if (missing) return `${nameOf(missing)} is needed`;
  // A detail that begins with a verb goes on from the field's name.
  const joint = /^(must|is|needs|has|holds) /.test(detail?.message ?? "") ? " " : ": ";
  const text = detail ? nameOf(detail.path) + joint + detail.message : message;
  return text
    .replace(/ \((monthlyUsd|maxUsd)\)/g, "")
    .replace(/\b(maxUsd|monthlyUsd|pushToBase)\b/g, (name) => WORDS.get(name) ?? name)
    .replace(/`([^`]*)`/g, "“$1”");
}

/** @param {string} text */
function sentence(text) {
  return capitalized(text).replace(/\.?$/, ".");
}
