// The dialog that starts a session.

import { read, write } from "../api/client.js";
import { can, viewer } from "../api/viewer.js";
import { sessionHref } from "../route.js";
import { field, select } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";

/** @import { Workspace } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */

/** No workspace has this id. */
const ELSEWHERE = "*";

const POLICIES = [
  ["ask", "Ask me"],
  ["allow-reads", "Allow reads"],
  ["allow-edits", "Allow reads and edits"],
  ["allow-all", "Allow everything"],
  ["reject", "Reject everything"],
];

export async function showNewSession() {
  /** @type {[{items: Workspace[], activeId?: string}, {adapter: string}[]]} */
  const [workspaces, offered] = await Promise.all([read("workspaces:list", { limit: 1000 }), read("adapters:list")]);
  const adapters = [...new Set([viewer.defaultAdapter, ...offered.map(({ adapter }) => adapter)])].map((id) => [id]);
  const policies = POLICIES.filter(([policy]) => can("approve") || !policy?.startsWith("allow-"));

  const places = [
    ["", "An empty private folder"],
    ...workspaces.items.map(({ id, name }) => [id, name]),
    [ELSEWHERE, "Another directory or repository…"],
  ];
  const workspace = select({ name: "workspaceId" }, places, workspaces.activeId);
  const source = h("input", { name: "source", required: true, autocapitalize: "off", spellcheck: "false" });
  const sourceField = field("Directory or git URL", source, "A directory is an absolute path that the runners see.");
  const showSource = () => (sourceField.hidden = source.disabled = workspace.value !== ELSEWHERE);
  workspace.onchange = showSource;
  showSource();

  showForm(
    { title: "New session", verb: "Start session", submit: create },
    !offered.length && h("p", { class: "notice warn" }, "No runner is live, so the session will wait for one."),
    field("Prompt", h("textarea", { name: "prompt", rows: 5, placeholder: "What should the agent do?" })),
    h(
      "div",
      { class: "columns" },
      field("Workspace", workspace),
      field("Adapter", select({ name: "adapter" }, adapters)),
    ),
    sourceField,
    h(
      "div",
      { class: "columns" },
      field("Permissions", select({ name: "permissions" }, policies)),
      field("Model", h("input", { name: "model", placeholder: "Default" })),
    ),
    field("Title", h("input", { name: "title", maxlength: 200, placeholder: "The prompt's first line" })),
  );
}

/** @param {Values} values */
async function create({ source, ...settings }) {
  if (source) {
    const place = source.startsWith("/") ? { root: source } : { git: { url: source } };
    settings.workspaceId = (await write("workspaces:createOrTouch", place)).id;
  }
  location.hash = sessionHref((await write("sessions:create", settings)).id);
}
