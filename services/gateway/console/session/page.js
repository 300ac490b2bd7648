// A session's page. Its history comes from the log, and its present state from the API, read again at each change.

import { ApiError, read } from "../api/client.js";
import { refreshPending } from "../api/pending.js";
import { poll } from "../api/poll.js";
import { WorkspaceNames } from "../api/workspaces.js";
import { currentRoute, sessionHref } from "../route.js";
import { setPageTitle } from "../title.js";
import { h, patch } from "../ui/dom.js";
import { emptyState, errorState, loadingState } from "../ui/states.js";
import { changesTab } from "./changes.js";
import { Conversation } from "./conversation.js";
import { facts } from "./facts.js";
import { filesTab } from "./files.js";
import { goalPanel } from "./goal.js";
import { sessionHeader } from "./header.js";
import { SessionLog, kindOf } from "./log.js";
import { eventsTab } from "./raw-events.js";

/** @import { Goal, Pending, Session } from "../api/types.js" */

/** The events after which the session, its goal or its interactions may read differently. */
const CHANGES_STATE = /^(session|run|turn|interaction|goal|usage|model|network|pullRequest)\./;

const TABS = [
  { tab: "", name: "Transcript", key: "1" },
  { tab: "changes", name: "Changes", key: "2" },
  { tab: "events", name: "Events", key: "3" },
  { tab: "files", name: "Files", key: "4" },
  // On a wide screen the details are always beside the tab.
  { tab: "details", name: "Details", class: "narrow" },
];

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function sessionPage(id, signal) {
  setPageTitle("Session");
  const page = h("div", { class: "session" }, loadingState());
  async function open() {
    const attempt = new AbortController();
    signal.addEventListener("abort", () => attempt.abort());
    /** @param {unknown} error */
    const fail = (error) => {
      attempt.abort();
      page.replaceChildren(isGone(error) ? noSession() : errorState(error, open));
    };
    await show(page, encodeURIComponent(id), attempt.signal, fail).catch(fail);
  }
  void open();
  return page;
}

/**
 * @param {HTMLElement} page
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(error: unknown) => void} fail
 */
async function show(page, id, signal, fail) {
  /** @type {Session} */
  const opened = await read(`session/${id}/session:read`, {}, signal);
  const log = new SessionLog(id, signal);
  await log.open(opened);

  const workspaces = new WorkspaceNames();
  const conversation = new Conversation(log, signal, () => refresh());
  const header = h(
    "header",
    {},
    sessionHeader(opened, () => refresh()),
  );
  const [goalSection, factsSection] = [
    h("section", { "aria-label": "Goal" }),
    h("section", { "aria-label": "Details" }),
  ];

  async function load() {
    /** @type {[Session, Pending[], {goal: Goal | null}]} */
    const [session, pending, { goal }] = await Promise.all([
      read(`session/${id}/session:read`, {}, signal),
      read(`session/${id}/interactions:listPending`, {}, signal),
      read(`session/${id}/agent/main/goal:get`, {}, signal),
    ]);
    if (session.workspaceId) await workspaces.learn([session.workspaceId], signal);
    setPageTitle(session.title || session.id);
    patch(header, sessionHeader(session, refresh));
    patch(goalSection, goalPanel(session, goal, refresh));
    patch(factsSection, facts(session, workspaces, conversation));
    conversation.show(session, pending);
    latest = session;
  }
  let latest = opened;
  // Why a session waits changes with no event, so it is also read now and then.
  const refresh = poll(load, { signal, everyMs: 3000, onError: (error) => isGone(error) && fail(error) });

  const tabs = tabbed(page, log, conversation, () => latest, signal);
  const aside = h("aside", {}, goalSection, conversation.plan.element, factsSection);
  conversation.showBranches(opened);
  await conversation.draw();
  signal.throwIfAborted();
  page.replaceChildren(header, tabs.nav, conversation.element, tabs.other, aside);
  tabs.show();
  if (opened.status !== "idle") conversation.recoverEarlierState();

  log.follow((event) => {
    const kind = kindOf(event);
    conversation.add(event);
    tabs.notify(kind);
    if (CHANGES_STATE.test(kind)) refresh();
    if (kind.startsWith("interaction.")) refreshPending();
  }, refresh);
}

/**
 * The transcript stays in the page behind the other tabs, which are made when they are chosen.
 * @param {HTMLElement} page
 * @param {SessionLog} log
 * @param {Conversation} conversation
 * @param {() => Session} session
 * @param {AbortSignal} signal
 */
function tabbed(page, log, conversation, session, signal) {
  const nav = h("nav", { class: "tabs", "aria-label": "Views of the session" });
  const other = h("div", { class: "other-tab", tabindex: -1 });
  /** @type {{element: HTMLElement, notify: (kind: string) => void} | undefined} */
  let current;

  function show() {
    const route = currentRoute();
    if (route.id !== log.id) return;
    const chosen = TABS.find(({ tab }) => tab === route.tab)?.tab ?? "";
    const links = TABS.map(({ tab, name, key, class: kind }) => {
      const state = { "aria-current": tab === chosen && "page", "aria-keyshortcuts": key };
      return h("a", { href: sessionHref(log.id, tab), class: kind, ...state }, name);
    });
    patch(nav, links);
    page.dataset.tab = chosen || "transcript";
    if (chosen === "changes") current = changesTab(session(), route.query, signal);
    else if (chosen === "files") current = filesTab(session(), route.query, signal);
    else current = chosen === "events" ? eventsTab(log, () => conversation.loadEarlier()) : undefined;
    other.replaceChildren(current?.element ?? "");
    (current ? other : conversation.scroller.viewport).focus();
  }
  addEventListener("hashchange", show, { signal });
  return { nav, other, show, notify: (/** @type {string} */ kind) => current?.notify(kind) };
}

/** @param {unknown} error */
function isGone(error) {
  return error instanceof ApiError && [40401, 40932].includes(error.code);
}

function noSession() {
  const back = h("a", { href: "#/" }, "Go to the sessions");
  return emptyState("There is no such session", "It was purged, or it is private or another tenant's. ", back, ".");
}
