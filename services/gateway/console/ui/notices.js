// Notices that float over the page: an action failed, or the gateway is away.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { explain } from "./states.js";

const SHOWN_MS = 10_000;

const notices = /** @type {HTMLElement} */ (document.getElementById("notices"));
const away = h("p", { class: "notice warn" }, "The gateway is not answering. Reconnecting…");

/** @param {boolean} isUp */
export function showConnection(isUp) {
  if (isUp) away.remove();
  else notices.prepend(away);
}

/** @param {unknown} error */
export function showFailure(error) {
  if (!(error instanceof DOMException && error.name === "AbortError")) show(explain(error), "bad", "alert");
}

/** @param {string} text */
export function showSuccess(text) {
  show(text, "good", "status");
}

/**
 * @param {string} text
 * @param {string} tone
 * @param {string} role
 */
function show(text, tone, role) {
  const notice = h("p", { class: `notice ${tone}`, role }, text);
  const dismiss = () => notice.remove();
  notice.append(h("button", { class: "quiet", title: "Dismiss", onclick: dismiss }, icon("cross")));
  notices.append(notice);
  setTimeout(dismiss, SHOWN_MS);
}
