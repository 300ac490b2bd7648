// The tenant's settings. Each part is offered only to those who may see it.

import { can } from "../api/viewer.js";
import { setPageTitle } from "../title.js";
import { h } from "../ui/dom.js";
import { emptyState } from "../ui/states.js";
import { auditPart } from "./settings/audit.js";
import { rulesPart } from "./settings/rules.js";
import { secretsPart } from "./settings/secrets.js";
import { tokensPart } from "./settings/tokens.js";

const PARTS = [
  { id: "rules", name: "Rules", draw: rulesPart },
  { id: "secrets", name: "Secrets", draw: secretsPart, isForAdmins: true },
  { id: "tokens", name: "Tokens", draw: tokensPart, isForAdmins: true },
  { id: "audit", name: "Audit", draw: auditPart, isForAdmins: true },
];

/**
 * @param {string} id
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function settingsPage(id, query, signal) {
  const parts = PARTS.filter((part) => can("admin") || !part.isForAdmins);
  const chosen = parts.find((part) => part.id === (id || "rules"));
  setPageTitle(chosen?.name ?? "Settings");
  const links = parts.map((part) =>
    h("a", { href: `#/settings/${part.id}`, "aria-current": part === chosen && "page" }, part.name),
  );
  return h(
    "div",
    { class: "page" },
    h("header", {}, h("h1", {}, "Settings")),
    h("nav", { class: "tabs", "aria-label": "Parts of the settings" }, links),
    chosen?.draw(signal, query) ?? emptyState("This is for admins", "Ask one, or sign in with the scope admin."),
  );
}
