//! The recorded cases, which the console's tests also run, and the bounds of a transcript.

use serde::Deserialize;
use serde_json::json;

use crate::{
    Conversation, Delta, Event, Fields, Json, Outcome, Seq, Step, Transcript, TurnId, TurnQueued,
    limit, text_of,
};

#[derive(Deserialize)]
struct Case {
    name: String,
    events: Vec<CaseEvent>,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct CaseEvent {
    sequence: Seq,
    r#type: String,
    data: Json,
}

/// What a reader sees in the end.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Entry {
    Prompt {
        turn: TurnId,
        text: Option<String>,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Tool {
        id: String,
        title: Option<String>,
        status: Option<String>,
    },
    Ended {
        turn: TurnId,
        outcome: Outcome,
    },
}

#[test]
fn each_case_gives_its_entries() {
    for case in cases() {
        let mut conversation = Conversation::default();
        let mut entries = Vec::new();
        for recorded in &case.events {
            show(
                conversation.add(recorded.sequence, recorded.event()),
                &mut entries,
            );
        }
        assert_eq!(entries, case.entries, "{}", case.name);
    }
}

#[test]
fn a_transcript_has_the_same_tool_calls() {
    for case in cases() {
        let mut expected = Vec::new();
        for entry in &case.entries {
            if let Entry::Tool { title, status, .. } = entry {
                expected.push((title.clone(), status.clone()));
            }
        }
        let messages = transcript_of(&case.events).into_messages();
        let calls = messages.iter().flat_map(|message| &message.tool_calls);
        let found: Vec<_> = calls
            .map(|call| (call.get("title"), call.get("status")))
            .collect();
        assert_eq!(found, expected, "{}", case.name);
    }
}

#[test]
fn a_turn_is_read_from_its_text_and_its_ending_alone() {
    let ended = |turn: u64, outcome: &str| {
        let data = json!({"turn_id": turn, "outcome": outcome, "usage": {}, "finalText": ""});
        Event::decode("turn.ended", &data.to_string())
            .unwrap()
            .unwrap()
    };
    let events = [
        text(Some(0), "One, "),
        ended(1, "cancelled"),
        text(None, "of no turn, "),
        text(Some(0), "two."),
        ended(0, "done"),
    ];
    let mut transcript = Transcript::default();
    for (seq, event) in (1..).zip(events) {
        transcript.add(Seq(seq), event);
    }

    let turn = transcript.into_turn(TurnId(0));
    assert_eq!(turn.text, "One, two.");
    assert!(!turn.truncated);
    assert_eq!(turn.ended.unwrap().outcome, Outcome::Done);
}

#[test]
fn a_huge_text_keeps_its_end() {
    let mut transcript = Transcript::default();
    transcript.add(
        Seq(1),
        text(Some(0), &"x".repeat(2 * limit::READ_TURN_BYTES)),
    );
    transcript.add(Seq(2), text(Some(0), "the end"));

    let turn = transcript.into_turn(TurnId(0));
    assert_eq!(turn.text.len(), 16 * 1024 * 1024);
    assert!(turn.text.ends_with("the end"));
    assert!(turn.truncated);
}

#[test]
fn tool_calls_past_the_bound_are_left_out() {
    let huge = Fields::default().with("rawOutput", &"x".repeat(limit::READ_TURN_BYTES));
    let mut transcript = Transcript::default();
    transcript.add(Seq(1), Event::ToolCalled(huge));
    transcript.add(Seq(2), Event::ToolCalled(Fields::default()));

    let messages = transcript.into_messages();
    assert_eq!(messages[0].tool_calls.len(), 1);
    assert!(messages[0].truncated);
}

fn cases() -> Vec<Case> {
    serde_json::from_str(include_str!("../../cases/conversation.json")).unwrap()
}

impl CaseEvent {
    fn event(&self) -> Event {
        Event::decode(&self.r#type, self.data.text())
            .unwrap()
            .unwrap()
    }
}

fn transcript_of(events: &[CaseEvent]) -> Transcript {
    let mut transcript = Transcript::default();
    for recorded in events {
        transcript.add(recorded.sequence, recorded.event());
    }
    transcript
}

fn text(turn: Option<u64>, text: &str) -> Event {
    Event::Text(Delta::new(turn.map(TurnId), text.into()))
}

/// The simplest surface that there could be.
fn show(step: Step, entries: &mut Vec<Entry>) {
    let prompt_entry = |turn, prompt: Option<TurnQueued>| Entry::Prompt {
        turn,
        text: prompt.map(|prompt| text_of(&prompt.input)),
    };
    match step {
        Step::Started { turn_id, prompt } => entries.push(prompt_entry(turn_id, prompt)),
        Step::Text(delta) => match entries.last_mut() {
            Some(Entry::Text { text }) => text.push_str(&delta.text),
            _ => entries.push(Entry::Text { text: delta.text }),
        },
        Step::Reasoning(delta) => entries.push(Entry::Reasoning { text: delta.text }),
        Step::ToolCall(call) => {
            let call_id = call.id.to_string();
            if call.is_new {
                entries.push(Entry::Tool {
                    id: call_id.clone(),
                    title: None,
                    status: None,
                });
            }
            let is_this_call =
                |entry: &&mut Entry| matches!(entry, Entry::Tool { id, .. } if *id == call_id);
            let Some(Entry::Tool { title, status, .. }) = entries.iter_mut().rfind(is_this_call)
            else {
                panic!("{call_id} never began");
            };
            *title = call.title;
            if let Some(given) = call.fields.get("status") {
                *status = Some(given);
            }
        }
        Step::Ended { ended, unstarted } => {
            if unstarted.is_some() {
                if ended.outcome == Outcome::Cancelled {
                    return;
                }
                entries.push(prompt_entry(ended.turn_id, unstarted));
            }
            entries.push(Entry::Ended {
                turn: ended.turn_id,
                outcome: ended.outcome,
            });
        }
        Step::Steered(words) => entries.push(prompt_entry(words.turn_id, Some(words))),
        Step::Queued(_) | Step::Media { .. } | Step::Other(_) => {}
    }
}
