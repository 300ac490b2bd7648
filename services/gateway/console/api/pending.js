// The tenant's open approvals and questions, read once for all who show them.

import { list } from "./client.js";
import { poll } from "./poll.js";

/** @import { Pending } from "./types.js" */

const changes = new EventTarget();
/** @type {Pending[]} */
let pending = [];
let refresh = () => {};

/** @param {AbortSignal} signal */
export function watchPending(signal) {
  const load = async () => {
    const { items } = await list("interactions:listPending", { signal });
    // Oldest first, so that a new one never moves a button from under a finger.
    pending = items.sort((a, b) => a.openedAt - b.openedAt);
    changes.dispatchEvent(new Event("change"));
  };
  refresh = poll(load, { signal });
  signal.addEventListener("abort", () => (pending = []));
}

export function refreshPending() {
  refresh();
}

/**
 * Calls the listener now, and after each reading.
 * @param {AbortSignal} signal
 * @param {(pending: Pending[]) => void} listener
 */
export function onPending(signal, listener) {
  changes.addEventListener("change", () => listener(pending), { signal });
  listener(pending);
}
