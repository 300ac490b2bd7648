//! What an agent offers: its models, its modes and its slash commands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Fields, Json, Refusal, Seq, Session, SessionConfigured, limit};

/// One of the two things that an agent lets its user choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selector {
    Model,
    Mode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentChoice {
    /// What `session:configure` takes.
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// An agent's models and modes, with those in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choices {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    pub models: Vec<AgentChoice>,
    pub modes: Vec<AgentChoice>,
}

/// A prompt that begins with `/NAME` runs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SlashCommand {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// As ACP has it: a `hint` of what follows the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Fields>,
}

/// What a session's state keeps of them. The lists can be long, and stay in the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OptionsState {
    pub model: Option<String>,
    pub mode: Option<String>,
    /// The model before any was configured. An agent may take it without listing it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_model: Option<String>,
    /// The `run.ready` or the agent's update that has the newest lists.
    pub choices_at: Option<Seq>,
    pub commands_at: Option<Seq>,
    /// Where each was last configured. A run tells its agent once for each time.
    pub model_chosen_at: Seq,
    pub mode_chosen_at: Seq,
}

/// An agent's update that changes what it offers.
#[derive(Clone, Copy)]
pub(crate) enum OptionsUpdate {
    Choices,
    Mode,
    Commands,
}

impl Selector {
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Mode => "mode",
        }
    }

    /// Among the `configOptions` of an answer or an update.
    pub fn config_option(self, answer: &Value) -> Option<&Value> {
        let mut options = answer["configOptions"].as_array()?.iter();
        options.find(|option| option["category"] == self.name() || option["id"] == self.name())
    }
}

impl Choices {
    /// From an agent's answer to `session/new`, or from its `config_option_update`.
    pub fn of_answer(answer: &Value) -> Self {
        let mut choices = Self::default();
        (choices.model, choices.models) = match Selector::Model.config_option(answer) {
            Some(option) => read_list(option, "currentValue", "options"),
            None => read_list(&answer["models"], "currentModelId", "availableModels"),
        };
        (choices.mode, choices.modes) = match Selector::Mode.config_option(answer) {
            Some(option) => read_list(option, "currentValue", "options"),
            None => read_list(&answer["modes"], "currentModeId", "availableModes"),
        };
        choices.cut_to_fit();
        choices
    }

    pub fn of_update(update: &Fields) -> Self {
        Self::of_answer(&Json::of(update).read().unwrap_or_default())
    }

    /// The mode that the agent says it is now in, if this update says.
    pub fn mode_in(update: &Fields) -> Option<String> {
        match OptionsUpdate::of(update)? {
            OptionsUpdate::Choices => Self::of_update(update).mode,
            OptionsUpdate::Mode => update.get("currentModeId"),
            OptionsUpdate::Commands => None,
        }
    }

    /// A session can keep what it has, and go back to its first model, whether or not they are
    /// listed.
    pub fn check_change(
        &self,
        change: &SessionConfigured,
        session: &Session,
    ) -> Result<(), Refusal> {
        let Session {
            settings, options, ..
        } = session;
        if let Some(model) = &change.model
            && ![&settings.model, &options.model, &options.first_model].contains(&&change.model)
        {
            self.check(Selector::Model, model)?;
        }
        if let Some(mode) = &change.mode
            && change.mode != settings.mode
        {
            self.check(Selector::Mode, mode)?;
        }
        Ok(())
    }

    /// An agent that lists none may take any.
    fn check(&self, selector: Selector, id: &str) -> Result<(), Refusal> {
        let offered = self.list(selector);
        if offered.is_empty() || offered.iter().any(|choice| choice.id == id) {
            return Ok(());
        }
        Err(Refusal::NotOffered {
            selector,
            why: format!(
                "the agent has no {} {id:?}{}",
                selector.name(),
                self.hint(selector)
            ),
        })
    }

    /// The end of a sentence that refuses a choice.
    pub fn hint(&self, selector: Selector) -> String {
        let ids: Vec<_> = self.list(selector).iter().map(|one| &*one.id).collect();
        if ids.is_empty() {
            return String::new();
        }
        let listed = ids.join(", ");
        match limit::first_chars(&listed, 3 * limit::PREVIEW_CHARS) {
            all if all == listed => format!("; it offers {all}"),
            start => format!("; it offers {start}... (`daybook options` lists all)"),
        }
    }

    pub(crate) fn cut_to_fit(&mut self) {
        for in_use in self.model.iter_mut().chain(&mut self.mode) {
            limit::truncate(in_use, limit::NAME_CHARS);
        }
        for list in [&mut self.models, &mut self.modes] {
            let mut bytes = 0;
            list.retain_mut(|choice| {
                limit::truncate(&mut choice.name, limit::NAME_CHARS);
                if let Some(description) = &mut choice.description {
                    limit::truncate(description, limit::NAME_CHARS);
                }
                bytes += Json::of(choice).text().len();
                bytes <= limit::CHOICES_BYTES
            });
        }
    }

    fn list(&self, selector: Selector) -> &[AgentChoice] {
        match selector {
            Selector::Model => &self.models,
            Selector::Mode => &self.modes,
        }
    }
}

impl SlashCommand {
    /// From an `available_commands_update`. One that cannot be read is left out.
    pub fn all_in(update: &Fields) -> Vec<Self> {
        let commands: Vec<Json> = update.get("availableCommands").unwrap_or_default();
        commands.iter().filter_map(Json::read).collect()
    }

    /// The agent's own commands, if this update lists them.
    pub fn listed_in(update: &Fields) -> Option<Vec<Self>> {
        let is_list = matches!(OptionsUpdate::of(update), Some(OptionsUpdate::Commands));
        is_list.then(|| Self::all_in(update))
    }

    /// Whether a prompt is one, and not text that begins with a path. Until the agent has listed
    /// its commands, any name may be one.
    pub fn begins(blocks: &[Fields], listed: Option<&[Self]>) -> bool {
        let text: Option<String> = blocks.first().and_then(|block| block.get("text"));
        let first_word = text
            .as_deref()
            .and_then(|text| text.split_whitespace().next());
        let name = first_word.and_then(|word| word.strip_prefix('/'));
        name.is_some_and(|name| match listed {
            Some(commands) => commands.iter().any(|command| command.name == name),
            None => !name.is_empty() && !name.contains('/'),
        })
    }
}

impl OptionsUpdate {
    pub(crate) fn of(update: &Fields) -> Option<Self> {
        let kind = match update.text_of("sessionUpdate")? {
            r#""config_option_update""# => Self::Choices,
            r#""current_mode_update""# => Self::Mode,
            r#""available_commands_update""# => Self::Commands,
            _ => return None,
        };
        (!update.contains("subagent")).then_some(kind)
    }
}

impl OptionsState {
    pub(crate) fn note_update(&mut self, update: &Fields, seq: Seq) {
        match OptionsUpdate::of(update) {
            Some(OptionsUpdate::Choices) => {
                let choices = Choices::of_update(update);
                if !choices.models.is_empty() || !choices.modes.is_empty() {
                    self.choices_at = Some(seq);
                }
                self.model = choices.model.or(self.model.take());
                self.mode = choices.mode.or(self.mode.take());
            }
            Some(OptionsUpdate::Mode) => {
                if let Some(mut mode) = update.get::<String>("currentModeId") {
                    limit::truncate(&mut mode, limit::NAME_CHARS);
                    self.mode = Some(mode);
                }
            }
            Some(OptionsUpdate::Commands) => self.commands_at = Some(seq),
            None => {}
        }
    }
}

/// For a session that has `deny` or `ask` rules. `asking_modes` are its adapter's.
pub fn check_mode_asks(mode: &str, asking_modes: &[String]) -> Result<(), Refusal> {
    if asking_modes.iter().any(|asking| asking == mode) {
        return Ok(());
    }
    let remedy = if asking_modes.is_empty() {
        "its adapter has no `asking_modes`".into()
    } else {
        format!("choose {}", asking_modes.join(" or "))
    };
    Err(Refusal::NotOffered {
        selector: Selector::Mode,
        why: format!(
            "the session has deny or ask rules, and in the mode {mode:?} its agent may skip \
             asking; {remedy}"
        ),
    })
}

/// Returns the id in use, and the list.
fn read_list(holder: &Value, current: &str, list: &str) -> (Option<String>, Vec<AgentChoice>) {
    let mut choices = Vec::new();
    for entry in holder[list].as_array().into_iter().flatten() {
        match entry["options"].as_array() {
            Some(group) => choices.extend(group.iter().filter_map(read_choice)),
            None => choices.extend(read_choice(entry)),
        }
    }
    (holder[current].as_str().map(String::from), choices)
}

fn read_choice(entry: &Value) -> Option<AgentChoice> {
    let id = ["value", "modelId", "id"]
        .iter()
        .find_map(|name| entry[name].as_str())?;
    Some(AgentChoice {
        id: id.into(),
        name: entry["name"].as_str().unwrap_or(id).into(),
        description: entry["description"].as_str().map(String::from),
    })
}
