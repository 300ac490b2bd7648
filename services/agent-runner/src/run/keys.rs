//! Finds all that a run must keep secret. A run that starts no agent needs it too: an earlier one may have left a
//! key in a file.

use std::path::PathBuf;

use anyhow::Result;
use daybook_bus::Secrets;
use daybook_domain::{secrets_named_in, to_json};
use daybook_sandbox::inherited;

use super::place::Place;
use crate::login;

/// Has them all masked, and returns those that are the tenant's secrets.
pub async fn learn(place: &Place) -> Result<Secrets> {
    let settings = &place.assignment.settings;
    let Some(adapter) = place.supplier.runner.config.adapters.get(&settings.adapter) else {
        return Ok(Secrets::new());
    };
    let servers = to_json(&settings.mcp_servers);
    let names = adapter
        .pass_env
        .iter()
        .cloned()
        .chain(secrets_named_in(&servers).map(String::from));
    let secrets = place.supplier.secrets(names.collect()).await?;
    let the_runners =
        inherited(&adapter.pass_env).filter(|(name, _)| !adapter.env.contains_key(name));
    let mut keys: Vec<_> = secrets
        .values()
        .cloned()
        .chain(the_runners.map(|(_, value)| value))
        .collect();

    let home = place.user_home();
    let of_user = |files: &[String]| {
        Vec::from_iter(
            files
                .iter()
                .filter_map(|file| Some(home.as_ref()?.join(file))),
        )
    };
    let read = |files: Vec<PathBuf>| {
        files
            .into_iter()
            .filter_map(|file| std::fs::read(file).ok())
    };
    for content in
        read(of_user(&adapter.user_files)).chain(read(adapter.files.values().cloned().collect()))
    {
        keys.extend(login::keys_in_settings(&String::from_utf8_lossy(&content)));
    }
    let tokens: Vec<_> = read(of_user(&adapter.login))
        .flat_map(|content| login::tokens_in(&content))
        .collect();
    place.logins.add(tokens.clone());
    place.masker().add(keys.into_iter().chain(tokens));
    Ok(secrets)
}
