use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Passage, Passages, Query, terms};
use crate::{Millis, Seq, Stored, TurnId};

fn finds(query: &str, texts: &[&str]) -> bool {
    let known: Vec<_> = texts.iter().flat_map(|text| terms(text)).collect();
    let query = Query::parse(query).unwrap();
    let is_known = |wanted: &String| known.iter().any(|term| term.folded == *wanted);
    query.terms().iter().all(is_known)
}

/// As the store would hold them, after reading `at_once` events at a time.
fn passages_of(events: &[(&'static str, Value)], at_once: usize) -> Vec<Passage> {
    let mut stored = BTreeMap::<u64, Passage>::new();
    let mut seq = Seq(0);
    for page in events.chunks(at_once) {
        let last = stored.values().last().filter(|last| last.number > 0);
        let mut passages = Passages::after("the-id", last.cloned());
        for (kind, data) in page {
            seq = seq.next();
            let event = Stored {
                seq,
                time: Millis(0),
                kind: (*kind).into(),
                data: data.to_string(),
            };
            passages.add(&event, None);
        }
        for passage in passages.into_changed() {
            stored.insert(passage.number, passage);
        }
    }
    stored.into_values().collect()
}

fn texts(passages: &[Passage]) -> Vec<&str> {
    passages.iter().map(|passage| &*passage.text).collect()
}

fn delta(text: &str) -> (&'static str, Value) {
    ("text.delta", json!({"turn_id": 0, "text": text}))
}

#[test]
fn case_accents_and_spelling_in_unicode_do_not_matter() {
    for (query, text) in [
        ("ОЧЕРЕДЬ", "почини очередь."),
        ("елка", "Ёлка"),
        ("ΟΔΟΣ", "η οδός"),
        ("cafe", "Café"),
        ("café", "cafe\u{301}"),
        ("STRASSE", "Straße"),
        ("istanbul", "İstanbul"),
        ("lodz", "Łódź"),
        ("file", "ﬁle"),
        ("api", "ＡＰＩ"),
        ("محمد", "مُحَمَّد"),
        ("हिन्दी", "यह हिन्दी है"),
        ("データ", "ﾃﾞｰﾀを読む"),
        ("한글", "\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}을"),
        ("数据库", "请修复数据库连接"),
        ("库", "请修复数据库连接"),
        ("redis", "用Redis缓存"),
        ("ภาษา", "เรียนภาษาไทย"),
        ("retry_queue.rs", "see src/retry_queue.rs:12"),
        ("queue", "src/retry_queue.rs"),
    ] {
        assert!(finds(query, &[text]), "{query} in {text}");
    }
}

#[test]
fn what_is_written_together_must_be_found_together() {
    for (query, text) in [
        ("retry_queue.rs", "retry the queue in main.rs"),
        ("数据库", "库存数据"),
        ("データ", "テータ"),
        ("cat", "category"),
        ("red blue", "red"),
    ] {
        assert!(!finds(query, &[text]), "{query} in {text}");
    }
    assert_eq!(Query::parse(" *&! "), None);
}

#[test]
fn a_snippet_shows_where_the_words_are_together() {
    let filler = "word ".repeat(60);
    let passage = format!("red {filler}a RED\n\tand blue flag {filler}");

    let snippet = Query::parse("blue red").unwrap().snippet(&passage);

    assert!(snippet.starts_with("…word "), "{snippet}");
    assert!(snippet.contains(" a RED and blue flag "), "{snippet}");
    assert!(snippet.ends_with('…') && snippet.len() < 170, "{snippet}");
}

#[test]
fn passages_are_the_same_however_the_events_are_paged() {
    let call = json!({"turn_id": 0, "title": "make", "rawInput": {"command": "make"},
        "locations": [{"path": "a.rs"}], "rawOutput": "noise"});
    let prompt = |id, text| json!({"turn_id": id, "input": [{"type": "text", "text": text}]});
    let events = [
        ("session.created", json!({"title": "Old"})),
        ("turn.queued", prompt(0, "do\0it")),
        delta("hip"),
        delta("po"),
        ("tool.called", call.clone()),
        ("tool.updated", call),
        ("session.updated", json!({"title": "New"})),
        ("session.updated", json!({"archived": false})),
        ("turn.queued", prompt(1, "more")),
    ];

    let passages = passages_of(&events, events.len());

    assert_eq!(
        texts(&passages),
        ["New\nthe-id", "\ndo it\nhippo\nmake\n\na.rs\n", "\nmore\n"]
    );
    assert_eq!(passages[2].turn_id, Some(TurnId(1)));
    for at_once in 1..events.len() {
        assert_eq!(passages_of(&events, at_once), passages, "{at_once}");
    }
}

#[test]
fn no_word_is_lost_where_a_passage_ends() {
    for filler in ["x ", "文"] {
        for before in 4_080..4_100 {
            let text = filler.repeat(before / filler.len()) + "needle针线" + &filler.repeat(9);
            let passages = passages_of(&[delta(&text)], 1);
            assert_eq!(passages.len(), 2);
            assert!(finds("needle针线", &texts(&passages)), "{before}");
        }
    }
}

#[test]
fn of_a_flood_the_start_and_the_closing_message_are_kept() {
    let mut events = vec![delta("first ")];
    events.extend(vec![delta(&"flood ".repeat(5_000)); 100]);
    events.push(("turn.ended", json!({"turn_id": 0, "finalText": "last"})));

    let passages = passages_of(&events, 7);

    assert!(passages.len() < 270, "{}", passages.len());
    assert!(passages[0].text.starts_with("first "));
    assert!(passages.last().unwrap().text.ends_with("\nlast\n"));
}

#[test]
fn what_is_past_the_indexed_part_of_a_turn_a_prompt_or_a_command_is_not_found() {
    let ending_at = |chars: usize| " ".repeat(chars - "needle".len()) + "needle";
    let is_kept = |events: &[(&'static str, Value)]| {
        let passages = passages_of(events, events.len());
        texts(&passages).iter().any(|text| text.contains("needle"))
    };
    let command = |chars| ("shell.ran", json!({"command": ending_at(chars)}));
    assert!(is_kept(&[command(2_000)]));
    assert!(!is_kept(&[command(2_001)]));

    let prompt = |chars| {
        let input = json!([{"type": "text", "text": ending_at(chars)}]);
        ("turn.queued", json!({"turn_id": 0, "input": input}))
    };
    assert!(is_kept(&[prompt(256 * 1024)]));
    assert!(!is_kept(&[prompt(256 * 1024 + 1)]));

    let turn = |bytes: usize| [delta(&" ".repeat(bytes)), delta("needle")];
    assert!(is_kept(&turn(1023 * 1024)));
    assert!(!is_kept(&turn(1025 * 1024)));
}
