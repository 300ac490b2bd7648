// The dialog that starts a session.

import { list, read, write } from "../api/client.js";
import { viewer } from "../api/viewer.js";
import { described } from "../api/workspaces.js";
import { sessionHref } from "../route.js";
import { Attachments } from "../session/attachments.js";
import { policyChoices } from "../session/settings.js";
import { ACCESS } from "../session/sharing.js";
import { checkbox, field, select } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";

/** @import { Runner, Workspace } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */

/** No workspace has this id. */
const ELSEWHERE = "*";

export async function showNewSession() {
  /** @type {[{items: Workspace[], activeId?: string}, {items: Runner[]}]} */
  const [known, runners] = await Promise.all([read("workspaces:list", { limit: 1000 }), list("runners:list")]);
  const workspaces = known.items.filter(({ pool }) => viewer.tenant.pools.includes(pool));
  const places = [
    ["", "An empty private folder"],
    ...workspaces.map((each) => [each.id, described(each)]),
    [ELSEWHERE, viewer.hasDirectories ? "Another directory or repository…" : "Another repository…"],
  ];
  const workspace = select({ name: "workspaceId" }, places, known.activeId);
  const adapter = select({ name: "adapter" }, []);
  const noRunner = h("p", { class: "notice warn" }, "No runner is live for this workspace, so the session will wait.");
  const source = sourceField();
  workspace.onchange = () => {
    source.show(workspace.value === ELSEWHERE);
    const pool = workspaces.find(({ id }) => id === workspace.value)?.pool ?? viewer.tenant.pools[0];
    const offered = adaptersOf(runners.items, pool);
    const chosen = adapter.value || viewer.defaultAdapter;
    noRunner.hidden = offered.length > 0;
    const choices = (offered.length ? offered : [viewer.defaultAdapter]).map((id) => [id]);
    patch(adapter, [...select({}, choices).options]);
    if (offered.includes(chosen)) adapter.value = chosen;
  };
  workspace.dispatchEvent(new Event("change"));

  const prompt = h("textarea", { name: "prompt", rows: 5, placeholder: "What should the agent do?" });
  const attachments = new Attachments(prompt);
  /** @type {(values: Values, signal: AbortSignal) => Promise<void>} */
  const submit = async (values, signal) => create(values, await attachments.after(values.prompt ?? ""), signal);
  showForm(
    { title: "New session", verb: "Start session", submit },
    noRunner,
    field("Prompt", prompt),
    h("div", { class: "line" }, attachments.picker, attachments.element),
    h("div", { class: "columns" }, field("Workspace", workspace), field("Adapter", adapter)),
    source.element,
    h(
      "div",
      { class: "columns" },
      field("Permissions", select({ name: "permissions" }, policyChoices())),
      field("Model", h("input", { name: "model", placeholder: "Default" })),
    ),
    h(
      "div",
      { class: "columns" },
      field("Title", h("input", { name: "title", maxlength: 200, placeholder: "The prompt's first line" })),
      field("Others in the team", select({ name: "access" }, [["", "As is usual for you"], ...ACCESS])),
    ),
  );
  source.show(workspace.value === ELSEWHERE);
}

/** A path is cloned, as with `--repo`, unless the person asks to work in it. */
function sourceField() {
  const attributes = { required: true, autocapitalize: "off", spellcheck: "false", "data-paths": "root git.url" };
  const input = h("input", { name: "source", ...attributes });
  const inPlace = checkbox({ name: "inPlace" }, "Work in the directory itself, and not in a clone of its repository");
  const label = viewer.hasDirectories ? "Directory or git URL" : "Git URL";
  const hint = viewer.hasDirectories ? "A directory is an absolute path that the runners see." : undefined;
  const element = h("div", {}, field(label, input, hint), inPlace);
  input.oninput = () => (inPlace.hidden = !input.value.trim().startsWith("/"));
  /** @param {boolean} isShown */
  const show = (isShown) => {
    element.hidden = input.disabled = !isShown;
    input.dispatchEvent(new Event("input"));
  };
  return { element, show };
}

/**
 * @param {Runner[]} runners
 * @param {string | undefined} pool
 */
function adaptersOf(runners, pool) {
  const working = runners.filter((runner) => runner.pool === pool && !runner.draining);
  return [...new Set(working.flatMap(({ adapters }) => adapters.map(({ adapter }) => adapter)))];
}

/**
 * @param {Values} values
 * @param {object[]} blocks
 * @param {AbortSignal} signal
 */
async function create({ source, inPlace, ...settings }, blocks, signal) {
  if (source) {
    const isPath = source.startsWith("/");
    const url = isPath ? `file://${source.split("/").map(encodeURIComponent).join("/")}` : source;
    const place = isPath && inPlace ? { root: source } : { git: { url } };
    settings.workspaceId = (await write("workspaces:createOrTouch", place, { signal })).id;
  }
  const prompt = blocks.length ? blocks : undefined;
  location.hash = sessionHref((await write("sessions:create", { ...settings, prompt }, { signal })).id);
}
