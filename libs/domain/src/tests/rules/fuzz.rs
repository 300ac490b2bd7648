//! The leader reads whatever an agent sends, so none of it may panic, overflow the stack or hang.

use proptest::{collection::vec, prelude::*, sample::select};

use super::{Allow, Ask, Deny, allowing, assert_all, command, denying, edit, fetch, judge};
use crate::{Rule, RuleBook, Rules, ToolRequest, limit, tests::seeded};

/// With `·` between them.
const SHELL: &str = " · ·\n·a·é·x=·a[·]·1·99999999999·'·''·\"·\\·`·$·$(·$((·${·$[·(·)·\
                     { ·}·;·&·|·<·>·<<·<<-·<<a·<<'a'·\na\n·#·*·~·[[ · ]]·if ·case · in ·\
                     sh -c ·env -i ·cd ·cat ·watch ·timeout 1 ";
const PATTERN: &str = "a·b·é· ·*·**·?·/·~·.·[·]·-·!·\\·'·\"·:·)";

const RULE: &str = "Bash(·Read(·Edit(·WebFetch(·domain:·mcp__·__·(·)·a·é·\0· ·*·**·/·//·~·.·..·\
                    [·]·\\·'·:·:*·https://·@";

fn text_of(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(select(Vec::from_iter(pieces.split('·'))), 0..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    // `PROPTEST_CASES` can only raise it.
    #![proptest_config(proptest::test_runner::Config {
        cases: seeded().cases.max(3_000),
        ..seeded()
    })]

    /// Rules are stored as text, and parsed again whenever a log is read.
    #[test]
    fn any_rule_is_refused_or_reads_back_and_judges(
        tool in select(&["Bash(", "Read(", "Edit(", "WebFetch(domain:", "mcp__", ""][..]),
        pattern in text_of(RULE, 6),
        end in select(&[")", ""][..]),
        subject in text_of(RULE, 6),
    ) {
        let text = format!("{tool}{pattern}{end}");
        if let Ok(rule) = text.parse::<Rule>() {
            prop_assert_eq!(rule.to_string().parse::<Rule>().ok(), Some(rule));
            let mcp = ToolRequest::Mcp(format!("mcp__{subject}"));
            let url = fetch(&format!("https://{subject}"));
            for request in [command(&subject), edit(&subject), url, mcp] {
                prop_assert_ne!(judge(&allowing(&[&text]), &request).verdict, Deny);
                judge(&denying(&[&text]), &request);
            }
        }
    }

    #[test]
    fn any_line_gets_a_verdict_and_what_is_remembered_allows_it(line in text_of(SHELL, 14)) {
        let tool_request = command(&line);
        judge(&denying(&["Bash(rm *)", "Read(.env)"]), &tool_request);

        let mut settings = allowing(&[]);
        let none = Rules::default();
        let allow = RuleBook::new(&none, &settings, None).rules_to_remember(&tool_request);
        let expected = if allow.is_empty() { Ask } else { Allow };
        settings.rules.allow = allow;
        prop_assert_eq!(judge(&settings, &tool_request).verdict, expected);
    }

    #[test]
    fn what_a_rule_would_allow_it_would_also_deny(
        tool in select(&["Bash", "Edit"][..]),
        pattern in text_of(PATTERN, 6),
        subject in text_of(PATTERN, 6),
    ) {
        // With a letter first, it is never a rule for the whole tool.
        let pattern = format!("a{pattern}");
        let subject = format!("a{subject}");
        let rule = format!("{tool}({pattern})");
        if rule.parse::<Rule>().is_ok() {
            for request in [command(&subject), edit(&subject), command(&pattern), edit(&pattern)] {
                let is_allowed = judge(&allowing(&[&rule]), &request).verdict == Allow;
                let is_denied = judge(&denying(&[&rule]), &request).verdict == Deny;
                prop_assert!(is_denied || !is_allowed, "{request:?}");
            }
        }
    }
}

#[test]
fn a_line_that_would_stall_the_parser_is_asked_about() {
    let settings = denying(&["Bash(rm *)"]);
    for piece in [
        "(",
        "((",
        "$(",
        "\"$(",
        "${",
        "$((",
        "{ ",
        "a[",
        "[[ ! ",
        "if ",
        "case a in a) ",
        "eval ",
        "env -i a ",
        "coproc ",
        "f() ",
        "<(",
        "a;",
    ] {
        let line = piece.repeat(limit::JUDGED_BYTES / piece.len());
        assert_all(&settings, command, Ask, &[&line]);
    }
    let lines = [
        "cat <<'' ",
        "cat <<\"\"",
        "cat <<$(  ",
        "$(cat <<  a",
        "cat <<a$(  ",
        "\\<<<'' ",
        "a 99999999999>b",
    ];
    assert_all(&settings, command, Ask, &lines);
}
