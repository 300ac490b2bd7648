//! Looks in a project for settings from which an agent would start programs unasked.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use daybook_domain::sha256;

use crate::ConfinedDir;

/// Past this many, a folder is taken to start programs.
const MOST_FILES: usize = 2_000;

#[derive(Default)]
pub struct ProjectPrograms {
    /// From the top of the project.
    pub files: Vec<PathBuf>,
    /// It changes when one of them does.
    pub hash: String,
}

/// `wanted` has paths of files and folders, each with the words that give it away.
///
/// Agents look for them in `working_directory`, which is a path in the project, and above it.
pub fn find(
    project: &ConfinedDir,
    working_directory: &Path,
    wanted: &BTreeMap<String, Vec<String>>,
) -> ProjectPrograms {
    let mut found = ProjectPrograms::default();
    let places = working_directory.ancestors().flat_map(|folder| {
        wanted
            .iter()
            .map(|(path, words)| (folder.join(path), words))
    });
    for (top, words) in places {
        let mut waiting = vec![top.clone()];
        let mut seen = 0;
        while let Some(path) = waiting.pop() {
            seen += 1;
            if seen > MOST_FILES {
                found.add(&top, &[]);
                break;
            }
            match project.list(&path) {
                Ok(entries) => waiting.extend(entries),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => match project.read(&path) {
                    Some(content) if !gives_away(&content, words) => {}
                    // A link that leads out of the project could hold anything.
                    content => found.add(&path, &content.unwrap_or_default()),
                },
            }
        }
    }
    found
}

fn gives_away(content: &[u8], words: &[String]) -> bool {
    let text = String::from_utf8_lossy(content);
    // A word could be past the cut, or be spelled with JSON's escapes or in UTF-16.
    let is_obscure = content.len() as u64 == ConfinedDir::LARGEST_READ
        || text.contains("\\u00")
        || text.contains('\0') && content.starts_with(&[0xff, 0xfe]);
    words.is_empty() || is_obscure || words.iter().any(|word| text.contains(word))
}

impl ProjectPrograms {
    fn add(&mut self, path: &Path, content: &[u8]) {
        self.hash = sha256(format!("{} {path:?} {}", self.hash, sha256(content)));
        self.files.push(path.into());
    }
}
