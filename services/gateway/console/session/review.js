// Comments on the lines of a diff. They go to the agent together, as one prompt.

import { write } from "../api/client.js";
import { sessionHref } from "../route.js";
import { button, field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { loadDraft, saveDraft } from "../ui/drafts.js";
import { counted } from "../ui/format.js";

/** @import { Values } from "../ui/controls.js" */
/** @import { Line } from "../ui/diff.js" */
/** @typedef {{path: string, line: number, isRemoved: boolean, code: string, text: string}} Comment */

export class Review {
  /** Holds the button that sends them. */
  element = h("span");
  /** By place. They last until they are sent, also when the diff changes. @type {Record<string, Comment>} */
  #comments;
  #sessionId;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
    this.#comments = loadDraft(`review/${sessionId}`) ?? {};
    this.#keep();
  }

  /**
   * Gives a row the button that comments on it, and the comment that it has.
   * @param {string} path
   * @param {Line} line
   * @param {HTMLElement} row
   */
  decorate(path, { kind, text, old = 0, now = old }, row) {
    const place = { path, line: now, isRemoved: kind === "removed", code: text.slice(1) };
    const key = JSON.stringify(place);
    const label = `Comment on ${place.isRemoved ? "removed " : ""}line ${place.line}`;
    /** @type {HTMLElement | undefined} */
    let box;
    const open = () => {
      const area = h("textarea", { rows: 2, "aria-label": label, placeholder: "What should change here?" });
      area.value = this.#comments[key]?.text ?? "";
      area.oninput = () => this.#set(key, area.value.trim() ? { ...place, text: area.value } : undefined);
      const remove = () => {
        this.#set(key, undefined);
        box?.remove();
        box = undefined;
      };
      box = h("section", { class: "comment" }, area, button("Remove", remove, { class: "small" }));
      row.after(box);
    };
    const onclick = () => {
      if (!box) open();
      box?.querySelector("textarea")?.focus();
    };
    row.append(h("button", { type: "button", class: "add-comment", "aria-label": label, onclick }));
    if (this.#comments[key]) open();
  }

  /**
   * @param {string} key
   * @param {Comment | undefined} comment
   */
  #set(key, comment) {
    if (comment) this.#comments[key] = comment;
    else delete this.#comments[key];
    this.#keep();
  }

  #keep() {
    const count = Object.keys(this.#comments).length;
    saveDraft(`review/${this.#sessionId}`, count ? this.#comments : undefined);
    patch(
      this.element,
      count > 0 && button(`Send ${counted(count, "comment")}`, () => this.#confirm(), { class: "small primary" }),
    );
  }

  /** It shows them all, since some may be on lines that the diff no longer has. */
  #confirm() {
    const comments = Object.values(this.#comments).sort((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
    const text = promptOf(comments);
    /** @param {Values} values */
    const submit = async ({ summary }) => {
      const input = [{ type: "text", text: summary ? `${summary}\n\n${text}` : text }];
      await write(`session/${this.#sessionId}/agent/main/prompts:submit`, { input });
      this.#comments = {};
      this.#keep();
      location.hash = sessionHref(this.#sessionId);
    };
    showForm(
      { title: "Send the review", verb: "Send to the agent", submit },
      field(
        "Summary",
        h("textarea", { name: "summary", rows: 3, placeholder: "Anything about the change as a whole" }),
      ),
      h("pre", { class: "output", tabindex: 0 }, text),
    );
  }
}

/** @param {Comment[]} comments */
function promptOf(comments) {
  const parts = comments.map(({ path, line, isRemoved, code, text }) => {
    return `${path}:${line}${isRemoved ? " (a line that you removed)" : ""}\n> ${code}\n${text.trim()}`;
  });
  return ["Please address these review comments.", ...parts].join("\n\n");
}
