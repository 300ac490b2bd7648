// The tab that shows what changed in the session's files since it began.

import { read } from "../api/client.js";
import { button } from "../ui/controls.js";
import { diffStat, diffView, linesOf } from "../ui/diff.js";
import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { counted } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { revealed } from "./untrusted.js";

/** @import { Change, Diff } from "../api/types.js" */
/** @import { Line } from "../ui/diff.js" */

const STATUSES = { added: "new", modified: "", deleted: "deleted", renamed: "renamed", type_changed: "type changed" };

/** Files are unfolded until this many lines show. */
const UNFOLDED_LINES = 2000;

/**
 * @param {string} sessionId
 * @param {AbortSignal} signal
 */
export function changesTab(sessionId, signal) {
  const element = h("div", { class: "stack" }, loadingState());
  /** @type {string | undefined} */
  let shown;
  let latest = 0;

  async function load() {
    const attempt = ++latest;
    try {
      const diff = await read(`session/${sessionId}/workspace:diff`, {}, signal);
      const text = JSON.stringify(diff);
      if (attempt !== latest || text === shown) return;
      shown = text;
      element.replaceChildren(...diffViews(diff, button("Refresh", load, { class: "small" })));
    } catch (error) {
      shown = undefined;
      element.replaceChildren(errorState(error, load));
    }
  }
  void load();
  // Reading the diff makes a checkpoint, so it is not polled.
  return {
    element,
    notify: (/** @type {string} */ kind) => void (["turn.ended", "shell.ran"].includes(kind) && load()),
  };
}

/**
 * @param {Diff} diff
 * @param {HTMLElement} refresh
 */
function diffViews(diff, refresh) {
  const title = h("h2", {}, `${counted(diff.changes.length, "file")} changed`);
  /** @type {HTMLElement[]} */
  const views = [h("div", { class: "line spread" }, title, refresh), ...gapsOf(diff)];
  if (!diff.changes.length && !diff.truncated) {
    views.push(emptyState("No changes", "What the agent changes shows here when its turn ends."));
  }
  // Only a line feed ends a line of a patch, where `^` would also match after a carriage return.
  const sections = diff.patch.split(/\n(?=diff --git )/);
  let next = 0;
  let lineCount = 0;
  for (const change of diff.changes) {
    const own = sections.slice(next, next + sectionCount(change));
    next += own.length;
    const lines = own.flatMap((section) => linesOf(revealed(section)));
    lineCount += lines.length;
    views.push(fileView(change, lines, lineCount <= UNFOLDED_LINES));
  }
  return views;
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
 */
function fileView(change, lines, isOpen) {
  const name = change.oldPath ? `${change.oldPath} → ${change.path}` : change.path;
  const label = [
    h("span", { class: "path" }, revealed(name)),
    h("span", { class: "muted" }, traitsOf(change).join(", ")),
    lines.length > 0 && diffStat(lines),
  ];
  const body = () => (lines.length ? diffView(lines) : h("p", { class: "muted" }, whyNoLines(change)));
  const { element } = fold(label, body, isOpen);
  element.classList.add("file");
  return element;
}

/** @param {Change} change */
function traitsOf({ status, oldMode, newMode, binary, masked }) {
  const mode = oldMode && `mode ${oldMode} → ${newMode}`;
  return [STATUSES[status], mode, binary && "binary", masked && "secrets masked"].filter(Boolean);
}

/** @param {Change} change */
function whyNoLines({ omitted, noOriginal, binary }) {
  if (omitted) return `Not shown: ${omitted}.`;
  if (noOriginal) return "What it held before was not kept, so its lines cannot be compared.";
  return binary ? "A binary file has no lines to show." : "No line has changed.";
}
