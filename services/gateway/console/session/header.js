// The top of a session's page: its title and status, and what can be done to it as a whole.

import { write } from "../api/client.js";
import { may } from "../api/viewer.js";
import { button, field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { sessionStatus } from "../ui/status.js";
import { showSharing } from "./sharing.js";

/** @import { Session } from "../api/types.js" */

/**
 * @param {Session} session
 * @param {() => void} refresh
 */
export function sessionHeader(session, refresh) {
  /** @type {(action: string, argument?: unknown) => Promise<void>} */
  const act = (action, argument) => write(`session/${session.id}/session:${action}`, argument).then(refresh);
  const rename = () =>
    showForm(
      { title: "Rename the session", verb: "Rename", submit: ({ title = "" }) => act("setTitle", title) },
      field(
        "Title",
        h("input", { name: "title", value: session.title, required: true, maxlength: 200, "data-current": true }),
      ),
    );
  /** @type {(label: string, title: string) => HTMLElement} */
  const command = (label, title) => button(label, () => act(label.toLowerCase()), { title, "data-key": label });

  const canChange = may(session, "change") && !session.destroyed;
  const mayStop = may(session, "stop") && !session.destroyed;
  const canStop = !session.terminal && (session.attached || session.status !== "idle");
  return [
    h(
      "div",
      { class: "line" },
      h("h1", { class: "clip", title: session.title }, session.title || session.id),
      canChange && button(icon("edit"), rename, { class: "quiet", title: "Rename" }),
    ),
    sessionStatus(session),
    session.access === "private" && h("span", { class: "tag" }, "private"),
    h(
      "div",
      { class: "actions", "data-key": "actions" },
      mayStop && canStop && command("Stop", "Cancel all turns and end the agent. The next prompt resumes it."),
      may(session, "share") && button("Share", () => showSharing(session), { "data-key": "Share" }),
      session.archived && canChange && command("Unarchive", "List it again"),
      !session.archived && mayStop && command("Archive", "Stop it, and hide it from lists"),
    ),
  ];
}
