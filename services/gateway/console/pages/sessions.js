// The list of sessions, under whatever waits for a person.

import { find, hasWords, list, read } from "../api/client.js";
import { onPending, refreshPending } from "../api/pending.js";

import { can } from "../api/viewer.js";
import { WorkspaceNames } from "../api/workspaces.js";
import { sessionHref } from "../route.js";
import { InteractionCards } from "../session/interaction.js";
import { setPageTitle } from "../title.js";
import { button, filterBar, select, valuesOf } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { ago, money } from "../ui/format.js";
import { liveList } from "../ui/live-list.js";
import { showFailure } from "../ui/notices.js";
import { emptyState } from "../ui/states.js";
import { sessionStatus } from "../ui/status.js";
import { table } from "../ui/table.js";
import { showNewSession } from "./new-session.js";

/** @import { Session } from "../api/types.js" */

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
  const filters = sessionFilters(query, () => results.reload(), signal);
  /** By session, the words around what was searched for. @type {Map<string, string>} */
  let snippets = new Map();

  /** @param {number} count */
  async function load(count) {
    const { text = "", status, workspace: workspaceId, adapter, owner, archived } = valuesOf(filters.element);
    const filter = { status, workspaceId, adapter, owner, includeArchived: Boolean(archived) };
    /** @param {Session} session */
    const textOf = (session) => `${session.title ?? ""} ${session.id}`;
    const [found, hits] = await Promise.all([
      find("sessions:list", { filter, count, signal }, text, textOf),
      hasWords(text) ? list("sessions:search", { filter: { ...filter, query: text }, count, signal }) : { items: [] },
    ]);
    const inTurns = hits.items.filter((hit) => hit.turn_id !== undefined);
    snippets = new Map(inTurns.map((hit) => [hit.sessionId, hit.snippet]));
    await workspaces.learn(
      found.items.map((session) => session.workspaceId),
      signal,
    );
    filters.offer(found.items, workspaces);
    found.items.sort((a, b) => Number(needsPerson(b)) - Number(needsPerson(a)));
    return found;
  }
  const results = liveList({
    load,
    keyOf: (session) => session.id,
    draw: (shown) =>
      shown.length
        ? sessionTable(shown, workspaces, snippets)
        : nothingFound(Object.keys(valuesOf(filters.element)).length > 0),
    more: "Show older sessions",
    signal,
  });

  const create = can("write") && button("New session", showNewSession, { class: "primary", "aria-keyshortcuts": "n" });
  const heading = h("header", {}, h("h1", {}, "Sessions"), create);
  return h(
    "div",
    { class: "page" },
    heading,
    waitingSection(signal, results.refresh),
    filters.element,
    results.element,
  );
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
    cards.show(pending);
    section.hidden = !cards.element.firstChild;
  });
  return section;
}

/**
 * @param {URLSearchParams} query
 * @param {() => void} onChange
 * @param {AbortSignal} signal
 */
function sessionFilters(query, onChange, signal) {
  const workspace = growingSelect("workspace", query);
  const adapter = growingSelect("adapter", query);
  const owner = growingSelect("owner", query);
  const label = "Search titles, ids and conversations";
  const search = { type: "search", placeholder: label, "aria-label": label };
  read("sessions:listFilters", {}, signal).then((/** @type {{adapters: string[], owners: string[]}} */ known) => {
    for (const name of known.adapters) adapter.offer(name);
    for (const name of known.owners) owner.offer(name);
  }, showFailure);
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
    for (const { id } of workspaces.all) workspace.offer(id, workspaces.of(id));
    for (const session of sessions) {
      adapter.offer(session.adapter);
      owner.offer(session.owner);
    }
  };
  return { element, offer };
}

/**
 * A filter whose choices come later, and grow.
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

/** @param {Session} session */
function needsPerson(session) {
  return session.status.startsWith("awaiting");
}

/**
 * @param {Session[]} sessions
 * @param {WorkspaceNames} workspaces
 * @param {Map<string, string>} snippets
 */
function sessionTable(sessions, workspaces, snippets) {
  /** @param {Session} session */
  const title = ({ id, title, terminal, taskId, access }) => [
    h(
      "div",
      { class: "line" },
      h("a", { class: "row-link clip", href: sessionHref(id) }, title || id),
      terminal && h("span", { class: "tag" }, "terminal"),
      taskId && h("span", { class: "tag" }, "task"),
      access === "private" && h("span", { class: "tag" }, "private"),
    ),
    snippets.has(id) && h("p", { class: "snippet muted" }, snippets.get(id)),
  ];
  /** @param {Session} session */
  const place = ({ workspaceId }) => h("span", { title: workspaces.of(workspaceId) }, workspaces.of(workspaceId));
  return table(
    "Sessions",
    [
      { name: "Session", cell: title },
      { name: "Status", cell: sessionStatus },
      { name: "Workspace", cell: place },
      { name: "Adapter", cell: (session) => session.adapter },
      { name: "Owner", cell: (session) => session.owner, class: "wide" },
      { name: "Cost", cell: (session) => money(session.usage.costUsd), class: "number" },
      { name: "Last activity", cell: (session) => ago(session.updatedAt), class: "number" },
    ],
    sessions,
    (session) => session.id,
  );
}

/** @param {boolean} isFiltered */
function nothingFound(isFiltered) {
  if (!isFiltered) {
    return emptyState(
      "No sessions yet",
      "Start one here, or run ",
      h("code", {}, 'daybook run "PROMPT"'),
      " in a project.",
    );
  }
  const clear = h("a", { href: "#/sessions" }, "Clear the filters");
  return emptyState("No sessions match", "Older sessions are found by whole words. ", clear, ".");
}
