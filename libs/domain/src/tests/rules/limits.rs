//! The figures that docs/limits.md gives for rules.

use serde_json::json;

use super::{Allow, Ask, allowing, assert_all, command, denying};
use crate::{Fields, Rule, RuleBook, Rules, ToolRequest, to_json};

#[test]
fn a_rule_has_up_to_1000_characters() {
    let of_length = |chars: usize| format!("Bash({})", "é".repeat(chars - "Bash()".len()));
    of_length(1_000).parse::<Rule>().unwrap();
    of_length(1_001).parse::<Rule>().unwrap_err();
}

#[test]
fn rules_see_a_command_of_up_to_16_kib() {
    let is_seen = |bytes: usize| {
        let line = "x".repeat(bytes - to_json(&command("")).len());
        let call = Fields::default()
            .with("kind", &"execute")
            .with("rawInput", &json!({"command": line}));
        ToolRequest::of(Some(&call), None, &[]) == command(&line)
    };
    assert!(is_seen(16 * 1024));
    assert!(!is_seen(16 * 1024 + 1));
}

#[test]
fn a_line_past_what_rules_can_read_is_asked_about_unless_bash_is_allowed() {
    let words = |count: usize| "a ".repeat(count);
    let substitutions = |count: usize| format!("a{}", " $(a)".repeat(count));
    let blocks = |count: usize| "{ a; }; ".repeat(count);
    let subshells = |count: usize| "(a); ".repeat(count);
    let depth = |count: usize| format!("{}a", "eval ".repeat(count));
    let against_rm = denying(&["Bash(rm *)"]);
    for (at_limit, past_limit) in [
        // The line and its command count as one each.
        (words(3_998), words(3_999)),
        (substitutions(32), substitutions(33)),
        (blocks(32), blocks(33)),
        (subshells(8), subshells(9)),
        (depth(8), depth(9)),
    ] {
        assert_all(&against_rm, command, Allow, &[&at_limit]);
        assert_all(&against_rm, command, Ask, &[&past_limit]);
        assert_all(&allowing(&["Bash(a *)"]), command, Ask, &[&past_limit]);
        assert_all(&allowing(&["Bash"]), command, Allow, &[&past_limit]);
    }
}

#[test]
fn an_answer_adds_up_to_five_rules_however_often_a_command_is_repeated() {
    let (none, settings) = (Rules::default(), allowing(&[]));
    let book = RuleBook::new(&none, &settings, None);
    let remembered = |line| book.rules_to_remember(&command(line)).len();

    assert_eq!(remembered("a; b; c; d; e"), 5);
    assert_eq!(remembered("a; b; c; d; e; a"), 5);
    assert_eq!(remembered("a; b; c; d; e; f"), 0);
}
