//! Lends the user's login to AWS or Google Cloud, if they have their agent call models there.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use daybook_config::{Adapter, Cloud};
use serde_json::Value;

use super::{UserSetup, settings, variables};
use crate::login;

const AWS_VARIABLES: [&str; 8] = [
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
];
const GOOGLE_VARIABLES: [&str; 5] = [
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
    "GOOGLE_CLOUD_QUOTA_PROJECT",
    "GCLOUD_PROJECT",
    "VERTEX_LOCATION",
];
const AWS_SIGN_INS: &str = ".aws/sso/cache";
const GOOGLE_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

/// The variables of the runner, and over them those that the agent's settings set.
struct Choices<'a> {
    settings: Vec<(&'a str, &'a str)>,
    home: &'a Path,
}

pub fn lend(setup: &mut UserSetup, adapter: &Adapter, parsed: &Value, home: &Path) {
    let choices = Choices {
        settings: settings::strings(parsed),
        home,
    };
    for (cloud, switches) in &adapter.user_clouds {
        if !switches.iter().any(|switch| choices.is_on(switch)) {
            continue;
        }
        let names = match cloud {
            Cloud::Aws => &AWS_VARIABLES[..],
            Cloud::Google => &GOOGLE_VARIABLES[..],
        };
        setup
            .env
            .extend(variables().filter(|(name, _)| names.contains(&name.as_str())));
        match cloud {
            Cloud::Aws => lend_aws_profile(setup, &choices),
            Cloud::Google => lend_google_login(setup, &choices),
        }
    }
}

impl Choices<'_> {
    fn get(&self, variable: &str) -> Option<String> {
        match self.settings.iter().find(|(name, _)| *name == variable) {
            Some((_, value)) => Some((*value).into()),
            None => variables()
                .find(|(name, _)| name == variable)
                .map(|(_, value)| value),
        }
    }

    /// `switch` is a variable, or the name of a provider.
    fn is_on(&self, switch: &str) -> bool {
        match self.get(switch) {
            Some(value) => ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()),
            None => self
                .settings
                .iter()
                .any(|(_, value)| value.starts_with(switch)),
        }
    }

    fn file(&self, variable: &str, default: &str) -> PathBuf {
        self.get(variable)
            .map_or(self.home.join(default), PathBuf::from)
    }
}

/// Only the profile in use, and those that it draws on. The others may open far more than models.
fn lend_aws_profile(setup: &mut UserSetup, choices: &Choices) {
    let has_key = ["AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK"]
        .iter()
        .any(|name| choices.get(name).is_some());
    let profile = match choices
        .get("AWS_PROFILE")
        .or_else(|| choices.get("profile"))
    {
        Some(profile) => profile,
        None if has_key => return,
        None => "default".into(),
    };
    let files = [
        (".aws/config", "AWS_CONFIG_FILE"),
        (".aws/credentials", "AWS_SHARED_CREDENTIALS_FILE"),
    ];
    let files = files.map(|(name, variable)| {
        (
            name,
            fs::read_to_string(choices.file(variable, name)).unwrap_or_default(),
        )
    });
    let mut wanted = BTreeSet::new();
    let mut waiting = vec![profile];
    while let Some(section) = waiting.pop() {
        if !wanted.insert(section.clone()) {
            continue;
        }
        for (_, text) in &files {
            for line in lines_of(text, |name| name == section) {
                match line
                    .split_once('=')
                    .map(|(key, value)| (key.trim(), value.trim()))
                {
                    Some(("source_profile", source)) => waiting.push(source.into()),
                    Some(("sso_session", session)) => {
                        waiting.push(format!("sso-session {session}"));
                    }
                    Some(("sso_start_url", _)) => lend_aws_sign_ins(setup, choices.home),
                    Some(_) | None => {}
                }
            }
        }
    }
    for (name, text) in &files {
        let lines = lines_of(text, |name| wanted.contains(name));
        if !lines.is_empty() {
            setup
                .settings
                .insert((*name).into(), (lines.join("\n") + "\n").into_bytes());
        }
    }
}

fn lend_aws_sign_ins(setup: &mut UserSetup, home: &Path) {
    for file in home
        .join(AWS_SIGN_INS)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        if let Ok(content) = fs::read(file.path()) {
            let name = format!("{AWS_SIGN_INS}/{}", file.file_name().to_string_lossy());
            setup.settings.insert(name, content);
        }
    }
}

/// The lines of the wanted sections of one of AWS's files, with their headings.
fn lines_of(text: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut is_inside = false;
    for line in text.trim_start_matches('\u{feff}').lines() {
        if let Some(heading) = line.trim().strip_prefix('[') {
            let name = heading.split(']').next().unwrap_or(heading).trim();
            is_inside = is_wanted(name.strip_prefix("profile ").unwrap_or(name).trim());
        }
        if is_inside {
            lines.push(line);
        }
    }
    lines
}

fn lend_google_login(setup: &mut UserSetup, choices: &Choices) {
    let named = choices
        .get("GOOGLE_APPLICATION_CREDENTIALS")
        .map(PathBuf::from);
    let of_gcloud = choices
        .file("CLOUDSDK_CONFIG", ".config/gcloud")
        .join("application_default_credentials.json");
    let Ok(content) = fs::read(named.as_ref().unwrap_or(&of_gcloud)) else {
        return;
    };
    // The agent's settings may name it by its own path.
    setup.paths.extend(named);
    // A private key has many lines, and may be shown with its line breaks escaped.
    for token in login::tokens_in(&content) {
        let lines = token
            .lines()
            .filter(|line| line.len() >= 16 && !line.starts_with("-----"));
        setup.secrets.extend(lines.map(String::from));
    }
    setup.settings.insert(GOOGLE_LOGIN.into(), content);
}
