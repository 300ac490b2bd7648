// The tab that browses the session's files, and downloads them.

import { list } from "../api/client.js";
import { sessionHref } from "../route.js";
import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { ago, bytes } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { table } from "../ui/table.js";
import { revealed } from "./untrusted.js";

/** @import { FileEntry, Session } from "../api/types.js" */

const PAGE = 500;

/**
 * @param {Session} session
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function filesTab({ id }, query, signal) {
  const folders = (query.get("path") ?? "").split("/").filter(Boolean);
  /** @param {string[]} names */
  const hrefOf = (names) => `${sessionHref(id, "files")}?${new URLSearchParams({ path: names.join("/") })}`;
  const crumbs = folders.flatMap((name, place) => [
    " / ",
    h("a", { href: hrefOf(folders.slice(0, place + 1)) }, revealed(name)),
  ]);
  const results = h("div", { class: "stack" }, loadingState());
  let count = PAGE;

  /** @param {FileEntry} entry */
  function nameOf({ name, encodedName, type }) {
    const path = [...folders.map(encodeURIComponent), encodedName ?? encodeURIComponent(name)].join("/");
    const isFolder = type === "directory";
    const target = isFolder
      ? { href: hrefOf([...folders, name]) }
      : { href: `/api/v2/session/${id}/files/${path}`, download: name };
    const link = h("a", { class: "row-link clip", ...(type === "other" ? {} : target) }, revealed(name));
    return h(
      "div",
      { class: "line" },
      icon(isFolder ? "folder" : "file"),
      link,
      type === "link" && h("span", { class: "tag" }, "link"),
    );
  }
  async function load() {
    try {
      /** @type {{items: FileEntry[], hasMore: boolean}} */
      const { items, hasMore } = await list(`session/${id}/files:list`, {
        filter: { path: folders.join("/") },
        count,
        signal,
      });
      items.sort((a, b) => Number(b.type === "directory") - Number(a.type === "directory"));
      const files = table(
        "Files",
        [
          { name: "Name", cell: nameOf },
          { name: "Size", cell: ({ size }) => size !== undefined && bytes(size), class: "number" },
          { name: "Changed", cell: (entry) => ago(entry.modifiedAt), class: "number" },
        ],
        items,
        (entry) => entry.encodedName ?? entry.name,
      );
      patch(
        results,
        items.length ? files : emptyState("This folder is empty"),
        hasMore && button("Show more files", showMore, { class: "more" }),
      );
    } catch (error) {
      patch(results, errorState(error, load));
    }
  }
  function showMore() {
    count += PAGE;
    return load();
  }
  void load();
  const trail = h("nav", { class: "path", "aria-label": "Folder" }, h("a", { href: hrefOf([]) }, "Workspace"), crumbs);
  return {
    element: h("div", { class: "stack" }, trail, results),
    // Listing starts a run, so it is not polled.
    notify: (/** @type {string} */ kind) => void (["checkpoint.saved", "file.written"].includes(kind) && load()),
  };
}
