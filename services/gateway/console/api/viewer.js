// Who is signed in, and what their token allows.

export const viewer = { tenant: { id: "" }, name: "", scopes: /** @type {string[]} */ ([]), defaultAdapter: "" };

/** @param {typeof viewer} signedIn */
export function setViewer(signedIn) {
  Object.assign(viewer, signedIn);
}

/**
 * Only decides what is offered. The gateway checks every request itself.
 * @param {"write" | "approve"} scope
 */
export function can(scope) {
  return viewer.scopes.includes(scope);
}
