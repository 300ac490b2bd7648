// Plain lines in the transcript for what happened around the conversation: interruptions, moves, answers and goals.

import { h } from "../ui/dom.js";
import { fold } from "../ui/fold.js";
import { capitalized, clock, compact, money, tokensOf } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { output } from "../ui/output.js";
import { kindOf } from "./log.js";
import { asFields, printed, revealed } from "./untrusted.js";

/** @import { Pending, SessionEvent, Skipped, Usage } from "../api/types.js" */
/** @import { Tone } from "../ui/status.js" */

/** @type {Record<string, [string, Tone]>} */
const RUN_ENDINGS = {
  stopped: ["The session was stopped", "plain"],
  drained: ["Its runner shut down", "plain"],
  exited: ["The agent exited", "warn"],
  killed: ["The agent was ended, since it no longer answered properly", "warn"],
  start_failed: ["The agent could not start", "bad"],
  lost: ["Its runner was lost", "warn"],
};

const UNSAVED = "Not saved: what this turn did is lost if the session moves";

/** @type {Record<string, string>} */
const NOTES = {
  "session.archived": "The session was archived",
  "session.destroyed": "The session was destroyed",
  "workspace.unchanged": "Nothing has changed, so no pull request was opened",
  "goal.created": "Goal set",
  "goal.paused": "Goal paused",
  "goal.resumed": "Goal resumed",
  "goal.blocked": "Goal blocked",
  "goal.completed": "Goal complete",
  "goal.cancelled": "Goal removed",
};

/**
 * @param {string} text
 * @param {string} time
 * @param {Tone} tone
 */
export function marker(text, time, tone = "plain") {
  return h("p", { class: `marker ${tone}` }, h("span", {}, text), clock(time));
}

/**
 * Nothing, for an event that a reader need not see.
 * @param {SessionEvent} event
 * @param {string} lastRunner
 */
export function markerOf(event, lastRunner) {
  const { data, time } = event;
  const kind = kindOf(event);
  switch (kind) {
    case "turn.ended":
      if (data.saved !== false) return turnEnding(data, time);
      return h("div", {}, turnEnding(data, time), marker(UNSAVED, time, "warn"));
    case "run.ready":
      return resumption(data, lastRunner, time);
    case "run.ended":
      return runEnding(data, time);
    case "shell.ran":
      return shellRun(data);
    case "workspace.pushed":
      return marker(`Pushed ${data.commit.slice(0, 10)} to ${data.branch}`, time);
    case "pullRequest.opened":
      return marker(`Opened pull request #${data.number}`, time);
    case "pullRequest.updated":
      return data.state === "open" ? undefined : marker(`Pull request #${data.number} was ${data.state}`, time);
    case "pullRequest.failed":
      return marker(joined("The pull request was not opened or updated", data.error), time, "bad");
    case "session.configured":
      return marker(`Settings changed: ${changesOf(data)}`, time);
    case "file.written":
      return marker(`Wrote ${data.path}`, time);
    case "job.failed":
      return marker(joined("A command or a push failed", data.error), time, "bad");
    case "model.retrying":
      return marker(joined("Retrying", data.detail), time, "warn");
    case "network.refused":
      return marker(joined("A connection was refused", data.reason), time, "warn");
    case "fault.recorded":
      return marker(joined(`Fault (${data.kind})`, data.reason), time, "warn");
    default: {
      const note = NOTES[kind];
      const tone = kind === "goal.blocked" ? "warn" : "plain";
      return note ? marker(joined(note, data.objective ?? data.reason), time, tone) : undefined;
    }
  }
}

/**
 * Nothing, if there are no paths.
 * @param {string} heading
 * @param {Skipped[]} paths
 * @param {string} time
 */
export function pathsMarker(heading, paths, time) {
  if (!paths.length) return undefined;
  const items = paths.map(({ path, reason }) => h("li", {}, h("code", {}, revealed(path)), `: ${revealed(reason)}`));
  return h("div", {}, marker(heading, time, "warn"), h("ul", { class: "paths" }, items));
}

/**
 * @param {SessionEvent} event An `interaction.resolved`.
 * @param {Pending | undefined} asked
 */
export function resolution({ data }, asked) {
  const option = asked?.options?.find(({ optionId }) => optionId === data.optionId);
  const answers = Object.entries(asFields(data.answer)).map(([name, value]) => `${name}: ${printed(value)}`);
  const verb = data.answer ? "Answered" : capitalized(data.decision);
  const who =
    data.decision === "cancelled" ? "Left unanswered" : `${verb} by ${data.rule ? `the rule ${data.rule}` : data.by}`;
  const how = option?.kind.endsWith("always") ? option.name : (data.reason ?? answers.join(", "));
  const text = joined(who, asked?.title) + (how ? ` (${how})` : "");
  return h("p", { class: "resolution" }, icon(data.decision === "approved" ? "check" : "cross"), h("span", {}, text));
}

/**
 * @param {{outcome: string, stopReason?: string, error?: string, usage: Usage}} ended
 * @param {string} time
 */
function turnEnding({ outcome, stopReason = "end_turn", error, usage }, time) {
  if (outcome === "cancelled") return marker("The turn was cancelled", time);
  if (outcome === "interrupted") return marker(joined("The turn was interrupted", error), time, "warn");
  if (outcome === "failed") return marker(joined("The turn failed", error ?? stopReason), time, "bad");
  if (stopReason !== "end_turn")
    return marker(`The agent stopped early: ${stopReason.replaceAll("_", " ")}`, time, "warn");
  const tokens = tokensOf(usage);
  const figures = [tokens !== null && `${compact(tokens)} tokens`, usage.costUsd !== null && money(usage.costUsd)];
  return h("p", { class: "turn-end" }, ["Done", ...figures.filter(Boolean)].join(" · "));
}

/**
 * @param {{runner: string, restored: string, reason?: string, lostTurns: number[], missing?: Skipped[]}} ready
 * @param {string} lastRunner
 * @param {string} time
 */
function resumption({ runner, restored, reason, lostTurns, missing = [] }, lastRunner, time) {
  const hasMoved = lastRunner && lastRunner !== runner;
  if (restored === "none" && !hasMoved && !lostTurns.length && !missing.length) return undefined;
  const sentences = [
    `The session ${hasMoved ? "moved to" : "resumed on"} runner ${runner}.`,
    restored === "native" && "The agent has its own memory back.",
    restored === "transcript" && `${joined("The agent is given a transcript in place of its memory", reason)}.`,
    lostTurns.length > 0 && `Its checkpoint is from before turn ${lostTurns.join(", ")}.`,
  ];
  const resumed = marker(sentences.filter(Boolean).join(" "), time, lostTurns.length ? "warn" : "plain");
  return h("div", {}, resumed, pathsMarker("Restored without these, or with older versions", missing, time));
}

/**
 * @param {{reason: string, error?: string, stderr?: string}} ended
 * @param {string} time
 */
function runEnding({ reason, error, stderr }, time) {
  const ending = RUN_ENDINGS[reason];
  if (!ending) return undefined;
  const [text, tone] = ending;
  const said = reason === "exited" && error ? capitalized(error) : joined(text, error);
  const log = stderr && tone !== "plain" && fold("The end of its log", () => output(stderr)).element;
  return h("div", {}, marker(said, time, tone), log);
}

/** @param {{command: string, stdout: string, stderr: string, exitCode: number | null}} ran */
function shellRun({ command, stdout, stderr, exitCode }) {
  const result = h(
    "span",
    { class: exitCode === 0 ? "" : "fault" },
    exitCode === null ? "timed out" : `exit ${exitCode}`,
  );
  const label = [icon("terminal"), h("span", { class: "clip" }, command), result];
  return fold(label, () => output(`$ ${command}\n${stdout}${stderr}`)).element;
}

/** @param {{model?: string, mode?: string, permissions?: string, maxUsd?: number | null, rules?: object, network?: object}} change */
function changesOf({ model, mode, permissions, maxUsd, rules, network }) {
  const changes = [
    model && `model ${model}`,
    mode && `mode ${mode}`,
    permissions && `permissions ${permissions}`,
    maxUsd !== undefined && (maxUsd === null ? "no cap" : `cap ${money(maxUsd)}`),
    rules && "rules",
    network !== undefined && "network",
  ];
  return changes.filter(Boolean).join(", ");
}

/**
 * @param {string} text
 * @param {string | undefined} detail
 */
function joined(text, detail) {
  return detail ? `${text}: ${detail}` : text;
}
