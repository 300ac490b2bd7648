// A program's output, as a terminal would show it. While it grows it keeps its place, or follows its end.

import { renderTerminal } from "../api/render.js";
import { h, patch } from "./dom.js";

/** @import { Span } from "../api/types.js" */

const SHOWN_CHARS = 20_000;
/** What fits in a request, however it is escaped. */
const RENDERED_CHARS = 120_000;
// eslint-disable-next-line no-control-regex -- These are what a terminal acts on.
const NEEDS_TERMINAL = /[\x08\x1b]|\r(?!\n)/;

export class Output {
  element = h("pre", { class: "output", tabindex: 0 });
  #text = "";
  #isWhole = false;

  /** @param {string} text */
  async show(text) {
    const isFirst = !this.#text;
    this.#text = text;
    const from = this.#isWhole ? 0 : startOfLast(text, SHOWN_CHARS);
    const rendered = Math.max(from, startOfLast(text, RENDERED_CHARS));
    const shown = NEEDS_TERMINAL.test(text)
      ? [text.slice(from, rendered), ...(await renderTerminal(text.slice(rendered)).then(spanNodes, () => [text]))]
      : [text.slice(from)];
    if (text !== this.#text) return;

    const { element } = this;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    const showAll = () => {
      this.#isWhole = true;
      return this.show(this.#text);
    };
    patch(element, from > 0 && h("button", { class: "small", onclick: showAll, "data-key": "all" }, "Show all"), shown);
    if (isAtEnd && !isFirst) element.scrollTop = element.scrollHeight;
  }
}

/** @param {string} text */
export function output(text) {
  const view = new Output();
  void view.show(text);
  return view.element;
}

/** @param {Span[]} spans */
export function spanNodes(spans) {
  return spans.map(([style, text]) => (style ? h("span", { class: style }, text) : text));
}

/**
 * The end is where a command says how it went. The cut is at a line, so that it splits no escape.
 * @param {string} text
 * @param {number} count
 */
function startOfLast(text, count) {
  if (text.length <= count) return 0;
  const line = text.indexOf("\n", text.length - count) + 1;
  return line > 0 && line < text.length ? line : text.length - count;
}
