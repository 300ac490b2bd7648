// The names of workspaces, which other resources give only by id.

import { list } from "./client.js";

/** @import { Workspace } from "./types.js" */

const FRESH_MS = 30_000;

export class WorkspaceNames {
  /** @type {Workspace[]} */
  all = [];
  /** Ids that were looked for, since a deleted workspace is never found. @type {Set<string>} */
  #asked = new Set();
  #readAt = -Infinity;

  /**
   * Reads the list again if it is old, or if one of these ids is new.
   * @param {(string | null | undefined)[]} ids
   * @param {AbortSignal} signal
   */
  async learn(ids, signal) {
    const named = ids.filter((id) => typeof id === "string");
    if (performance.now() - this.#readAt < FRESH_MS && named.every((id) => this.#asked.has(id))) return;
    this.all = (await list("workspaces:list", { signal })).items;
    this.#readAt = performance.now();
    named.forEach((id) => this.#asked.add(id));
  }

  /** @param {string | null | undefined} id */
  of(id) {
    const workspace = this.find(id);
    if (!workspace) return id ?? "Private folder";
    const isAlone = !this.all.some((other) => other !== workspace && other.name === workspace.name);
    return isAlone ? workspace.name : described(workspace);
  }

  /** @param {string | null | undefined} id */
  find(id) {
    return this.all.find((workspace) => workspace.id === id);
  }
}

/**
 * Its name, and where its sessions work.
 * @param {Workspace} workspace
 */
export function described({ name, root, git }) {
  if (!git) return `${name} (in place: ${root})`;
  return `${name} (clone: ${git.url.replace(/^\w+:\/\//, "")}${git.ref ? ` at ${git.ref}` : ""})`;
}
