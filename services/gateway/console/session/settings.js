// The dialog that changes a session's model, mode, permissions, cap and rules.

import { read, write } from "../api/client.js";
import { can } from "../api/viewer.js";
import { field, select } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { rulesFields, rulesOf } from "../ui/rules.js";

/** @import { AgentOptions, Choice, Session } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */

const POLICIES = [
  ["ask", "Ask me"],
  ["allow-reads", "Allow reads"],
  ["allow-edits", "Allow reads and edits"],
  ["allow-all", "Allow everything"],
  ["reject", "Reject everything"],
];

/** @param {string} [current] */
export function policyChoices(current) {
  return POLICIES.filter(([policy]) => can("approve") || !policy?.startsWith("allow-") || policy === current);
}

/**
 * Only what the person has changed is sent, so that it undoes nobody's other change.
 * @param {Session} session
 */
export async function showSettings(session) {
  /** @type {AgentOptions} */
  const options = await read(`session/${session.id}/session:options`);
  /** @param {Values} values */
  const submit = (values) => {
    const maxUsd = values.maxUsd ? Number(values.maxUsd) : null;
    const change = {
      model: values.model,
      mode: values.mode,
      permissions: values.permissions,
      maxUsd,
      rules: rulesOf(values),
    };
    const before = {
      ...options,
      permissions: session.permissions,
      maxUsd: session.maxUsd ?? null,
      rules: session.rules ?? {},
    };
    const changed = Object.entries(change).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[/** @type {keyof typeof change} */ (name)]),
    );
    return write(`session/${session.id}/session:configure`, Object.fromEntries(changed));
  };
  const cap = h("input", {
    name: "maxUsd",
    type: "number",
    min: 0,
    step: "any",
    value: session.maxUsd,
    placeholder: "None",
  });
  showForm(
    { title: "Session settings", verb: "Save", submit },
    h(
      "div",
      { class: "columns" },
      field("Model", chooser("model", options.models, options.model), "It holds from the next turn."),
      can("approve") && options.modes.length > 0 && field("Mode", chooser("mode", options.modes, options.mode)),
    ),
    h(
      "div",
      { class: "columns" },
      field(
        "Permissions",
        select({ name: "permissions", "data-current": true }, policyChoices(session.permissions), session.permissions),
      ),
      field("Cap in dollars", cap),
    ),
    rulesFields(session.rules),
  );
}

/**
 * An agent that lists none may take any.
 * @param {string} name
 * @param {Choice[]} choices
 * @param {string | null} current
 */
function chooser(name, choices, current) {
  if (!choices.length) return h("input", { name, value: current, placeholder: "Default", "data-current": true });
  const unlisted = choices.some(({ id }) => id === current) ? [] : [[current ?? "", current ?? "Default"]];
  return select(
    { name, "data-current": true },
    [...unlisted, ...choices.map((choice) => [choice.id, choice.name])],
    current,
  );
}
