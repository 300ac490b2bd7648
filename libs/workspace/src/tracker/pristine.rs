//! The base as a new clone would check it out: under its own `.gitattributes`, whatever attributes
//! and settings the session has made since.

use std::{collections::HashSet, fs, os::unix::fs::symlink, path::Path};

use anyhow::Result;
use daybook_checkpoint::RelativePath;
use tempfile::TempDir;

use super::base::{Base, in_repository, in_work};
use crate::git::Git;

/// Those that change the bytes of a checkout.
const CONVERSIONS: [&str; 6] = [
    "text",
    "eol",
    "crlf",
    "ident",
    "filter",
    "working-tree-encoding",
];

pub struct Pristine {
    /// Its working tree and HOME are empty, so it finds attributes only in an index of the base.
    git: Git,
    scratch: TempDir,
}

impl Pristine {
    pub fn new(base: &Base) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let empty = scratch.path().join("empty");
        fs::create_dir(&empty)?;
        let git = base
            .git
            .clone()
            .at_directory(&empty)
            .with("GIT_INDEX_FILE", scratch.path().join("index"))
            .with("GIT_WORK_TREE", &empty)
            .with("HOME", &empty)
            .with("XDG_CONFIG_HOME", &empty);
        git.run(&["read-tree", &base.tree])?;
        Ok(Self { git, scratch })
    }

    /// Each of `names` ends with a zero byte.
    pub fn check_out(&self, names: &[u8], checkout: &Path) -> Result<()> {
        // Through a link, since the checkout's own name may not be text.
        let link = self.scratch.path().join("checkout");
        symlink(checkout, &link)?;
        let prefix = format!("--prefix={}/", link.display());
        self.git.feed(
            &["checkout-index", "--force", "-z", "--stdin", &prefix],
            names,
        )?;
        Ok(fs::remove_file(link)?)
    }

    /// Leaves in `paths` those that `other` converts in the same way.
    pub fn retain_converted_alike(
        &self,
        other: &Git,
        paths: &mut HashSet<RelativePath>,
    ) -> Result<()> {
        let names: Vec<_> = paths
            .iter()
            .flat_map(|path| [in_repository(path), b"\0"].concat())
            .collect();
        let args = [&["check-attr", "-z", "--stdin"][..], &CONVERSIONS].concat();
        let own = self.git.feed(&args, &names)?;
        let others = other.feed(&args, &names)?;
        for (own, others) in triples(&own).into_iter().zip(triples(&others)) {
            if own != others {
                paths.remove(&in_work(own[0]));
            }
        }
        Ok(())
    }
}

/// A path, an attribute and its value, which may be empty.
fn triples(listed: &[u8]) -> Vec<[&[u8]; 3]> {
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    fields.as_chunks().0.to_vec()
}
