//! Listing and answering approvals and questions.

use daybook_api::{
    Code, InteractionResponse, NoArg, Page, Paging, PendingInteraction,
    action::{ListAllPending, ListPending, Respond},
};
use daybook_domain::{Command, Decision, InteractionKind, Json, Response, Scope, Status, limit};
use daybook_store::{SessionQuery, SessionRow};

use super::{check_size, sessions};
use crate::{
    call::{Call, Handle},
    failure::Result,
};

impl Handle for ListPending {
    async fn handle(call: &Call, _: NoArg) -> Result<Vec<PendingInteraction>> {
        pending(call, &call.row().await?).await
    }
}

impl Handle for ListAllPending {
    /// `limit` counts sessions, so that one session's interactions stay together.
    async fn handle(call: &Call, paging: Paging) -> Result<Page<PendingInteraction>> {
        let statuses = &[Status::AwaitingApproval, Status::AwaitingQuestion];
        let query = SessionQuery {
            statuses,
            include_hidden: true,
            ..SessionQuery::default()
        };
        let Page {
            items: rows,
            has_more,
            cursor,
        } = sessions::page_of(call, query, paging.cursor.as_deref(), paging.limit).await?;
        let mut items = Vec::new();
        for row in &rows {
            items.extend(pending(call, row).await?);
        }
        Ok(Page {
            items,
            has_more,
            cursor,
        })
    }
}

impl Handle for Respond {
    const OR_SCOPE: Option<Scope> = Some(Scope::Write);

    async fn handle(
        call: &Call,
        InteractionResponse {
            id,
            decision,
            option_id,
            answer,
        }: InteractionResponse,
    ) -> Result<()> {
        check_size("answer", &(&option_id, &answer), limit::ARGUMENT_BYTES)?;
        let response = match (decision, option_id, answer) {
            (Some(Decision::Approved), None, None) => Response::Approve,
            (Some(Decision::Rejected), None, None) => Response::Reject,
            (Some(Decision::Cancelled), None, None) => {
                return Err(Code::Invalid
                    .at("decision", "must be approved or rejected")
                    .into());
            }
            (None, Some(option), None) => Response::Option(option),
            (None, None, Some(answer)) => Response::Answer(Json::of(&answer)),
            _ => {
                return Err(Code::Invalid
                    .because("give exactly one of decision, optionId and answer")
                    .into());
            }
        };
        // An answer can never settle an approval, and an open question never becomes one.
        if !call.caller.has(Scope::Approve) && !matches!(response, Response::Answer(_)) {
            let session = call.row().await?.session;
            if !session
                .pending()
                .any(|open| open.id == id && open.kind == InteractionKind::Question)
            {
                call.caller
                    .require(Scope::Approve, "answering an approval")?;
            }
        }
        call.command(Command::Respond(id, response)).await.map(drop)
    }
}

async fn pending(call: &Call, row: &SessionRow) -> Result<Vec<PendingInteraction>> {
    let mut all = Vec::new();
    for open in row.session.pending() {
        let event = call.store().event(row.log.key, open.seq).await?;
        all.push(PendingInteraction::new(
            row.name.id.clone(),
            serde_json::from_str(&event.data)?,
            event.time,
        ));
    }
    Ok(all)
}
