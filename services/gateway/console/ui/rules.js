// Rules, as text to read and as fields to edit.

import { field } from "./controls.js";
import { h } from "./dom.js";
import { capitalized } from "./format.js";

/** @import { Rules } from "../api/types.js" */
/** @import { Values } from "./controls.js" */

const KINDS = /** @type {const} */ (["allow", "ask", "deny"]);
const EXAMPLES = { allow: "Bash(npm test *)", ask: "Edit(.github/**)", deny: "Bash(git push --force *)" };

/**
 * Nothing, if there are none.
 * @param {Rules} [rules]
 */
export function rulesView(rules = {}) {
  const lines = KINDS.flatMap((kind) =>
    (rules[kind] ?? []).map((rule) => h("div", {}, `${kind} `, h("code", {}, rule))),
  );
  return lines.length ? h("div", { class: "rules" }, lines) : undefined;
}

/** @param {Rules} [rules] */
export function rulesFields(rules = {}) {
  return KINDS.map((kind) => {
    const attributes = { name: kind, rows: 2, class: "id", spellcheck: "false", placeholder: EXAMPLES[kind] };
    const area = h("textarea", { ...attributes, "data-current": true }, rules[kind]?.join("\n"));
    return field(
      capitalized(kind),
      area,
      kind === "deny" ? "One rule to a line. Deny beats ask, and ask beats allow." : "",
    );
  });
}

/**
 * @param {Values} values
 * @returns {Rules}
 */
export function rulesOf(values) {
  const lines = KINDS.map((kind) => [
    kind,
    values[kind]
      ?.split("\n")
      .map((line) => line.trim())
      .filter(Boolean),
  ]);
  return Object.fromEntries(lines.filter(([, rules]) => rules));
}
