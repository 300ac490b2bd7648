// Modal dialogs.

import { button, form } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Values } from "./controls.js" */
/** @import { Child } from "./dom.js" */

/**
 * @param {string} title
 * @param {Child} content
 */
export function showDialog(title, content) {
  const close = button(icon("cross"), () => dialog.close(), { class: "quiet", title: "Close" });
  const dialog = h("dialog", { "aria-label": title }, h("header", {}, h("h2", {}, title), close), content);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A form that closes once `submit` succeeds. Ctrl+Enter submits it from any field.
 * @param {{title: string, verb: string, submit: (values: Values) => Promise<unknown>}} options
 * @param {Child[]} fields
 */
export function showForm({ title, verb, submit }, ...fields) {
  const cancel = button("Cancel", () => dialog.close());
  const buttons = h("div", { class: "actions end" }, cancel, h("button", { class: "primary" }, verb));
  const element = form((values) => submit(values).then(() => dialog.close()), ...fields, buttons);
  element.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  };
  const dialog = showDialog(title, element);
  /** @type {HTMLElement | null} */ (element.querySelector("input, textarea"))?.focus();
}
