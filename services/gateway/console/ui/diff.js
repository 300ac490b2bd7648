// Shows unified diffs, with line numbers.

import { h } from "./dom.js";
import { counted } from "./format.js";

const LINES_AT_ONCE = 1000;

/** @typedef {{kind: "hunk" | "added" | "removed" | "same", text: string, old?: number, now?: number}} Line */

/**
 * The lines of one file's diff, from its first hunk on.
 * @param {string} diff
 */
export function linesOf(diff) {
  /** @type {Line[]} */
  const lines = [];
  let [old, now] = [0, 0];
  for (const text of diff.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) {
      [old, now] = [Number(hunk[1]), Number(hunk[2])];
      lines.push({ kind: "hunk", text });
    } else if (!lines.length) continue;
    else if (text.startsWith("+")) lines.push({ kind: "added", text, now: now++ });
    else if (text.startsWith("-")) lines.push({ kind: "removed", text, old: old++ });
    else if (text.startsWith(" ")) lines.push({ kind: "same", text, old: old++, now: now++ });
  }
  return lines;
}

/** @param {Line[]} lines */
export function diffStat(lines) {
  /** @param {Line["kind"]} kind */
  const count = (kind) => lines.filter((line) => line.kind === kind).length;
  const [added, removed] = [`+${count("added")}`, `−${count("removed")}`];
  return h("span", { class: "stat" }, h("ins", {}, added), " ", h("del", {}, removed));
}

/** @param {Line[]} lines */
export function diffView(lines) {
  const view = h("div", { class: "diff" });
  const more = h("button", { type: "button", class: "quiet", onclick: showMore });
  let shown = 0;
  function showMore() {
    more.remove();
    for (const { kind, text, old, now } of lines.slice(shown, (shown += LINES_AT_ONCE))) {
      view.append(
        h("div", { class: kind }, h("i", { "data-line": old }), h("i", { "data-line": now }), h("span", {}, text)),
      );
    }
    more.textContent = `Show more (${counted(lines.length - shown, "line")} left)`;
    if (shown < lines.length) view.append(more);
  }
  showMore();
  return view;
}
