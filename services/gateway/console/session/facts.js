// A session's settings and spending, and the way to its agent's stderr.

import { read } from "../api/client.js";
import { button } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { ago, compact, money, tokensOf } from "../ui/format.js";
import { emptyState } from "../ui/states.js";
import { parentLink } from "./branches.js";
import { withoutColours } from "./untrusted.js";

/** @import { Session } from "../api/types.js" */
/** @import { WorkspaceNames } from "../api/workspaces.js" */

/**
 * @param {Session} session
 * @param {WorkspaceNames} workspaces
 */
export function facts(session, workspaces) {
  const rows = Object.entries({
    Workspace: workspaces.of(session.workspaceId),
    Adapter: session.adapter,
    Permissions: !session.terminal && session.permissions,
    Network: session.network && [session.network.mode, ...(session.network.allow ?? [])].join(" · "),
    Owner: session.owner,
    Task: session.taskId && h("a", { href: `#/tasks?text=${session.taskId}` }, session.taskId),
    "Forked from": session.forkedFrom && h("span", { class: "id" }, parentLink(session.forkedFrom)),
    Cost: money(session.usage.costUsd),
    Cap: session.maxUsd !== undefined && money(session.maxUsd),
    Tokens: compact(tokensOf(session.usage)),
    Created: ago(session.createdAt),
    Id: h("span", { class: "id" }, session.id),
  });
  const known = rows.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return [
    h("h2", {}, "Details"),
    h("dl", { class: "facts" }, known),
    !session.terminal && button("Agent's log", () => showLog(session.id), { class: "small" }),
  ];
}

/** @param {string} id */
async function showLog(id) {
  const stderr = withoutColours(await read(`session/${id}/session:logs`));
  const nothing = emptyState("The log is empty", "What the agent writes to stderr appears here.");
  showDialog("Agent's log", stderr ? h("pre", { class: "output" }, stderr) : nothing);
}
