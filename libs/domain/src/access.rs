//! Who may do what to a session. Every surface asks [`Session::permit`], and so does each command.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Command, Email, Job, Principal, Refusal, Requester, Response, Scope, Session};

/// What the rest of the tenant may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionAccess {
    Private,
    View,
    #[default]
    Edit,
}

/// What a named person may do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    View,
    Edit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    /// A session of 0.1.0 has none.
    pub owner: Option<Principal>,
    pub access: SessionAccess,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub people: BTreeMap<Email, Share>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionShared {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<SessionAccess>,
    /// By email. Null takes a person's own access away.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub people: BTreeMap<Email, Option<Share>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Fork,
    /// To end what it is doing.
    Stop,
    Change,
    /// To put words into it.
    Prompt,
    Destroy,
    Share,
    Purge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Plain,
    /// The session is private, and the requester sees it only as an admin. That is audited.
    AsAdmin,
}

impl Session {
    /// To anyone who may not see it, a session does not exist.
    pub fn permit(&self, requester: &Requester, right: Right) -> Result<Permit, Refusal> {
        let Some(principal) = &requester.principal else {
            return Ok(Permit::Plain);
        };
        let sharing = &self.sharing;
        let owner = sharing.owner.as_ref();
        let needs_approve = self.approves_in_advance() && !requester.has(Scope::Approve);
        if owner.is_some_and(|owner| owner.id == principal.id) {
            // The role's approval goes with its limits, which a fork leaves behind.
            if right == Right::Fork && needs_approve && self.settings.task_id.is_some() {
                return Err(Refusal::ApprovedForTask);
            }
            return Ok(Permit::Plain);
        }
        let share = sharing.share_of(principal);
        let is_admin = requester.has(Scope::Admin);
        if share.is_none() && !is_admin {
            return Err(Refusal::NoSession);
        }

        let can_edit = share == Some(Share::Edit);
        let has_owner = owner.is_some();
        let owner = || self.owner.clone();
        match right {
            Right::Fork if share.is_none() => return Err(Refusal::ViewOnly(owner())),
            Right::Stop if !can_edit && !is_admin => return Err(Refusal::ViewOnly(owner())),
            Right::Change | Right::Prompt if !can_edit => return Err(Refusal::ViewOnly(owner())),
            Right::Destroy if !is_admin && (has_owner || !can_edit) => {
                return Err(Refusal::NotOwner(owner()));
            }
            // Or an admin could read a private session, unrecorded, as one who was named.
            Right::Share if !is_admin || sharing.is_private() => {
                return Err(Refusal::NotOwner(owner()));
            }
            Right::Purge if !is_admin => return Err(Refusal::NotOwner(owner())),
            Right::Prompt | Right::Fork if needs_approve => {
                return Err(Refusal::ApprovesInAdvance(owner()));
            }
            _ => {}
        }
        Ok(match share {
            Some(_) => Permit::Plain,
            None => Permit::AsAdmin,
        })
    }

    pub fn rights_of(&self, requester: &Requester) -> Vec<Right> {
        use Right::{Change, Destroy, Fork, Prompt, Purge, Read, Share, Stop};
        let mut rights = vec![Read, Fork, Stop, Change, Prompt, Destroy, Share, Purge];
        rights.retain(|right| self.permit(requester, *right).is_ok());
        rights
    }

    /// Whether its agent may act on a prompt in ways that nobody is asked about.
    fn approves_in_advance(&self) -> bool {
        self.settings.approves_in_advance() || self.was_allowed_always
    }
}

impl SessionAccess {
    pub fn default_for(owner: Option<&Principal>) -> Self {
        match owner {
            Some(owner) if owner.person.is_some() => Self::View,
            Some(_) | None => Self::Edit,
        }
    }
}

impl Sharing {
    pub fn is_private(&self) -> bool {
        self.access == SessionAccess::Private
    }

    /// For lists, where SQL does the asking. A private session is listed for those who have one of
    /// these among their [`Principal::reader_keys`], and any other for all.
    pub fn readers(&self) -> Option<Vec<&str>> {
        if !self.is_private() {
            return None;
        }
        let mut readers: Vec<_> = self.people.keys().map(Email::as_str).collect();
        readers.extend(self.owner.iter().map(|owner| owner.id.as_str()));
        Some(readers)
    }

    pub(crate) fn apply(&mut self, change: &SessionShared) {
        self.access = change.access.unwrap_or(self.access);
        for (email, share) in &change.people {
            match share {
                Some(share) => self.people.insert(email.clone(), *share),
                None => self.people.remove(email),
            };
        }
    }

    /// The more of what the tenant has and what they were given by name.
    fn share_of(&self, principal: &Principal) -> Option<Share> {
        let of_tenant = match self.access {
            SessionAccess::Private => None,
            SessionAccess::View => Some(Share::View),
            SessionAccess::Edit => Some(Share::Edit),
        };
        let by_name = principal.email().and_then(|email| self.people.get(&email));
        of_tenant.max(by_name.copied())
    }
}

impl Principal {
    /// See [`Sharing::readers`].
    pub fn reader_keys(&self) -> Vec<String> {
        let mut keys = vec![self.id.to_string()];
        keys.extend(self.email().map(|email| email.to_string()));
        keys
    }
}

impl Command {
    /// What it needs of a session that exists.
    pub(crate) fn right(&self) -> Right {
        match self {
            Self::Create { prompt: None, .. } => Right::Change,
            Self::Fork(fork) if fork.prompt.is_none() => Right::Change,
            Self::Create { .. }
            | Self::Fork(_)
            | Self::Submit { .. }
            | Self::Edit(..)
            | Self::Respond(_, Response::Answer(_), _)
            | Self::CreateGoal { .. }
            | Self::ResumeGoal { .. } => Right::Prompt,
            Self::StartJob { job, .. } => match job {
                Job::ListOptions {} | Job::OpenFiles {} => Right::Read,
                Job::Shell { .. } | Job::Push { .. } | Job::WriteFile { .. } => Right::Change,
            },
            Self::Rewind { .. }
            | Self::OpenPullRequest { .. }
            | Self::SetTitle(_)
            | Self::Configure(_)
            | Self::Respond(..)
            | Self::Unarchive => Right::Change,
            Self::Cancel(_) | Self::Stop | Self::Archive | Self::PauseGoal | Self::CancelGoal => {
                Right::Stop
            }
            Self::Share(_) => Right::Share,
            Self::Destroy => Right::Destroy,
            Self::Purge | Self::Recover | Self::Expire { .. } | Self::Forge(_) => Right::Purge,
        }
    }
}
