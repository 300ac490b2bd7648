// A session's events, over SSE connections that are opened again where they broke.

import { BadAnswerError, UnreachableError } from "./errors.js";
import { pause, retry } from "./retry.js";
import type { Answer, Transport } from "./transport.js";
import type { SessionEvent } from "./types.js";

// More characters than any event takes.
const MAX_EVENT_LENGTH = 2 * 1024 * 1024;
// One connection may have garbled an event. After this many, it is the event itself.
const UNREADABLE_TRIES = 3;

export async function* followEvents(
  transport: Transport,
  path: string,
  after: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<SessionEvent, void> {
  let unreadableTries = 0;
  for (;;) {
    const answer = await retry(transport.timeouts, () => connect(transport, path, after, signal), { signal });
    try {
      for await (const data of readFrames(answer)) {
        signal?.throwIfAborted();
        const event = parseEvent(data);
        after = Number(event.sequence);
        unreadableTries = 0;
        yield event;
      }
    } catch (error) {
      if (error instanceof SyntaxError) {
        unreadableTries += 1;
        if (unreadableTries === UNREADABLE_TRIES) {
          throw new BadAnswerError(`the event after ${after} cannot be read: ${error.message}`);
        }
      } else if (!(error instanceof UnreachableError)) {
        throw error;
      }
    }
    await pause(signal);
  }
}

async function connect(transport: Transport, path: string, after: number, signal?: AbortSignal): Promise<Answer> {
  const headers = { "Last-Event-ID": String(after) };
  const answer = await transport.send({ method: "GET", path, headers, signal }, transport.timeouts.silenceMs);
  if (answer.status === 200 && answer.headers.get("Content-Type")?.startsWith("text/event-stream")) return answer;
  // The body should say why.
  await transport.readEnvelope(answer);
  throw new BadAnswerError(`${transport.url} sent no event stream`);
}

/** Each frame's data. A frame that was cut short is dropped, and comes whole on the next connection. */
async function* readFrames(answer: Answer): AsyncGenerator<string, void> {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const chunk of answer.chunks) {
    const frames = (unfinished + decoder.decode(chunk, { stream: true })).split(/\r?\n\r?\n/);
    unfinished = frames.pop() ?? "";
    for (const frame of frames) {
      const lines = frame.split(/\r?\n/).filter((line) => line.startsWith("data:"));
      if (lines.length > 0) yield lines.map((line) => line.slice("data:".length)).join("\n");
    }
    if (unfinished.length > MAX_EVENT_LENGTH) throw new SyntaxError(`it is over ${MAX_EVENT_LENGTH >> 20} MiB`);
  }
}

function parseEvent(data: string): SessionEvent {
  const event = JSON.parse(data) as SessionEvent | null;
  if (!event || !/^\d+$/.test(event.sequence)) throw new SyntaxError("it has no sequence");
  return event;
}
