// The tab that shows what changed in the session's files since it began.

import { read } from "../api/client.js";
import { button } from "../ui/controls.js";
import { diffStat, diffView, linesOf } from "../ui/diff.js";
import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { counted } from "../ui/format.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { revealed } from "./untrusted.js";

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
      if (attempt !== latest || diff.patch === shown) return;
      shown = diff.patch;
      element.replaceChildren(...changes(diff, button("Refresh", load, { class: "small" })));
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
 * @param {{patch: string, files: string[], truncated?: boolean}} diff
 * @param {HTMLElement} refresh
 */
function changes({ patch, files, truncated }, refresh) {
  const header = h("div", { class: "line spread" }, h("h2", {}, `${counted(files.length, "file")} changed`), refresh);
  if (!files.length) return [header, emptyState("No changes", "What the agent changes shows here when its turn ends.")];
  let lineCount = 0;
  const views = patch.split(/^(?=diff --git )/m).map((part) => {
    const lines = linesOf(revealed(part));
    lineCount += lines.length;
    const label = [h("span", { class: "path" }, revealed(nameOf(part))), diffStat(lines)];
    const noLines = h("p", { class: "muted" }, "No lines to show: it is binary, empty, renamed or has a new mode.");
    const { element } = fold(label, () => (lines.length ? diffView(lines) : noLines), lineCount <= UNFOLDED_LINES);
    element.classList.add("file");
    return element;
  });
  const cut = h("p", { class: "notice warn" }, "The diff is too large and was cut. Push the changes to see them all.");
  return [header, ...(truncated ? [cut] : []), ...views];
}

/**
 * Git quotes an unusual name, with its bytes in octal.
 * @param {string} part
 */
function nameOf(part) {
  const [, before = "", after = ""] = /^diff --git "?a\/(.*?)"? "?b\/(.*?)"?$/m.exec(part) ?? [];
  const name = before === after ? after : `${before} → ${after}`;
  return name.replace(/(\\[0-7]{3})+/g, (bytes) =>
    new TextDecoder().decode(Uint8Array.from(bytes.split("\\").slice(1), (octal) => parseInt(octal, 8))),
  );
}
