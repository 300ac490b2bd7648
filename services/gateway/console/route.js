// Addresses within the console, which have the form `#/SECTION/ID/TAB?QUERY`.

export function currentRoute() {
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id = "", tab = ""] = path.split("/");
  return { section: section || "sessions", id, tab, query: new URLSearchParams(query) };
}

/** @param {string} id */
export function sessionHref(id, tab = "") {
  return `#/sessions/${id}${tab && `/${tab}`}`;
}

/**
 * Keeps a form's values in the address, so that a filtered list can be shared and returned to.
 * @param {HTMLFormElement} form
 */
export function rememberInAddress(form) {
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) if (value) query.set(name, String(value));
  history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${query.size ? `?${query}` : ""}`);
}
