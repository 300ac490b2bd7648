// The tenant's tokens. A new one is shown once.

import { list, write } from "../../api/client.js";
import { viewer } from "../../api/viewer.js";
import { button, checkbox, field } from "../../ui/controls.js";
import { confirmFirst, showDialog, showForm } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { ago, clock } from "../../ui/format.js";
import { liveList } from "../../ui/live-list.js";
import { table } from "../../ui/table.js";

/** @import { Values } from "../../ui/controls.js" */
/** @typedef {{id: string, name: string, scopes: string[], createdAt: number, expiresAt?: number}} Token */

const DAY_MS = 86_400_000;

/** @param {AbortSignal} signal */
export function tokensPart(signal) {
  /** @param {Token} token */
  const revoke = ({ id, name }) => {
    const words = { title: `Revoke ${name}`, verb: "Revoke", consequence: "Whatever uses it is shut out at once." };
    const confirm = () => confirmFirst(words, () => write("tokens:revoke", id).then(results.reload));
    return button("Revoke", confirm, { class: "small danger" });
  };
  /** @type {(tokens: Token[]) => HTMLElement} */
  const draw = (tokens) =>
    table(
      "Tokens",
      [
        { name: "Name", cell: (token) => h("span", { title: token.id }, token.name) },
        { name: "Scopes", cell: (token) => token.scopes.join(", "), class: "wraps" },
        { name: "Created", cell: (token) => ago(token.createdAt), class: "number named" },
        { name: "Expires", cell: ({ expiresAt }) => (expiresAt ? clock(expiresAt) : "Never"), class: "number named" },
        { name: "Action", cell: revoke, class: "number" },
      ],
      tokens,
      (token) => token.id,
    );
  const results = liveList({
    load: (count) => list("tokens:list", { count, signal }),
    keyOf: (token) => token.id,
    draw,
    more: "Show more tokens",
    signal,
  });
  const add = button("New token", () => showNewToken(results.reload), { class: "primary" });
  return [h("div", { class: "actions" }, add), results.element];
}

/** @param {() => void} onCreated */
function showNewToken(onCreated) {
  /** @param {Values} values */
  async function submit({ name, days, ...scopes }) {
    const expiresAt = days ? Date.now() + Number(days) * DAY_MS : undefined;
    const { token } = await write("tokens:create", { name, scopes: Object.keys(scopes), expiresAt });
    onCreated();
    showDialog("The new token", [
      h("p", {}, "Copy it now. It will not be shown again."),
      h("pre", { class: "output secret" }, token),
    ]);
  }
  const boxes = viewer.scopes.map((scope) => checkbox({ name: scope, checked: scope === "read" }, scope));
  showForm(
    { title: "New token", verb: "Create", submit },
    field("Name", h("input", { name: "name", required: true, maxlength: 200 })),
    h("fieldset", {}, h("legend", {}, "Scopes"), h("div", { class: "actions" }, boxes)),
    field("Days until it expires", h("input", { name: "days", type: "number", min: 1, value: 90 }), "Empty is never."),
  );
}
