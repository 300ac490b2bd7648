// What was spent in a period: in total, by day, and by adapter, workspace or owner.

import { read } from "../api/client.js";
import { poll } from "../api/poll.js";
import { WorkspaceNames } from "../api/workspaces.js";
import { setPageTitle } from "../title.js";
import { filterBar, select, valuesOf } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { UNKNOWN, capitalized, compact, exact, money, tokensOf } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { table } from "../ui/table.js";
import { dayChart } from "./usage-chart.js";

/** @import { UsageRow } from "../api/types.js" */
/** @typedef {{name: string, of: (row: UsageRow) => number | null, format: (value: number | null) => string}} Measure */

const DAY_MS = 86_400_000;
const PERIODS = ["7", "30", "90"].map((days) => [days, `Last ${days} days`]);
const GROUPS = ["adapter", "workspace", "owner"].map((group) => [group, `By ${group}`]);

/** @type {Measure} */
const TURNS = { name: "Turns", of: (row) => row.turns, format: exact };
/** @type {Measure} */
const COST = { name: "Cost", of: (row) => row.usage.costUsd, format: money };
/** @type {Measure[]} */
const CHARTED = [COST, { name: "Tokens", of: (row) => tokensOf(row.usage), format: compact }, TURNS];
/** @type {Measure[]} */
const LISTED = [
  COST,
  TURNS,
  { name: "Input tokens", of: (row) => row.usage.inputTokens, format: compact },
  { name: "Output tokens", of: (row) => row.usage.outputTokens, format: compact },
  { name: "Cached tokens", of: (row) => row.usage.cachedTokens, format: compact },
];

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function usagePage(query, signal) {
  setPageTitle("Usage");
  const workspaces = new WorkspaceNames();
  const results = h("div", { class: "stack" }, loadingState());
  const measures = CHARTED.map(({ name }) => [name.toLowerCase(), name]);
  const filters = filterBar(
    () => refresh(),
    select({ name: "days", "aria-label": "Period" }, PERIODS, query.get("days") ?? "30"),
    select({ name: "chart", "aria-label": "Chart" }, measures, query.get("chart")),
    select({ name: "by", "aria-label": "Group" }, GROUPS, query.get("by")),
  );

  async function load() {
    const { days, chart, by = "adapter" } = valuesOf(filters);
    const from = (Math.floor(Date.now() / DAY_MS) + 1 - Number(days)) * DAY_MS;
    /** @type {(groupBy?: string) => Promise<UsageRow[]>} */
    const report = (groupBy) => read("usage:report", { from, groupBy }, signal);
    const [[total], daily, groups] = await Promise.all([report(), report("day"), report(by)]);
    if (!total || !daily.length) {
      const start = h("a", { href: "#/" }, "start a session");
      patch(results, emptyState("Nothing was used in this period", "Choose a longer one, or ", start, "."));
      return;
    }
    if (by === "workspace")
      await workspaces.learn(
        groups.map((row) => row.key),
        signal,
      );

    // Some agents report no cost and no tokens, and turns are always known.
    const measure = CHARTED.find(({ name, of }) => name.toLowerCase() === chart && of(total) !== null) ?? TURNS;
    const points = Array.from({ length: Number(days) }, (_, place) => {
      const day = new Date(from + place * DAY_MS);
      const row = daily.find(({ key }) => key === day.toISOString().slice(0, 10));
      return { day, value: row ? measure.of(row) : 0 };
    });
    groups.sort((a, b) => (measure.of(b) ?? 0) - (measure.of(a) ?? 0));
    patch(
      results,
      totals(total),
      dayChart(`${measure.name} by day (UTC)`, points, measure.format),
      groupTable(by, groups, (key) => (by === "workspace" ? workspaces.of(key) : (key ?? UNKNOWN))),
      h("p", { class: "muted" }, "A dash means that the agent reported no figure."),
    );
  }
  const refresh = poll(load, {
    signal,
    everyMs: 10_000,
    onError: (error) => patch(results, errorState(error, refresh)),
  });
  return h("div", { class: "page" }, h("header", {}, h("h1", {}, "Usage"), filters), results);
}

/** @param {UsageRow} total */
function totals(total) {
  const figures = LISTED.map(({ name, of, format }) => h("div", {}, h("dt", {}, name), h("dd", {}, format(of(total)))));
  return h("dl", { class: "totals" }, figures);
}

/**
 * @param {string} by
 * @param {UsageRow[]} rows
 * @param {(key: string | null) => string} nameOf
 */
function groupTable(by, rows, nameOf) {
  const figures = LISTED.map(({ name, of, format }) => ({
    name,
    cell: (/** @type {UsageRow} */ row) => format(of(row)),
    class: "number named",
  }));
  const group = { name: capitalized(by), cell: (/** @type {UsageRow} */ row) => h("strong", {}, nameOf(row.key)) };
  return table(`Usage by ${by}`, [group, ...figures], rows, (row) => `${by}:${row.key}`);
}
