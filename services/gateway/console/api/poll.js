// Keeps something current by reading it again and again, since only a session has a stream.

const HIDDEN_MS = 10_000;

/**
 * Runs `load` now and after each pause, never two at once. The function it returns asks for a run at once.
 * @param {() => Promise<void>} load
 * @param {{signal: AbortSignal, everyMs?: number, onError?: (error: unknown) => void}} options
 */
export function poll(load, { signal, everyMs = 2000, onError }) {
  let timer = 0;
  let isLoading = false;
  let isStale = false;

  async function run() {
    isStale = isLoading;
    if (isLoading || signal.aborted) return;
    clearTimeout(timer);
    isLoading = true;
    try {
      await load();
    } catch (error) {
      if (!signal.aborted) onError?.(error);
    }
    isLoading = false;
    timer = setTimeout(run, isStale ? 0 : Math.max(everyMs, document.hidden ? HIDDEN_MS : 0));
  }

  document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
  void run();
  return () => void run();
}
