// The shapes that the console reads from the API. docs/openapi.json has them in full.

/**
 * What an agent wrote. Any field may be missing or of any type, so it is read through `session/untrusted.js`.
 * @typedef {Record<string, unknown>} Fields
 */

/**
 * @typedef {object} Usage
 * @property {number | null} inputTokens
 * @property {number | null} outputTokens
 * @property {number | null} cachedTokens
 * @property {number | null} costUsd
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} [title]
 * @property {string} [workspaceId]
 * @property {string} [taskId]
 * @property {PullRequest} [pullRequest]
 * @property {ForkedFrom} [forkedFrom]
 * @property {number} [inheritedHead]
 * @property {RewoundRange[]} [rewoundRanges]
 * @property {string} adapter
 * @property {string} owner
 * @property {string} [model]
 * @property {string} [mode]
 * @property {"private" | "view" | "edit"} access
 * @property {Record<string, "view" | "edit">} [people]
 * @property {Right[]} rights
 * @property {Rules} [rules]
 * @property {string} permissions
 * @property {{mode: string, allow?: string[]}} [network]
 * @property {number} [maxUsd]
 * @property {"idle" | "running" | "awaiting_approval" | "awaiting_question"} status
 * @property {{reason: "no_runner" | "pool_full" | "starting" | "agent_silent" | "model_retry", since: number, detail?: string}} [waiting]
 * @property {boolean} terminal
 * @property {boolean} attached
 * @property {boolean} archived
 * @property {boolean} destroyed
 * @property {number} head
 * @property {Usage} usage
 * @property {number} createdAt
 * @property {number} updatedAt
 */

/**
 * @typedef {object} PullRequest
 * @property {string} url
 * @property {number} number
 * @property {"open" | "merged" | "closed"} state
 * @property {{name: string, state: "pending" | "passed" | "failed" | "skipped", url?: string}[]} checks
 * @property {boolean} follow
 * @property {number} rounds
 * @property {number} maxRounds
 * @property {string} [problem]
 */

/**
 * @typedef {object} Pending
 * @property {string} sessionId
 * @property {string} id
 * @property {"approval" | "question"} kind
 * @property {string} title
 * @property {{optionId: string, name: string, kind: string}[]} options
 * @property {number | null} turn_id
 * @property {Fields} [toolCall]
 * @property {Fields} [schema]
 * @property {string} [rule]
 * @property {string[]} [remember]
 * @property {number} openedAt
 * @property {number} [deadline]
 */

/** @typedef {{path: string, reason: string}} Skipped */

/**
 * @typedef {object} Diff
 * @property {string} patch
 * @property {Change[]} changes
 * @property {Skipped[]} [skipped]
 * @property {number[]} [unsavedTurns]
 * @property {number} [setupFiles]
 * @property {boolean} [truncated]
 */

/**
 * @typedef {object} Change
 * @property {string} path
 * @property {"added" | "modified" | "deleted" | "renamed" | "type_changed"} status
 * @property {string} [oldPath]
 * @property {string} [oldMode]
 * @property {string} [newMode]
 * @property {boolean} [binary]
 * @property {boolean} [masked]
 * @property {boolean} [noOriginal]
 * @property {string} [omitted]
 */

/**
 * @typedef {object} Goal
 * @property {string} objective
 * @property {string} [completionCriterion]
 * @property {"active" | "paused" | "blocked" | "complete"} status
 * @property {number} turnsUsed
 * @property {number} tokensUsed
 * @property {number} wallClockMs
 * @property {{turns?: number, tokens?: number, wallClockMs?: number}} budget
 * @property {string} [terminalReason]
 */

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} role
 * @property {"queued" | "running" | "done" | "failed" | "cancelled"} state
 * @property {string} title
 * @property {string} owner
 * @property {string} [head]
 * @property {Fault[]} faults
 * @property {{sessionId: string, outcome?: string}[]} attempts
 * @property {number} updatedAt
 */

/**
 * @typedef {object} Runner
 * @property {string} id
 * @property {string} pool
 * @property {string} version
 * @property {number} startedAt
 * @property {number} runs
 * @property {number} busyRuns
 * @property {number} maxRuns
 * @property {boolean} draining
 * @property {{adapter: string, sandboxes: string[]}[]} adapters
 * @property {Record<string, string>} missing
 * @property {Fault[]} faults
 */

/** @typedef {{sessionId: string, turn_id: number}} ForkedFrom */
/** @typedef {{after: number, before: number}} RewoundRange */
/** @typedef {{kind: string, reason: string}} Fault */
/** @typedef {{id: string, name: string, pool: string, root?: string, git?: {url: string, ref?: string}, rules?: Rules}} Workspace */
/** @typedef {"read" | "fork" | "stop" | "change" | "prompt" | "destroy" | "share" | "purge"} Right */
/** @typedef {{allow?: string[], ask?: string[], deny?: string[]}} Rules */
/** @typedef {[style: string, text: string]} Span */
/** @typedef {{id: string, name: string}} Choice */
/** @typedef {{name: string, description: string}} SlashCommand */
/** @typedef {{known: boolean, model: string | null, mode: string | null, models: Choice[], modes: Choice[], commands: SlashCommand[]}} AgentOptions */
/** @typedef {{name: string, encodedName?: string, type: string, size?: number, modifiedAt: number}} FileEntry */
/** @typedef {{runId: string, workspaceId: string, lane: number, tool: string, sessionId?: string}} Pane */
/** @typedef {{key: string | null, turns: number, usage: Usage}} UsageRow */
/** @typedef {{turn_id: number, state: "queued" | "running" | "ended", sequence: number, inherited?: boolean, rewound?: boolean}} Turn */
/** @typedef {{turn_id: number, input: unknown, origin: string, first?: boolean, steer?: boolean, blob?: string, actor?: Actor}} Prompt */
/** @typedef {{token: string, onBehalfOf?: string}} Actor */

/**
 * A CloudEvent. The type decides the shape of its data.
 * @typedef {{type: string, source: string, time: string, sequence: string, data: any}} SessionEvent
 */

export {};
