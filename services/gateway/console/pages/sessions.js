// The list of sessions, under whatever waits for a person.

import { list } from "../api/client.js";
import { onPending, refreshPending } from "../api/pending.js";
import { poll } from "../api/poll.js";
import { can } from "../api/viewer.js";
import { WorkspaceNames } from "../api/workspaces.js";
import { sessionHref } from "../route.js";
import { InteractionCards } from "../session/interaction.js";
import { setPageTitle } from "../title.js";
import { button, filterBar, select, valuesOf } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { ago, money } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { sessionStatus } from "../ui/status.js";
import { table } from "../ui/table.js";
import { showNewSession } from "./new-session.js";

/** @import { Session } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */

const PAGE = 100;

const STATUSES = [
  ["", "Any status"],
  ["awaiting_approval", "Needs approval"],
  ["awaiting_question", "Needs an answer"],
  ["running", "Running"],
  ["idle", "Idle"],
];

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function sessionsPage(query, signal) {
  setPageTitle("Sessions");
  const workspaces = new WorkspaceNames();
  const results = h("div", { class: "stack" }, loadingState());
  const filters = sessionFilters(query, () => refresh());
  let count = PAGE;

  async function load() {
    const chosen = valuesOf(filters.element);
    const { status, workspace: workspaceId, owner, archived } = chosen;
    const filter = { status, workspaceId, owner, includeArchived: Boolean(archived) };
    /** @type {{items: Session[], hasMore: boolean}} */
    const { items, hasMore } = await list("sessions:list", { filter, count, signal });
    await workspaces.learn(
      items.map((session) => session.workspaceId),
      signal,
    );
    filters.offer(items, workspaces);

    const shown = items.filter((session) => matches(session, chosen));
    shown.sort((a, b) => Number(needsPerson(b)) - Number(needsPerson(a)));
    patch(
      results,
      shown.length ? sessionTable(shown, workspaces) : nothingFound(Object.keys(chosen).length > 0, hasMore),
      hasMore && button("Show older sessions", showOlder, { class: "more" }),
    );
  }
  function showOlder() {
    count += PAGE;
    refresh();
  }
  const refresh = poll(load, { signal, onError: (error) => patch(results, errorState(error, refresh)) });

  const create = can("write") && button("New session", showNewSession, { class: "primary", "aria-keyshortcuts": "n" });
  const heading = h("header", {}, h("h1", {}, "Sessions"), create);
  return h("div", { class: "page" }, heading, waitingSection(signal, refresh), filters.element, results);
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} refreshList
 */
function waitingSection(signal, refreshList) {
  const onAnswered = () => {
    refreshPending();
    refreshList();
  };
  const cards = new InteractionCards({ onAnswered, namesSession: true });
  const heading = h("h2", {}, "Waiting for you");
  const section = h("section", { class: "stack", "aria-label": "Waiting for you" }, heading, cards.element);
  onPending(signal, (pending) => {
    section.hidden = !pending.length;
    cards.show(pending);
  });
  return section;
}

/**
 * @param {URLSearchParams} query
 * @param {() => void} onChange
 */
function sessionFilters(query, onChange) {
  const workspace = growingSelect("workspace", query);
  const adapter = growingSelect("adapter", query);
  const owner = growingSelect("owner", query);
  const search = { type: "search", placeholder: "Filter by title or id", "aria-label": "Filter by title or id" };
  const archived = h("input", { type: "checkbox", name: "archived", checked: query.has("archived") });
  const element = filterBar(
    onChange,
    h("input", { ...search, name: "text", value: query.get("text"), "aria-keyshortcuts": "/" }),
    select({ name: "status", "aria-label": "Status" }, STATUSES, query.get("status")),
    [workspace.element, adapter.element, owner.element],
    h("label", { class: "check" }, archived, "Archived"),
  );
  /**
   * @param {Session[]} sessions
   * @param {WorkspaceNames} workspaces
   */
  const offer = (sessions, workspaces) => {
    for (const { id, name } of workspaces.all) workspace.offer(id, name);
    for (const session of sessions) {
      adapter.offer(session.adapter);
      owner.offer(session.owner);
    }
  };
  return { element, offer };
}

/**
 * A filter whose choices are the values seen so far.
 * @param {string} name
 * @param {URLSearchParams} query
 */
function growingSelect(name, query) {
  const element = select({ name, "aria-label": `Filter by ${name}` }, [["", `Any ${name}`]]);
  /** @param {string} value */
  const offer = (value, label = value) => {
    const known = [...element.options].find((option) => option.value === value);
    if (known) patch(known, label);
    else element.append(h("option", { value, selected: value === query.get(name) }, label));
  };
  const chosen = query.get(name);
  if (chosen) offer(chosen);
  return { element, offer };
}

/**
 * The filters that the API lacks.
 * @param {Session} session
 * @param {Values} chosen
 */
function matches(session, { text = "", adapter = session.adapter }) {
  return (
    session.adapter === adapter && `${session.title ?? ""} ${session.id}`.toLowerCase().includes(text.toLowerCase())
  );
}

/** @param {Session} session */
function needsPerson(session) {
  return session.status.startsWith("awaiting");
}

/**
 * @param {Session[]} sessions
 * @param {WorkspaceNames} workspaces
 */
function sessionTable(sessions, workspaces) {
  /** @param {Session} session */
  const title = ({ id, title, terminal, taskId }) =>
    h(
      "div",
      { class: "line" },
      h("a", { class: "row-link clip", href: sessionHref(id) }, title || id),
      terminal && h("span", { class: "tag" }, "terminal"),
      taskId && h("span", { class: "tag" }, "task"),
    );
  return table(
    "Sessions",
    [
      { name: "Session", cell: title },
      { name: "Status", cell: sessionStatus },
      { name: "Workspace", cell: (session) => workspaces.of(session.workspaceId) },
      { name: "Adapter", cell: (session) => session.adapter },
      { name: "Owner", cell: (session) => session.owner, class: "wide" },
      { name: "Cost", cell: (session) => money(session.usage.costUsd), class: "number" },
      { name: "Last activity", cell: (session) => ago(session.updatedAt), class: "number" },
    ],
    sessions,
    (session) => session.id,
  );
}

/**
 * @param {boolean} isFiltered
 * @param {boolean} hasMore
 */
function nothingFound(isFiltered, hasMore) {
  if (!isFiltered) {
    return emptyState(
      "No sessions yet",
      "Start one here, or run ",
      h("code", {}, 'daybook run "PROMPT"'),
      " in a project.",
    );
  }
  const clear = h("a", { href: "#/" }, "Clear the filters");
  return emptyState("No sessions match", clear, hasMore ? ", or look among older sessions." : ".");
}
