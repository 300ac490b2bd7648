//! Checks and applies a workspace's settings, for one that is new and for one that changes.

use daybook_api::{Code, WorkspaceChange};
use daybook_domain::{Files, Scope, SecretName, Workspace, limit, secrets_named_in};

use super::{
    call::Call,
    checks::{check_network, check_size, check_text},
    rules,
};
use crate::failure::{Result, require};

pub async fn check(call: &Call, change: &WorkspaceChange) -> Result<()> {
    check_network(call, change.network.as_ref())?;
    if let Some(command) = &change.setup {
        call.caller.require(Scope::Exec, "setup")?;
        if !command.is_empty() {
            check_text("setup", command)?;
        }
    }
    if let Some(globs) = &change.setup_inputs {
        call.caller.require(Scope::Exec, "setupInputs")?;
        check_size("setupInputs", globs, limit::ARGUMENT_BYTES)?;
        for glob in globs {
            check_text("setupInputs", glob)?;
            require(!glob.starts_with('/') && !glob.contains(".."), || {
                Code::Invalid.at(
                    "setupInputs",
                    "a glob is from the repository's root, without `..`",
                )
            })?;
        }
    }
    if change.push_to_base == Some(true) {
        call.caller.require(Scope::Admin, "pushToBase")?;
    }
    let Some(env) = &change.env else {
        return Ok(());
    };
    call.caller.require(Scope::Exec, "env")?;
    check_size("env", env, limit::ARGUMENT_BYTES)?;
    for (name, value) in env {
        let path = format!("env.{name}");
        let is_variable = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
        require(is_variable, || {
            Code::Invalid.at(
                &path,
                "a name cannot be empty or hold `=`, and nothing can hold NUL",
            )
        })?;
        for secret in secrets_named_in(value) {
            call.caller.require(Scope::Admin, "a secret in env")?;
            let secret = SecretName::known(secret);
            let exists = call.store().has_secret(call.tenant(), &secret).await?;
            require(exists, || Code::NoSecret.at(&path, "no such secret"))?;
        }
    }
    Ok(())
}

/// Others may rely on what a workspace has, so naming its place again changes none of that.
pub fn check_replaces_nothing(change: &WorkspaceChange, known: &Workspace) -> Result<()> {
    fn differs<T: PartialEq>(given: Option<&T>, has: Option<&T>) -> bool {
        given.zip(has).is_some_and(|(given, has)| given != has)
    }
    let rules = Some(&known.rules).filter(|rules| !rules.is_empty());
    let mut fields = vec![
        (
            "network",
            differs(change.network.as_ref(), known.network.as_ref()),
        ),
        ("rules", differs(change.rules.as_ref(), rules)),
    ];
    if let Files::Clone(clone) = &known.files {
        let env = Some(&clone.env).filter(|env| !env.is_empty());
        let inputs = Some(&clone.setup_inputs).filter(|globs| !globs.is_empty());
        fields.extend([
            (
                "setup",
                differs(change.setup.as_ref(), clone.setup.as_ref()),
            ),
            ("env", differs(change.env.as_ref(), env)),
            ("setupInputs", differs(change.setup_inputs.as_ref(), inputs)),
            (
                "cacheSetup",
                differs(change.cache_setup.as_ref(), clone.cache_setup.as_ref()),
            ),
        ]);
    }
    let Some((field, _)) = fields.into_iter().find(|(_, differs)| *differs) else {
        return Ok(());
    };
    let why = format!(
        "the workspace {0} has this place already, with another {field}; to change it for \
         everyone, use `daybook workspaces update {0}`",
        known.id
    );
    Err(Code::OtherSetup.at(field, why).into())
}

pub fn apply(call: &Call, change: WorkspaceChange, workspace: &mut Workspace) -> Result<()> {
    if let Some(name) = change.name {
        workspace.name = name;
    }
    if change.network.is_some() {
        workspace.network = change.network;
    }
    if let Some(new) = change.rules {
        rules::check_change(call, &workspace.rules, &new)?;
        workspace.rules = new;
    }
    let Files::Clone(clone) = &mut workspace.files else {
        for (field, is_given) in [
            ("setup", change.setup.is_some()),
            ("env", change.env.is_some()),
            ("setupInputs", change.setup_inputs.is_some()),
            ("cacheSetup", change.cache_setup.is_some()),
            ("pushToBase", change.push_to_base.is_some()),
        ] {
            require(!is_given, || {
                Code::Invalid.at(field, "applies to a clone, so it needs a git workspace")
            })?;
        }
        return Ok(());
    };
    let before = clone.clone();
    if let Some(command) = change.setup {
        clone.setup = Some(command).filter(|command| !command.is_empty());
    }
    if let Some(env) = change.env {
        clone.env = env;
    }
    // Whoever writes the command or its variables decides where the secret goes.
    if *clone != before && clone.setup_secrets().next().is_some() {
        call.caller
            .require(Scope::Admin, "changing a setup that is given a secret")?;
    }
    if let Some(globs) = change.setup_inputs {
        clone.setup_inputs = globs;
    }
    clone.cache_setup = change.cache_setup.or(clone.cache_setup);
    clone.push_to_base = change.push_to_base.unwrap_or(clone.push_to_base);
    Ok(())
}
