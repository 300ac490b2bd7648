// Numbers and times as people read them. What is unknown is a dash, never a zero.

import { h } from "./dom.js";

/** @import { Usage } from "../api/types.js" */

export const UNKNOWN = "–";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

/** @param {number | null} usd */
export function money(usd) {
  if (usd === null) return UNKNOWN;
  return usd > 0 && usd < 0.005 ? "<$0.01" : DOLLARS.format(usd);
}

/** @param {number | null} count */
export function compact(count) {
  return count === null ? UNKNOWN : COMPACT.format(count);
}

/** @param {number | null} count */
export function exact(count) {
  return count === null ? UNKNOWN : count.toLocaleString("en");
}

/** @param {number} count */
export function bytes(count) {
  if (count < 1000) return `${count} B`;
  return count < 1e6 ? `${(count / 1e3).toFixed(1)} kB` : `${(count / 1e6).toFixed(1)} MB`;
}

/** @param {Usage} usage */
export function tokensOf({ inputTokens, outputTokens }) {
  return inputTokens === null && outputTokens === null ? null : (inputTokens ?? 0) + (outputTokens ?? 0);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * To the minute, or under ten minutes to the second.
 * @param {number} ms
 */
export function duration(ms) {
  const [hours, minutes, seconds] = [ms / 3_600_000, (ms / 60_000) % 60, (ms / 1000) % 60].map(Math.floor);
  const parts = [hours && `${hours} h`, minutes && `${minutes} min`, ms < 600_000 && seconds && `${seconds} s`];
  return parts.filter(Boolean).join(" ") || "0 s";
}

/** @param {number} ms */
function roughly(ms) {
  const seconds = Math.floor(ms / 1000);

  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {number} time */
export function ago(time) {
  const ms = Date.now() - time;
  return timeElement(new Date(time), ms < 60_000 ? "just now" : `${roughly(ms)} ago`);
}

/**
 * The time of day, with the date unless that is today.
 * @param {number | string} time
 */
export function clock(time) {
  const date = new Date(time);
  return timeElement(date, (date.toDateString() === new Date().toDateString() ? CLOCK : MOMENT).format(date));
}

/**
 * @param {Date} date
 * @param {string} text
 */
function timeElement(date, text) {
  return h("time", { datetime: date.toISOString(), title: MOMENT.format(date) }, text);
}
