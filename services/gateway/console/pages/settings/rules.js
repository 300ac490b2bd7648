// The rules of the tenant, its workspaces and its roles.

import { list, read, write } from "../../api/client.js";
import { can } from "../../api/viewer.js";
import { described } from "../../api/workspaces.js";
import { button } from "../../ui/controls.js";
import { showForm } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { UNKNOWN } from "../../ui/format.js";
import { liveList } from "../../ui/live-list.js";
import { rulesFields, rulesOf, rulesView } from "../../ui/rules.js";
import { table } from "../../ui/table.js";

/** @import { Rules } from "../../api/types.js" */
/** @typedef {{key: string, name: string, rules?: Rules, save: false | ((rules: Rules, signal: AbortSignal) => Promise<unknown>)}} Holder */

/** @param {AbortSignal} signal */
export function rulesPart(signal) {
  /** @param {Holder} holder */
  const edit = ({ name, rules, save }) => {
    if (!save) return undefined;
    const show = () =>
      showForm(
        {
          title: `Rules of ${name}`,
          verb: "Save",
          submit: (values, signal) => save(rulesOf(values), signal).then(results.refresh),
        },
        rulesFields(rules),
      );
    return button("Edit", show, { class: "small" });
  };
  /** @type {(holders: Holder[]) => HTMLElement} */
  const draw = (holders) =>
    table(
      "Rules",
      [
        { name: "Of", cell: (holder) => holder.name },
        { name: "Rules", cell: (holder) => rulesView(holder.rules) ?? UNKNOWN, class: "wraps" },
        { name: "Action", cell: edit, class: "number" },
      ],
      holders,
      (holder) => holder.key,
    );
  const results = liveList({ load: () => load(signal), keyOf: (holder) => holder.key, draw, more: "", signal });
  const about =
    "Rules answer approvals in advance. A session has its own, its role's, its workspace's and the tenant's.";
  return [h("p", { class: "muted" }, about), results.element];
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const [tenant, workspaces, roles] = await Promise.all([
    read("tenants:get", {}, signal),
    list("workspaces:list", { signal }),
    list("roles:list", { signal }),
  ]);
  /** @type {Holder[]} */
  const items = [
    {
      key: "tenant",
      name: `the tenant ${tenant.id}`,
      rules: tenant.rules ?? undefined,
      save: can("operator") && ((rules) => write("tenants:put", { id: tenant.id, rules })),
    },
  ];
  for (const workspace of workspaces.items) {
    items.push({
      key: `workspace/${workspace.id}`,
      name: `the workspace ${described(workspace)}`,
      rules: workspace.rules,
      save: can("write") && ((rules) => write("workspaces:update", [workspace.id, { rules }])),
    });
  }
  for (const { name, rules } of roles.items) {
    /** A role is put whole, so the rest of it is read just before. @type {Holder["save"]} */
    const save = async (rules, signal) =>
      write("roles:put", { ...(await read("roles:get", name, signal)), rules }, { signal });
    items.push({ key: `role/${name}`, name: `the role ${name}`, rules, save: can("admin") && save });
  }
  return { items, hasMore: false };
}
