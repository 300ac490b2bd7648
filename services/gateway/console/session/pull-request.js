// A session's pull request: how it stands, and the form that opens or updates it.

import { write } from "../api/client.js";
import { may } from "../api/viewer.js";
import { checkbox, field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { showSuccess } from "../ui/notices.js";
import { stateStatus } from "../ui/status.js";
import { revealed } from "./untrusted.js";

/** @import { PullRequest, Session } from "../api/types.js" */
/** @import { Values } from "../ui/controls.js" */

/** @param {PullRequest} pullRequest */
export function pullRequestPanel({ url, number, state, checks, follow, rounds, maxRounds, problem }) {
  const rows = checks.flatMap((check) => [
    h("dt", {}, stateStatus(check.state)),
    h("dd", {}, linkToForge(revealed(check.name), check.url)),
  ]);
  return [
    h("h2", {}, "Pull request"),
    h("div", { class: "line" }, linkToForge(`#${number}`, url), stateStatus(state)),
    rows.length > 0 && h("dl", { class: "facts", "aria-label": "Checks" }, rows),
    follow && h("p", { class: "muted" }, `Followed: ${rounds} of ${maxRounds} rounds used.`),
    problem && h("p", { class: "notice warn" }, revealed(problem)),
  ];
}

/** @param {Session} session */
export function showPullRequestForm(session) {
  const current = session.pullRequest?.state === "open" ? session.pullRequest : undefined;
  const mayFollow = may(session, "prompt");
  /** @param {Values} values */
  async function submit({ follow, draft, ...texts }) {
    const options = { ...texts, follow: mayFollow ? Boolean(follow) : undefined, draft: draft ? true : undefined };
    const { number } = await write(`session/${session.id}/pullRequest:open`, options);
    showSuccess(`${current ? "Updated" : "Opened"} pull request #${number}.`);
  }
  const unchanged = "Stays as it is";
  showForm(
    { title: current ? "Update the pull request" : "Open a pull request", verb: current ? "Update" : "Open", submit },
    h("p", {}, "This first pushes all that the session has changed until now."),
    field("Title", h("input", { name: "title", maxlength: 200, placeholder: current ? unchanged : session.title })),
    field(
      "Description",
      h("textarea", { name: "body", rows: 4, placeholder: current && unchanged }),
      "A link to this session is added.",
    ),
    !current && checkbox({ name: "draft" }, "As a draft"),
    mayFollow &&
      checkbox(
        { name: "follow", checked: current?.follow },
        "Give review comments and failed checks to the agent, and archive the session at a merge",
      ),
  );
}

/**
 * @param {string} text
 * @param {string | undefined} url
 */
function linkToForge(text, url) {
  if (!url || !/^https?:\/\//.test(url)) return text;
  return h("a", { href: url, target: "_blank", rel: "noreferrer" }, text);
}
