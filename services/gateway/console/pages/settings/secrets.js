// The tenant's secrets. A value goes in, and is never shown again.

import { list, write } from "../../api/client.js";
import { button, field } from "../../ui/controls.js";
import { confirmFirst, showForm } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { ago } from "../../ui/format.js";
import { liveList } from "../../ui/live-list.js";
import { emptyState } from "../../ui/states.js";
import { table } from "../../ui/table.js";

/** @typedef {{name: string, updatedAt: number}} Secret */

/** @param {AbortSignal} signal */
export function secretsPart(signal) {
  /** @param {Secret} secret */
  const remove = ({ name }) => {
    const words = { title: `Delete ${name}`, verb: "Delete", consequence: "Runs that start from now on will lack it." };
    const confirm = () => confirmFirst(words, () => write("secrets:delete", name).then(results.reload));
    return button("Delete", confirm, { class: "small danger" });
  };
  /** @type {(secrets: Secret[]) => HTMLElement} */
  const draw = (secrets) => {
    if (!secrets.length) return emptyState("No secrets yet", "Store a model's key or a git credential here.");
    return table(
      "Secrets",
      [
        { name: "Name", cell: (secret) => secret.name },
        { name: "Updated", cell: (secret) => ago(secret.updatedAt), class: "number" },
        { name: "Action", cell: remove, class: "number" },
      ],
      secrets,
      (secret) => secret.name,
    );
  };
  const results = liveList({
    load: (count) => list("secrets:list", { count, signal }),
    keyOf: (secret) => secret.name,
    draw,
    more: "Show more secrets",
    signal,
  });
  const add = () =>
    showForm(
      { title: "Store a secret", verb: "Store", submit: (secret) => write("secrets:put", secret).then(results.reload) },
      field(
        "Name",
        h("input", { name: "name", required: true, placeholder: "ANTHROPIC_API_KEY" }),
        "One that exists is replaced.",
      ),
      field("Value", valueField()),
    );
  return [h("div", { class: "actions" }, button("New secret", add, { class: "primary" })), results.element];
}

/** A password field would drop the line breaks of a key file. It has no draft. */
function valueField() {
  const unhelped = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h("textarea", { name: "value", class: "masked", rows: 2, required: true, "data-current": true, ...unhelped });
}
