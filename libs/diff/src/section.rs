//! Writes one file's part of a patch, with git's extended headers.

use std::time::Instant;

use daybook_checkpoint::RelativePath;
use daybook_domain::{Change, limit};
use daybook_mask::MASK;

use crate::{
    binary::{self, is_binary},
    contents::{Contents, Read, Unread},
    hunks,
    pair::{Content, ObjectHash, Pair, Version},
};

pub const NO_ROOM: &str = "the patch would be over its size limit";
const SHORT_ID: usize = 7;

/// Its text is empty if the change is omitted.
pub struct Section {
    pub change: Change,
    pub text: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Context {
    pub hash: ObjectHash,
    /// A longer section need not be written.
    pub room: usize,
    pub deadline: Instant,
}

/// A version, with what it holds.
#[derive(Clone, Copy)]
struct Side<'a> {
    version: &'a Version,
    content: &'a [u8],
}

struct Writer<'a> {
    pair: &'a Pair,
    context: Context,
    has_secrets: bool,
    section: Section,
}

/// Why a file is not in the patch.
type Omitted = String;

/// `None` if the file turns out not to have changed.
pub fn write(pair: &Pair, read: Read, context: Context) -> Option<Section> {
    let mut writer = Writer {
        pair,
        context,
        has_secrets: read.as_ref().is_ok_and(|contents| contents.has_secrets),
        section: Section {
            change: pair.change(),
            text: Vec::new(),
        },
    };
    let written = match read {
        Ok(contents) => writer.write_pair(&contents),
        Err(Unread(why)) => Err(why),
    };
    let mut section = writer.section;
    match written {
        Ok(()) if section.text.is_empty() => return None,
        Ok(()) => {}
        Err(why) => section.omit(why),
    }
    Some(section)
}

impl Section {
    pub fn omit(&mut self, why: impl Into<String>) {
        self.text = Vec::new();
        self.change.masked = false;
        self.change.omitted = Some(why.into());
    }
}

impl Writer<'_> {
    fn write_pair(&mut self, contents: &Contents) -> Result<(), Omitted> {
        let pair = self.pair;
        if pair.has_secret_name {
            return Err("its name or its target holds a secret".into());
        }
        let old = Side::new(pair.old.as_ref(), &contents.old);
        let new = Side::new(pair.new.as_ref(), &contents.new);
        let (Some(before), Some(after)) = (old, new) else {
            return self.write_content(old, new);
        };
        if before.version.is_link() != after.version.is_link() {
            // Git has no header for this.
            self.write_content(old, None)?;
            return self.write_content(None, new);
        }
        if !self.is_same_content(before, after) {
            return self.write_content(old, new);
        }
        if self.has_secrets {
            return Err("only a secret in it has changed".into());
        }
        if before.version.mode != after.version.mode || pair.similarity.is_some() {
            self.section.text = self.header(old, new).into();
            self.section.change.add_lines(0, 0);
        }
        Ok(())
    }

    fn is_same_content(&self, old: Side, new: Side) -> bool {
        if self.pair.has_same_content() {
            true
        } else if old.is_kept() && new.is_kept() {
            old.content == new.content
        } else {
            self.id(Some(old)) == self.id(Some(new))
        }
    }

    fn write_content(&mut self, old: Option<Side>, new: Option<Side>) -> Result<(), Omitted> {
        let sides = || old.iter().chain(&new);
        let change = &mut self.section.change;
        let is_binary = sides().any(|side| is_binary(side.content));
        let lacks_original = sides().any(|side| !side.is_kept());
        change.binary |= is_binary;
        change.no_original |= lacks_original;
        if new.is_some_and(|new| !new.is_kept()) {
            return Err("it is as it was when the session began, which was not kept".into());
        }
        if Instant::now() >= self.context.deadline {
            return Err(Unread::out_of_time().0);
        }
        if is_binary || lacks_original {
            self.write_binary(old, new)
        } else {
            self.write_text(old, new)
        }
    }

    fn write_binary(&mut self, old: Option<Side>, new: Option<Side>) -> Result<(), Omitted> {
        if self.has_secrets {
            return Err("it holds a secret, and a binary patch cannot be masked".into());
        }
        let old_content = old.is_none_or(Side::is_kept).then(|| content_of(old));
        let body = binary::patch(old_content, content_of(new), self.context.room).ok_or(NO_ROOM)?;
        // Git checks a binary patch against the whole ids.
        let header = self.header(old, new) + &index_line(old, new, &self.id(old), &self.id(new));
        self.section.text.extend(header.as_bytes());
        self.section.text.extend(body);
        Ok(())
    }

    fn write_text(&mut self, old: Option<Side>, new: Option<Side>) -> Result<(), Omitted> {
        let Context { room, deadline, .. } = self.context;
        let hunks = hunks::compare(content_of(old), content_of(new), room, deadline);
        let hunks = hunks.ok_or("it has too many lines to compare")?;
        let change = &mut self.section.change;
        change.add_lines(hunks.additions, hunks.deletions);
        let body = hunks.text.ok_or(NO_ROOM)?;
        change.masked |= self.has_secrets && memchr::memmem::find(&body, MASK).is_some();

        let mut header = self.header(old, new);
        header += &index_line(old, new, short(&self.id(old)), short(&self.id(new)));
        if !body.is_empty() {
            header += &format!("--- {}\n+++ {}\n", label("a/", old), label("b/", new));
        }
        self.section.text.extend(header.as_bytes());
        self.section.text.extend(body);
        Ok(())
    }

    fn header(&self, old: Option<Side>, new: Option<Side>) -> String {
        let old = old.map(|side| side.version);
        let new = new.map(|side| side.version);
        let old_path = old.map_or(self.pair.path(), |old| &old.path);
        let new_path = self.pair.path();
        let mut header = format!(
            "diff --git {} {}\n",
            quote("a/", old_path),
            quote("b/", new_path)
        );
        match (old, new) {
            (None, Some(new)) => header += &format!("new file mode {:o}\n", new.mode),
            (Some(old), None) => header += &format!("deleted file mode {:o}\n", old.mode),
            (Some(old), Some(new)) if old.mode != new.mode => {
                header += &format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode);
            }
            _ => {}
        }
        if let Some(similarity) = self.pair.similarity {
            header += &format!(
                "similarity index {similarity}%\nrename from {}\nrename to {}\n",
                quote("", old_path),
                quote("", new_path)
            );
        }
        header
    }

    /// Of the masked content, since a hash of a secret is a help in guessing it.
    fn id(&self, side: Option<Side>) -> String {
        let Some(side) = side else {
            return self.context.hash.null_id();
        };
        match &side.version.object {
            Some(object) if !self.has_secrets => object.clone(),
            Some(_) | None => self.context.hash.blob_id(side.content),
        }
    }
}

impl<'a> Side<'a> {
    fn new(version: Option<&'a Version>, content: &'a [u8]) -> Option<Self> {
        Some(Self {
            version: version?,
            content,
        })
    }

    fn is_kept(self) -> bool {
        self.version.content != Content::NotKept
    }
}

fn content_of(side: Option<Side<'_>>) -> &[u8] {
    side.map_or(&[], |side| side.content)
}

fn index_line(old: Option<Side>, new: Option<Side>, old_id: &str, new_id: &str) -> String {
    match (old, new) {
        (Some(old), Some(new)) if old.version.mode == new.version.mode => {
            format!("index {old_id}..{new_id} {:o}\n", new.version.mode)
        }
        _ => format!("index {old_id}..{new_id}\n"),
    }
}

fn short(id: &str) -> &str {
    limit::first_chars(id, SHORT_ID)
}

/// A tab shows where a name with a space in it ends.
fn label(prefix: &str, side: Option<Side>) -> String {
    let Some(side) = side else {
        return "/dev/null".into();
    };
    let name = quote(prefix, &side.version.path);
    if name.contains(' ') {
        name + "\t"
    } else {
        name
    }
}

fn quote(prefix: &str, path: &RelativePath) -> String {
    let name = [prefix.as_bytes(), path.as_bytes()].concat();
    gix_quote::ansi_c::quote(name[..].into()).to_string()
}
