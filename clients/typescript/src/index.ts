// A typed client for the Daybook API. It repeats a request that may not have arrived, under one idempotency key, and
// resumes an event stream where it broke.

export type { SessionActions, TenantActions } from "./actions.js";
export type { CallOptions, ReadOptions } from "./calls.js";
export { Client, type ClientOptions } from "./client.js";
export { ApiError, BadAnswerError, DaybookError, UnreachableError } from "./errors.js";
export type { Prompt, Session } from "./session.js";
export type * from "./types.js";
