// The agent's latest plan.

import { h, patch } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { asFields, asList, asText } from "./untrusted.js";

/** @import { SessionEvent } from "../api/types.js" */

export class Plan {
  element = h("section", { "aria-label": "Plan" });
  /** The sequence of the event that is shown, or 0. */
  sequence = 0;

  /**
   * Ignores a plan older than the one shown.
   * @param {SessionEvent} event
   */
  show(event) {
    if (Number(event.sequence) <= this.sequence) return;
    this.sequence = Number(event.sequence);
    const entries = asList(event.data.entries).map(asFields);
    const done = entries.filter(({ status }) => status === "completed").length;
    const steps = entries.map(({ status, content }) => {
      const mark = status === "completed" ? "done" : status === "in_progress" ? "half" : "ring";
      return h("li", { title: asText(status).replace("_", " ") }, icon(mark), h("span", {}, asText(content)));
    });
    const heading = h("h2", {}, "Plan", h("span", { class: "muted" }, `${done} of ${steps.length}`));
    patch(this.element, steps.length > 0 && [heading, h("ol", { class: "plan" }, steps)]);
  }
}
