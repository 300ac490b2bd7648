// A line that opens to show more. Its body is made only while it is open, which keeps long transcripts light.

import { h, patch } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {Child} label
 * @param {() => Child} makeBody
 */
export function fold(label, makeBody, isOpen = false) {
  const summary = h("summary", {}, icon("chevron"), label);
  const element = h("details", { class: "fold", open: isOpen }, summary);
  const body = h("div", { class: "fold-body" });
  let isDrawn = false;
  const draw = () => {
    if (!element.open || isDrawn) return;
    isDrawn = true;
    patch(body, makeBody());
    if (!body.parentNode) element.append(body);
  };
  element.ontoggle = draw;
  draw();
  return {
    element,
    /** Draws the body again, now or when it is next opened. */
    redraw() {
      isDrawn = false;
      draw();
    },
  };
}
