// What stands in for content: nothing yet, still loading, or a failure. Each says what to do next.

import { ApiError } from "../api/client.js";
import { h } from "./dom.js";
import { capitalized } from "./format.js";

/** @import { Child } from "./dom.js" */

/** By code, or by its HTTP status. */
const REMEDIES = new Map([
  [40301, "Sign in with a token that allows it."],
  [40403, "See which adapters there are under Runners."],
  [413, "Send less at once."],
  [42901, "Wait for some of the queue to finish."],
  [42902, "Ask an operator to raise the cap."],
  [500, "Try again. If it lasts, look for this request in the gateway's log."],
  [50302, "An admin can find the cause in the gateway's log."],
  [503, "Try again, or run `daybook doctor` to see what is down."],
]);

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function emptyState(title, ...advice) {
  return h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, ...advice));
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
    h("h3", {}, "This could not be loaded"),
    h("p", {}, explain(error)),
    h("button", { type: "button", onclick: () => retry() }, "Try again"),
  );
}

/** @param {unknown} error */
export function explain(error) {
  const message = capitalized(error instanceof Error ? error.message : String(error)).replace(/\.?$/, ".");
  if (!(error instanceof ApiError)) return message;
  const remedy = REMEDIES.get(error.code) ?? REMEDIES.get(Math.floor(error.code / 100));
  const reference = error.code >= 50000 && `(Request ${error.requestId})`;
  return [message, remedy, reference].filter(Boolean).join(" ");
}
