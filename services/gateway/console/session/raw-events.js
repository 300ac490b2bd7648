// The tab that lists the session's events as they are stored, newest first.

import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { emptyState } from "../ui/states.js";
import { kindOf } from "./log.js";

/** @import { SessionEvent } from "../api/types.js" */
/** @import { SessionLog } from "./log.js" */

const PAGE = 200;
const REDRAW_MS = 250;

/**
 * @param {SessionLog} log
 * @param {() => Promise<void>} loadEarlier
 */
export function eventsTab(log, loadEarlier) {
  const label = "Filter by type, such as turn";
  const filter = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: draw });
  const newer = button("", showNewer, { class: "small" });
  const rows = h("div", { class: "events" });
  const older = button("Show older events", showOlder, { class: "more" });
  const element = h("div", { class: "stack" }, h("div", { class: "filters" }, filter, newer), rows, older);
  /** @type {WeakMap<SessionEvent, HTMLElement>} */
  const drawn = new WeakMap();
  const head = () => Number(log.events.at(-1)?.sequence ?? 0);
  let newest = head();
  let count = PAGE;
  let timer = 0;

  function matching() {
    const wanted = filter.value.trim();
    return log.events.filter((event) => Number(event.sequence) <= newest && event.type.includes(wanted));
  }
  function draw() {
    const all = matching();
    const shown = all.slice(-count).reverse();
    for (const event of shown) if (!drawn.has(event)) drawn.set(event, row(event));
    const nothing = emptyState("No events match", "Change the filter, or look among older events.");
    patch(rows, shown.length ? shown.map((event) => drawn.get(event)) : nothing);
    older.hidden = all.length <= count && !log.earlier;
    newer.hidden = head() === newest;
    patch(newer, `Show ${head() - newest} newer`);
  }
  function showNewer() {
    newest = head();
    draw();
  }
  async function showOlder() {
    count += PAGE;
    if (matching().length < count && log.earlier) await loadEarlier();
    draw();
  }
  /** New rows would push away what is being read, so then they wait behind a button. */
  function notify() {
    timer ||= setTimeout(() => {
      timer = 0;
      const isReading =
        element.parentElement?.scrollTop || rows.querySelector("[open]") || !getSelection()?.isCollapsed;
      if (isReading) draw();
      else showNewer();
    }, REDRAW_MS);
  }
  draw();
  return { element, notify };
}

/** @param {SessionEvent} event */
function row(event) {
  const label = [
    h("span", { class: "sequence" }, Number(event.sequence)),
    h("time", { class: "wide", datetime: event.time, title: event.time }, event.time.slice(11)),
    h("strong", {}, kindOf(event)),
    h("span", { class: "clip" }, JSON.stringify(event.data).slice(0, 200)),
  ];
  const { element } = fold(label, () => h("pre", { class: "output" }, JSON.stringify(event, null, 2)));
  element.dataset.key = event.sequence;
  return element;
}
