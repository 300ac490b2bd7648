// Markdown, diffs, code and terminal output, which the gateway renders. What is asked for together goes in one request.

import { request } from "./client.js";

/** @import { Span } from "./types.js" */

/** Under the gateway's limit of 1 MiB for a body. */
const BATCH_BYTES = 900_000;

/** From Markdown to HTML that is safe to insert. @type {(markdown: string) => Promise<string>} */
export const renderMarkdown = batched("/console/markdown");

/** From a path and its code to the first lines' spans. @type {(code: [string, string]) => Promise<Span[][]>} */
export const highlight = batched("/console/highlight");

/** @type {(output: string) => Promise<Span[]>} */
export const renderTerminal = batched("/console/terminal");

/** From an old and a new text to a unified diff. @type {(texts: [string, string]) => Promise<string>} */
export const renderDiff = batched("/console/diff");

/** @typedef {{item: unknown, resolve: (rendered: any) => void, reject: (error: unknown) => void}} Job */

/** @param {string} path */
function batched(path) {
  /** @type {Job[]} */
  let jobs = [];
  let bytes = 0;

  function send() {
    const sent = jobs;
    [jobs, bytes] = [[], 0];
    if (!sent.length) return;
    request(path, { body: sent.map((job) => job.item) }).then(
      (texts) => sent.forEach((job, place) => job.resolve(texts[place])),
      (error) => sent.forEach((job) => job.reject(error)),
    );
  }

  /** @type {(item: unknown) => Promise<any>} */
  return (item) =>
    new Promise((resolve, reject) => {
      const size = new TextEncoder().encode(JSON.stringify(item)).length + 1;
      if (bytes + size > BATCH_BYTES) send();
      if (!jobs.length) queueMicrotask(send);
      jobs.push({ item, resolve, reject });
      bytes += size;
    });
}
