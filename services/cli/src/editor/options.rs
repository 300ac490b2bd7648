//! Offers the editor a session's models, modes, permissions and slash commands.

use anyhow::{Context, Result, bail};
use daybook_api::{
    NoArg, SessionChange, SessionOptions,
    action::{ReadOptions, ReadSession},
};
use daybook_client::Client;
use daybook_domain::{AgentChoice, Fields, Json, Permissions, SessionId, name_of};
use serde_json::{Value, json};

const POLICIES: [(Permissions, &str); 5] = [
    (Permissions::Ask, "Ask"),
    (Permissions::AllowReads, "Allow reads"),
    (Permissions::AllowEdits, "Allow edits"),
    (Permissions::AllowAll, "Allow all"),
    (Permissions::Reject, "Reject"),
];

pub struct Offered {
    options: SessionOptions,
    permissions: Permissions,
}

impl Offered {
    pub async fn read(client: &Client, id: &SessionId) -> Result<Self> {
        let options = client.call_on::<ReadOptions>(id, &NoArg {}).await?;
        let session = client.call_on::<ReadSession>(id, &NoArg {}).await?;
        Ok(Self {
            options,
            permissions: session.permissions,
        })
    }

    /// The fields of a reply that opens or configures a session. `modes` is for older editors.
    pub fn reply(&self) -> Fields {
        let mut reply = Fields::default().with("configOptions", &self.config_options());
        let SessionOptions { mode, modes, .. } = &self.options;
        if let Some(mode) = mode.as_ref().filter(|_| !modes.is_empty()) {
            reply.insert(
                "modes",
                &json!({"currentModeId": mode, "availableModes": modes}),
            );
        }
        reply
    }

    /// What tells the editor of a change since `before`.
    pub fn updates(&self, before: Option<&Self>) -> Vec<Json> {
        let mut updates = Vec::new();
        let SessionOptions { mode, commands, .. } = &self.options;
        if before.is_none_or(|before| before.config_options() != self.config_options()) {
            let options = self.config_options();
            updates
                .push(json!({"sessionUpdate": "config_option_update", "configOptions": options}));
        }
        if mode.is_some() && before.is_some_and(|before| before.options.mode != *mode) {
            updates.push(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
        }
        let mut updates: Vec<_> = updates.iter().map(Json::of).collect();
        if before.is_none_or(|before| before.options.commands != *commands) {
            updates.extend(self.commands_update());
        }
        updates
    }

    pub fn commands_update(&self) -> Option<Json> {
        let commands = &self.options.commands;
        let update = Fields::default()
            .with("sessionUpdate", &"available_commands_update")
            .with("availableCommands", commands);
        (!commands.is_empty()).then(|| Json::of(&update))
    }

    fn config_options(&self) -> Vec<Value> {
        let options = &self.options;
        let policies = POLICIES.map(|(policy, name)| AgentChoice {
            id: name_of(&policy),
            name: name.into(),
            description: None,
        });
        let policy = Some(name_of(&self.permissions));
        let mut all = Vec::new();
        for (id, name, category, in_use, choices) in [
            (
                "model",
                "Model",
                "model",
                &options.model,
                &options.models[..],
            ),
            ("mode", "Mode", "mode", &options.mode, &options.modes),
            (
                "permissions",
                "Permissions",
                "_permissions",
                &policy,
                &policies,
            ),
        ] {
            let Some(in_use) = in_use.as_ref().filter(|_| !choices.is_empty()) else {
                continue;
            };
            all.push(json!({
                "id": id,
                "name": name,
                "category": category,
                "type": "select",
                "currentValue": in_use,
                "options": select_options(choices, in_use),
            }));
        }
        all
    }
}

/// For `session/set_config_option`, `session/set_mode` or `session/set_model`.
pub fn read_change(params: &Fields) -> Result<SessionChange> {
    let mut change = SessionChange {
        mode: params.get("modeId"),
        model: params.get("modelId"),
        ..SessionChange::default()
    };
    let not_offered = "that value is not one of the option's";
    match params.get::<String>("configId").as_deref() {
        Some("model") => change.model = Some(params.get("value").context(not_offered)?),
        Some("mode") => change.mode = Some(params.get("value").context(not_offered)?),
        Some("permissions") => change.permissions = Some(params.get("value").context(not_offered)?),
        Some(other) => bail!("there is no option {other:?}"),
        None => {}
    }
    Ok(change)
}

/// ACP wants the value in use among them, and an agent takes models that it does not list.
fn select_options(choices: &[AgentChoice], in_use: &str) -> Vec<Value> {
    let mut options: Vec<_> = choices
        .iter()
        .map(|one| json!({"value": one.id, "name": one.name, "description": one.description}))
        .collect();
    if choices.iter().all(|choice| choice.id != in_use) {
        options.push(json!({"value": in_use, "name": in_use}));
    }
    options
}
