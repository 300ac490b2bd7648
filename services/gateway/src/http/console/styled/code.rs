//! Colours code, in the few kinds that the console's style sheet knows.

use std::{path::Path, sync::LazyLock, time::Instant};

use two_face::re_exports::syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
};

use super::{Span, push};

/// A grammar can take very long over one line of minified code.
const LONGEST_LINE: usize = 1_000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);

/// The first that a scope begins with decides.
static STYLES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let styles = [
        ("comment", "code-comment"),
        ("string", "code-string"),
        ("keyword.operator", ""),
        ("keyword", "code-keyword"),
        ("storage", "code-keyword"),
        ("constant", "code-constant"),
        ("support", "code-constant"),
        ("entity", "code-name"),
        ("variable.function", "code-name"),
    ];
    let parse = |(scope, style)| (Scope::new(scope).expect("it is short"), style);
    styles.map(parse).into()
});

/// The spans of as many lines as there was time for. `name` is a file's path, or a language.
pub fn highlight(name: &str, code: &str, deadline: Instant) -> Vec<Vec<Span>> {
    let path = Path::new(name);
    let mut tokens = [path.file_name(), path.extension()].into_iter().flatten();
    let Some(syntax) = tokens.find_map(|token| SYNTAXES.find_syntax_by_token(token.to_str()?))
    else {
        return Vec::new();
    };
    let mut parser = ParseState::new(syntax);
    let mut scopes = ScopeStack::new();
    let mut lines = Vec::new();
    for line in code.split('\n') {
        if line.len() > LONGEST_LINE || Instant::now() > deadline {
            break;
        }
        let Ok(changes) = parser.parse_line(line, &SYNTAXES) else {
            break;
        };
        let spans = lines.push_mut(Vec::new());
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            scopes.apply(change).ok();
            push(spans, style_of(&scopes), text);
        }
    }
    lines
}

/// That of the innermost scope that has one.
fn style_of(scopes: &ScopeStack) -> &'static str {
    for scope in scopes.as_slice().iter().rev() {
        if let Some((_, style)) = STYLES
            .iter()
            .find(|(prefix, _)| prefix.is_prefix_of(*scope))
        {
            return style;
        }
    }
    ""
}
