// Who is signed in, and what they may do.

/** @import { Right, Rules, Session } from "./types.js" */

export const viewer = {
  tenant: /** @type {{id: string, pools: string[], rules?: Rules}} */ ({ id: "", pools: [] }),
  /** Empty while nobody is. */
  id: "",
  name: "",
  scopes: /** @type {string[]} */ ([]),
  defaultAdapter: "",
  /** Whether the tenant may name any directory of the runners'. */
  hasDirectories: false,
};

/** @param {Partial<typeof viewer>} signedIn */
export function setViewer(signedIn) {
  Object.assign(viewer, signedIn);
}

/**
 * Only decides what is offered. The gateway checks every request itself.
 * @param {"write" | "approve" | "admin" | "operator"} scope
 */
export function can(scope) {
  return viewer.scopes.includes(scope);
}

/**
 * @param {Session} session
 * @param {Right} right
 */
export function may(session, right) {
  return can("write") && session.rights.includes(right);
}
