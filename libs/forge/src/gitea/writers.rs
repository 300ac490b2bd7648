//! Who can write to a repository on Gitea.
//!
//! Only an admin of the repository may ask for another's permission, and the answer leaves out what
//! a team gives for the code alone. Anyone may list who can be assigned: all writers, but also the
//! members of teams that only read. So for an organization, the teams decide.

use std::collections::HashMap;

use hyper::StatusCode;
use serde::Deserialize;

use super::{Gitea, Repository, User};
use crate::{
    address::escape,
    error::{Failure, if_allowed},
};

impl Gitea<'_> {
    pub async fn is_writer(&mut self, login: &str) -> Result<bool, Failure> {
        let path = format!("{}/assignees", self.repository);
        let assignees: Vec<User> = self.api.get(&path).await?;
        let path = format!(
            "{}/collaborators/{}/permission",
            self.repository,
            escape(login)
        );
        let access = if_allowed(self.api.get::<Access>(&path).await)?;
        if let Some(access) = &access
            && allows_writing(&access.permission)
        {
            return Ok(true);
        }
        if !includes(&assignees, login) {
            return Ok(false);
        }
        let path = format!("{}/teams", self.repository);
        let teams: Vec<Team> = match self.api.get(&path).await {
            // Its owner is no organization.
            Err(failure) if failure.status == Some(StatusCode::METHOD_NOT_ALLOWED) => {
                return Ok(true);
            }
            teams => if_allowed(teams)?.unwrap_or_default(),
        };
        // Every repository has the owners' team, so a list without it is not whole.
        let mut is_in_doubt = !teams.iter().any(Team::is_owners);
        if !is_in_doubt && teams.iter().all(Team::can_write) {
            return Ok(true);
        }
        for team in teams.iter().filter(|team| team.can_write()) {
            match self.is_member(team, login).await? {
                Some(true) => return Ok(true),
                Some(false) => {}
                None => is_in_doubt = true,
            }
        }
        if access.is_none() {
            let path = format!("{}/collaborators", self.repository);
            is_in_doubt |= includes(&self.api.list(&path).await?, login);
        }
        if is_in_doubt {
            return Err(self.api.refused(&format!(
                "does not show whether {login} can write to the repository. The credential needs \
                 the scopes read:organization and read:user, and its account must own the \
                 organization, or be in every team that can write and be an admin of the repository"
            )));
        }
        Ok(false)
    }

    /// `None` if the credential may not know.
    async fn is_member(&mut self, team: &Team, login: &str) -> Result<Option<bool>, Failure> {
        // A team's members are hidden from outsiders, but who owns the organization is not.
        if team.is_owners() {
            let repository: Repository = self.api.get(self.repository).await?;
            let organization = escape(&repository.owner.login);
            let path = format!("users/{}/orgs/{organization}/permissions", escape(login));
            let standing = if_allowed(self.api.get::<Standing>(&path).await)?;
            return Ok(standing.map(|standing| standing.is_owner));
        }
        let members = self.api.list(&format!("teams/{}/members", team.id)).await;
        Ok(if_allowed(members)?.map(|members| includes(&members, login)))
    }
}

fn includes(users: &[User], login: &str) -> bool {
    users
        .iter()
        .any(|user| user.login.eq_ignore_ascii_case(login))
}

fn allows_writing(permission: &str) -> bool {
    matches!(permission, "write" | "admin" | "owner")
}

#[derive(Deserialize)]
struct Access {
    permission: String,
}

#[derive(Deserialize)]
struct Standing {
    is_owner: bool,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    fn is_owners(&self) -> bool {
        self.permission == "owner"
    }

    fn can_write(&self) -> bool {
        let for_code = self.units_map.as_ref().and_then(|map| map.get("repo.code"));
        matches!(self.permission.as_str(), "admin" | "owner")
            || for_code.is_some_and(|permission| allows_writing(permission))
    }
}
