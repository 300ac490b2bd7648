//! Lends the programs that the user's settings start, such as hooks and MCP servers, where they are
//! not on PATH.

use std::path::{Path, PathBuf};

use daybook_sandbox::program_paths;
use serde_json::Value;

use super::{UserSetup, settings, under_home};

const SCRIPTS: [&str; 8] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "jar"];
/// A script needs the rest of the folder that has one of these.
const MANIFESTS: [&str; 2] = ["package.json", "pyproject.toml"];
const HOME_SPELLINGS: [&str; 3] = ["~/", "$HOME/", "${HOME}/"];

pub fn lend(setup: &mut UserSetup, parsed: &Value, home: &Path) {
    for (name, text) in settings::strings(parsed) {
        if !["command", "args", "notify", "apiKeyHelper"].contains(&name) {
            continue;
        }
        // It is one argument, or a line for a shell.
        let mut words = shlex::split(text).unwrap_or_default();
        words.push(text.into());
        for word in &words {
            let in_home = HOME_SPELLINGS
                .iter()
                .find_map(|start| word.strip_prefix(start));
            let path = in_home.map_or(PathBuf::from(word), |in_home| home.join(in_home));
            let needed = needed_by(&path, home);
            // In a run, `~` is the run's own HOME.
            if !needed.is_empty()
                && let Some(name) = in_home.and_then(|in_home| under_home(Path::new(in_home)))
            {
                setup.links.insert(name, path);
            }
            setup.paths.extend(needed);
        }
    }
}

/// Nothing for an argument that is no program, such as a folder of documents or a key's file.
fn needed_by(path: &Path, home: &Path) -> Vec<PathBuf> {
    if !path.is_absolute() {
        return Vec::new();
    }
    let is_package = |folder: &&Path| MANIFESTS.iter().any(|name| folder.join(name).is_file());
    let is_script = path.is_file()
        && path
            .extension()
            .is_some_and(|ending| SCRIPTS.iter().any(|script| ending == *script));
    let mut paths = Vec::new();
    if is_script || which::which(path).is_ok() {
        paths = program_paths(path);
        paths.push(path.into());
    }
    // As far up as from `package/dist/src/main.js`.
    let levels = if is_script { 4 } else { 1 };
    let folders = path.ancestors().take(levels);
    paths.extend(
        folders
            .filter(|folder| !home.starts_with(folder))
            .find(is_package)
            .map(PathBuf::from),
    );
    paths
}
