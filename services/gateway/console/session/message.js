// An agent's message as Markdown, redrawn while it streams. This is the one place where HTML is inserted.

import { renderMarkdown } from "../api/render.js";
import { h, patch } from "../ui/dom.js";

/** A part that is this long ends at a blank line, so that a long message is not sent whole for each delta. */
const PART_CHARS = 16_000;
/** One that is this long ends anywhere, and so fits in a request however it is escaped. */
const MOST_CHARS = 100_000;
const REDRAW_MS = 50;

export class Message {
  element = h("div", { class: "message" });
  /** Resolves once the text so far is drawn. @type {Promise<unknown>} */
  rendered = Promise.resolve();
  #part = this.#newPart("");
  /** @type {Set<{element: HTMLElement, text: string}>} */
  #stale = new Set();
  #isScheduled = false;

  /** @param {string} text */
  append(text) {
    const part = this.#part;
    const known = part.text.length;
    part.text += text;
    this.#stale.add(part);
    const end = part.text.length > PART_CHARS && endOfPart(part.text, known);
    if (end) {
      this.#part = this.#newPart(end.fence + part.text.slice(end.at));
      this.#stale.add(this.#part);
      part.text = part.text.slice(0, end.at);
    }
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    const pause = () => known > 0 && new Promise((resolve) => setTimeout(resolve, REDRAW_MS));
    this.rendered = this.rendered.then(pause).then(() => this.#draw());
  }

  #draw() {
    const parts = [...this.#stale];
    this.#stale.clear();
    this.#isScheduled = false;
    return Promise.all(parts.map(async ({ element, text }) => patch(element, await nodesOf(text))));
  }

  /** @param {string} text */
  #newPart(text) {
    return { element: this.element.appendChild(h("div", { class: "markdown" })), text };
  }
}

/**
 * Where a long part may end, and the fence that the next must open with if that is within a code block.
 * @param {string} text
 * @param {number} known Up to here it was searched before.
 */
function endOfPart(text, known) {
  const isFull = text.length > MOST_CHARS;
  const blank = text.slice(Math.max(0, known - 2)).search(/\n\n\S/);
  if (blank < 0 && !isFull) return undefined;
  const at = blank >= 0 ? Math.max(0, known - 2) + blank + 2 : text.length;
  let fence = "";
  for (const [, marks = ""] of text.slice(0, at).matchAll(/^ {0,3}(`{3,9}|~{3,9})/gm)) {
    if (!fence) fence = marks;
    else if (marks.startsWith(fence)) fence = "";
  }
  return fence && !isFull ? undefined : { at, fence: fence && `${fence}\n` };
}

/**
 * If the gateway cannot render it, it is shown as it was written.
 * @param {string} markdown
 */
async function nodesOf(markdown) {
  const template = h("template");
  try {
    // eslint-disable-next-line no-restricted-properties -- The gateway has escaped all that the agent wrote.
    template.innerHTML = await renderMarkdown(markdown);
  } catch {
    return [h("p", { class: "prose" }, markdown)];
  }
  for (const link of template.content.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return [...template.content.childNodes];
}
