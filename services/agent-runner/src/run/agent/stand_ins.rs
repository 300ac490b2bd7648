//! Gives an agent its keys: stand-ins where its adapter says which hosts they are for, and the real
//! ones where it does not.

use std::{collections::BTreeMap, path::Path};

use daybook_bus::Secrets;
use daybook_config::Adapter;
use daybook_domain::{DEFAULT, secrets_named_in};
use daybook_proxy::{Keyring, Owner, STAND_IN_PREFIX};
use daybook_workspace::{ConfinedDir, HOME};

use super::launch::AgentLaunch;
use crate::{
    login,
    run::{context::RunContext, egress::Egress, keys},
    user::UserSetup,
};

struct Passed {
    value: String,
    owner: Owner,
}

/// Returns whether the agent will hold a real secret.
pub fn give_keys(
    run: &RunContext,
    adapter: &Adapter,
    user: &UserSetup,
    secrets: &Secrets,
    egress: &Egress,
    launch: &mut AgentLaunch,
) -> bool {
    let is_other_tenant = run.handle.session.tenant.as_str() != DEFAULT;
    let has_login = !user.logins.is_empty();
    let mut holds_secret =
        has_login || !user.secrets.is_empty() || has_other_secrets(run, adapter, launch);
    let mut keyring = Keyring::new(egress.proxy.port());
    let passed = passed_variables(run, adapter, secrets);
    for (name, Passed { value, owner }) in &passed {
        let is_lent = is_other_tenant && *owner == Owner::Operator;
        let given = if is_base_url(name) {
            value.clone()
        } else if !adapter.key_hosts.is_empty() {
            keyring.add_key(name, value, *owner, is_lent)
        } else if is_lent {
            // The adapter's own `env` may have put it there.
            launch.jail.env.remove(name);
            continue;
        } else {
            holds_secret = true;
            value.clone()
        };
        launch.jail.env.insert(name.clone(), given);
    }

    let is_guarded = !run.assignment.open_network;
    let needs_proxy = is_guarded || keyring.has_keys();
    if needs_proxy && !adapter.key_hosts.is_empty() {
        add_hosts(adapter, &passed, launch, &mut keyring);
    }
    let watches_login = has_login && !adapter.login_hosts.is_empty();
    if watches_login {
        for host in &adapter.login_hosts {
            keyring.add_login_host(host);
        }
    }
    reroute(launch, &mut keyring);
    // Also where it has been announced, since the adapter's `env` may name another.
    if needs_proxy || watches_login {
        egress.announce_in(run, &mut launch.jail);
    }
    egress.proxy.set_keyring(keyring);
    holds_secret
}

/// Each variable of `pass_env` that has a value.
fn passed_variables(
    run: &RunContext,
    adapter: &Adapter,
    secrets: &Secrets,
) -> BTreeMap<String, Passed> {
    // On their own machine, the tenant is the operator.
    let tenant = if run.is_local_user() {
        Owner::Operator
    } else {
        Owner::Tenant
    };
    let of_runner: BTreeMap<_, _> = keys::runner_keys(adapter).collect();
    let mut passed = BTreeMap::new();
    for name in &adapter.pass_env {
        let (value, owner) = match secrets.get(name) {
            Some(secret) => (Some(secret), tenant),
            None => (
                adapter.env.get(name).or(of_runner.get(name)),
                Owner::Operator,
            ),
        };
        // Compose passes a variable that is not set as an empty one.
        if let Some(value) = value.filter(|value| !value.is_empty()).cloned() {
            passed.insert(name.clone(), Passed { value, owner });
        }
    }
    passed
}

/// An agent may save the stand-in that it was given as its login, as Codex does, and would go on
/// using that when it has a new one.
pub fn remove_saved(adapter: &Adapter, dir: &ConfinedDir) {
    for file in &adapter.login {
        let path = Path::new(HOME).join(file);
        let content = dir.read(&path).unwrap_or_default();
        if String::from_utf8_lossy(&content).contains(STAND_IN_PREFIX) {
            dir.remove(&path);
        }
    }
}

fn has_other_secrets(run: &RunContext, adapter: &Adapter, launch: &AgentLaunch) -> bool {
    let holds_key = |text: &str| !login::keys_in_settings(text).is_empty();
    let mut files = launch.files.values();
    let mut variables = adapter.env.iter();
    let mut servers = run.settings().mcp_servers.iter();
    files.any(|content| holds_key(&String::from_utf8_lossy(content)))
        || variables.any(|(name, value)| {
            !adapter.pass_env.contains(name) && holds_key(&format!("{name}={value}"))
        })
        || servers.any(|server| secrets_named_in(server.text()).next().is_some())
}

fn add_hosts(
    adapter: &Adapter,
    passed: &BTreeMap<String, Passed>,
    launch: &AgentLaunch,
    keyring: &mut Keyring,
) {
    for host in &adapter.key_hosts {
        keyring.add_key_host(host);
    }
    for (name, value) in &launch.jail.env {
        if is_base_url(name) {
            let named_by = passed
                .get(name)
                .map_or(Owner::Operator, |passed| passed.owner);
            keyring.add_base_url(name, value, named_by);
        }
    }
    // As they were written: what is filled in, such as the directory's name, is not the operator's.
    for text in adapter.env.values().chain(&adapter.command) {
        keyring.add_settings(text);
    }
    for content in launch.files.values() {
        keyring.add_settings(&String::from_utf8_lossy(content));
    }
}

fn reroute(launch: &mut AgentLaunch, keyring: &mut Keyring) {
    for text in launch.jail.env.values_mut().chain(&mut launch.args) {
        *text = keyring.reroute(text);
    }
    for content in launch.files.values_mut() {
        if let Ok(text) = str::from_utf8(content) {
            *content = keyring.reroute(text).into_bytes();
        }
    }
}

fn is_base_url(variable: &str) -> bool {
    variable.ends_with("_BASE_URL")
}
