// Tables. On a phone each row becomes its first cell, with the others in a line below it.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => Child} cell
 * @property {string} [class] `number` aligns it right, `wide` hides it on a phone, and `named` labels it there.
 */

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 */
export function table(label, columns, rows, keyOf) {
  const heads = columns.map((column) => h("th", { class: column.class, scope: "col" }, column.name));
  const body = rows.map((row) => {
    const cells = columns.map(({ name, cell, class: kind }) => h("td", { class: kind, "data-name": name }, cell(row)));
    return h("tr", { "data-key": keyOf(row) }, cells);
  });
  const element = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body));
  return h("div", { class: "list", tabindex: 0, role: "group", "aria-label": `${label}, which may scroll` }, element);
}
