//! `daybook sessions`: lists, reads and ends sessions.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use daybook_api::{
    ExportFormat, NoArg, Purged, SessionFilter, ShareChange, TurnQuery,
    action::{
        ArchiveSession, CountActiveSessions, DestroySession, GetBlob, GetCheckpoint, GetTurn,
        ListMessages, ListSessionFilters, ListSessions, ListTurns, PurgeSession, ReadLogs,
        ReadSession, ReadStatus, SetTitle, ShareSession, StopSession, UnarchiveSession,
    },
};
use daybook_domain::{
    AdapterId, BlobId, Email, Label, Message, SessionAccess, SessionId, Share, Status, TurnId,
    WorkspaceId, name_of,
};

use super::transfers;
use crate::{
    args::{PageArgs, wire_name},
    remote::{Remote, note_next_page},
    session_options::SessionOptions,
    terminal,
};

#[derive(Subcommand)]
pub enum Sessions {
    /// List sessions, last updated first
    List(List),
    /// Show a session, and why it waits if it does
    Show { session: SessionId },
    /// Create a session without a prompt
    Create(Box<SessionOptions>),
    /// Print only its status
    Status { session: SessionId },
    /// Give it a title
    Rename { session: SessionId, title: String },
    /// Choose who else may see it or work in it
    Share(Sharing),
    /// Print the end of the agent's stderr
    Logs { session: SessionId },
    /// Print its conversation
    Messages {
        session: SessionId,
        #[command(flatten)]
        page: PageArgs,
    },
    /// List its turns, or show one
    Turns {
        session: SessionId,
        turn: Option<u64>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// List its events
    Events {
        session: SessionId,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Print a payload that was too large for its event
    Blob { session: SessionId, blob: BlobId },
    /// Print its whole conversation, with the tool calls
    Export {
        session: SessionId,
        /// markdown or jsonl [default: markdown, or jsonl with --json]
        #[arg(long, value_parser = wire_name::<ExportFormat>)]
        format: Option<ExportFormat>,
    },
    /// Show its checkpoint
    Checkpoint { session: SessionId },
    /// Count a workspace's sessions that are not archived
    Count { workspace: WorkspaceId },
    /// Show the owners and the adapters that `list` can be filtered by
    Filters,
    /// Cancel its turns and end its run, keeping the checkpoint
    Stop { session: SessionId },
    /// Stop and hide it
    Archive { session: SessionId },
    /// Bring it back from the archive
    Unarchive { session: SessionId },
    /// Stop it, and drop its checkpoint and private files
    Destroy { session: SessionId },
    /// Erase all of it, everywhere and for good
    Purge { session: SessionId },
}

#[derive(Args)]
pub struct List {
    #[arg(long)]
    workspace: Option<WorkspaceId>,
    /// idle, running, awaiting_approval or awaiting_question
    #[arg(long, value_parser = wire_name::<Status>)]
    status: Option<Status>,
    #[arg(long)]
    owner: Option<Label>,
    #[arg(long)]
    adapter: Option<AdapterId>,
    /// Include archived and destroyed ones
    #[arg(long)]
    all: bool,
    /// Include other people's private ones; it needs admin, and is audited
    #[arg(long)]
    private: bool,
    #[command(flatten)]
    page: PageArgs,
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Sharing {
    session: SessionId,
    /// What the rest of the tenant may do: view or edit
    #[arg(long, group = "change", value_parser = wire_name::<SessionAccess>)]
    access: Option<SessionAccess>,
    /// Let this person read it; can be repeated
    #[arg(long, group = "change", value_name = "EMAIL")]
    view: Vec<Email>,
    /// Let this person work in it
    #[arg(long, group = "change", value_name = "EMAIL")]
    edit: Vec<Email>,
    /// Take this person's own access away
    #[arg(long, group = "change", value_name = "EMAIL")]
    remove: Vec<Email>,
}

impl Sessions {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let none = &NoArg {};
        match self {
            Self::List(list) => list.run(remote).await,
            Self::Show { session } => remote.show_on::<ReadSession>(&session, none).await,
            Self::Create(options) => create(remote, *options).await,
            Self::Status { session } => remote.show_on::<ReadStatus>(&session, none).await,
            Self::Rename { session, title } => remote.show_on::<SetTitle>(&session, &title).await,
            Self::Share(sharing) => sharing.run(remote).await,
            Self::Logs { session } => remote.show_on::<ReadLogs>(&session, none).await,
            Self::Messages { session, page } => messages(remote, &session, page).await,
            Self::Turns {
                session,
                turn,
                page,
            } => match turn {
                Some(turn) => show_turn(remote, &session, TurnId(turn)).await,
                None => list_turns(remote, &session, page).await,
            },
            Self::Events { session, page } => super::events::list(remote, &session, page).await,
            Self::Blob { session, blob } => show_blob(remote, &session, &blob).await,
            Self::Export { session, format } => export(remote, &session, format).await,
            Self::Checkpoint { session } => remote.show_on::<GetCheckpoint>(&session, none).await,
            Self::Count { workspace } => remote.show::<CountActiveSessions>(&workspace).await,
            Self::Filters => remote.show::<ListSessionFilters>(none).await,
            Self::Stop { session } => remote.show_on::<StopSession>(&session, none).await,
            Self::Archive { session } => remote.show_on::<ArchiveSession>(&session, none).await,
            Self::Unarchive { session } => remote.show_on::<UnarchiveSession>(&session, none).await,
            Self::Destroy { session } => remote.show_on::<DestroySession>(&session, none).await,
            Self::Purge { session } => {
                let purged = remote
                    .client
                    .call_on::<PurgeSession>(&session, none)
                    .await?;
                show_purged(remote, &purged);
                Ok(())
            }
        }
    }
}

impl Sharing {
    async fn run(self, remote: &Remote) -> Result<()> {
        let mut change = ShareChange {
            access: self.access,
            ..ShareChange::default()
        };
        for (emails, share) in [
            (self.view, Some(Share::View)),
            (self.edit, Some(Share::Edit)),
            (self.remove, None),
        ] {
            change
                .people
                .extend(emails.into_iter().map(|email| (email, share)));
        }
        remote.show_on::<ShareSession>(&self.session, &change).await
    }
}

impl List {
    pub fn into_filter(self) -> SessionFilter {
        SessionFilter {
            workspace_id: self.workspace,
            status: self.status,
            owner: self.owner,
            adapter: self.adapter,
            query: None,
            include_archived: Some(self.all),
            include_private: self.private.then_some(true),
            cursor: self.page.cursor,
            limit: self.page.limit,
        }
    }

    async fn run(self, remote: &Remote) -> Result<()> {
        let filter = self.into_filter();
        let columns = [
            "id",
            "status",
            "waiting/reason",
            "adapter",
            "owner",
            "access",
            "pullRequest/state?",
            "updatedAt",
            "title",
        ];
        remote.list::<ListSessions>(&filter, &columns).await
    }
}

pub fn show_purged(remote: &Remote, purged: &Purged) {
    remote.print(purged, || {
        for fork in &purged.forks {
            terminal::notice(&format!(
                "The fork {fork} keeps its copy; to erase that too: daybook sessions purge {fork}"
            ));
        }
    });
}

async fn create(remote: &Remote, options: SessionOptions) -> Result<()> {
    let created = options.create(&remote.client, None).await?;
    remote.print(&created, || terminal::line(&created.session.id));
    Ok(())
}

async fn messages(remote: &Remote, session: &SessionId, page: PageArgs) -> Result<()> {
    let query = page.into();
    let page = remote
        .client
        .call_on::<ListMessages>(session, &query)
        .await?;
    remote.print(&page, || {
        for message in &page.items {
            terminal::out(&terminal::plain(&describe_message(message)));
        }
        note_next_page(page.cursor.as_deref());
    });
    Ok(())
}

fn describe_message(message: &Message) -> String {
    let mut heading = name_of(&message.role);
    if message.inherited {
        heading += ", inherited";
    }
    if message.rewound {
        heading += ", rewound";
    }
    let mut text = format!("[{heading}]\n{}\n", message.text.trim_end());
    if let Some(blob) = &message.blob {
        text += &format!("{}\n", terminal::blob_hint(blob));
    } else if message.truncated {
        text += "(its text or its tool calls are cut; the session's events have the rest)\n";
    }
    text + "\n"
}

async fn show_turn(remote: &Remote, session: &SessionId, turn_id: TurnId) -> Result<()> {
    let query = TurnQuery {
        turn_id,
        wait_ms: None,
    };
    remote.show_on::<GetTurn>(session, &query).await
}

async fn list_turns(remote: &Remote, session: &SessionId, page: PageArgs) -> Result<()> {
    let query = page.into();
    let columns = [
        "turn_id",
        "state",
        "outcome",
        "inherited?",
        "rewound?",
        "usage/costUsd",
        "text",
    ];
    remote.list_on::<ListTurns>(session, &query, &columns).await
}

async fn export(remote: &Remote, session: &SessionId, format: Option<ExportFormat>) -> Result<()> {
    let format = match format {
        Some(format) => format,
        None if remote.json => ExportFormat::Jsonl,
        None => ExportFormat::Markdown,
    };
    transfers::print(remote.client.export(session, format).await?).await
}

async fn show_blob(remote: &Remote, session: &SessionId, blob: &BlobId) -> Result<()> {
    let payload = remote.client.call_on::<GetBlob>(session, blob).await?;
    terminal::line(payload.text());
    Ok(())
}
