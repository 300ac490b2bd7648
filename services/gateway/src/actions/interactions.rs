//! Listing and answering approvals and questions.

use daybook_api::{
    Action, Code, InteractionResponse, NoArg, Page, Paging, PendingInteraction, RememberArg,
    action::{ListAllPending, ListPending, Respond},
};
use daybook_domain::{
    Command, Decision, Fields, InteractionId, InteractionKind, Json, Remarks, Remember, Response,
    Rule, Scope, Status, limit,
};
use daybook_store::{SessionQuery, SessionRow};

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::{check_optional_text, check_size},
    sessions,
};
use crate::failure::Result;

impl Handle for ListPending {
    async fn handle(call: &Call, _: NoArg) -> Result<Vec<PendingInteraction>> {
        pending(call, &call.load_session().await?).await
    }
}

impl Handle for ListAllPending {
    /// `limit` counts sessions, so that one session's interactions stay together.
    async fn handle(call: &Call, paging: Paging) -> Result<Page<PendingInteraction>> {
        let query = SessionQuery {
            statuses: &[Status::AwaitingApproval, Status::AwaitingQuestion],
            include_hidden: true,
            ..SessionQuery::default()
        };
        let sessions =
            sessions::page_of(call, query, paging.cursor.as_deref(), paging.limit).await?;
        let mut items = Vec::new();
        for row in &sessions.items {
            items.extend(pending(call, row).await?);
        }
        Ok(Page {
            items,
            has_more: sessions.has_more,
            cursor: sessions.cursor,
        })
    }
}

impl Handle for Respond {
    const OR_SCOPE: Option<Scope> = Some(Scope::Write);

    async fn handle(call: &Call, given: InteractionResponse) -> Result<()> {
        let id = given.id.clone();
        let asked_to_remember = given.remember.clone();
        let remarks = read_remarks(&given)?;
        if remarks != Remarks::default() {
            call.caller
                .require(Scope::Approve, "`remember` or `reason`")?;
        }
        let response = read_response(given)?;
        // An answer can never settle an approval, and an open question never becomes one.
        let is_answer = matches!(response, Response::Answer(_));
        if !call.caller.has(Scope::Approve) && !is_answer && !is_open_question(call, &id).await? {
            call.caller
                .require(Scope::Approve, "answering an approval")?;
        }
        let mut call = call.clone();
        if remarks.remember.is_some() {
            // It changes the session's rules.
            let details = Fields::default()
                .with("id", &id)
                .with("remember", &asked_to_remember);
            call = call.intending(Self::INFO.name, Subject::default().with_details(&details));
        }
        call.command(Command::Respond(id, response, remarks))
            .await?;
        Ok(())
    }
}

fn read_remarks(given: &InteractionResponse) -> Result<Remarks> {
    check_optional_text("reason", given.reason.as_deref())?;
    let remember = match &given.remember {
        None | Some(RememberArg::Whether(false)) => None,
        Some(RememberArg::Whether(true)) => Some(Remember::Narrowest),
        Some(RememberArg::Rule(text)) => {
            let rule = text.parse::<Rule>();
            Some(Remember::Rule(
                rule.map_err(|why| Code::Invalid.at("remember", why))?,
            ))
        }
    };
    Ok(Remarks {
        remember,
        reason: given.reason.clone(),
    })
}

fn read_response(given: InteractionResponse) -> Result<Response> {
    check_size(
        "answer",
        &(&given.option_id, &given.answer),
        limit::ARGUMENT_BYTES,
    )?;
    match (given.decision, given.option_id, given.answer) {
        (Some(Decision::Approved), None, None) => Ok(Response::Approve),
        (Some(Decision::Rejected), None, None) => Ok(Response::Reject),
        (Some(Decision::Cancelled), None, None) => Err(Code::Invalid
            .at("decision", "must be approved or rejected")
            .into()),
        (None, Some(option), None) => Ok(Response::Option(option)),
        (None, None, Some(answer)) => Ok(Response::Answer(Json::of(&answer))),
        _ => Err(Code::Invalid
            .because("give exactly one of decision, optionId and answer")
            .into()),
    }
}

async fn is_open_question(call: &Call, id: &InteractionId) -> Result<bool> {
    let session = call.load_session().await?.session;
    Ok(session
        .pending()
        .any(|open| open.id == *id && open.kind == InteractionKind::Question))
}

async fn pending(call: &Call, row: &SessionRow) -> Result<Vec<PendingInteraction>> {
    let mut all = Vec::new();
    for open in row.session.pending() {
        let event = call.store().event(row.log.key, open.seq).await?;
        let opened = serde_json::from_str(&event.data)?;
        all.push(PendingInteraction::new(
            row.name.id.clone(),
            opened,
            event.time,
        ));
    }
    Ok(all)
}
