// Requests to the gateway, which ride out its restarts.

import { viewer } from "./viewer.js";

const UNAUTHENTICATED = 40101;
const OTHER_VIEWER = 40935;
const UNAVAILABLE = 50301;
const TRIES = 12;

/** Fires `change` when the gateway goes or comes back, and `signed-out` when the cookie no longer holds. */
export const connection = Object.assign(new EventTarget(), { isUp: true });

/** That of the dialog that is open. @type {AbortSignal | undefined} */
let writesEnd;

/** An error envelope. */
export class ApiError extends Error {
  /** @param {{code: number, msg: string, request_id?: string, details?: {path: string, message: string}[]}} envelope */
  constructor({ code, msg, request_id, details = [] }) {
    super(msg);
    this.details = details;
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
 * @param {{signal?: AbortSignal, mostTries?: number}} [options] A dialog that has waited for something first gives its signal.
 */
export function write(action, argument = {}, { signal = writesEnd, mostTries } = {}) {
  return request(`/api/v2/${action}`, { body: argument, write: true, signal, mostTries });
}

/**
 * Until it aborts, each new write is given up with it.
 * @param {AbortSignal} signal
 */
export function tieWritesTo(signal) {
  writesEnd = signal;
  signal.addEventListener("abort", () => writesEnd === signal && (writesEnd = undefined));
}

/**
 * The first rows of a list that have `text`: anywhere in the newest, and as whole words in all the others.
 * @template {{id: string, updatedAt: number}} Row
 * @param {string} action
 * @param {{filter: object, count: number, signal: AbortSignal}} options
 * @param {string} text
 * @param {(row: Row) => string} textOf
 * @returns {Promise<{items: Row[], hasMore: boolean}>}
 */
export async function find(action, options, text, textOf) {
  const searching = hasWords(text) && list(action, { ...options, filter: { ...options.filter, query: text } });
  const [newest, searched] = await Promise.all([list(action, options), searching]);
  const items = newest.items.filter((row) => textOf(row).toLowerCase().includes(text.toLowerCase()));
  if (!searched) return { items, hasMore: newest.hasMore };
  const all = new Map([...items, ...searched.items].map((row) => [row.id, row]));
  return { items: [...all.values()].sort((a, b) => b.updatedAt - a.updatedAt), hasMore: searched.hasMore };
}

/** @param {string} text */
export function hasWords(text) {
  return /[\p{L}\p{N}]/u.test(text);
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
 * @param {{body?: unknown, write?: boolean, token?: string, signal?: AbortSignal, mostTries?: number}} [options]
 * @returns {Promise<any>}
 */
export async function request(path, { body, write, token, signal, mostTries = TRIES } = {}) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (write) headers.set("Idempotency-Key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  if (token) headers.set("Authorization", `Bearer ${token}`);
  // Another tab can put another's cookie in place of this one's.
  else if (viewer.id) headers.set("Daybook-Viewer", `${viewer.tenant.id}/${viewer.id}`);
  const init = { method: body === undefined ? "GET" : "POST", body: JSON.stringify(body), headers, signal };

  for (let tries = 1; ; tries++) {
    const envelope = await fetch(path, init).then(envelopeOf, () => null);
    signal?.throwIfAborted();
    setUp(envelope !== null);
    if (envelope?.code === 0) return envelope.data;
    if (envelope?.code === OTHER_VIEWER) location.reload();
    if (envelope?.code === UNAUTHENTICATED) connection.dispatchEvent(new Event("signed-out"));
    if (envelope && (envelope.code !== UNAVAILABLE || tries >= mostTries)) throw new ApiError(envelope);
    if (write && tries >= mostTries) {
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
