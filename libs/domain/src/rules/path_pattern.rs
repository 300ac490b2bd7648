//! What is inside `Read(...)` and `Edit(...)`: a pattern as in `.gitignore`, and the paths that it
//! is held against.

use std::{ops::RangeInclusive, str::Chars};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Match;
use crate::Files;

/// Where an agent works, as it sees that in its sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Folders {
    pub cwd: String,
    pub home: String,
}

#[derive(Clone, Debug)]
pub struct PathPattern {
    anchor: Anchor,
    segments: Vec<Segment>,
    depth: Depth,
    /// It ends in `/`, or in a name with no wildcard, so it also means all below that.
    names_folder: bool,
}

#[derive(Clone, Copy, Debug)]
enum Anchor {
    Root,
    Home,
    Cwd,
}

/// How far below its anchor a pattern may begin.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Depth {
    Top,
    /// As in `src/**`: anywhere for `deny` and `ask`, and only at the top for `allow`.
    AnyToRestrict,
    Any,
}

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    /// `**`
    Folders,
    Name(Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Star,
    Literal(char),
    /// `?` is the negation of no ranges.
    Class {
        is_negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

impl Folders {
    /// For when no run has said. Only relative paths can then be in a folder of the session's own.
    pub fn assumed(files: &Files) -> Self {
        let cwd = match files {
            Files::Directory { root } => root,
            Files::Private | Files::Clone(_) => "/<session>/<cwd>",
        };
        Self {
            cwd: cwd.into(),
            home: "/<session>/<home>".into(),
        }
    }

    /// The absolute path with no `.` or `..`. Links are not followed. `None` for a path such as
    /// `~ada/x`.
    pub(super) fn resolve(&self, directory: &str, path: &str) -> Option<String> {
        let (base, rest) = match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => (self.home.as_str(), rest),
            Some(_) => return None,
            None if path.starts_with('/') => ("", path),
            None => (directory, path),
        };
        let mut resolved = Vec::new();
        for name in names(base).chain(names(rest)) {
            if name == ".." {
                resolved.pop();
            } else {
                resolved.push(name);
            }
        }
        Some(format!("/{}", resolved.join("/")))
    }

    pub(super) fn cwd_holds(&self, path: &str) -> bool {
        names_below(&self.cwd, path).is_some()
    }
}

impl PathPattern {
    pub fn parse(written: &str) -> Result<Self, &'static str> {
        if written.starts_with('!') {
            return Err("`!` is not supported; write narrower rules");
        }
        let (anchor, rest) = if let Some(rest) = written.strip_prefix("//") {
            (Anchor::Root, rest)
        } else if let Some(rest) = written.strip_prefix("~/") {
            (Anchor::Home, rest)
        } else {
            (Anchor::Cwd, written)
        };
        let names: Vec<_> = names(rest).collect();
        let mut segments = Vec::new();
        for name in &names {
            segments.push(match *name {
                ".." => return Err("it cannot have `..`; begin with `//` for an absolute path"),
                "**" => Segment::Folders,
                _ => Segment::Name(parse_name(name)?),
            });
        }
        let depth = match names[..] {
            _ if written.starts_with('/') || written.starts_with("~/") => Depth::Top,
            [_] if !written.starts_with("./") => Depth::Any,
            [_] | [_, "**"] => Depth::AnyToRestrict,
            _ => Depth::Top,
        };
        let has_wildcard = |name: &&str| name.contains(['*', '?']);
        Ok(Self {
            anchor,
            segments,
            depth,
            names_folder: written.ends_with('/') || !names.last().is_some_and(has_wildcard),
        })
    }

    pub fn allows(&self, path: &str, folders: &Folders) -> bool {
        self.matches(path, folders, self.depth == Depth::Any, self.names_folder)
    }

    pub fn restricts(&self, path: &str, folders: &Folders) -> bool {
        self.matches(path, folders, self.depth != Depth::Top, true)
    }

    /// Moving or deleting a folder reaches what is in it.
    pub(super) fn restricts_edit(&self, path: &str, folders: &Folders) -> Match {
        if self.restricts(path, folders) {
            Match::Yes
        } else if self.leads_through(path, folders) {
            Match::Maybe
        } else {
            Match::No
        }
    }

    /// Whether `folder` is one that the pattern names on the way to its files, or is above those.
    fn leads_through(&self, folder: &str, folders: &Folders) -> bool {
        let base = self.base(folders);
        let Some(names) = names_below(base, folder) else {
            return names_below(folder, base).is_some();
        };
        let mut pairs = self.segments.iter().zip(&names);
        names.len() < self.segments.len()
            && pairs.all(|(segment, name)| *segment != Segment::Folders && segment.matches(name))
    }

    fn base<'a>(&self, folders: &'a Folders) -> &'a str {
        match self.anchor {
            Anchor::Root => "/",
            Anchor::Home => &folders.home,
            Anchor::Cwd => &folders.cwd,
        }
    }

    fn matches(&self, path: &str, folders: &Folders, at_any_depth: bool, or_below: bool) -> bool {
        let Some(names) = names_below(self.base(folders), path) else {
            return false;
        };
        let mut segments = Vec::new();
        segments.extend(at_any_depth.then_some(&Segment::Folders));
        segments.extend(&self.segments);
        segments.extend(or_below.then_some(&Segment::Folders));
        matches_wildcards(&segments, &names, &&Segment::Folders, |segment, name| {
            segment.matches(name)
        })
    }
}

impl Segment {
    fn matches(&self, name: &str) -> bool {
        let Self::Name(pieces) = self else {
            return true;
        };
        let characters: Vec<_> = name.chars().collect();
        matches_wildcards(pieces, &characters, &Piece::Star, Piece::matches)
    }
}

impl Piece {
    fn matches(&self, character: char) -> bool {
        match self {
            Self::Star => true,
            Self::Literal(own) => *own == character,
            Self::Class { is_negated, ranges } => {
                ranges.iter().any(|range| range.contains(&character)) != *is_negated
            }
        }
    }
}

/// The pattern for this path alone. `None` for the working directory and those above it, which
/// would cover everything.
pub fn exactly(path: &str, folders: &Folders) -> Option<String> {
    if names_below(path, &folders.cwd).is_some() {
        return None;
    }
    let mut anchors = [(&*folders.cwd, "/"), (&folders.home, "~/"), ("/", "//")].into_iter();
    let (start, names) =
        anchors.find_map(|(base, start)| Some((start, names_below(base, path)?)))?;
    let mut pattern = String::from(start);
    for character in names.join("/").chars() {
        if r"\*?[{".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    Some(pattern)
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

fn names_below<'a>(base: &str, path: &'a str) -> Option<Vec<&'a str>> {
    let mut rest = names(path);
    let is_below = names(base).all(|name| rest.next() == Some(name));
    is_below.then(|| rest.collect())
}

/// `star` stands for any number of items. On a mismatch only the last star takes one more, so the
/// time is at most the product of the two lengths.
fn matches_wildcards<P: PartialEq, T: Copy>(
    pattern: &[P],
    items: &[T],
    star: &P,
    matches: impl Fn(&P, T) -> bool,
) -> bool {
    let mut in_pattern = 0;
    let mut in_items = 0;
    let mut retry_at = None;
    while in_items < items.len() {
        match (pattern.get(in_pattern), retry_at) {
            (Some(next), _) if next == star => {
                in_pattern += 1;
                retry_at = Some((in_pattern, in_items + 1));
            }
            (Some(next), _) if matches(next, items[in_items]) => {
                in_pattern += 1;
                in_items += 1;
            }
            (_, Some((after_star, item))) => {
                in_pattern = after_star;
                in_items = item;
                retry_at = Some((after_star, item + 1));
            }
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|rest| rest == star)
}

fn parse_name(name: &str) -> Result<Vec<Piece>, &'static str> {
    let mut pieces = Vec::new();
    let mut characters = name.chars();
    while let Some(character) = characters.next() {
        pieces.push(match character {
            '*' => Piece::Star,
            '?' => Piece::Class {
                is_negated: true,
                ranges: Vec::new(),
            },
            '[' => parse_class(&mut characters)?,
            '{' => return Err(r"braces are not supported; write a rule for each, or `\{`"),
            '\\' => Piece::Literal(characters.next().ok_or(r"a name ends with `\`")?),
            _ => Piece::Literal(character),
        });
    }
    Ok(pieces)
}

/// `characters` are those after its `[`.
fn parse_class(characters: &mut Chars) -> Result<Piece, &'static str> {
    let parts = characters.as_str().split_once(']');
    let (class, after) = parts.ok_or(r"a `[` is not closed; for the character, write `\[`")?;
    *characters = after.chars();
    let negated = class.strip_prefix(['!', '^']);
    let members: Vec<_> = negated.unwrap_or(class).chars().collect();
    let mut ranges = Vec::new();
    let mut rest = &members[..];
    loop {
        rest = match rest {
            [first, '-', last, more @ ..] => {
                ranges.push(*first..=*last);
                more
            }
            [one, more @ ..] => {
                ranges.push(*one..=*one);
                more
            }
            [] => break,
        };
    }
    Ok(Piece::Class {
        is_negated: negated.is_some(),
        ranges,
    })
}
