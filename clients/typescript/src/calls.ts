// Calls and lists, typed by one of the generated tables of actions.

import { randomUUID } from "node:crypto";

import { retry } from "./retry.js";
import { headerValue, pathSegment, type Request, type Transport } from "./transport.js";

// A gateway cuts a longer `waitMs` to this.
const LONGEST_WAIT_MS = 600_000;

export interface ReadOptions {
  /** Ends the wait. What the server has accepted goes on. */
  signal?: AbortSignal;
}

export interface CallOptions extends ReadOptions {
  /** The default is a new one for each call. */
  idempotencyKey?: string;
}

type Inputs<Action, Options> = Action extends { argument: infer Argument }
  ? [argument: Argument, options?: Options]
  : [argument?: Field<Required<Action>, "argument">, options?: Options];
// Only an object can take a cursor.
type Listing<Action> = Action extends { argument: infer Argument } ? { argument: Exclude<Argument, string> } : Action;
type Field<Action, Name> = Action[Name & keyof Action];
type Lists<Actions> = {
  [Name in keyof Actions]: Actions[Name] extends { item: unknown } ? Name : never;
}[keyof Actions];

interface Page {
  items: unknown[];
  has_more: boolean;
  cursor?: string;
}

export class Calls<Actions> {
  constructor(protected readonly transport: Transport) {}

  /** Calls an action, and gives its `data`. */
  call<Name extends keyof Actions & string>(
    action: Name,
    ...inputs: Inputs<Actions[Name], CallOptions>
  ): Promise<Field<Actions[Name], "answer">>;
  call(action: string, argument?: unknown, options?: CallOptions): Promise<unknown> {
    return this.callUntyped(action, argument, options);
  }

  /** The items of a list. Each page is fetched when it is reached. */
  items<Name extends Lists<Actions> & string>(
    action: Name,
    ...inputs: Inputs<Listing<Actions[Name]>, ReadOptions>
  ): AsyncGenerator<Field<Actions[Name], "item">, void>;
  items(action: string, argument?: unknown, options?: ReadOptions): AsyncGenerator<unknown, void> {
    return this.itemsUntyped(action, argument as object | undefined, options);
  }

  /** As `call`, for an action that is chosen at run time, or is newer than this client. */
  async callUntyped(action: string, argument: unknown = {}, options: CallOptions = {}): Promise<unknown> {
    const request = { method: "POST", path: this.pathOf(action), body: JSON.stringify(argument) } as const;
    return this.request(request, "application/json", options, waitMsOf(argument));
  }

  /** As `items`, for such an action. */
  async *itemsUntyped(action: string, argument: object = {}, options?: ReadOptions): AsyncGenerator<unknown, void> {
    let query = argument;
    for (;;) {
      const page = (await this.callUntyped(action, query, options)) as Page;
      yield* page.items;
      if (!page.has_more) return;
      query = { ...argument, cursor: page.cursor };
    }
  }

  protected pathOf(action: string): string {
    return pathSegment(action);
  }

  /** Every attempt has the same key and the same bytes. A read ignores its key. */
  protected request(request: Request, mediaType: string, options: CallOptions, waitMs: number): Promise<unknown> {
    const { signal, idempotencyKey } = options;
    const headers = {
      "Content-Type": mediaType,
      "Idempotency-Key": headerValue("idempotencyKey", idempotencyKey || randomUUID()),
    };
    const attempt = async (silenceMs: number) => {
      const answer = await this.transport.send({ ...request, headers, signal }, silenceMs);
      return this.transport.readEnvelope(answer);
    };
    return retry(this.transport.timeouts, attempt, { waitMs, signal });
  }
}

function waitMsOf(argument: unknown): number {
  const waitMs = (argument as { waitMs?: unknown } | null)?.waitMs;
  return typeof waitMs === "number" && waitMs > 0 ? Math.min(waitMs, LONGEST_WAIT_MS) : 0;
}
