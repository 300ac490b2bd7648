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
  #isPlain;

  /**
   * @param {string | null} lead What it said before the page's first event. Null is unknown, and then so is its markup.
   */
  constructor(lead) {
    this.#isPlain = lead === null;
    const lineStart = (lead ?? "").lastIndexOf("\n") + 1;
    const fence = openFence((lead ?? "").slice(0, lineStart));
    this.#part.text = (fence && `${fence}\n`) + (lead ?? "").slice(lineStart).slice(-PART_CHARS / 16);
  }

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
    return Promise.all(
      parts.map(async ({ element, text }) => patch(element, this.#isPlain ? plain(text) : await nodesOf(text))),
    );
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
  const fence = openFence(text.slice(0, at));
  return fence && !isFull ? undefined : { at, fence: fence && `${fence}\n` };
}

/**
 * The line that opened the code block in which the text ends, if it ends in one.
 * @param {string} text
 */
function openFence(text) {
  let [opening, fence] = ["", ""];
  for (const [line, marks = "", rest = ""] of text.matchAll(/^ {0,3}(`{3,9}|~{3,9})(.*)$/gm)) {
    if (!fence) [opening, fence] = [line, marks];
    else if (marks.startsWith(fence) && !rest.trim()) opening = fence = "";
  }
  return opening;
}

/** @param {string} text */
function plain(text) {
  return [h("p", { class: "prose" }, text)];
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
    return plain(markdown);
  }
  for (const block of template.content.querySelectorAll("pre, table")) block.setAttribute("tabindex", "0");
  for (const link of template.content.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return [...template.content.childNodes];
}
