// The tab in which to review what the session or one turn changed, comment on it and push it.

import { read, write } from "../api/client.js";
import { may } from "../api/viewer.js";
import { sessionHref } from "../route.js";
import { button, field, select } from "../ui/controls.js";
import { showDialog, showForm } from "../ui/dialog.js";
import { diffStat, diffView, linesOf } from "../ui/diff.js";
import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { counted } from "../ui/format.js";
import { showFailure, showSuccess } from "../ui/notices.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { whyClosed } from "./composer.js";
import { fileTree } from "./file-tree.js";
import { pathsMarker } from "./markers.js";
import { showPullRequestForm } from "./pull-request.js";
import { Review } from "./review.js";
import { revealed } from "./untrusted.js";

/** @import { Change, Diff, Session, Turn } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */
/** @import { Line } from "../ui/diff.js" */

const STATUSES = { added: "new", modified: "", deleted: "deleted", renamed: "renamed", type_changed: "type changed" };

const CHANGES_FILES = ["turn.ended", "shell.ran", "file.written", "session.rewound"];

/** Files are unfolded until this many lines show. */
const UNFOLDED_LINES = 2000;

/**
 * @param {Session} session
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function changesTab(session, query, signal) {
  const turn = query.get("turn");
  const review = whyClosed(session) ? undefined : new Review(session.id);
  const title = h("h2");
  const results = h("div", { class: "stack" }, loadingState());
  const outdated = h(
    "p",
    { class: "notice warn", hidden: true },
    "The session has gone on. Refresh to see its changes.",
  );
  /** @type {string | undefined} */
  let shown;
  let latest = 0;

  async function load() {
    const attempt = ++latest;
    outdated.hidden = true;
    try {
      const diff = await read(
        `session/${session.id}/workspace:diff`,
        { turn_id: turn ? Number(turn) : undefined },
        signal,
      );
      const text = JSON.stringify(diff);
      if (attempt !== latest || text === shown) return;
      shown = text;
      title.textContent = `${counted(diff.changes.length, "file")} changed`;
      results.replaceChildren(...gapsOf(diff), diffViews(diff, review));
    } catch (error) {
      shown = undefined;
      results.replaceChildren(errorState(error, load));
    }
  }
  void load();
  const actions = h(
    "div",
    { class: "actions" },
    turnChooser(session.id, turn, signal),
    button("Refresh", load, { class: "small" }),
    pushButtons(session, signal),
    review?.element,
  );
  // Reading the diff makes a checkpoint, so it is not polled. Nor does it change under a comment that is being written.
  const isWriting = () => results.contains(document.activeElement) && document.activeElement?.matches("textarea");
  /** @param {string} kind */
  function notify(kind) {
    if (!CHANGES_FILES.includes(kind)) return;
    if (isWriting()) outdated.hidden = false;
    else void load();
  }
  const bar = h("div", { class: "review-bar" }, title, actions);
  return { element: h("div", { class: "stack" }, bar, outdated, results), notify };
}

/**
 * @param {string} sessionId
 * @param {string | null} chosen
 * @param {AbortSignal} signal
 */
function turnChooser(sessionId, chosen, signal) {
  const first = [["", "The whole session"], ...(chosen ? [[chosen, `Turn ${chosen}`]] : [])];
  const element = select({ "aria-label": "Changes of" }, first, chosen);
  element.onchange = () =>
    (location.hash = sessionHref(sessionId, "changes") + (element.value && `?turn=${element.value}`));
  read(`session/${sessionId}/turns:list`, { newestFirst: true }, signal).then(
    (/** @type {{items: Turn[]}} */ turns) => {
      const own = turns.items.filter((turn) => turn.state !== "queued" && !turn.inherited);
      const choices = own.map(({ turn_id, rewound }) => [
        String(turn_id),
        `Turn ${turn_id}${rewound ? " (rewound)" : ""}`,
      ]);
      const all = [
        ...new Map([...first.slice(0, 1), ...choices, ...first.slice(1)].map((choice) => [choice[0], choice])).values(),
      ];
      element.replaceChildren(...select({}, all, chosen).options);
      element.value = chosen ?? "";
    },
    showFailure,
  );
  return element;
}

/**
 * They show once the workspace is known to be a clone.
 * @param {Session} session
 * @param {AbortSignal} signal
 */
function pushButtons(session, signal) {
  const { id, workspaceId, archived, destroyed, terminal } = session;
  if (!workspaceId || !may(session, "change") || archived || destroyed || terminal) return undefined;
  /** @param {Values} values */
  async function submit(values) {
    const { branch, commit, skipped = [] } = await write(`session/${id}/workspace:push`, values);
    const done = `Pushed ${commit.slice(0, 10)} to ${branch}.`;
    const leftOut = pathsMarker(`${done} It lacks these:`, skipped, new Date().toISOString());
    if (leftOut) showDialog("Pushed in part", leftOut);
    else showSuccess(done);
  }
  const show = () =>
    showForm(
      { title: "Push the changes", verb: "Push", submit },
      h("p", {}, "This pushes all that the session has changed until now, in every turn."),
      field("Branch", h("input", { name: "branch", placeholder: `daybook/${id}`, autocapitalize: "off" })),
      field(
        "Commit message",
        h("textarea", { name: "message", rows: 3, placeholder: "Says which files changed" }),
        "For what the agent has not committed.",
      ),
    );
  const element = button("Push", show, { class: "small", hidden: true });
  const showCurrentForm = async () => showPullRequestForm(await read(`session/${id}/session:read`));
  const pullRequest = button("Pull request", showCurrentForm, { class: "small", hidden: true });
  // A session keeps its clone when its workspace is deleted.
  const reading = read("workspaces:get", workspaceId, signal).catch(() => ({}));
  void reading.then((workspace) => {
    element.hidden = "root" in workspace;
    pullRequest.hidden = element.hidden || ("git" in workspace && !workspace.git.credential);
  });
  return [element, pullRequest];
}

/**
 * @param {Diff} diff
 * @param {Review | undefined} review
 */
function diffViews(diff, review) {
  if (!diff.changes.length) {
    return diff.truncated ? "" : emptyState("No changes", "What the agent changes shows here when its turn ends.");
  }
  // Only a line feed ends a line of a patch, where `^` would also match after a carriage return.
  const sections = diff.patch.split(/\n(?=diff --git )/);
  /** @type {Map<Change, HTMLDetailsElement>} */
  const views = new Map();
  let next = 0;
  let lineCount = 0;
  for (const change of diff.changes) {
    const own = sections.slice(next, next + sectionCount(change));
    next += own.length;
    const lines = own.flatMap((section) => linesOf(revealed(section)));
    lineCount += lines.length;
    views.set(change, fileView(change, lines, lineCount <= UNFOLDED_LINES, review));
  }
  const tree = fileTree(diff.changes, (change) => {
    const view = views.get(change);
    if (!view) return;
    view.open = true;
    view.querySelector("summary")?.focus({ preventScroll: true });
    view.scrollIntoView();
  });
  return h("div", { class: "review" }, tree, h("div", { class: "stack" }, [...views.values()]));
}

/**
 * Git writes a file that became a link as one that is deleted and one that is new.
 * @param {Change} change
 */
function sectionCount({ omitted, status }) {
  if (omitted) return 0;
  return status === "type_changed" ? 2 : 1;
}

/**
 * Says what the diff lacks.
 * @param {Diff} diff
 */
function gapsOf({ changes, skipped = [], unsavedTurns = [], setupFiles, truncated }) {
  const warnings = unsavedTurns.map((turn) => `Turn ${turn} was not saved, so its changes may be missing here.`);
  warnings.push(...skipped.map(({ path, reason }) => revealed(`Not compared: ${path}: ${reason}`)));
  const omitted = changes.filter((change) => change.omitted).length;
  if (omitted) warnings.push(`${counted(omitted, "file")} cannot be shown. Each says why.`);
  if (truncated && !warnings.length) warnings.push("The diff is too large and was cut.");
  const gaps = warnings.map((text) => h("p", { class: "notice warn" }, text));
  if (setupFiles) {
    gaps.push(h("p", { class: "muted" }, `Not listed: ${counted(setupFiles, "file")} from the workspace's setup.`));
  }
  return gaps;
}

/**
 * @param {Change} change
 * @param {Line[]} lines
 * @param {boolean} isOpen
 * @param {Review | undefined} review
 */
function fileView(change, lines, isOpen, review) {
  const name = change.oldPath ? `${change.oldPath} → ${change.path}` : change.path;
  const label = [
    h("span", { class: "path" }, revealed(name)),
    h("span", { class: "muted" }, traitsOf(change, lines).join(", ")),
    lines.length > 0 && diffStat(lines),
  ];
  /** @type {((line: Line, row: HTMLElement) => void) | undefined} */
  const decorate = review && ((line, row) => review.decorate(change.path, line, row));
  const body = () =>
    lines.length ? diffView(lines, change.path, decorate) : h("p", { class: "muted" }, whyNoLines(change));
  const { element } = fold(label, body, isOpen);
  element.classList.add("file");
  return element;
}

/**
 * @param {Change} change
 * @param {Line[]} lines
 */
function traitsOf({ status, oldMode, newMode, binary, masked }, lines) {
  const endings = lines.some(({ text }) => text.endsWith("␍")) && "line endings differ";
  const mode = oldMode && `mode ${oldMode} → ${newMode}`;
  return [STATUSES[status], mode, binary && "binary", endings, masked && "secrets masked"].filter(Boolean);
}

/** @param {Change} change */
function whyNoLines({ omitted, noOriginal, binary }) {
  if (omitted) return `Not shown: ${omitted}.`;
  if (noOriginal) return "What it held before was not kept, so its lines cannot be compared.";
  return binary ? "A binary file has no lines to show." : "No line has changed.";
}
