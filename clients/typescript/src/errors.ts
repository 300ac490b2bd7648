// The ways in which a call can fail.

import type { Detail } from "./types.js";

/** The base of the errors of a call. */
export class DaybookError extends Error {
  override name = this.constructor.name;
}

/** The server's own refusal. The first three digits of `code` are the HTTP status. */
export class ApiError extends DaybookError {
  constructor(
    readonly code: number,
    message: string,
    readonly details: Detail[] = [],
    readonly requestId = "",
  ) {
    super(message);
  }
}

/** No answer came, so a write may or may not have taken effect. */
export class UnreachableError extends DaybookError {}

/** No answer came in time, though the gateway seems to be alive. */
export class OverdueError extends UnreachableError {}

/** What answered is not a gateway, or its answer cannot be read. */
export class BadAnswerError extends DaybookError {}
