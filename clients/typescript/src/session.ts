// One session: its actions, turns, events and files.

import { AGENT_ACTIONS, type SessionActions } from "./actions.js";
import { type CallOptions, Calls, type ReadOptions } from "./calls.js";
import { BadAnswerError } from "./errors.js";
import { followEvents } from "./events.js";
import { retry } from "./retry.js";
import { pathSegment, readBody, type Transport } from "./transport.js";
import type { FileWritten, NewPrompt, SessionEvent, TurnView } from "./types.js";

// How long one request waits for a turn, which is within what proxies allow a silent connection.
const TURN_POLL_MS = 30_000;

/** Text, or ACP content blocks. */
export type Prompt = string | NewPrompt["input"];

export class Session extends Calls<SessionActions> {
  readonly id: string;
  readonly #path: string;

  constructor(transport: Transport, id: string) {
    super(transport);
    this.id = id;
    this.#path = `session/${pathSegment(id)}`;
  }

  /** Queues a turn, and does not wait for it. */
  submit(prompt: Prompt, options?: CallOptions): Promise<TurnView> {
    const input = typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt;
    return this.call("prompts:submit", { input }, options);
  }

  /** Gives the turn once it has ended, whatever its `outcome`. */
  async waitForTurn(turnId: number, { signal }: ReadOptions = {}): Promise<TurnView> {
    for (;;) {
      const turn = await this.call("turns:get", { turn_id: turnId, waitMs: TURN_POLL_MS }, { signal });
      if (turn.state === "ended") return turn;
    }
  }

  /** `submit`, and then `waitForTurn`. */
  async ask(prompt: Prompt, options?: CallOptions): Promise<TurnView> {
    const turn = await this.submit(prompt, options);
    return this.waitForTurn(turn.turn_id, options);
  }

  /**
   * Every event after the sequence `after`, in order and once each, and then each new one as it comes. One of a type
   * that this client does not know is passed on like any other. Leaving the loop closes the connection.
   */
  events({ after = 0, signal }: ReadOptions & { after?: number } = {}): AsyncGenerator<SessionEvent, void> {
    return followEvents(this.transport, `${this.#path}/events`, after, signal);
  }

  /** `path` is from the session's working directory. */
  async getFile(path: string, { signal }: ReadOptions = {}): Promise<Uint8Array> {
    const request = { method: "GET", path: this.#filePath(path), signal } as const;
    const attempt = async (silenceMs: number) => {
      const answer = await this.transport.send(request, silenceMs);
      // A page that asks people to sign in is a success too.
      if (answer.status === 200 && answer.headers.has("Content-Disposition")) return readBody(answer);
      await this.transport.readEnvelope(answer);
      throw new BadAnswerError(`${this.transport.url} sent no file`);
    };
    return retry(this.transport.timeouts, attempt, { signal });
  }

  /** Replaces the file in one step, and makes missing directories. A string is written as UTF-8. */
  async putFile(path: string, content: string | Uint8Array, options: CallOptions = {}): Promise<FileWritten> {
    const request = { method: "PUT", path: this.#filePath(path), body: content } as const;
    // fetch does not show how an upload goes on, so a slow one would look like silence.
    const waitMs = this.transport.timeouts.totalMs;
    return (await this.request(request, "application/octet-stream", options, waitMs)) as FileWritten;
  }

  protected override pathOf(action: string): string {
    const agent = AGENT_ACTIONS.has(action) ? "agent/main/" : "";
    return `${this.#path}/${agent}${pathSegment(action)}`;
  }

  #filePath(path: string): string {
    const names = path.split("/").filter((name) => name !== "" && name !== ".");
    if (path.startsWith("/") || names.includes("..") || names.length === 0) {
      throw new TypeError(`${JSON.stringify(path)} must name a file from the working directory, with no \`..\``);
    }
    return `${this.#path}/files/${names.map(pathSegment).join("/")}`;
  }
}
