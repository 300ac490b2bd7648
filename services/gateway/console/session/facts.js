// A session's settings and spending, and the ways to change them and to read its agent's stderr.

import { read } from "../api/client.js";
import { may } from "../api/viewer.js";
import { button } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { ago, exact, money, tokensOf } from "../ui/format.js";
import { output } from "../ui/output.js";
import { rulesView } from "../ui/rules.js";
import { emptyState } from "../ui/states.js";
import { parentLink } from "./branches.js";
import { spent } from "./goal.js";
import { pullRequestPanel } from "./pull-request.js";
import { showSettings } from "./settings.js";

/** @import { Session } from "../api/types.js" */
/** @import { WorkspaceNames } from "../api/workspaces.js" */

const ACCESS = { private: "Private", view: "The team can view", edit: "The team can edit" };

/**
 * @param {Session} session
 * @param {WorkspaceNames} workspaces
 * @param {{refusedHosts: Set<string>, unbookedUsd: number}} fromEvents
 */
export function facts(session, workspaces, { refusedHosts, unbookedUsd }) {
  const { maxUsd, usage } = session;
  const cost = unbookedUsd && session.status !== "idle" ? (usage.costUsd ?? 0) + unbookedUsd : usage.costUsd;
  const rows = Object.entries({
    Workspace: workspaces.of(session.workspaceId),
    Adapter: session.adapter,
    Model: session.model,
    Mode: session.mode,
    Permissions: !session.terminal && session.permissions,
    Rules: rulesView(session.rules),
    Network: session.network && [session.network.mode, ...(session.network.allow ?? [])].join(" · "),
    Refused: [...refusedHosts].join(", "),
    Owner: session.owner,
    Access: [ACCESS[session.access], ...Object.keys(session.people ?? {})].join(" · "),
    Task: session.taskId && h("a", { href: `#/tasks?text=${session.taskId}` }, session.taskId),
    "Forked from": session.forkedFrom && h("span", { class: "id" }, parentLink(session.forkedFrom)),
    Cost: money(cost),
    Cap: maxUsd !== undefined && money(maxUsd),
    Tokens: exact(tokensOf(usage)),
    Created: ago(session.createdAt),
    Id: h("span", { class: "id" }, session.id),
  });
  const known = rows.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  const canChange = may(session, "change") && !session.archived && !session.destroyed;
  return [
    session.pullRequest &&
      h("section", { class: "stack", "data-key": "pull-request" }, pullRequestPanel(session.pullRequest)),
    h("h2", {}, "Details"),
    h("dl", { class: "facts" }, known),
    maxUsd && cost !== null ? spent("Spent", cost, maxUsd, money) : null,
    !session.terminal &&
      h(
        "div",
        { class: "actions", "data-key": "actions" },
        canChange && button("Settings", () => showSettings(session), { class: "small", "data-key": "settings" }),
        button("Agent's log", () => showLog(session.id), { class: "small", "data-key": "log" }),
      ),
  ];
}

/** @param {string} id */
async function showLog(id) {
  const stderr = await read(`session/${id}/session:logs`);
  const nothing = emptyState("The log is empty", "What the agent writes to stderr appears here.");
  showDialog("Agent's log", stderr ? output(stderr) : nothing);
}
