// The list of tasks, with their attempts and faults. Tasks are submitted, cancelled and retried here.

import { find, list, write } from "../api/client.js";
import { onPending } from "../api/pending.js";
import { can } from "../api/viewer.js";
import { sessionHref } from "../route.js";
import { setPageTitle } from "../title.js";
import { button, field, filterBar, select, valuesOf } from "../ui/controls.js";
import { showDialog, showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { UNKNOWN, ago, capitalized } from "../ui/format.js";
import { liveList } from "../ui/live-list.js";
import { showFailure } from "../ui/notices.js";
import { emptyState } from "../ui/states.js";
import { stateStatus, waitStatus } from "../ui/status.js";
import { table } from "../ui/table.js";

/** @import { Pending, Task } from "../api/types.js" */

const STATES = ["queued", "running", "done", "failed", "cancelled"].map((state) => [state, capitalized(state)]);

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function tasksPage(query, signal) {
  setPageTitle("Tasks");
  const label = "Search titles, ids and texts";
  const search = { type: "search", placeholder: label, "aria-label": label };
  const chosenRole = query.get("role");
  const role = select(
    { name: "role", "aria-label": "Filter by role" },
    [["", "Any role"], ...(chosenRole ? [[chosenRole]] : [])],
    chosenRole,
  );
  list("roles:list", { signal }).then(({ items }) => {
    for (const { name } of items) if (name !== chosenRole) role.append(h("option", { value: name }, name));
  }, showFailure);
  const filters = filterBar(
    () => results.reload(),
    h("input", { ...search, name: "text", value: query.get("text"), "aria-keyshortcuts": "/" }),
    select({ name: "state", "aria-label": "State" }, [["", "Any state"], ...STATES], query.get("state")),
    role,
  );
  /** @type {Pending[]} */
  let pending = [];
  onPending(signal, (now) => (pending = now));

  /** @param {number} count */
  function load(count) {
    const { text = "", ...filter } = valuesOf(filters);
    /** @param {Task} task */
    const textOf = (task) => `${task.title} ${task.role} ${task.id}`;
    return find("tasks:list", { filter, count, signal }, text, textOf);
  }
  /** @type {(tasks: Task[]) => HTMLElement} */
  const draw = (tasks) =>
    tasks.length ? taskTable(tasks, pending, results.refresh) : nothingFound(Object.keys(valuesOf(filters)).length > 0);
  const results = liveList({ load, keyOf: (task) => task.id, draw, more: "Show older tasks", signal });

  const create = button("New task", () => showNewTask(results.reload), { class: "primary", "aria-keyshortcuts": "n" });
  const heading = h("header", {}, h("h1", {}, "Tasks"), can("write") && create);
  return h("div", { class: "page" }, heading, filters, results.element);
}

/**
 * @param {Task[]} tasks
 * @param {Pending[]} pending
 * @param {() => void} refresh
 */
function taskTable(tasks, pending, refresh) {
  /** @param {Task} task */
  const stateOf = ({ state, attempts }) => {
    const waiting = state === "running" && pending.find(({ sessionId }) => sessionId === attempts.at(-1)?.sessionId);
    return waiting ? waitStatus(waiting.kind) : stateStatus(state);
  };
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
      { name: "State", cell: stateOf },
      { name: "Role", cell: (task) => task.role },
      { name: "Owner", cell: (task) => task.owner, class: "wide" },
      { name: "Attempts", cell: attempts, class: "wraps" },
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
    h("a", { class: "row-link clip", href: last && sessionHref(last.sessionId), title: id, tabindex: 0 }, title || id),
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
