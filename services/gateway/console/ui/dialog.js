// Modal dialogs. Closing one stops the requests that it has made, and keeps what was typed in it.

import { tieWritesTo } from "../api/client.js";
import { button, fieldsOf, form } from "./controls.js";
import { h } from "./dom.js";
import { keepDraft, saveDraft } from "./drafts.js";
import { icon } from "./icons.js";

/** @import { Values } from "./controls.js" */
/** @import { Child } from "./dom.js" */

/**
 * @param {string} title
 * @param {Child} content
 * @param {AbortController} writes
 */
export function showDialog(title, content, writes = new AbortController()) {
  const close = button(icon("cross"), () => dialog.close(), { class: "quiet", title: "Close" });
  const dialog = h("dialog", { "aria-label": title }, h("div", { class: "title" }, h("h2", {}, title), close), content);
  tieWritesTo(writes.signal);
  dialog.onclose = () => {
    writes.abort();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A form that closes once `submit` succeeds. Ctrl+Enter submits it from any field.
 * @param {{title: string, verb: string, submit: (values: Values, signal: AbortSignal) => Promise<unknown>}} options
 * @param {Child[]} fields
 */
export function showForm({ title, verb, submit }, ...fields) {
  const cancel = button("Cancel", () => dialog.close());
  const buttons = h("div", { class: "actions end" }, cancel, h("button", { class: "primary" }, verb));
  /** @type {string[]} */
  const drafts = [];
  const writes = new AbortController();
  /** @param {Values} values */
  const submitAndClose = async (values) => {
    await submit(values, writes.signal);
    for (const name of drafts) saveDraft(name, undefined);
    dialog.close();
  };
  const element = form(submitAndClose, ...fields, buttons);
  // A field that shows what is set now has no draft, which would pass for that.
  for (const control of fieldsOf(element)) {
    if (!/^(text|select)/.test(control.type) || !control.name || "current" in control.dataset) continue;
    const name = `${location.hash.split("?")[0]?.replace(/^#\/?(sessions$)?/, "")}/${title}/${control.name}`;
    drafts.push(name);
    keepDraft(control, name);
  }
  element.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  };
  const dialog = showDialog(title, element, writes);
  /** @type {HTMLElement | null} */ (element.querySelector("input, textarea"))?.focus();
}

/**
 * For what cannot be undone.
 * @param {{title: string, verb: string, consequence: string}} words
 * @param {() => Promise<unknown>} submit
 */
export function confirmFirst({ title, verb, consequence }, submit) {
  showForm({ title, verb, submit }, h("p", {}, consequence));
}
