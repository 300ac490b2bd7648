//! A manifest as chunks: a root with the header, whose children are pages of entries. A page ends
//! where a path says, so a change to one file changes one page.

use std::{collections::BTreeMap, io};

use daybook_domain::{ChunkId, Skipped, to_json};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::{
    Entry, Error, Kind, LARGEST_CHUNK, RelativePath, Source, content::get_some, read_content,
    write_content,
};

/// One path in this many ends its page.
const USUAL_PAGE_ENTRIES: u8 = 128;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub header: Header,
    pub entries: BTreeMap<RelativePath, Entry>,
    /// What was there and could not be saved, each with its time as in [`File`](crate::File). The
    /// header names only a few, and in words for people.
    pub left_out: BTreeMap<RelativePath, i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The session's folder as its sandbox showed it. Git's worktrees hold this path.
    pub root: RelativePath,
    /// Git's id of the commit or the tree that the entries differ from, in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// Why the entries do not say what changed, for a shared directory that has no base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_diff: Option<String>,
    /// What has changed and has no entry, or an older one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
}

/// A manifest whose entries are not read yet. Two that have the same page agree on its entries.
#[derive(Default)]
pub struct Outline {
    pub header: Header,
    pub pages: Vec<ChunkId>,
    left_out: Option<ChunkId>,
}

/// The data of a manifest's root.
#[derive(Serialize, Deserialize)]
struct Root {
    #[serde(flatten)]
    header: Header,
    /// Its last child is then no page, but the content that lists them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_left_out: bool,
}

/// A page as it is filled: a JSON object on each line.
#[derive(Default)]
struct Page {
    children: Vec<ChunkId>,
    lines: Vec<u8>,
}

impl Manifest {
    /// Returns its id. `store` is as for [`write_content`](crate::write_content).
    pub fn write(
        &self,
        mut store: impl FnMut(&[ChunkId], &[u8]) -> io::Result<ChunkId>,
    ) -> io::Result<ChunkId> {
        let mut pages = Vec::new();
        let mut page = Page::default();
        let mut entries = self.entries.iter().peekable();
        while let Some((path, entry)) = entries.next() {
            serde_json::to_writer(&mut page.lines, &(path, entry))?;
            page.lines.push(b'\n');
            page.children.extend(entry.chunks());
            let is_boundary = Sha256::digest(path.as_bytes())[0] % USUAL_PAGE_ENTRIES == 0;
            if is_boundary || page.lines.len() >= LARGEST_CHUNK / 2 || entries.peek().is_none() {
                pages.push(store(&page.children, &page.lines)?);
                page = Page::default();
            }
        }
        let root = Root {
            header: self.header.clone(),
            has_left_out: !self.left_out.is_empty(),
        };
        if root.has_left_out {
            let list = to_json(&Vec::from_iter(&self.left_out));
            pages.push(write_content(list.as_bytes(), &mut store)?);
        }
        store(&pages, to_json(&root).as_bytes())
    }

    pub async fn read<S: Source>(source: &S, id: ChunkId) -> Result<Self, S::Error> {
        let outline = Outline::read(source, id).await?;
        let mut entries = BTreeMap::new();
        let add = |path, entry| {
            entries.insert(path, entry);
            Ok(())
        };
        read_pages(source, &outline.pages, add).await?;
        let mut left_out: Vec<(RelativePath, i64)> = Vec::new();
        if let Some(list) = outline.left_out {
            left_out = parse(&read_content(source, list).await?)?;
        }
        for (path, _) in &left_out {
            // The empty path is the session's folder, which may have been unreadable.
            if !path.as_bytes().is_empty() {
                check_plain(path)?;
            }
        }
        Ok(Self {
            header: outline.header,
            entries,
            left_out: BTreeMap::from_iter(left_out),
        })
    }
}

impl Outline {
    pub async fn read<S: Source>(source: &S, id: ChunkId) -> Result<Self, S::Error> {
        let root = get_some(source, &[id]).await?.swap_remove(0);
        let Root {
            header,
            has_left_out,
        } = parse(&root.data()?)?;
        let mut pages = root.children;
        let left_out = pages.pop_if(|_| has_left_out);
        Ok(Self {
            header,
            pages,
            left_out,
        })
    }
}

/// Gives `each` the entries of these pages.
pub async fn read_pages<S: Source>(
    source: &S,
    mut unread: &[ChunkId],
    mut each: impl FnMut(RelativePath, Entry) -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    while !unread.is_empty() {
        let pages = get_some(source, unread).await?;
        unread = &unread[pages.len()..];
        for page in &pages {
            for line in page.data()?.split_inclusive(|byte| *byte == b'\n') {
                let (path, entry): (RelativePath, Entry) = parse(line)?;
                check_plain(&path)?;
                if let Kind::FromBase { path: in_base } = &entry.kind {
                    check_plain(in_base)?;
                }
                each(path, entry)?;
            }
        }
    }
    Ok(())
}

fn check_plain(path: &RelativePath) -> Result<(), Error> {
    if path.is_plain() {
        return Ok(());
    }
    Err(Error::Damaged(format!("it has the path {path}")))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| Error::Damaged(error.to_string()))
}
