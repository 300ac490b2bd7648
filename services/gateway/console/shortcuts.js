// Keyboard shortcuts. A page offers one by giving an element `aria-keyshortcuts`.

import { showDialog } from "./ui/dialog.js";
import { h } from "./ui/dom.js";

export const SECTIONS = [
  { section: "sessions", name: "Sessions", key: "s" },
  { section: "tasks", name: "Tasks", key: "t" },
  { section: "runners", name: "Runners", key: "r" },
  { section: "usage", name: "Usage", key: "u" },
  { section: "settings", name: "Settings", key: "," },
];

/** @type {[keys: string, meaning: string][]} */
const HELP = [
  ["n", "New session or task"],
  ["/", "Go to the filter, or to the prompt"],
  ["j k", "Next and previous row"],
  ["a", "Go to what waits for your answer"],
  ["1 2 3 4", "A session's tabs"],
  ["Esc", "Leave a field, or close a dialog"],
  ["?", "This list"],
];

/** @param {AbortSignal} signal */
export function listenForShortcuts(signal) {
  let previous = "";
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target instanceof Element && event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") document.querySelector("main")?.focus();
      return;
    }
    if (perform(event.key, previous)) event.preventDefault();
    previous = event.key;
  };
  addEventListener("keydown", onKey, { signal });
}

export function showShortcuts() {
  /** @type {typeof HELP} */
  const jumps = SECTIONS.map(({ key, name }) => [`g ${key}`, `Go to ${name.toLowerCase()}`]);
  const rows = [...jumps, ...HELP].flatMap(([keys, meaning]) => [
    h("dt", {}, ...keys.split(" ").map((key) => h("kbd", {}, key))),
    h("dd", {}, meaning),
  ]);
  showDialog("Keyboard shortcuts", h("dl", { class: "facts" }, rows));
}

/**
 * Returns whether the key was a shortcut.
 * @param {string} key
 * @param {string} previous
 */
function perform(key, previous) {
  const jump = previous === "g" && SECTIONS.find((each) => each.key === key);
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (jump) location.hash = `#/${jump.section}`;
  else if (key === "?") showShortcuts();
  else if (key === "j" || key === "k") moveRow(key === "j" ? 1 : -1);
  else if (target instanceof HTMLElement && target.matches("a, button")) target.click();
  else if (target instanceof HTMLElement) target.focus();
  else return false;
  return true;
}

/** @param {number} step */
function moveRow(step) {
  const all = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("main :is(.row-link, summary)"));
  const rows = [...all].filter((row) => row.offsetParent);
  const at = rows.findIndex((row) => row === document.activeElement);
  (at < 0 ? rows.at(step > 0 ? 0 : -1) : rows[at + step])?.focus();
}
