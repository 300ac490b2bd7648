//! Finds all that a run must keep secret. A run that starts no agent needs it too: an earlier one
//! may have left a key in a file.

use std::path::Path;

use anyhow::{Context, Result};
use daybook_bus::Secrets;
use daybook_config::Adapter;
use daybook_domain::{CloneSettings, secrets_named_in, to_json};
use daybook_sandbox::{Env, inherited};

use super::context::RunContext;
use crate::{login, mask::Masker, user::UserSetup};

/// Has them all masked, and returns those that are the tenant's secrets.
pub async fn load_and_mask(run: &RunContext) -> Result<Secrets> {
    let Some(adapter) = run.adapter() else {
        return Ok(Secrets::new());
    };
    let mcp_servers = to_json(&run.settings().mcp_servers);
    let mut names = adapter.pass_env.clone();
    names.extend(secrets_named_in(&mcp_servers).map(String::from));
    let secrets = run.store.secrets(names).await?;

    let mut keys = Vec::new();
    for (name, value) in secrets.clone().into_iter().chain(runner_keys(adapter)) {
        if !is_placeholder(&name, &value) {
            keys.push(value);
        }
    }
    keys.extend(adapter.files.values().flat_map(keys_in_settings_file));
    run.masker.add(keys);
    mask_user_setup(run.user_setup(), &run.masker);
    Ok(secrets)
}

/// A workspace's `env`, with its secrets filled in.
pub struct SetupEnv {
    pub variables: Env,
    pub secrets: Vec<String>,
}

/// Has its secrets masked too.
pub async fn setup_env(run: &RunContext, clone: &CloneSettings) -> Result<SetupEnv> {
    let names = clone.setup_secrets().map(String::from).collect();
    let secrets = run.store.secrets(names).await?;
    run.masker.add(secrets.values().cloned());
    let mut env = Env::new();
    for (name, template) in &clone.env {
        let value = fill_in_secrets(template, &secrets, |secret| secret.trim().into());
        env.insert(name.clone(), value.context("the workspace's env")?);
    }
    Ok(SetupEnv {
        variables: env,
        secrets: secrets.into_values().collect(),
    })
}

/// Replaces each `{secret:NAME}` with what `spell` makes of that secret.
pub fn fill_in_secrets(
    template: &str,
    secrets: &Secrets,
    spell: impl Fn(&str) -> String,
) -> Result<String> {
    let mut filled = template.to_owned();
    for name in secrets_named_in(template) {
        let secret = secrets
            .get(name)
            .with_context(|| format!("it needs the secret {name}, which does not exist"))?;
        filled = filled.replace(&format!("{{secret:{name}}}"), &spell(secret));
    }
    Ok(filled)
}

/// The variables of `pass_env` that come from the runner's own environment, unless the tenant has a
/// secret of that name.
pub fn runner_keys(adapter: &Adapter) -> impl Iterator<Item = (String, String)> {
    inherited(&adapter.pass_env).filter(|(name, _)| !adapter.env.contains_key(name))
}

/// A local model's server takes any key, so people set a word such as `ollama`. No provider issues
/// one like it, and masking it would garble the code that has that word.
fn is_placeholder(name: &str, value: &str) -> bool {
    let is_model_key = name.ends_with("_API_KEY") || name.ends_with("_AUTH_TOKEN");
    is_model_key && value.len() < 12 && value.chars().all(|c| c.is_ascii_alphabetic())
}

fn mask_user_setup(user: UserSetup, masker: &Masker) {
    masker.add(user.secrets);
    for file in user.logins.values() {
        if let Ok(content) = std::fs::read(file) {
            masker.add_login_tokens(login::tokens_in(&content));
        }
    }
}

fn keys_in_settings_file(path: impl AsRef<Path>) -> Vec<String> {
    match std::fs::read(path) {
        Ok(content) => login::keys_in_settings(&String::from_utf8_lossy(&content)),
        Err(_) => Vec::new(),
    }
}
