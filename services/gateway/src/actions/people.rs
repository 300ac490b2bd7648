//! A tenant's people, and sharing a session with them.

use daybook_api::{
    Code, Page, Paging, PersonChange, SessionView, ShareChange,
    action::{ListPeople, PutPerson, ShareSession},
};
use daybook_bus::random_id;
use daybook_domain::{Command, Email, Person, PrincipalId, Scope, SessionShared};

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::check_usd,
    paging::{page_size, read_cursor},
    sessions,
};
use crate::failure::{Result, require};

impl Handle for ListPeople {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Person>> {
        let limit = page_size(paging.limit)?;
        let after: Option<Email> = read_cursor(paging.cursor.as_deref())?;
        let after = after.as_ref().map_or("", Email::as_str);
        let people = call.store().people(call.tenant(), after, limit + 1).await?;
        Ok(Page::of(people, limit, |person| person.email.to_string()))
    }
}

impl Handle for PutPerson {
    fn subject(change: &PersonChange) -> Subject {
        let id = change.id.as_ref().map(ToString::to_string);
        let target = change.email.as_ref().map(ToString::to_string).or(id);
        Subject {
            target,
            ..Subject::default()
        }
        .with_details(change)
    }

    async fn handle(call: &Call, mut change: PersonChange) -> Result<Person> {
        check_usd("monthlyUsd", change.monthly_usd.flatten())?;
        if let Some(scopes) = &mut change.scopes {
            scopes.sort();
            scopes.dedup();
        }
        let put = async |call: Call| {
            call.store().lock_people(call.tenant()).await?;
            let known = find_or_add(&call, &change).await?;
            if known.scopes.contains(&Scope::Operator) {
                call.caller
                    .require(Scope::Operator, "changing an operator")?;
            }
            let has_other_scopes = change
                .scopes
                .as_ref()
                .is_some_and(|new| *new != known.scopes);
            require(known.granted_until.is_none() || !has_other_scopes, || {
                let why =
                    "come from `oidc.grants`, since they sign in; change those, or disable them";
                Code::Invalid.at("scopes", why)
            })?;
            for scope in change.scopes.iter().flatten() {
                if !known.scopes.contains(scope) {
                    call.caller.require(*scope, "giving a scope to a person")?;
                }
            }
            let person = change.apply_to(known);
            call.store().put_person(call.tenant(), &person).await?;
            Ok(person)
        };
        call.once(put).await
    }
}

impl Handle for ShareSession {
    fn subject(change: &ShareChange) -> Subject {
        Subject::default().with_details(change)
    }

    async fn handle(
        call: &Call,
        ShareChange { access, people }: ShareChange,
    ) -> Result<SessionView> {
        call.command(Command::Share(SessionShared { access, people }))
            .await?;
        sessions::read(call).await
    }
}

/// An email is what sessions are shared with, so only a sign-in changes a person's.
async fn find_or_add(call: &Call, change: &PersonChange) -> Result<Person> {
    let store = call.store();
    if let Some(id) = &change.id {
        let known = store.person(call.tenant(), id).await?;
        let known = known.ok_or_else(|| Code::NoPerson.because("no such person"))?;
        require(
            change
                .email
                .as_ref()
                .is_none_or(|email| *email == known.email),
            || {
                Code::Invalid.at(
                    "email",
                    format!("is {}, and only their sign-in changes it", known.email),
                )
            },
        )?;
        return Ok(known);
    }
    let Some(email) = &change.email else {
        return Err(Code::Invalid.because("give an id or an email").into());
    };
    let known = store.person_by_email(call.tenant(), email).await?;
    // Whoever was meant may have another address here, and would keep their access.
    require(known.is_some() || change.disabled != Some(true), || {
        Code::NoPerson.because(format!("nobody has the address {email}; see `people:list`"))
    })?;
    Ok(known.unwrap_or_else(|| Person::new(PrincipalId::known(random_id("per")), email.clone())))
}
