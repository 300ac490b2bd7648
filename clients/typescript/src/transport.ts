// One attempt at a request: sends it, notices a frozen gateway, and reads the envelope.

import { setTimeout as sleep } from "node:timers/promises";

import { ApiError, BadAnswerError, DaybookError, OverdueError, UnreachableError } from "./errors.js";
import type { Timeouts } from "./retry.js";
import type { Detail } from "./types.js";

// Node's fetch gives up by itself after five minutes of silence.
const FETCH_TIMEOUT_CODES: unknown[] = ["UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"];

export interface Request {
  method: "GET" | "POST" | "PUT";
  /** Under `/api/v2/`. */
  path: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  signal?: AbortSignal;
}

/** A response that has begun. Leaving a loop over its `chunks` closes the connection. */
export interface Answer {
  status: number;
  headers: Headers;
  chunks: AsyncIterable<Uint8Array>;
}

interface Envelope {
  code?: unknown;
  msg?: unknown;
  data?: unknown;
  details?: Detail[];
  request_id?: unknown;
}

export class Transport {
  readonly url: string;
  readonly timeouts: Timeouts;
  readonly #headers: Record<string, string>;

  constructor(url: string, token: string, onBehalfOf: string | undefined, timeouts: Timeouts) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new TypeError(`${JSON.stringify(url)} is not a URL such as http://127.0.0.1:7410`);
    }
    this.url = url.replace(/\/+$/, "");
    this.timeouts = timeouts;
    this.#headers = { Authorization: headerValue("the token", `Bearer ${token.trim()}`) };
    if (onBehalfOf !== undefined) this.#headers["Daybook-On-Behalf-Of"] = headerValue("onBehalfOf", onBehalfOf);
  }

  /** Resolves once the response begins. `silenceMs` bounds each silence, also in the response's body. */
  async send(request: Request, silenceMs: number): Promise<Answer> {
    const connection = new AbortController();
    const signal = request.signal ? AbortSignal.any([request.signal, connection.signal]) : connection.signal;
    const watch = async <T>(step: Promise<T>): Promise<T> => {
      const timer = setTimeout(() => connection.abort(this.#overdue()), silenceMs);
      try {
        return await step;
      } catch (error) {
        signal.throwIfAborted();
        throw this.#translate(error);
      } finally {
        clearTimeout(timer);
      }
    };

    const probing = new AbortController();
    this.#untilFrozen(probing.signal).then(
      () => connection.abort(this.#unreachable(`it has not answered for ${this.timeouts.probeMs} ms`)),
      () => {
        // The response began first.
      },
    );
    const sent = fetch(`${this.url}/api/v2/${request.path}`, {
      method: request.method,
      headers: { ...this.#headers, ...request.headers },
      body: request.body,
      // The token must not go to wherever a redirect leads.
      redirect: "manual",
      signal,
    });
    const response = await watch(sent).finally(() => probing.abort());

    async function* chunks(reader: ReadableStreamDefaultReader<Uint8Array> | undefined) {
      try {
        while (reader) {
          const read = await watch(reader.read());
          if (read.done) return;
          yield read.value;
        }
      } finally {
        connection.abort();
      }
    }
    return { status: response.status, headers: response.headers, chunks: chunks(response.body?.getReader()) };
  }

  /** Gives the data in the answer, or throws its error. */
  async readEnvelope(answer: Answer): Promise<unknown> {
    const { code, msg, data, details, request_id } = parseEnvelope(await readBody(answer));
    if (code === 0 && data !== undefined) return data;
    if (typeof code === "number" && typeof msg === "string" && typeof request_id === "string") {
      throw new ApiError(code, msg, details, request_id);
    }
    // A proxy answers like this while the gateway behind it is down.
    if (answer.status >= 500) throw this.#unreachable(`it answered ${answer.status}`);
    throw new BadAnswerError(`${this.url} answered ${answer.status}, and not as Daybook does`);
  }

  /**
   * A frozen process keeps its connections open, and a call may rightly wait for many minutes. Only silence counts: a
   * gateway that shuts down refuses new connections while it finishes its calls, and a proxy may not pass `/healthz` on.
   */
  async #untilFrozen(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.timeouts.probeMs / 2, undefined, { signal });
      const timeout = AbortSignal.timeout(this.timeouts.probeMs);
      try {
        const options = { redirect: "manual", signal: AbortSignal.any([signal, timeout]) } as const;
        await (await fetch(`${this.url}/healthz`, options)).body?.cancel();
      } catch {
        if (timeout.aborted) return;
      }
    }
  }

  #translate(error: unknown): DaybookError {
    // The outer errors only say "fetch failed".
    let cause = error as NodeJS.ErrnoException;
    while (cause.cause instanceof Error) cause = cause.cause;
    if (FETCH_TIMEOUT_CODES.includes(cause.code)) return this.#overdue();
    return this.#unreachable(cause.message || String(cause.code), { cause: error });
  }

  #overdue(): OverdueError {
    return new OverdueError(`${this.url} has not answered in time`);
  }

  #unreachable(why: string, options?: ErrorOptions): UnreachableError {
    return new UnreachableError(`cannot reach ${this.url}: ${why}`, options);
  }
}

export async function readBody(answer: Answer): Promise<Uint8Array> {
  const chunks = [];
  for await (const chunk of answer.chunks) chunks.push(chunk);
  return Buffer.concat(chunks);
}

function parseEnvelope(body: Uint8Array): Envelope {
  try {
    return (JSON.parse(new TextDecoder().decode(body)) as Envelope | null) ?? {};
  } catch {
    return {};
  }
}

/** Its UTF-8 bytes, since fetch sends Latin-1. The error leaves out the text, as it may be secret. */
export function headerValue(name: string, text: string): string {
  if (/\p{Control}/u.test(text)) throw new TypeError(`${name} is not valid in a header`);
  return Buffer.from(text).toString("latin1");
}

export function pathSegment(name: string): string {
  // These cannot be escaped: a URL's parser would resolve them.
  if (["", ".", ".."].includes(name)) {
    throw new TypeError(`${JSON.stringify(name)} cannot be an id, or a name in a path`);
  }
  return encodeURIComponent(name).replaceAll("%3A", ":");
}
