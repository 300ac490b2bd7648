// The list of tasks, with their attempts and faults. Tasks are submitted, cancelled and retried here.

import { list, write } from "../api/client.js";
import { poll } from "../api/poll.js";
import { can } from "../api/viewer.js";
import { sessionHref } from "../route.js";
import { setPageTitle } from "../title.js";
import { button, field, filterBar, select, valuesOf } from "../ui/controls.js";
import { showDialog, showForm } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { UNKNOWN, ago, capitalized } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { stateStatus } from "../ui/status.js";
import { table } from "../ui/table.js";

/** @import { Task } from "../api/types.js" */

const PAGE = 100;
const STATES = ["queued", "running", "done", "failed", "cancelled"].map((state) => [state, capitalized(state)]);

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function tasksPage(query, signal) {
  setPageTitle("Tasks");
  const results = h("div", { class: "stack" }, loadingState());
  const search = {
    type: "search",
    placeholder: "Filter by title, role or id",
    "aria-label": "Filter by title, role or id",
  };
  const filters = filterBar(
    () => refresh(),
    h("input", { ...search, name: "text", value: query.get("text"), "aria-keyshortcuts": "/" }),
    select({ name: "state", "aria-label": "State" }, [["", "Any state"], ...STATES], query.get("state")),
  );
  let count = PAGE;

  async function load() {
    const { state, text = "" } = valuesOf(filters);
    /** @type {{items: Task[], hasMore: boolean}} */
    const { items, hasMore } = await list("tasks:list", { filter: { state }, count, signal });
    const shown = items.filter((task) =>
      `${task.title} ${task.role} ${task.id}`.toLowerCase().includes(text.toLowerCase()),
    );
    patch(
      results,
      shown.length ? taskTable(shown, refresh) : nothingFound(Boolean(state || text)),
      hasMore && button("Show older tasks", showOlder, { class: "more" }),
    );
  }
  function showOlder() {
    count += PAGE;
    refresh();
  }
  const refresh = poll(load, { signal, onError: (error) => patch(results, errorState(error, refresh)) });

  const create = button("New task", () => showNewTask(refresh), { class: "primary", "aria-keyshortcuts": "n" });
  return h("div", { class: "page" }, h("header", {}, h("h1", {}, "Tasks"), can("write") && create), filters, results);
}

/**
 * @param {Task[]} tasks
 * @param {() => void} refresh
 */
function taskTable(tasks, refresh) {
  /** @param {Task} task */
  const action = ({ id, state }) => {
    const verb = state === "queued" || state === "running" ? "cancel" : "retry";
    const act = () => write(`tasks:${verb}`, id).then(refresh);
    return can("write") && state !== "done" && button(capitalized(verb), act, { class: "small", "data-key": verb });
  };
  return table(
    "Tasks",
    [
      { name: "Task", cell: summary },
      { name: "State", cell: (task) => stateStatus(task.state) },
      { name: "Role", cell: (task) => task.role },
      { name: "Owner", cell: (task) => task.owner, class: "wide" },
      { name: "Attempts", cell: attempts },
      { name: "Updated", cell: (task) => ago(task.updatedAt), class: "number" },
      { name: "Action", cell: action, class: "number" },
    ],
    tasks,
    (task) => task.id,
  );
}

/** @param {Task} task */
function summary({ id, title, head, faults, attempts }) {
  const last = attempts.at(-1);
  return [
    h("a", { class: "row-link clip", href: last && sessionHref(last.sessionId), title: id }, title || id),
    head && h("p", { class: "muted clip", title: head }, head),
    ...faults.map(({ kind, reason }) => h("p", { class: "fault" }, `${kind}: ${reason}`)),
  ];
}

/** @param {Task} task */
function attempts(task) {
  const links = task.attempts.map(({ sessionId, outcome = "running" }, place) =>
    h("a", { class: "tag", href: sessionHref(sessionId), title: `Attempt ${place + 1}: ${outcome}` }, place + 1),
  );
  return links.length ? h("span", { class: "tags" }, links) : UNKNOWN;
}

/** @param {boolean} isFiltered */
function nothingFound(isFiltered) {
  if (isFiltered) return emptyState("No tasks match", h("a", { href: "#/tasks" }, "Clear the filters"), ".");
  return emptyState("No tasks yet", "A task is work that a role does unattended. ", howToAddRole());
}

function howToAddRole() {
  return ["Define a role with ", h("code", {}, "daybook roles put NAME"), ", then give it a task."];
}

/** @param {() => void} refresh */
async function showNewTask(refresh) {
  const roles = (await list("roles:list")).items.map((role) => [role.name]);
  if (!roles.length) {
    showDialog("New task", emptyState("There are no roles yet", howToAddRole()));
    return;
  }
  showForm(
    { title: "New task", verb: "Submit task", submit: (task) => write("tasks:submit", task).then(refresh) },
    field("What is to be done", h("textarea", { name: "text", rows: 5, required: true })),
    field("Role", select({ name: "role" }, roles)),
  );
}
