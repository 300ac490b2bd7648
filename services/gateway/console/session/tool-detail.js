// Draws what a tool call does and what it gave. An update changes it in place.

import { renderDiff } from "../api/render.js";
import { diffStat, diffView, linesOf } from "../ui/diff.js";
import { h, patch } from "../ui/dom.js";
import { Output } from "../ui/output.js";
import { explain } from "../ui/states.js";
import { commandOf, editsOf, otherInputOf, outputOf } from "./call-fields.js";
import { asFields, asList, asText, revealed } from "./untrusted.js";

/** @import { CallFields, Edit } from "./call-fields.js" */

export class ToolDetail {
  element = h("div", { class: "tool-detail" });
  #input = new Output();
  #output = new Output();
  /** The edits that are drawn. @type {{json: string, views: Promise<HTMLElement[]>} | undefined} */
  #edits;
  #draws = 0;

  constructor() {
    this.#input.element.dataset.key = "input";
    this.#output.element.dataset.key = "output";
  }

  /**
   * Resolves to whether all of the call could be shown.
   * @param {CallFields} fields
   */
  async draw(fields) {
    const own = ++this.#draws;
    let call = fields.known;
    let failure = "";
    try {
      call = await fields.whole();
    } catch (error) {
      failure = explain(error);
    }
    if (own !== this.#draws) return false;
    const [command, input, output] = [commandOf(call), otherInputOf(call), outputOf(call)];
    const [views] = await Promise.all([
      this.#editViews(editsOf(call), own),
      this.#input.show(revealed(input)),
      this.#output.show(failure ? asText(call.preview) : output),
    ]);
    if (own !== this.#draws) return false;

    const paths = asList(call.locations).map((location) => asText(asFields(location).path));
    const isEmpty = !command && !views.length && !input && !output && !failure;
    patch(
      this.element,
      failure && h("p", { class: "fault" }, failure),
      command && h("pre", { class: "output command", "data-key": "command", tabindex: 0 }, revealed(command)),
      views,
      input && this.#input.element,
      (output || failure) && this.#output.element,
      isEmpty && h("p", { class: "muted prose" }, revealed(paths.join("\n")) || "The agent gave no details."),
    );
    return !failure;
  }

  /** Shows all of the input and the diffs, however long. Nobody can approve what they cannot see. */
  unfoldInput() {
    this.#input.element.querySelector("button")?.click();
    for (let more; (more = this.element.querySelector(".diff > button")) instanceof HTMLElement;) more.click();
  }

  /**
   * @param {Edit[]} edits
   * @param {number} number
   */
  #editViews(edits, number) {
    const json = JSON.stringify(edits);
    if (this.#edits?.json !== json) {
      const views = Promise.all(edits.map((edit, place) => editView(edit, `edit-${number}-${place}`)));
      this.#edits = { json, views };
    }
    return this.#edits.views;
  }
}

/**
 * @param {Edit} edit
 * @param {string} key
 */
async function editView({ path, before, after }, key) {
  const name = h("span", { class: "path" }, revealed(path));
  const attributes = { class: "file", "data-key": key };
  try {
    const lines = linesOf(await renderDiff([revealed(before), revealed(after)]));
    return h("div", attributes, h("header", {}, name, diffStat(lines)), diffView(lines, path));
  } catch {
    const note = h("span", { class: "muted" }, "Could not be compared. This is the new text.");
    return h(
      "div",
      attributes,
      h("header", {}, name, note),
      h("pre", { class: "output", tabindex: 0 }, revealed(after)),
    );
  }
}
