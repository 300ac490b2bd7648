//! Which paths count: the session's folder, less what git ignores, and of HOME the agent's state.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use daybook_checkpoint::{RelativePath, WORK};
use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path},
};

use super::{
    base::Base,
    git_survey::Survey,
    places::{GIT_OBJECTS, Places, UNSAVED_LIST},
    stat::Stat,
};
use crate::{
    git::Git,
    layout::{DECLARATION_FILE, HOME, TMP},
    protocol::Tree,
    tracker_protocol::Setup,
};

const LARGEST_IGNORE_FILE: u64 = 1024 * 1024;

pub struct Rules {
    /// They never count.
    excluded: HashSet<RelativePath>,
    state: HashSet<RelativePath>,
    /// Files in an index that are not in the base, and linked worktrees. Both count wherever they
    /// are.
    tracked: HashSet<RelativePath>,
    worktrees: HashSet<RelativePath>,
    /// The directories on the way to those three.
    ancestors: HashSet<RelativePath>,
    is_shared: bool,
    /// The working directory's `.gitignore` holds, even with no `.git` beside it.
    work_is_repository: bool,
    global_excludes: Option<PathBuf>,
}

/// How a path counts. What is in a directory begins with the directory's standing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Listed,
    /// It is saved, and no diff shows it.
    Unlisted,
    /// The agent's state, where nothing is ignored.
    State,
    /// In a `.git`, where nothing is ignored either.
    Git,
    /// It is ignored, and on the way to something that counts.
    Passage,
}

/// The ignore files that hold in a directory, the weakest first.
#[derive(Clone, Default)]
pub struct Scope {
    matchers: Vec<Arc<Gitignore>>,
    in_repository: bool,
}

/// What a directory itself adds to its scope.
#[derive(Default)]
pub struct OwnRules {
    /// Of the files that the matchers were made from.
    sources: Vec<(PathBuf, Stat)>,
    /// One of them was too new to show its next change, so they are read again.
    is_unsettled: bool,
    matchers: Vec<Arc<Gitignore>>,
    pub is_repository: bool,
}

impl Rules {
    pub fn new(setup: &Setup, base: &Base, places: &Places) -> Self {
        let in_home =
            |path: &String| RelativePath::new(Path::new(HOME).join(path).components().as_path());
        let mut excluded: HashSet<_> = setup.except.iter().map(in_home).collect();
        excluded.insert(RelativePath::new(DECLARATION_FILE));
        excluded.insert(RelativePath::new(UNSAVED_LIST));
        match setup.tree {
            Tree::Clone { .. } => excluded.insert(RelativePath::new(GIT_OBJECTS)),
            Tree::Shared if base.id.is_none() => excluded.insert(RelativePath::new(WORK)),
            Tree::Shared | Tree::Private => false,
        };
        let mut rules = Self {
            excluded,
            state: setup.state.iter().map(in_home).collect(),
            tracked: HashSet::new(),
            worktrees: HashSet::new(),
            ancestors: HashSet::new(),
            is_shared: matches!(setup.tree, Tree::Shared),
            work_is_repository: !matches!(setup.tree, Tree::Private),
            global_excludes: global_excludes(&places.work),
        };
        rules.find_ancestors();
        rules
    }

    /// Returns whether that changes what counts.
    pub fn set_from(&mut self, survey: &Survey) -> bool {
        if self.tracked == survey.tracked && self.worktrees == survey.worktrees {
            return false;
        }
        self.tracked.clone_from(&survey.tracked);
        self.worktrees.clone_from(&survey.worktrees);
        self.find_ancestors();
        true
    }

    /// `None` if it does not count. `outer` and `scope` are of its directory.
    pub fn standing(
        &self,
        path: &RelativePath,
        is_directory: bool,
        outer: Standing,
        scope: &Scope,
        base: &Base,
    ) -> Option<Standing> {
        let name = path.as_path().file_name().map_or(&[][..], OsStr::as_bytes);
        if self.excluded.contains(path) {
            return None;
        }
        if outer == Standing::State || self.state.contains(path) {
            return Some(Standing::State);
        }
        if outer == Standing::Git {
            if base.lfs_objects.contains(OsStr::from_bytes(name))
                || path.as_path().ends_with("lfs/tmp")
            {
                return None;
            }
            // A lock that outlives its process would stop git in the next run.
            return (is_directory || !name.ends_with(b".lock")).then_some(Standing::Git);
        }
        if !is_directory && base.files.contains_key(path) {
            return Some(if outer == Standing::Unlisted {
                outer
            } else {
                Standing::Listed
            });
        }
        if self.worktrees.contains(path) {
            return Some(Standing::Unlisted);
        }
        if name == b".git" && outer != Standing::Passage {
            return (!self.is_shared).then_some(Standing::Git);
        }
        if self.tracked.contains(path) {
            return Some(if outer == Standing::Unlisted {
                outer
            } else {
                Standing::Listed
            });
        }
        let is_scratch = path.as_path() == Path::new(HOME) || path.as_path() == Path::new(TMP);
        if outer != Standing::Passage && !is_scratch {
            if !scope.ignores(path, is_directory) {
                return Some(outer);
            }
            // Outside a repository, git ignores nothing.
            if !scope.in_repository {
                return Some(Standing::Unlisted);
            }
        }
        let leads_on = self.ancestors.contains(path) || base.directories.contains(path);
        (is_directory && (leads_on || path.as_path() == Path::new(HOME)))
            .then_some(Standing::Passage)
    }

    /// Reads a directory's ignore files again if they have changed, and returns whether they had.
    pub fn refresh(&self, own: &mut OwnRules, path: &RelativePath, places: &Places) -> bool {
        let directory = places.on_disk(path);
        let is_repository = common_git_dir(&directory).is_some()
            || (self.work_is_repository && path.as_path() == Path::new(WORK));
        let sources = ignore_files(&directory, is_repository, self.global_excludes.as_deref());
        if !own.is_unsettled && own.is_repository == is_repository && own.sources == sources {
            return false;
        }
        *own = OwnRules {
            is_unsettled: sources.iter().any(|(_, stat)| stat.if_settled().is_none()),
            matchers: sources
                .iter()
                .filter_map(|(file, _)| matcher(path, file))
                .collect(),
            sources,
            is_repository,
        };
        true
    }

    fn find_ancestors(&mut self) {
        self.ancestors.clear();
        for path in self
            .state
            .iter()
            .chain(&self.tracked)
            .chain(&self.worktrees)
        {
            self.ancestors
                .extend(path.as_path().ancestors().skip(1).map(RelativePath::new));
        }
    }
}

impl Scope {
    /// A repository is not bound by the ignore files around it.
    pub fn within(&self, own: &OwnRules) -> Self {
        let mut scope = if own.is_repository {
            Self {
                matchers: Vec::new(),
                in_repository: true,
            }
        } else {
            self.clone()
        };
        scope.matchers.extend_from_slice(&own.matchers);
        scope
    }

    fn ignores(&self, path: &RelativePath, is_directory: bool) -> bool {
        for matcher in self.matchers.iter().rev() {
            match matcher.matched(path, is_directory) {
                Match::Ignore(_) => return true,
                Match::Whitelist(_) => return false,
                Match::None => {}
            }
        }
        false
    }
}

/// Whether an ignore file in `top` or below covers the file at `path`, which is relative to `top`.
/// It asks no repository, so it also works where git would find none, or refuse to read it.
pub fn is_covered_by_ignore_files(top: &Path, path: &Path) -> bool {
    let global_excludes = global_excludes(top);
    let mut scope = Scope::default();
    let mut walked = RelativePath::new(WORK);
    let mut on_disk = top.to_owned();
    for name in path {
        let is_repository = on_disk == top || common_git_dir(&on_disk).is_some();
        for (file, _) in ignore_files(&on_disk, is_repository, global_excludes.as_deref()) {
            scope.matchers.extend(matcher(&walked, &file));
        }
        walked = walked.join(name);
        on_disk.push(name);
        if scope.ignores(&walked, on_disk.is_dir()) {
            return true;
        }
    }
    false
}

/// Those that a directory adds, the weakest first.
fn ignore_files(
    directory: &Path,
    is_repository: bool,
    global_excludes: Option<&Path>,
) -> Vec<(PathBuf, Stat)> {
    let mut files = Vec::new();
    if is_repository {
        files.extend(global_excludes.map(PathBuf::from));
        files.extend(common_git_dir(directory).map(|git_dir| git_dir.join("info/exclude")));
    }
    // Git follows a link to either of those, and none to a `.gitignore`.
    let mut files: Vec<_> = files.iter().flat_map(fs::canonicalize).collect();
    files.push(directory.join(".gitignore"));
    let mut sources = Vec::new();
    for file in files {
        // Reading a pipe would never end.
        if let Ok(stat) = Stat::of(&file)
            && stat.is_file()
            && stat.size <= LARGEST_IGNORE_FILE
        {
            sources.push((file, stat));
        }
    }
    sources
}

fn global_excludes(work: &Path) -> Option<PathBuf> {
    let setting = ["config", "--type=path", "core.excludesFile"];
    match Git::at(work).with_deadline().line(&setting) {
        Ok(file) => Some(work.join(file)),
        Err(_) => gitconfig_excludes_path(),
    }
}

fn matcher(directory: &RelativePath, file: &Path) -> Option<Arc<Gitignore>> {
    let content = fs::read(file).ok()?;
    let mut builder = GitignoreBuilder::new(directory);
    for line in String::from_utf8_lossy(&content)
        .trim_start_matches('\u{feff}')
        .lines()
    {
        // To git, braces are plain characters. A line that is no pattern matches nothing.
        builder
            .add_line(None, &line.replace('{', "[{]").replace('}', "[}]"))
            .ok();
    }
    builder.build().ok().map(Arc::new)
}

/// Where the repository at `directory` keeps what its worktrees share, if there is one.
pub fn common_git_dir(directory: &Path) -> Option<PathBuf> {
    let dot_git = directory.join(".git");
    if Stat::of(&dot_git).ok()?.is_directory() {
        return Some(dot_git);
    }
    let git_dir = directory.join(read_line(&dot_git)?.strip_prefix("gitdir: ")?);
    match read_line(&git_dir.join("commondir")) {
        Some(common) => Some(git_dir.join(common)),
        None => Some(git_dir),
    }
}

/// For one of git's files that hold a path.
pub fn read_line(file: &Path) -> Option<String> {
    let stat = Stat::of(file).ok()?;
    if !stat.is_file() || stat.size > 8 * 1024 {
        return None;
    }
    Some(fs::read_to_string(file).ok()?.trim_end().into())
}
