// A bar chart with a bar for each day.

import { h } from "../ui/dom.js";

const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const LABELS = 5;

/**
 * @param {string} title
 * @param {{day: Date, value: number | null}[]} points
 * @param {(value: number | null) => string} format
 */
export function dayChart(title, points, format) {
  const top = roundUp(Math.max(...points.map(({ value }) => value ?? 0)));
  const labelEvery = Math.ceil(points.length / LABELS);
  const bars = points.map(({ day, value }, place) => {
    const bar = h("span", { class: value ? "bar" : "" });
    bar.style.height = `${(100 * (value ?? 0)) / top}%`;
    const label = (points.length - 1 - place) % labelEvery === 0 && DAY.format(day);
    const description = `${DAY.format(day)}: ${format(value)}`;
    return h("div", { role: "img", "aria-label": description, "data-day": label, tabindex: value ? 0 : null }, bar);
  });
  const scale = [top, top / 2, 0].map((value) => h("span", {}, format(value)));
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", {}, title),
    h("div", { class: "scale", "aria-hidden": "true" }, scale),
    h("div", { class: "bars" }, bars),
  );
}

/**
 * The next round number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  if (value <= 0) return 2;
  const unit = 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / unit / 2) * 2 * unit;
}
