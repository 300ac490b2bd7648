// Completes the agent's slash commands in the prompt.

import { read } from "../api/client.js";
import { h, patch } from "../ui/dom.js";

/** @import { SlashCommand } from "../api/types.js" */

const MOST_SHOWN = 8;

export class SlashCommands {
  element = h("ul", { class: "commands", id: "commands", role: "listbox", "aria-label": "Commands", hidden: true });
  /** @type {Promise<SlashCommand[]> | undefined} */
  #all;
  /** @type {SlashCommand[]} */
  #matches = [];
  #chosen = 0;
  #input;
  #sessionId;

  /**
   * @param {HTMLTextAreaElement} input
   * @param {string} sessionId
   */
  constructor(input, sessionId) {
    this.#input = input;
    this.#sessionId = sessionId;
    input.setAttribute("aria-controls", "commands");
    input.addEventListener("input", () => this.#update());
    input.addEventListener("blur", () => this.#show([]));
  }

  /**
   * Returns whether the key was for the list.
   * @param {string} key
   */
  takesKey(key) {
    const count = this.#matches.length;
    const chosen = this.#matches[this.#chosen];
    if (!chosen) return false;
    if (key === "ArrowDown") this.#show(this.#matches, (this.#chosen + 1) % count);
    else if (key === "ArrowUp") this.#show(this.#matches, (this.#chosen + count - 1) % count);
    else if (key === "Escape") this.#show([]);
    // Enter sends a command that is typed out.
    else if (key === "Tab" || (key === "Enter" && this.#input.value !== `/${chosen.name}`)) this.#complete(chosen);
    else return false;
    return true;
  }

  async #update() {
    const typed = this.#input.value;
    if (!/^\/\S*$/.test(typed)) {
      // An agent's commands change, so each new one begins with a new list.
      this.#all = undefined;
      return this.#show([]);
    }
    this.#all ??= read(`session/${this.#sessionId}/session:options`).then(
      (options) => options.commands,
      () => [],
    );
    const all = await this.#all;
    if (this.#input.value !== typed) return;
    const part = typed.slice(1).toLowerCase();
    /** @param {SlashCommand} command */
    const place = ({ name }) => name.toLowerCase().indexOf(part);
    const matches = all.filter((command) => place(command) >= 0);
    this.#show(matches.sort((a, b) => place(a) - place(b) || a.name.length - b.name.length).slice(0, MOST_SHOWN));
  }

  /** @param {SlashCommand} command */
  #complete({ name }) {
    this.#input.value = `/${name} `;
    this.#input.dispatchEvent(new Event("input"));
  }

  /** @param {SlashCommand[]} matches */
  #show(matches, chosen = 0) {
    [this.#matches, this.#chosen] = [matches, chosen];
    const items = matches.map((command, place) => {
      /** @param {Event} event */
      const onmousedown = (event) => {
        event.preventDefault();
        this.#complete(command);
      };
      const state = { role: "option", id: `command-${place}`, "aria-selected": String(place === chosen) };
      return h(
        "li",
        { class: "line", "data-key": command.name, onmousedown, ...state },
        h("span", { class: "id" }, `/${command.name}`),
        h("span", { class: "muted clip" }, command.description),
      );
    });
    patch(this.element, items);
    this.element.hidden = !matches.length;
    if (matches.length) this.#input.setAttribute("aria-activedescendant", `command-${chosen}`);
    else this.#input.removeAttribute("aria-activedescendant");
  }
}
