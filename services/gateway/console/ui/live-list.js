// A list that is read again and again. Under the pointer its rows stay where they are.

import { poll } from "../api/poll.js";
import { button } from "./controls.js";
import { h, patch } from "./dom.js";
import { guardIfMoved, isPointedAt } from "./pointer.js";
import { errorState, loadingState } from "./states.js";

/** @import { Child } from "./dom.js" */

const PAGE = 100;

/**
 * @template Row
 * @param {object} options
 * @param {(count: number) => Promise<{items: Row[], hasMore: boolean}>} options.load
 * @param {(row: Row) => string} options.keyOf
 * @param {(rows: Row[]) => Child} options.draw
 * @param {string} options.more The label of the button that adds a page.
 * @param {AbortSignal} options.signal
 */
export function liveList({ load, keyOf, draw, more, signal }) {
  const element = h("div", { class: "stack" }, loadingState());
  let count = PAGE;
  /** @type {Row[]} */
  let shown = [];
  let asked = 0;
  let drawn = 0;

  async function show() {
    const own = asked;
    const { items, hasMore } = await load(count);
    const before = own === drawn ? shown.map(keyOf) : [];
    shown = own === drawn && isPointedAt(element) ? inPlace(shown, items, keyOf) : items;
    drawn = own;
    patch(element, draw(shown), hasMore && button(more, showMore, { class: "more" }));
    guardIfMoved(element, before, shown.map(keyOf));
    // A row that has left the list only keeps its place, since what it says is old.
    const current = new Set(items.map(keyOf));
    for (const row of element.querySelectorAll("tr")) {
      row.inert = row.dataset.key !== undefined && !current.has(row.dataset.key);
    }
  }
  function showMore() {
    count += PAGE;
    refresh();
  }
  /** For a change that the person has asked for, such as another filter. */
  function reload() {
    asked++;
    refresh();
  }
  const refresh = poll(show, { signal, onError: (error) => patch(element, errorState(error, reload)) });
  return { element, refresh, reload };
}

/**
 * The rows that were shown, as they are now, and then the new ones.
 * @template Row
 * @param {Row[]} shown
 * @param {Row[]} fresh
 * @param {(row: Row) => string} keyOf
 */
function inPlace(shown, fresh, keyOf) {
  return [...new Map([...shown, ...fresh].map((row) => [keyOf(row), row])).values()];
}
