//! The table of actions. Routes, scopes, OpenAPI and the typed client all come from it.

use daybook_domain::{
    AdapterInfo, AuditEntry, BlobId, Diff, FileEntry, Goal, Json, Message, Pane, Person,
    PullRequest, PullRequestOptions, Rewound, Right, Role, RoleName, Ruling, RunId, Runner,
    Schedule, ScheduleName, Scope, SecretName, ShellOutput, Status, TaskId, Tenant, Token, TokenId,
    TurnRef, WebhookDelivery, WebhookName, WorkspaceId,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Activation, AuditFilter, CancelTurn, CheckpointView, CommandView, CreatedSession, CreatedToken,
    DeliveryArg, DiffQuery, EventQuery, FileQuery, FilterValues, ForkedSession, GoalStart,
    GoalView, HistoryQuery, InteractionResponse, MAIN_AGENT, MAX_BODY_BYTES, MAX_PROMPT_BODY_BYTES,
    NewFork, NewGoal, NewPane, NewPrompt, NewSecret, NewSession, NewTask, NewToken, NewWebhook,
    NoArg, Page, Paging, PendingInteraction, PersonChange, PluginFilter, PluginRef, PluginSource,
    PluginSwitch, PluginView, PromptEdit, Purged, Push, Pushed, RegisteredPane, RewindTo,
    RuleCheck, ScheduleView, SearchHit, SecretView, SessionChange, SessionFilter, SessionOptions,
    SessionView, ShareChange, Shell, StoredWebhook, TaskFilter, TaskView, TaskWait, TenantChange,
    TenantRef, TenantView, TokenFilter, TurnQuery, TurnView, UsageQuery, UsageRow, WebhookView,
    WorkspaceArg, WorkspaceChange, WorkspaceList, WorkspaceView,
};

/// One row of the table, as a type.
pub trait Action {
    const INFO: Info;
    type Arg: Serialize + DeserializeOwned + JsonSchema + Send;
    type Data: Serialize + DeserializeOwned + JsonSchema + Send;
}

#[derive(Clone, Copy)]
pub struct Info {
    /// `RESOURCE:ACTION`.
    pub name: &'static str,
    pub summary: &'static str,
    pub level: Level,
    pub access: Access,
    pub scope: Scope,
    /// What it needs of the session in its path.
    pub right: Option<Right>,
    pub arg_schema: fn(&mut SchemaGenerator) -> Schema,
    pub data_schema: fn(&mut SchemaGenerator) -> Schema,
}

/// What an action's path names before the action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Core,
    Session,
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Also answers GET.
    Reads,
    /// Takes an idempotency key.
    Writes,
    /// The same, and it is audited, as is each refusal of it.
    Configures,
}

impl Info {
    /// Over HTTP. NATS has its own limit.
    pub fn max_body_bytes(&self) -> usize {
        let with_prompts = [
            CreateSession::INFO,
            ForkSession::INFO,
            SubmitPrompt::INFO,
            EditPrompt::INFO,
        ];
        if with_prompts.iter().any(|info| info.name == self.name) {
            MAX_PROMPT_BODY_BYTES
        } else if self.name == InstallPlugin::INFO.name {
            2 * daybook_domain::limit::PLUGIN_BYTES
        } else {
            MAX_BODY_BYTES
        }
    }
    /// `session` is left out of a core action's path.
    pub fn path(&self, session: &str) -> String {
        match self.level {
            Level::Core => format!("/api/v2/{}", self.name),
            Level::Session => format!("/api/v2/session/{session}/{}", self.name),
            Level::Agent => format!("/api/v2/session/{session}/agent/{MAIN_AGENT}/{}", self.name),
        }
    }
}

/// An action on a session does not compile without one.
macro_rules! right {
    (Core) => {
        None
    };
    ($level:ident $right:ident) => {
        Some(Right::$right)
    };
}

macro_rules! actions {
    ($($level:ident {$(
        $(#[doc = $doc:literal])+
        $name:literal $access:ident $scope:ident $([$right:ident])? $type:ident($arg:ty) -> $data:ty;
    )*})*) => {
        $($(
            $(#[doc = $doc])+
            pub struct $type;

            impl Action for $type {
                const INFO: Info = Info {
                    name: $name,
                    summary: concat!($($doc),+).trim_ascii(),
                    level: Level::$level,
                    access: Access::$access,
                    scope: Scope::$scope,
                    right: right!($level $($right)?),
                    arg_schema: SchemaGenerator::subschema_for::<$arg>,
                    data_schema: SchemaGenerator::subschema_for::<$data>,
                };
                type Arg = $arg;
                type Data = $data;
            }
        )*)*

        pub const ALL: &[Info] = &[$($($type::INFO,)*)*];

        /// Calls a macro with every action's type, so that a server which misses one does not
        /// compile.
        #[macro_export]
        macro_rules! with_actions {
            ($callback:ident) => {
                $callback! { $($($type)*)* }
            };
        }
    };
}

actions! {
    Core {
        /// Creates a session, or resumes the one with this id.
        "sessions:create" Writes Write CreateSession(NewSession) -> CreatedSession;
        /// Lists sessions, last updated first.
        "sessions:list" Reads Read ListSessions(SessionFilter) -> Page<SessionView>;
        /// Finds the sessions that have all the words of `query`, last updated first.
        "sessions:search" Reads Read SearchSessions(SessionFilter) -> Page<SearchHit>;
        /// Gives the owners and the adapters by which sessions can be filtered.
        "sessions:listFilters" Reads Read ListSessionFilters(NoArg) -> FilterValues;
        /// Counts a workspace's sessions that are not archived.
        "sessions:countActive" Reads Read CountActiveSessions(WorkspaceId) -> u64;
        /// Registers a directory or a git URL, or marks the known one as last used.
        "workspaces:createOrTouch" Writes Write CreateOrTouchWorkspace(WorkspaceArg)
            -> WorkspaceView;
        /// Reads a workspace.
        "workspaces:get" Reads Read GetWorkspace(WorkspaceId) -> WorkspaceView;
        /// Lists workspaces by lane.
        "workspaces:list" Reads Read ListWorkspaces(Paging) -> WorkspaceList;
        /// Changes a workspace's name or settings.
        "workspaces:update" Configures Write UpdateWorkspace((WorkspaceId, WorkspaceChange))
            -> WorkspaceView;
        /// Forgets a workspace. Its files and its sessions stay.
        "workspaces:delete" Configures Write DeleteWorkspace(WorkspaceId) -> ();
        /// Lists the adapters that live runners offer.
        "adapters:list" Reads Read ListAdapters(NoArg) -> Vec<AdapterInfo>;
        /// Lists the live runners of the tenant's pools.
        "runners:list" Reads Read ListRunners(Paging) -> Page<Runner>;
        /// Lists the open approvals and questions of every session.
        "interactions:listPending" Reads Read ListAllPending(Paging) -> Page<PendingInteraction>;
        /// Says what would become of an approval in a new session, and which rule decides.
        "rules:check" Reads Read CheckRules(RuleCheck) -> Ruling;
        /// Sums tokens and cost.
        "usage:report" Reads Read ReportUsage(UsageQuery) -> Vec<UsageRow>;
        /// Copies a plugin into the database, replacing one of the same name. It runs nothing.
        "plugins:install" Configures Admin InstallPlugin(PluginSource) -> PluginView;
        /// Lists plugins.
        "plugins:list" Reads Read ListPlugins(NoArg) -> Vec<PluginView>;
        /// Reads a plugin, with its diagnostics.
        "plugins:getInfo" Reads Read GetPlugin(PluginRef) -> PluginView;
        /// Lists the commands of one plugin, or of all that are enabled.
        "plugins:listCommands" Reads Read ListPluginCommands(PluginFilter) -> Vec<CommandView>;
        /// Turns a plugin on or off.
        "plugins:setEnabled" Configures Admin SetPluginEnabled(PluginSwitch) -> PluginView;
        /// Removes a plugin.
        "plugins:remove" Configures Admin RemovePlugin(PluginRef) -> ();
        /// Creates a role, or replaces the one of this name.
        "roles:put" Configures Admin PutRole(Role) -> Role;
        /// Reads a role.
        "roles:get" Reads Read GetRole(RoleName) -> Role;
        /// Lists roles.
        "roles:list" Reads Read ListRoles(Paging) -> Page<Role>;
        /// Deletes a role. Its open tasks go on.
        "roles:delete" Configures Admin DeleteRole(RoleName) -> ();
        /// Queues a task. A known id changes nothing, unless that task failed: then this text
        /// starts a new attempt.
        "tasks:submit" Writes Write SubmitTask(NewTask) -> TaskView;
        /// Reads a task.
        "tasks:get" Reads Read GetTask(TaskId) -> TaskView;
        /// Reads a task once it has ended, or the time is up.
        "tasks:wait" Reads Read WaitForTask(TaskWait) -> TaskView;
        /// Lists tasks, last updated first.
        "tasks:list" Reads Read ListTasks(TaskFilter) -> Page<TaskView>;
        /// Queues a failed or cancelled task again, with its role as it is now.
        "tasks:retry" Writes Write RetryTask(TaskId) -> TaskView;
        /// Cancels a task, and answers once it has ended.
        "tasks:cancel" Writes Write CancelTask(TaskId) -> TaskView;
        /// Erases a task and the sessions of its attempts.
        "tasks:purge" Configures Admin PurgeTask(TaskId) -> Purged;
        /// Creates a schedule, or replaces the one of this name.
        "schedules:put" Configures Admin PutSchedule(Schedule) -> ScheduleView;
        /// Lists schedules, each with its next time and what came of its last.
        "schedules:list" Reads Read ListSchedules(Paging) -> Page<ScheduleView>;
        /// Deletes a schedule. Its tasks go on.
        "schedules:delete" Configures Admin DeleteSchedule(ScheduleName) -> ();
        /// Creates a webhook, or replaces and enables the one of this name.
        "webhooks:put" Configures Admin PutWebhook(NewWebhook) -> StoredWebhook;
        /// Lists webhooks, without their secrets.
        "webhooks:list" Reads Admin ListWebhooks(Paging) -> Page<WebhookView>;
        /// Lists a webhook's recent tries, newest first.
        "webhooks:deliveries" Reads Admin ListDeliveries(DeliveryArg) -> Page<WebhookDelivery>;
        /// Deletes a webhook, with what it has yet to deliver.
        "webhooks:delete" Configures Admin DeleteWebhook(WebhookName) -> ();
        /// Registers a terminal pane in a workspace's lane, replacing one in the same slot.
        "panes:register" Writes Write RegisterPane(NewPane) -> RegisteredPane;
        /// Reads a pane.
        "panes:get" Reads Read GetPane(RunId) -> Pane;
        /// Lists panes.
        "panes:list" Reads Read ListPanes(Paging) -> Page<Pane>;
        /// Forgets a pane. Its sessions stay.
        "panes:remove" Writes Write RemovePane(RunId) -> ();
        /// Gives the caller's token for posting hooks, which can do nothing else.
        "hooks:createToken" Writes Write CreateHookToken(NoArg) -> String;
        /// Stores a secret. No action gives its value back.
        "secrets:put" Configures Admin PutSecret(NewSecret) -> SecretView;
        /// Lists the names of secrets.
        "secrets:list" Reads Admin ListSecrets(Paging) -> Page<SecretView>;
        /// Deletes a secret.
        "secrets:delete" Configures Admin DeleteSecret(SecretName) -> ();
        /// Creates a token with no more scopes than the caller's.
        "tokens:create" Configures Admin CreateToken(NewToken) -> CreatedToken;
        /// Lists tokens, without their secrets.
        "tokens:list" Reads Admin ListTokens(TokenFilter) -> Page<Token>;
        /// Revokes a token, and ends its open streams.
        "tokens:revoke" Configures Admin RevokeToken(TokenId) -> ();
        /// Lists the tenant's people, by email.
        "people:list" Reads Read ListPeople(Paging) -> Page<Person>;
        /// Adds a person, or changes the fields that are given.
        "people:put" Configures Admin PutPerson(PersonChange) -> Person;
        /// Lists the audit trail, newest first.
        "audit:list" Reads Admin ListAudit(AuditFilter) -> Page<AuditEntry>;
        /// Gives a path that signs in to the console as the caller, once and within ten minutes.
        "console:createLink" Configures Read CreateConsoleLink(NoArg) -> String;
        /// Creates a tenant, or changes the fields that are given.
        "tenants:put" Configures Operator PutTenant(TenantChange) -> Tenant;
        /// Reads the caller's tenant, with what is left of its cap.
        "tenants:get" Reads Read GetTenant(TenantRef) -> TenantView;
        /// Lists tenants.
        "tenants:list" Reads Operator ListTenants(Paging) -> Page<Tenant>;
    }
    Session {
        /// Reads the session.
        "session:read" Reads Read [Read] ReadSession(NoArg) -> SessionView;
        /// Says whether it is idle, running or waiting for a person.
        "session:status" Reads Read [Read] ReadStatus(NoArg) -> Status;
        /// Renames it.
        "session:setTitle" Writes Write [Change] SetTitle(String) -> SessionView;
        /// Changes its model, mode, permissions, rules, cap or network.
        "session:configure" Configures Write [Change] ConfigureSession(SessionChange)
            -> SessionView;
        /// Changes what the rest of the tenant may do, or what named people may.
        "session:share" Configures Write [Share] ShareSession(ShareChange) -> SessionView;
        /// Lists its agent's models, modes and slash commands, and starts the agent if none has
        /// said yet.
        "session:options" Reads Read [Read] ReadOptions(NoArg) -> SessionOptions;
        /// Gives the end of the agent's stderr, masked.
        "session:logs" Reads Read [Read] ReadLogs(NoArg) -> String;
        /// Cancels all turns, ends the run and keeps the checkpoint.
        "session:stop" Writes Write [Stop] StopSession(NoArg) -> SessionView;
        /// Makes a new session with its conversation, memory and files as of the end of a turn.
        "session:fork" Writes Write [Fork] ForkSession(NewFork) -> ForkedSession;
        /// Takes its conversation, memory and files back to the end of a turn, once it is idle.
        "session:rewind" Writes Write [Change] RewindSession(RewindTo) -> Rewound;
        /// Stops and hides it.
        "session:archive" Writes Write [Stop] ArchiveSession(NoArg) -> SessionView;
        /// Brings it back from the archive.
        "session:unarchive" Writes Write [Change] UnarchiveSession(NoArg) -> SessionView;
        /// Stops it, and drops its checkpoint and private files. Its events stay.
        "session:destroy" Configures Write [Destroy] DestroySession(NoArg) -> SessionView;
        /// Erases its content everywhere, and the task that it was an attempt at. The id can never
        /// be used again. Its forks stay, and the answer names them.
        "session:purge" Configures Admin [Purge] PurgeSession(NoArg) -> Purged;
        /// Lists events as CloudEvents.
        "events:list" Reads Read [Read] ListEvents(EventQuery) -> Page<Json>;
        /// Lists the conversation.
        "messages:list" Reads Read [Read] ListMessages(HistoryQuery) -> Page<Message>;
        /// Reads a turn, and can wait for it to end.
        "turns:get" Reads Read [Read] GetTurn(TurnQuery) -> TurnView;
        /// Lists turns.
        "turns:list" Reads Read [Read] ListTurns(HistoryQuery) -> Page<TurnView>;
        /// Lists open approvals and questions.
        "interactions:listPending" Reads Read [Read] ListPending(NoArg)
            -> Vec<PendingInteraction>;
        /// Answers an approval or a question. For a question, the scope `write` is enough.
        "interactions:respond" Writes Approve [Change] Respond(InteractionResponse) -> ();
        /// Says what would become of an approval in it, and which rule decides.
        "rules:check" Reads Read [Read] CheckSessionRules(RuleCheck) -> Ruling;
        /// Reads the checkpoint's opaque data.
        "checkpoint:get" Reads Read [Read] GetCheckpoint(NoArg) -> Option<CheckpointView>;
        /// Shows what changed in its files since it began, or in one turn.
        "workspace:diff" Reads Read [Read] DiffWorkspace(DiffQuery) -> Diff;
        /// Commits the clone's changes and pushes them to a branch.
        "workspace:push" Writes Write [Change] PushWorkspace(Push) -> Pushed;
        /// Pushes, and opens a pull request. Called again, it updates the same one.
        "pullRequest:open" Writes Write [Change] OpenPullRequest(PullRequestOptions) -> PullRequest;
        /// Lists a directory of its workspace, by name. It starts a run if there is none.
        "files:list" Reads Read [Read] ListFiles(FileQuery) -> Page<FileEntry>;
        /// Reads a payload that was too large for its event.
        "blobs:get" Reads Read [Read] GetBlob(BlobId) -> Json;
    }
    Agent {
        /// Queues a turn or steers the running one, and can wait for it to end.
        "prompts:submit" Writes Write [Prompt] SubmitPrompt(NewPrompt) -> TurnView;
        /// Replaces the prompt of a turn that is still queued.
        "prompts:edit" Writes Write [Prompt] EditPrompt(PromptEdit) -> TurnView;
        /// Cancels a turn: by default the running one, or else the next.
        "prompts:cancel" Writes Write [Stop] CancelPrompt(CancelTurn) -> Option<TurnRef>;
        /// Runs a command in the session's workspace and sandbox, at most once.
        "shell:run" Writes Exec [Change] RunShell(Shell) -> ShellOutput;
        /// Gives the session a goal.
        "goal:create" Writes Write [Prompt] CreateGoal(NewGoal) -> Goal;
        /// Reads the goal.
        "goal:get" Reads Read [Read] GetGoal(NoArg) -> GoalView;
        /// Stops the goal from starting turns.
        "goal:pause" Writes Write [Stop] PauseGoal(NoArg) -> Goal;
        /// Makes a paused or blocked goal active.
        "goal:resume" Writes Write [Prompt] ResumeGoal(GoalStart) -> Goal;
        /// Removes the goal, and returns it as it was.
        "goal:cancel" Writes Write [Stop] CancelGoal(NoArg) -> Goal;
        /// Submits a plugin's command as a prompt.
        "plugins:activateCommand" Writes Write [Prompt] ActivateCommand(Activation)
            -> TurnView;
    }
}
