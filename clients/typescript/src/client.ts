// The client, which acts on a tenant.

import type { TenantActions } from "./actions.js";
import { type CallOptions, Calls } from "./calls.js";
import { Session } from "./session.js";
import { Transport } from "./transport.js";
import type { NewSession } from "./types.js";

// A timer that is set for longer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface ClientOptions {
  /** The default is `DAYBOOK_URL`. */
  url?: string;
  /** The default is `DAYBOOK_TOKEN`. */
  token?: string;
  /** The person to record as the actor. The token needs the scope `delegate`. */
  onBehalfOf?: string;
  /** For a call with all its attempts. The default, 36 minutes, is enough for the slowest action. */
  timeoutMs?: number;
  /** How long to keep trying through an outage, from the first failure. The default is 30 seconds. */
  retryTimeoutMs?: number;
  /**
   * A stream, or a call beyond its `waitMs`, that is silent for this long is sent again. The default is 40 seconds. On
   * a stream, the server sends something at least every 15.
   */
  silenceTimeoutMs?: number;
  /** While a call waits, how long the gateway has to answer `/healthz`. The default is 10 seconds. */
  probeTimeoutMs?: number;
}

export class Client extends Calls<TenantActions> {
  constructor(options: ClientOptions = {}) {
    const url = givenOrVariable(options.url, "url", "DAYBOOK_URL");
    const token = givenOrVariable(options.token, "token", "DAYBOOK_TOKEN");
    const timeouts = {
      totalMs: Math.min(options.timeoutMs ?? 36 * 60_000, LONGEST_TIMER_MS),
      retryMs: options.retryTimeoutMs ?? 30_000,
      silenceMs: Math.min(options.silenceTimeoutMs ?? 40_000, LONGEST_TIMER_MS),
      probeMs: Math.min(Math.ceil(options.probeTimeoutMs ?? 10_000), LONGEST_TIMER_MS),
    };
    super(new Transport(url, token, options.onBehalfOf, timeouts));
  }

  /** A session that exists already. This sends no request. */
  session(id: string): Session {
    return new Session(this.transport, id);
  }

  /** Creates a session, or resumes the one with the `id` in the settings. */
  async createSession(settings: NewSession = {}, options?: CallOptions): Promise<Session> {
    const created = await this.call("sessions:create", settings, options);
    return this.session(created.id);
  }
}

function givenOrVariable(given: string | undefined, name: string, variable: string): string {
  const value = given ?? process.env[variable];
  if (!value) throw new TypeError(`the client has no ${name}: pass one, or set ${variable}`);
  return value;
}
