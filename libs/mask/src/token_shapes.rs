//! Finds tokens and private keys that anyone can tell by how they begin.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Each prefix, with what must follow it.
const SHAPES: &[(&str, Body)] = &[
    // Daybook.
    ("dbk_", Body::Alphanumeric(32)),
    // Anthropic, OpenAI, OpenRouter and other providers of models.
    ("sk-", Body::Alphanumeric(32)),
    ("sk-ant-", Body::UrlSafe(20)),
    ("sk-admin-", Body::UrlSafe(32)),
    ("sk-or-", Body::UrlSafe(32)),
    ("sk-proj-", Body::UrlSafe(32)),
    ("sk-svcacct-", Body::UrlSafe(32)),
    ("gsk_", Body::Alphanumeric(40)),
    ("xai-", Body::Alphanumeric(40)),
    ("hf_", Body::Alphanumeric(34)),
    // Google and AWS.
    ("AIza", Body::UrlSafe(35)),
    ("GOCSPX-", Body::UrlSafe(24)),
    ("ya29.", Body::Dotted(40)),
    ("AKIA", Body::AwsKeyId),
    ("ASIA", Body::AwsKeyId),
    // GitHub and GitLab.
    ("gho_", Body::Alphanumeric(36)),
    ("ghp_", Body::Alphanumeric(36)),
    ("ghr_", Body::Alphanumeric(36)),
    ("ghs_", Body::Alphanumeric(36)),
    ("ghu_", Body::Alphanumeric(36)),
    ("github_pat_", Body::UrlSafe(40)),
    ("glpat-", Body::Dotted(20)),
    // Package registries.
    ("npm_", Body::Alphanumeric(36)),
    ("pypi-AgE", Body::UrlSafe(40)),
    // Slack and Stripe.
    ("xapp-", Body::UrlSafe(24)),
    ("xoxb-", Body::UrlSafe(24)),
    ("xoxp-", Body::UrlSafe(24)),
    ("rk_live_", Body::Alphanumeric(24)),
    ("sk_live_", Body::Alphanumeric(24)),
    ("sk_test_", Body::Alphanumeric(24)),
    ("eyJ", Body::WebToken),
    ("-----BEGIN ", Body::PrivateKey),
];
/// A line of a PEM file has 64 characters, and no word of code or prose comes near.
const SHORTEST_KEY_LINE: usize = 40;

static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        // It is the quickest to build, and `daybook hook` uses it once.
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(SHAPES.iter().map(|(prefix, _)| prefix))
        .expect("the prefixes are few")
});

/// A number is the least length.
#[derive(Clone, Copy)]
enum Body {
    Alphanumeric(usize),
    /// With `-` and `_` too.
    UrlSafe(usize),
    /// With dots between such parts too.
    Dotted(usize),
    AwsKeyId,
    /// A JWT.
    WebToken,
    PrivateKey,
}

/// Where they are, in order.
pub fn find_all(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for prefix in PREFIXES.find_overlapping_iter(text) {
        let (name, body) = SHAPES[prefix.pattern().as_usize()];
        let is_covered = found.last().is_some_and(|last| prefix.start() < last.end);
        if is_covered || (needs_word_start(name) && !starts_word(text, prefix.start())) {
            continue;
        }
        if let Some(length) = body.length_in(&text[prefix.end()..]) {
            found.push(prefix.start()..prefix.end() + length);
        }
    }
    found
}

/// Such a prefix also turns up by chance, in a word such as `task-` or in base64.
fn needs_word_start(prefix: &str) -> bool {
    prefix.len() <= 4 && !(prefix.len() == 4 && prefix.ends_with('_'))
}

/// Tools print JSON, in which a line break before a word is an escape that ends in a letter.
fn starts_word(text: &str, at: usize) -> bool {
    let before = &text[..at];
    !before.ends_with(is_url_safe) || [r"\n", r"\t"].iter().any(|escape| before.ends_with(escape))
}

impl Body {
    /// How much of the start of `text` it takes, if it is there.
    fn length_in(self, text: &str) -> Option<usize> {
        let (body, least) = match self {
            Self::Alphanumeric(least) => (run(text, |c| c.is_ascii_alphanumeric()), least),
            Self::UrlSafe(least) => (run(text, is_url_safe), least),
            Self::Dotted(least) => (dotted_run(text), least),
            Self::AwsKeyId => {
                let id = run(text, |c| c.is_ascii_alphanumeric());
                let is_id = id.len() == 16 && !id.contains(|c: char| c.is_ascii_lowercase());
                return is_id.then_some(id.len());
            }
            Self::WebToken => {
                let header = run(text, is_url_safe);
                if !text[header.len()..].starts_with(".eyJ") {
                    return None;
                }
                (dotted_run(text), 30)
            }
            Self::PrivateKey => return private_key_length(text),
        };
        (body.len() >= least).then_some(body.len())
    }
}

/// Tools put numbers or `+` before a key's lines, or cut it short. Code only mentions its header.
fn private_key_length(text: &str) -> Option<usize> {
    const DASHES: &str = "-----";
    let (label, rest) = text.split_once(DASHES)?;
    if !label.ends_with("PRIVATE KEY") && !label.ends_with("PRIVATE KEY BLOCK") {
        return None;
    }
    let (body, after) = rest.split_once(DASHES).unwrap_or((rest, ""));
    let mut words = body.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
    let last_line = words.find(|word| word.len() >= SHORTEST_KEY_LINE)?;
    let body_start = label.len() + DASHES.len();
    let footer = format!("END {label}{DASHES}");
    if after.starts_with(&footer) {
        return Some(body_start + body.len() + DASHES.len() + footer.len());
    }
    Some(body_start + body.rfind(last_line)? + last_line.len())
}

/// The start of `text` that has only such characters.
fn run(text: &str, is_part: impl Fn(char) -> bool) -> &str {
    text.split(|c| !is_part(c)).next().unwrap_or_default()
}

/// A dot at its end belongs to the sentence.
fn dotted_run(text: &str) -> &str {
    run(text, |c| is_url_safe(c) || c == '.').trim_end_matches('.')
}

fn is_url_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

#[cfg(test)]
mod tests {
    use super::find_all;
    use crate::cover;

    fn masked(text: &str) -> String {
        cover(text, find_all(text)).into_owned()
    }

    /// Made here, so that no scanner takes this file for a leak.
    fn random(length: usize) -> String {
        "aB3xY7".chars().cycle().take(length).collect()
    }

    fn pem(edge: &str) -> String {
        format!("-----{edge} OPENSSH PRIVATE KEY-----")
    }

    #[test]
    fn a_token_is_masked_whole_wherever_it_stands() {
        for token in [
            format!("sk-ant-api03-{}_-{}", random(40), random(53)),
            format!("sk-proj-{}", random(120)),
            format!("sk-{}", random(48)),
            format!("ghp_{}", random(36)),
            format!("github_pat_{}_{}", random(22), random(59)),
            format!("glpat-{}.01.{}", random(27), random(9)),
            format!("AKIA{}", random(16).to_uppercase()),
            format!("AIza{}", random(35)),
            format!("xoxb-1234567890-1234567890-{}", random(24)),
            format!("dbk_{}", random(64)),
            format!("eyJ{}.eyJ{}.{}", random(17), random(50), random(43)),
        ] {
            for place in [
                "TOKEN",
                "KEY=TOKEN\n",
                "é'TOKEN'",
                r"a\nTOKEN\n",
                "It is TOKEN.",
            ] {
                let text = place.replace("TOKEN", &token);
                assert_eq!(masked(&text), place.replace("TOKEN", "***"));
            }
        }
    }

    #[test]
    fn a_private_key_is_masked_however_a_tool_shows_it() {
        let begin = pem("BEGIN");
        let end = pem("END");
        let line = random(64);
        for (text, expected) in [
            (format!("a\n{begin}\n{line}\nAb==\n{end}\nb"), "a\n***\nb"),
            (format!("1\t{begin}\r\n2\t{line}\r\n3\t{end}"), "1\t***"),
            (format!(r#""{begin}\n{line}\n{end}\n""#), r#""***\n""#),
            (format!("{begin}\n{line}\n{line}\n(more)"), "***\n(more)"),
        ] {
            assert_eq!(masked(&text), expected);
        }
    }

    #[test]
    fn code_and_prose_stay_as_they_are() {
        for text in [
            format!("task-{}", random(40)),
            "sk-fading-circle-with-a-very-long-class-name-2".into(),
            "npm_config_registry, hf_hub_download, ghp_..., ASIAN, sk-ant-...".into(),
            format!("{}AIza{}eyJ{}", random(9), random(50), random(50)),
            format!("eyJ{}", random(80)),
            format!(
                "if starts_with({:?}) && ends_with({:?})",
                pem("BEGIN"),
                pem("END")
            ),
            format!("-----BEGIN CERTIFICATE-----\n{}", random(64)),
        ] {
            assert_eq!(masked(&text), text);
        }
    }
}
