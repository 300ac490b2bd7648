// Where agents run: the live runners, and the panes in people's terminals.

import { list } from "../api/client.js";
import { poll } from "../api/poll.js";
import { WorkspaceNames } from "../api/workspaces.js";
import { sessionHref } from "../route.js";
import { setPageTitle } from "../title.js";
import { h, patch } from "../ui/dom.js";
import { ago } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { status } from "../ui/status.js";
import { table } from "../ui/table.js";

/** @import { Pane, Runner } from "../api/types.js" */

/** @param {AbortSignal} signal */
export function runnersPage(signal) {
  setPageTitle("Runners");
  const workspaces = new WorkspaceNames();
  const results = h("div", { class: "stack" }, loadingState());

  async function load() {
    const [runners, panes] = await Promise.all([list("runners:list", { signal }), list("panes:list", { signal })]);
    await workspaces.learn(
      panes.items.map((pane) => pane.workspaceId),
      signal,
    );
    patch(results, runnerTable(runners.items), h("h2", {}, "Panes"), paneTable(panes.items, workspaces));
  }
  const refresh = poll(load, { signal, onError: (error) => patch(results, errorState(error, refresh)) });
  return h("div", { class: "page" }, h("header", {}, h("h1", {}, "Runners")), results);
}

/** @param {Runner[]} runners */
function runnerTable(runners) {
  if (!runners.length) {
    const [start, check] = [h("code", {}, "daybook runner"), h("code", {}, "daybook doctor")];
    return emptyState("No runner is live", "Sessions wait until one is. Start ", start, ", or run ", check, ".");
  }
  return table(
    "Runners",
    [
      { name: "Runner", cell: describe },
      { name: "Status", cell: runnerStatus },
      { name: "Pool", cell: (runner) => runner.pool, class: "named" },
      {
        name: "Runs",
        cell: (runner) => `${runner.runs} of ${runner.maxRuns}, ${runner.busyRuns} busy`,
        class: "named",
      },
      { name: "Version", cell: (runner) => runner.version, class: "named" },
      { name: "Started", cell: (runner) => ago(runner.startedAt), class: "number named" },
    ],
    runners,
    (runner) => runner.id,
  );
}

/** @param {Runner} runner */
function runnerStatus({ draining, busyRuns, maxRuns }) {
  if (draining) return status("Draining", "warn");
  return busyRuns >= maxRuns ? status("Full", "warn") : status("Ready", "good");
}

/** @param {Runner} runner */
function describe({ id, adapters, missing, faults }) {
  const offered = adapters.map(({ adapter, sandboxes }) =>
    h("span", { class: "tag", title: `Sandboxes: ${sandboxes.join(", ")}` }, adapter),
  );
  const remedies = Object.entries(missing).flatMap(([adapter, remedy]) => [h("dt", {}, adapter), h("dd", {}, remedy)]);
  const summary = h("summary", {}, icon("chevron"), "Adapters that it cannot start");
  return [
    h("div", { class: "tags" }, h("strong", {}, id), offered),
    remedies.length > 0 && h("details", { class: "fold" }, summary, h("dl", { class: "facts" }, remedies)),
    ...faults.map(({ kind, reason }) => h("p", { class: "fault" }, `${kind}: ${reason}`)),
  ];
}

/**
 * @param {Pane[]} panes
 * @param {WorkspaceNames} workspaces
 */
function paneTable(panes, workspaces) {
  if (!panes.length) {
    return emptyState(
      "No panes",
      "Record an agent in your own terminal with ",
      h("code", {}, "daybook pane start"),
      ".",
    );
  }
  /** @param {Pane} pane */
  const session = ({ sessionId }) => (sessionId ? h("a", { href: sessionHref(sessionId) }, sessionId) : "None yet");
  return table(
    "Panes",
    [
      { name: "Pane", cell: (pane) => h("strong", {}, pane.runId) },
      { name: "Workspace", cell: (pane) => workspaces.of(pane.workspaceId) },
      { name: "Lane", cell: (pane) => pane.lane, class: "named" },
      { name: "Tool", cell: (pane) => pane.tool },
      { name: "Session", cell: session, class: "named" },
    ],
    panes,
    (pane) => pane.runId,
  );
}
