// Tries a request again while the server is unreachable, unavailable or slow.

import { setTimeout as sleep } from "node:timers/promises";

import { ApiError, OverdueError, UnreachableError } from "./errors.js";

const UNAVAILABLE = 50301;
// Jitter adds up to as much again.
const FIRST_DELAY_MS = 50;
const LONGEST_DELAY_MS = 500;
const DELAY_GROWTH = 1.3;

/** `ClientOptions` explains each. */
export interface Timeouts {
  totalMs: number;
  retryMs: number;
  silenceMs: number;
  probeMs: number;
}

/** `attempt` is told how long the server may be silent. `waitMs` is how long it was asked to be. */
export async function retry<T>(
  timeouts: Timeouts,
  attempt: (silenceMs: number) => Promise<T>,
  { waitMs = 0, signal }: { waitMs?: number; signal?: AbortSignal },
): Promise<T> {
  const deadline = performance.now() + timeouts.totalMs;
  let answerMs = timeouts.silenceMs + waitMs;
  let firstFailure: number | undefined;
  for (let delayMs = FIRST_DELAY_MS; ; delayMs = Math.min(delayMs * DELAY_GROWTH, LONGEST_DELAY_MS)) {
    try {
      return await attempt(Math.min(answerMs, deadline - performance.now()));
    } catch (error) {
      if (!isTransient(error)) throw error;
      if (error instanceof OverdueError) {
        // The action may be slow by right, or a load balancer may have sent it to a frozen gateway and the probes to
        // another. A repeat with more time serves both.
        answerMs *= 2;
        firstFailure = undefined;
      } else {
        firstFailure ??= performance.now();
        if (performance.now() - firstFailure >= timeouts.retryMs) throw error;
      }
      await pause(signal, delayMs);
      if (performance.now() >= deadline) throw error;
    }
  }
}

function isTransient(error: unknown): boolean {
  return error instanceof UnreachableError || (error instanceof ApiError && error.code === UNAVAILABLE);
}

/** Has jitter, because all of a gateway's callers lose it at the same moment. */
export async function pause(signal: AbortSignal | undefined, delayMs = FIRST_DELAY_MS): Promise<void> {
  try {
    await sleep(delayMs * (1 + Math.random()), undefined, { signal });
  } finally {
    // With the signal's own reason, as fetch does.
    signal?.throwIfAborted();
  }
}
