// Starts the console: the sign-in page, or the frame with the page that the address names.

import { connection, request } from "./api/client.js";
import { watchPending } from "./api/pending.js";
import { setViewer } from "./api/viewer.js";
import { frame } from "./frame.js";
import { isProviderPage, showProviderPage } from "./pages/provider.js";
import { runnersPage } from "./pages/runners.js";
import { settingsPage } from "./pages/settings.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { tasksPage } from "./pages/tasks.js";
import { usagePage } from "./pages/usage.js";
import { currentRoute } from "./route.js";
import { sessionPage } from "./session/page.js";
import { listenForShortcuts } from "./shortcuts.js";
import { setPageTitle } from "./title.js";
import { h } from "./ui/dom.js";
import { showConnection } from "./ui/notices.js";
import { guardClicks } from "./ui/pointer.js";
import { emptyState, errorState } from "./ui/states.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let signedIn = new AbortController();

guardClicks();
connection.addEventListener("change", () => showConnection(connection.isUp));
connection.addEventListener("signed-out", showSignIn);
void (isProviderPage() ? showProviderPage(app) : start());

async function start() {
  try {
    setViewer(await request("/console/me"));
  } catch (error) {
    if (!signedIn.signal.aborted) app.replaceChildren(errorState(error, start));
    return;
  }
  if (currentRoute().section === "link-expired") history.replaceState(null, "", "#/");
  const { signal } = signedIn;
  const main = h("main", { tabindex: -1 });
  app.replaceChildren(frame(signal), main);
  watchPending(signal);
  listenForShortcuts(signal);
  followRoute(main, signal);
}

function showSignIn() {
  if (signedIn.signal.aborted) return;
  signedIn.abort();
  setViewer({ id: "" });
  document.querySelector("dialog")?.close();
  app.replaceChildren(
    signInPage(() => {
      signedIn = new AbortController();
      return start();
    }),
  );
  app.querySelector("input")?.focus();
}

/**
 * A session's tabs are one page, so that changing tabs keeps its stream, its scroll position and a draft.
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 */
function followRoute(main, signal) {
  let page = new AbortController();
  let openSession = "";
  const show = () => {
    const route = currentRoute();
    const session = route.section === "sessions" ? route.id : "";
    if (session && session === openSession) return;
    openSession = session;
    page.abort();
    page = new AbortController();
    document.querySelector("dialog")?.close();
    main.replaceChildren(pageOf(route, page.signal));
    main.scrollTop = 0;
    main.focus();
  };
  addEventListener("hashchange", show, { signal });
  signal.addEventListener("abort", () => page.abort());
  show();
}

/**
 * @param {ReturnType<typeof currentRoute>} route
 * @param {AbortSignal} signal Aborts when the page is left.
 */
function pageOf({ section, id, query }, signal) {
  switch (section) {
    case "sessions":
      return id ? sessionPage(id, signal) : sessionsPage(query, signal);
    case "tasks":
      return tasksPage(query, signal);
    case "runners":
      return runnersPage(signal);
    case "usage":
      return usagePage(query, signal);
    case "settings":
      return settingsPage(id, query, signal);
    default:
      setPageTitle("Not found");
      return emptyState("There is no such page", h("a", { href: "#/" }, "Go to the sessions"));
  }
}
