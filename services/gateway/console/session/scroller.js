// Keeps the end of growing content in view, but only while the reader is there and has selected nothing.

import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

const NEAR_PX = 8;

export class Scroller {
  #isFollowing = true;
  #top = 0;
  #jump = h("button", { class: "jump", hidden: true, onclick: () => this.toEnd() }, icon("down"), "Latest");

  /**
   * @param {HTMLElement} content
   * @param {AbortSignal} signal
   */
  constructor(content, signal) {
    this.viewport = h("div", { class: "viewport", tabindex: 0, role: "region", "aria-label": "Transcript" }, content);
    this.element = h("div", { class: "scroller" }, this.viewport, this.#jump);
    this.viewport.onscroll = () => this.#noteScroll();
    // What the reader unfolds must stay where it is.
    content.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("summary")) this.#isFollowing = false;
    });

    const sizes = new ResizeObserver(() => {
      this.#noteScroll();
      if (this.#isFollowing && !this.#hasSelection()) this.toEnd();
      else this.#isFollowing = this.#isAtEnd();
      this.#jump.hidden = this.#isFollowing;
    });
    sizes.observe(content);
    sizes.observe(this.viewport);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  toEnd() {
    this.viewport.scrollTop = this.viewport.scrollHeight;
    this.#top = this.viewport.scrollTop;
    this.#isFollowing = this.#jump.hidden = true;
  }

  /**
   * Makes a change that draws the entries anew, while the one that is being read stays where it is.
   * @param {() => void} change
   */
  keepInView(change) {
    const { viewport } = this;
    const { top } = viewport.getBoundingClientRect();
    const inView = [...viewport.querySelectorAll(".transcript > *")].find(
      (entry) => entry.getBoundingClientRect().bottom > top,
    );
    // The first may be the end of something that now has its start, so an entry is held by its end.
    const endOfEntry = inView?.getBoundingClientRect().bottom ?? 0;
    const sequence = inView?.getAttribute("data-sequence") ?? "";
    const next = inView?.nextElementSibling?.getAttribute("data-sequence") ?? "";
    const fromEnd = viewport.scrollHeight - viewport.scrollTop;
    change();
    /** @param {string} sequence */
    const entryAt = (sequence) => viewport.querySelector(`.transcript > [data-sequence="${sequence}"]`);
    const same = entryAt(next)?.previousElementSibling ?? entryAt(sequence);
    if (same) viewport.scrollTop += same.getBoundingClientRect().bottom - endOfEntry;
    else viewport.scrollTop = viewport.scrollHeight - fromEnd;
    this.#top = viewport.scrollTop;
  }

  #noteScroll() {
    if (this.#isAtEnd()) this.#isFollowing = true;
    else if (this.viewport.scrollTop < this.#top) this.#isFollowing = false;
    this.#top = this.viewport.scrollTop;
    this.#jump.hidden = this.#isFollowing;
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.viewport;
    return scrollHeight - scrollTop - clientHeight < NEAR_PX;
  }

  #hasSelection() {
    const selection = getSelection();
    return Boolean(selection && !selection.isCollapsed && this.viewport.contains(selection.anchorNode));
  }
}
