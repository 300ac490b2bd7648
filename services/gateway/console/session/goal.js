// A session's goal: how much of its budget is spent, and the ways to set, pause, resume and remove it.

import { write } from "../api/client.js";
import { button, field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { capitalized, duration, exact } from "../ui/format.js";
import { stateStatus } from "../ui/status.js";
import { whyClosed } from "./composer.js";

/** @import { Goal, Session } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */
/** @typedef {(action: string, argument?: object) => Promise<void>} Act */

/**
 * @param {Session} session
 * @param {Goal | null} goal
 * @param {() => void} refresh
 */
export function goalPanel(session, goal, refresh) {
  /** @type {Act} */
  const act = (action, argument) => write(`session/${session.id}/agent/main/goal:${action}`, argument).then(refresh);
  /** @type {(label: string, action: () => unknown) => HTMLElement} */
  const control = (label, action) => button(label, action, { class: "small", "data-key": label });
  const canSteer = !whyClosed(session);
  if (!goal) {
    const about = h("p", { class: "muted" }, "A goal keeps the agent working until it is met or its budget is spent.");
    return canSteer && [h("h2", {}, "Goal"), about, control("Set a goal", () => showNewGoal(act))];
  }
  const { status, budget } = goal;
  return [
    h("h2", {}, "Goal", stateStatus(status)),
    h("p", { class: "prose" }, goal.objective),
    goal.completionCriterion && h("p", { class: "muted prose" }, `Complete when: ${goal.completionCriterion}`),
    goal.terminalReason &&
      h("p", { class: `notice ${status === "blocked" ? "warn" : ""}` }, capitalized(goal.terminalReason)),
    spent("Turns", goal.turnsUsed, budget.turns, exact),
    spent("Tokens", goal.tokensUsed, budget.tokens, exact),
    spent("Time", goal.wallClockMs, budget.wallClockMs, duration),
    canSteer &&
      h(
        "div",
        { class: "actions" },
        status === "active" && control("Pause", () => act("pause")),
        (status === "paused" || status === "blocked") && control("Resume", () => act("resume", { start: true })),
        control("Remove goal", () => act("cancel")),
      ),
  ];
}

/**
 * @param {string} name
 * @param {number} used
 * @param {number | undefined} budget
 * @param {(value: number) => string} format
 */
export function spent(name, used, budget, format) {
  return h(
    "div",
    { class: "budget" },
    h("span", { class: "muted" }, name),
    h("span", {}, budget ? `${format(used)} of ${format(budget)}` : format(used)),
    budget ? h("progress", { value: used, max: budget, "aria-label": name }) : null,
  );
}

/** @param {Act} act */
function showNewGoal(act) {
  /** @type {(text: string | undefined, unit?: number) => number | undefined} */
  const amount = (text, unit = 1) => (text ? Number(text) * unit : undefined);
  /** @param {Values} values */
  const submit = ({ objective, completionCriterion, turns, tokens, minutes }) => {
    const budget = { turns: amount(turns), tokens: amount(tokens), wallClockMs: amount(minutes, 60_000) };
    return act("create", { objective, completionCriterion, budget, start: true });
  };
  /** @type {(name: string, placeholder: string) => HTMLElement} */
  const limit = (name, placeholder) =>
    field(capitalized(name), h("input", { name, type: "number", min: 1, placeholder }));
  showForm(
    { title: "Set a goal", verb: "Start", submit },
    field("Objective", h("textarea", { name: "objective", rows: 3, required: true })),
    field("Complete when", h("input", { name: "completionCriterion", placeholder: "The agent decides" })),
    h("div", { class: "columns" }, limit("turns", "50"), limit("tokens", "No limit"), limit("minutes", "No limit")),
  );
}
