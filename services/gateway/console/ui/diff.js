// Shows unified diffs, with line numbers and the colours of their language.

import { highlight } from "../api/render.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { spanNodes } from "./output.js";

const LINES_AT_ONCE = 1000;

/** @typedef {{kind: "hunk" | "added" | "removed" | "same" | "note", text: string, old?: number, now?: number}} Line */

/**
 * The lines of one file's diff, from its first hunk on. Where they end in two ways, the carriage returns show.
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
    else if (text.startsWith("\\")) lines.push({ kind: "note", text });
  }
  const ended = lines.filter((line, place) => isCode(line) && lines[place + 1]?.kind !== "note");
  const isMixed = new Set(ended.map(({ text }) => text.endsWith("\r"))).size > 1;
  return lines.map((line) => ({ ...line, text: line.text.replace(/\r$/, isMixed ? "␍" : "") }));
}

/** @param {Line[]} lines */
export function diffStat(lines) {
  /** @param {Line["kind"]} kind */
  const count = (kind) => lines.filter((line) => line.kind === kind).length;
  const [added, removed] = [`+${count("added")}`, `−${count("removed")}`];
  return h("span", { class: "stat" }, h("ins", {}, added), " ", h("del", {}, removed));
}

/**
 * @param {Line[]} lines
 * @param {string} path
 * @param {(line: Line, row: HTMLElement) => void} [decorate] For each line of code, once its row is in the view.
 */
export function diffView(lines, path, decorate) {
  const view = h("div", { class: "diff", tabindex: decorate ? null : 0 });
  const more = h("button", { type: "button", class: "quiet", onclick: showMore });
  let shown = 0;
  function showMore() {
    more.remove();
    const cells = new Map();
    const part = lines.slice(shown, (shown += LINES_AT_ONCE));
    for (const line of part) {
      const cell = h("span", {}, line.text);
      const row = h(
        "div",
        { class: line.kind },
        h("i", { "data-line": line.old }),
        h("i", { "data-line": line.now }),
        cell,
      );
      view.append(row);
      cells.set(line, cell);
      if (isCode(line)) decorate?.(line, row);
    }
    void colour(part, path, cells);
    more.textContent = `Show more (${counted(lines.length - shown, "line")} left)`;
    if (shown < lines.length) view.append(more);
  }
  showMore();
  return view;
}

/**
 * Each side of each hunk is read by itself, so that a string which opens in one does not colour the next.
 * @param {Line[]} lines
 * @param {string} path
 * @param {Map<Line, HTMLElement>} cells
 */
async function colour(lines, path, cells) {
  /** @type {Line[][]} */
  const hunks = [[]];
  for (const line of lines) {
    if (line.kind === "hunk") hunks.push([]);
    else if (isCode(line)) hunks.at(-1)?.push(line);
  }
  const sides = hunks.flatMap((hunk) => [
    hunk.some(({ kind }) => kind === "removed") ? hunk.filter(({ kind }) => kind !== "added") : [],
    hunk.filter(({ kind }) => kind !== "removed"),
  ]);
  /** @param {Line[]} side */
  const colourSide = async (side) => {
    const coloured = await highlight([path, side.map(({ text }) => text.slice(1)).join("\n")]);
    side.forEach((line, place) => {
      const spans = coloured[place];
      if (spans) cells.get(line)?.replaceChildren(line.text.charAt(0), ...spanNodes(spans));
    });
  };
  // Without its colours, a diff is still whole.
  await Promise.allSettled(sides.filter((side) => side.length).map(colourSide));
}

/** @param {Line} line */
function isCode({ kind }) {
  return kind !== "hunk" && kind !== "note";
}
