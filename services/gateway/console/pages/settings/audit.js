// The audit trail, with its filters and an export.

import { list } from "../../api/client.js";
import { button, checkbox, filterBar, valuesOf } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { UNKNOWN, capitalized, clock, counted } from "../../ui/format.js";
import { liveList } from "../../ui/live-list.js";
import { emptyState } from "../../ui/states.js";
import { status } from "../../ui/status.js";
import { table } from "../../ui/table.js";

/** @import { Actor } from "../../api/types.js" */
/** @typedef {{time: number, actor: Actor, action: string, target: string | null, code: number, count: number, details?: object}} Entry */

/**
 * @param {AbortSignal} signal
 * @param {URLSearchParams} query
 */
export function auditPart(signal, query) {
  const fields = ["actor", "action", "target"].map((name) =>
    h("input", {
      type: "search",
      name,
      value: query.get(name),
      placeholder: capitalized(name),
      "aria-label": capitalized(name),
    }),
  );
  const filters = filterBar(
    () => results.reload(),
    fields,
    checkbox({ name: "refused", checked: query.has("refused") }, "Refusals"),
    button("Export", () => exportAll(chosen())),
  );
  /** @returns {object} */
  function chosen() {
    const { refused, ...names } = valuesOf(filters);
    return { ...names, refused: refused ? true : undefined };
  }
  const results = liveList({
    load: (count) => list("audit:list", { filter: chosen(), count, signal }),
    keyOf,
    draw,
    more: "Show older entries",
    signal,
  });
  return [filters, results.element];
}

/** @param {Entry[]} entries */
function draw(entries) {
  if (!entries.length) return emptyState("No entries match", "A filter takes a whole name, such as tokens:create.");
  /** @param {Entry} entry */
  const what = ({ action, details }) => {
    const text = details && JSON.stringify(details);
    return [h("span", { class: "id" }, action), text && h("p", { class: "muted clip", title: text }, text)];
  };
  /** @param {Entry} entry */
  const outcome = ({ code, count }) => [
    code ? status(`Refused (${code})`, "bad") : status("Done", "good"),
    count > 1 && ` ${counted(count, "time")}`,
  ];
  return table(
    "Audit trail",
    [
      { name: "Action", cell: what },
      { name: "Target", cell: (entry) => entry.target ?? UNKNOWN, class: "wraps" },
      {
        name: "By",
        cell: ({ actor }) => [actor.token, actor.onBehalfOf && ` for ${actor.onBehalfOf}`],
        class: "wraps",
      },
      { name: "Outcome", cell: outcome },
      { name: "Time", cell: (entry) => clock(entry.time), class: "number" },
    ],
    entries,
    keyOf,
  );
}

/** @param {Entry} entry */
function keyOf({ time, actor, action, target, code }) {
  return JSON.stringify([time, actor, action, target, code]);
}

/** @param {object} filter */
async function exportAll(filter) {
  const { items } = await list("audit:list", { filter });
  const href = URL.createObjectURL(new Blob(items.map((entry) => `${JSON.stringify(entry)}\n`)));
  h("a", { href, download: "audit.jsonl" }).click();
  URL.revokeObjectURL(href);
}
