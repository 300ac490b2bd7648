// Requests to the gateway, which ride out its restarts.

const UNAUTHENTICATED = 40101;
const UNAVAILABLE = 50301;
const TRIES = 12;

/** Fires `change` when the gateway goes or comes back, and `signed-out` when the cookie no longer holds. */
export const connection = Object.assign(new EventTarget(), { isUp: true });

/** An error envelope. */
export class ApiError extends Error {
  /** @param {{code: number, msg: string, request_id?: string}} envelope */
  constructor({ code, msg, request_id }) {
    super(msg);
    this.code = code;
    this.requestId = request_id;
  }
}

/**
 * @param {string} action The path after `/api/v2/`.
 * @param {unknown} [argument]
 * @param {AbortSignal} [signal]
 */
export function read(action, argument = {}, signal) {
  return request(`/api/v2/${action}`, { body: argument, signal });
}

/**
 * @param {string} action The path after `/api/v2/`.
 * @param {unknown} [argument]
 */
export function write(action, argument = {}) {
  return request(`/api/v2/${action}`, { body: argument, write: true });
}

/**
 * Reads pages until it has `count` items, or all there are.
 * @param {string} action
 * @param {{filter?: object, count?: number, signal?: AbortSignal}} [options]
 * @returns {Promise<{items: any[], hasMore: boolean}>}
 */
export async function list(action, { filter, count = Infinity, signal } = {}) {
  const items = [];
  for (let cursor; ;) {
    const page = await read(action, { ...filter, cursor, limit: Math.min(count - items.length, 1000) }, signal);
    items.push(...page.items);
    if (!page.has_more || items.length >= count) return { items, hasMore: page.has_more };
    cursor = page.cursor;
  }
}

/**
 * Gives an envelope's data. A read waits for as long as the gateway is away. A write gives up after some seconds,
 * and its tries share an idempotency key, so it happens at most once.
 * @param {string} path
 * @param {{body?: unknown, write?: boolean, token?: string, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export async function request(path, { body, write, token, signal } = {}) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (write) headers.set("Idempotency-Key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const init = { method: body === undefined ? "GET" : "POST", body: JSON.stringify(body), headers, signal };

  for (let tries = 1; ; tries++) {
    const envelope = await fetch(path, init).then(envelopeOf, () => null);
    signal?.throwIfAborted();
    setUp(envelope !== null);
    if (envelope?.code === 0) return envelope.data;
    if (envelope?.code === UNAUTHENTICATED) connection.dispatchEvent(new Event("signed-out"));
    if (envelope && (envelope.code !== UNAVAILABLE || tries >= TRIES)) throw new ApiError(envelope);
    if (write && tries >= TRIES) {
      throw new Error("The gateway did not answer. Once it is back, see whether this was done before you repeat it.");
    }
    await new Promise((resolve) => setTimeout(resolve, Math.min(200 * tries, 2000)));
  }
}

/**
 * Null if the gateway is away. What is not an envelope comes from a proxy in front of it.
 * @param {Response} response
 */
async function envelopeOf(response) {
  const envelope = await response.json().catch(() => null);
  if (typeof envelope?.code === "number") return envelope;
  if (response.ok || response.status >= 500) return null;
  return { code: response.status * 100, msg: `The server answered with HTTP ${response.status}.` };
}

/** @param {boolean} isUp */
function setUp(isUp) {
  if (connection.isUp === isUp) return;
  connection.isUp = isUp;
  connection.dispatchEvent(new Event("change"));
}
