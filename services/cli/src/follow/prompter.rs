//! Puts an approval or a question to the person at the terminal, and reads the answer.

use std::{io::IsTerminal, sync::Arc};

use daybook_api::{InteractionResponse, RememberArg};
use daybook_domain::{
    Decision, FieldKind, Fields, FormField, InteractionKind, InteractionOpened, Json, form_fields,
};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::{Map, Number, Value};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines, Stdin},
    sync::Mutex,
};

use crate::terminal::{self, visible};

/// Its clones share one reader, so a question that is withdrawn leaves no read of stdin behind.
#[derive(Clone)]
pub struct Prompter {
    lines: Arc<Mutex<Lines<BufReader<Stdin>>>>,
}

impl Prompter {
    /// `None` without a terminal.
    pub fn new() -> Option<Self> {
        if !std::io::stdin().is_terminal() {
            return None;
        }
        let lines = BufReader::new(tokio::io::stdin()).lines();
        Some(Self {
            lines: Arc::new(Mutex::new(lines)),
        })
    }

    /// `None` at the end of input.
    pub async fn ask(self, open: InteractionOpened) -> Option<InteractionResponse> {
        // What was typed before the question appeared does not answer it.
        tcflush(std::io::stdin(), QueueSelector::IFlush).ok();
        match open.kind {
            InteractionKind::Approval => self.ask_approval(open).await,
            InteractionKind::Question => self.ask_question(open).await,
        }
    }

    async fn ask_approval(&self, open: InteractionOpened) -> Option<InteractionResponse> {
        for (number, option) in (1..).zip(&open.options) {
            let name = visible(&option.name);
            terminal::note(&format!("  {number}. {name} ({})", option.kind));
        }
        if let Some(rule) = &open.rule {
            terminal::note(&visible(&format!("  Asked because of the rule {rule}")));
        }
        let can_remember = !open.remember.is_empty();
        let mut prompt = "Allow? [y, n, n REASON or a number]";
        if can_remember {
            let rules = Vec::from_iter(open.remember.iter().map(ToString::to_string)).join(", ");
            terminal::note(&visible(&format!("  r. Allow, and remember {rules}")));
            prompt = "Allow? [y, r, n, n REASON or a number]";
        }
        loop {
            let typed = self.read_line(prompt).await?;
            if let Some(option) = numbered(&open.options, &typed) {
                return Some(InteractionResponse::choose(
                    open.id,
                    option.option_id.clone(),
                ));
            }
            let (word, reason) = match typed.split_once(' ') {
                Some((word, reason)) => (word.trim_end_matches(','), Some(reason.trim())),
                None => (typed.as_str(), None),
            };
            let mut response = InteractionResponse::decide(open.id.clone(), Decision::Approved);
            match (word.to_lowercase().as_str(), reason) {
                ("y" | "yes", None) => {}
                ("r", None) if can_remember => response.remember = Some(RememberArg::Whether(true)),
                ("n" | "no", _) => {
                    response.decision = Some(Decision::Rejected);
                    response.reason = reason.map(String::from);
                }
                _ => continue,
            }
            return Some(response);
        }
    }

    /// One line for each field of the form. With all of them left empty, the question is declined.
    /// Otherwise the required ones that were left empty are asked again.
    async fn ask_question(&self, open: InteractionOpened) -> Option<InteractionResponse> {
        let fields = form_fields(&open.schema.unwrap_or_default());
        let mut answer = Fields::default();
        for field in &fields {
            self.ask_field(field, "empty to skip", &mut answer).await?;
        }
        if answer.is_empty() {
            return Some(InteractionResponse::decide(open.id, Decision::Rejected));
        }
        for field in &fields {
            while field.required && !answer.contains(&field.name) {
                self.ask_field(field, "required", &mut answer).await?;
            }
        }
        Some(InteractionResponse::answer(open.id, answer))
    }

    async fn ask_field(&self, field: &FormField, advice: &str, answer: &mut Fields) -> Option<()> {
        if !field.hint.is_empty() {
            terminal::note(&visible(&field.hint));
        }
        for (number, choice) in (1..).zip(&field.choices) {
            let mut line = format!("  {number}. {}", choice.label);
            if !choice.hint.is_empty() {
                line += &format!(" ({})", choice.hint);
            }
            terminal::note(&visible(&line));
        }
        let typed = self
            .read_line(&format!("{} [{advice}]", visible(&field.label)))
            .await?;
        if !typed.is_empty() {
            answer.insert(&field.name, &value_of(field, &typed));
        }
        Some(())
    }

    async fn read_line(&self, prompt: &str) -> Option<String> {
        eprint!("{prompt} ");
        match self.lines.lock().await.next_line().await {
            Ok(Some(line)) => Some(line.trim().into()),
            Ok(None) | Err(_) => None,
        }
    }
}

/// What was typed, as the type that the field asks for. An array's items have commas between them.
fn value_of(field: &FormField, typed: &str) -> Json {
    if field.kind != FieldKind::Array {
        return single_value(field, typed);
    }
    let items: Vec<_> = typed
        .split(',')
        .map(|item| single_value(field, item.trim()))
        .collect();
    Json::of(&items)
}

/// A choice is picked by its number or by its value. What fits nothing stays a string.
fn single_value(field: &FormField, typed: &str) -> Json {
    if let Some(choice) = numbered(&field.choices, typed) {
        return choice.value.clone();
    }
    if let Some(choice) = field
        .choices
        .iter()
        .find(|choice| choice.value.text() == typed)
    {
        return choice.value.clone();
    }
    let value = match field.kind {
        FieldKind::Boolean => {
            let is_yes = matches!(typed.to_lowercase().as_str(), "y" | "yes" | "true");
            Some(Value::Bool(is_yes))
        }
        FieldKind::Number | FieldKind::Integer => typed.parse::<Number>().ok().map(Value::Number),
        FieldKind::Object => typed.parse::<Map<String, Value>>().ok().map(Value::Object),
        FieldKind::String | FieldKind::Array => None,
    };
    Json::of(&value.unwrap_or_else(|| typed.into()))
}

/// The item with this number, in a list that is shown from 1.
fn numbered<'a, T>(items: &'a [T], typed: &str) -> Option<&'a T> {
    let number: usize = typed.parse().ok()?;
    items.get(number.checked_sub(1)?)
}

#[cfg(test)]
mod tests {
    use daybook_domain::{Fields, form_fields};
    use serde_json::json;

    use super::value_of;

    #[test]
    fn an_answer_has_the_type_of_its_field() {
        let cases = [
            (json!({"type": "string"}), "7", r#""7""#),
            (json!({"type": "integer"}), "7", "7"),
            (json!({"type": "number"}), "many", r#""many""#),
            (json!({"type": "boolean"}), "Yes", "true"),
            (json!({"type": "object"}), r#"{"a": 1}"#, r#"{"a":1}"#),
            (json!({"type": "array"}), "a, b", r#"["a","b"]"#),
            (json!({"enum": ["red", "blue"]}), "2", r#""blue""#),
            (json!({"enum": ["red", "blue"]}), "red", r#""red""#),
            (
                json!({"type": "array", "items": {"enum": [10, 20]}}),
                "2, 10",
                "[20,10]",
            ),
        ];
        for (property, typed, expected) in cases {
            let schema = Fields::default().with("properties", &json!({"field": property}));
            assert_eq!(value_of(&form_fields(&schema)[0], typed).text(), expected);
        }
    }
}
