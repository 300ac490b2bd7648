// The changed files as a tree, from which to jump to each one's diff.

import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { revealed } from "./untrusted.js";

/** @import { Change } from "../api/types.js" */
/** @typedef {{change: Change, names: string[]}} Entry The names are those below the folder at hand. */

const MARKS = { added: "A", modified: "M", deleted: "D", renamed: "R", type_changed: "T" };

/**
 * @param {Change[]} changes
 * @param {(change: Change) => void} onChosen
 */
export function fileTree(changes, onChosen) {
  const entries = changes.map((change) => ({ change, names: change.path.split("/") }));
  return h("nav", { class: "tree", "aria-label": "Changed files" }, listOf(entries, onChosen));
}

/**
 * @param {Entry[]} entries
 * @param {(change: Change) => void} onChosen
 * @returns {HTMLElement}
 */
function listOf(entries, onChosen) {
  /** @type {Map<string, Entry[]>} */
  const folders = new Map();
  const files = [];
  for (const {
    change,
    names: [name = "", ...rest],
  } of entries) {
    if (rest.length) {
      if (!folders.has(name)) folders.set(name, []);
      folders.get(name)?.push({ change, names: rest });
      continue;
    }
    const mark = h("span", { class: `mark is-${change.status}`, "aria-hidden": "true" }, MARKS[change.status]);
    const attributes = { type: "button", class: "quiet small", title: change.path, onclick: () => onChosen(change) };
    files.push(h("button", attributes, mark, h("span", { class: "clip" }, revealed(name))));
  }
  const folds = [...folders].map(([name, inner]) => {
    // A folder that holds only another shares its line.
    while (inner.every(({ names }) => names.length > 1 && names[0] === inner[0]?.names[0])) {
      name += `/${inner[0]?.names[0]}`;
      inner = inner.map(({ change, names }) => ({ change, names: names.slice(1) }));
    }
    return fold(h("span", { class: "clip" }, revealed(name)), () => listOf(inner, onChosen), true).element;
  });
  return h(
    "ul",
    {},
    [...folds, ...files].map((item) => h("li", {}, item)),
  );
}
