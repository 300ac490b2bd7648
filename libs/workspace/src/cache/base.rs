//! Makes a session's *base*: a bare copy of its repository and of each submodule, as they are now.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use daybook_domain::{CloneSettings, Skipped, TenantId, branch_of_ref, limit, sha256};
use url::Url;

use super::{Cache, mirror::Mirror};
use crate::{
    Folder, git_url,
    origin::{Origin, Repository, Submodule, bare_path},
    remote::{Remote, Remotes},
    tree::remove_tree,
};

const EMPTY_TREE_SHA1: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
const EMPTY_TREE_SHA256: &str = "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321";

#[derive(Clone, Copy)]
pub struct BaseRequest<'a> {
    pub tenant: &'a TenantId,
    pub settings: &'a CloneSettings,
    /// For a session that has run before: the commit that it began at. Its ref may have moved
    /// since, or the commit may be gone.
    pub began_at: Option<&'a str>,
    pub remotes: &'a dyn Remotes,
}

pub struct Fetched {
    pub origin: Origin,
    /// It is the same for two commits only if one result of `setup` can serve both.
    pub inputs: Option<String>,
    /// Submodules and LFS files that could not be had.
    pub lacking: Vec<Skipped>,
}

impl Cache {
    pub async fn fetch_base(&self, folder: &Folder, request: BaseRequest<'_>) -> Result<Fetched> {
        let base = folder.repository();
        remove_tree(&base).ok();
        let source = &request.settings.git;
        let remote = request.remotes.open(&source.url)?;
        let mirror = self.mirror(request.tenant, source, &remote).await?;
        let mut fetched = Fetched {
            origin: choose_commit(&mirror, request).await?,
            inputs: None,
            lacking: Vec::new(),
        };
        let mut waiting = add_repository(mirror, &base, &mut fetched, 0).await?;
        while let Some(repository) = waiting.pop() {
            let path = repository.submodule.as_ref().map(|own| own.path.clone());
            match Box::pin(self.add_submodule(repository, &base, &mut fetched, request)).await {
                Ok(inner) => waiting.extend(inner),
                Err(error) => {
                    fetched.lacks(&path.unwrap_or_default(), "this submodule is empty", &error);
                }
            }
        }

        let in_base = remote.within(&base);
        if fetched.origin.repositories.len() > 1 {
            fetched.origin.tree = join_trees(in_base.clone(), &base, &fetched.origin).await?;
        }
        fetched.inputs = hash_inputs(&in_base, &fetched.origin, request.settings).await?;
        fetched.origin.write(&base)?;
        Ok(fetched)
    }

    /// Puts the repository as it is now in `copy`, for a sandbox to fetch from.
    pub async fn refresh_copy(&self, copy: &Path, request: BaseRequest<'_>) -> Result<()> {
        let source = &request.settings.git;
        let remote = request.remotes.open(&source.url)?;
        let mirror = self.mirror(request.tenant, source, &remote).await?;
        remove_tree(copy).ok();
        mirror.link_to(copy.into()).await
    }

    /// Returns its own submodules.
    async fn add_submodule(
        &self,
        repository: Repository,
        base: &Path,
        fetched: &mut Fetched,
        request: BaseRequest<'_>,
    ) -> Result<Vec<Repository>> {
        let place = fetched.origin.repositories.len();
        ensure!(
            place <= limit::SUBMODULES,
            "there are over {}",
            limit::SUBMODULES
        );
        let remote = request.remotes.open(&repository.url)?;
        let mirror = self
            .mirror(request.tenant, &request.settings.git, &remote)
            .await?;
        let commit = &repository.commit;
        mirror
            .find(commit)
            .await?
            .with_context(|| format!("its repository has no {commit}"))?;
        fetched.origin.repositories.push(repository);
        let added = add_repository(mirror, base, fetched, place).await;
        if added.is_err() {
            fetched.origin.repositories.pop();
            remove_tree(&bare_path(base, place)).ok();
        }
        added
    }
}

impl Fetched {
    fn lacks(&mut self, path: &Path, what: &str, error: &anyhow::Error) {
        let path = if path.as_os_str().is_empty() {
            Path::new(".")
        } else {
            path
        };
        let reason = format!("{what}: {error:#}");
        self.lacking.push(Skipped {
            path: path.to_string_lossy().into_owned(),
            reason: limit::first_chars(&reason, limit::SKIPPED_CHARS).into(),
        });
    }
}

async fn choose_commit(mirror: &Mirror, request: BaseRequest<'_>) -> Result<Origin> {
    let head = &mirror.head;
    let default = head.branch.as_deref().or(head.commit.as_deref());
    let asked = request
        .settings
        .git
        .git_ref
        .as_deref()
        .filter(|name| *name != "HEAD");
    let mut found = None;
    let mut name = asked.map(branch_of_ref).or(default);
    if let Some(name) = name {
        found = mirror.find(name).await?;
    }
    // A session that has begun goes on from whatever is left.
    if found.is_none()
        && request.began_at.is_some()
        && let Some(default) = default
    {
        name = Some(default);
        found = mirror.find(default).await?;
    }
    let is_branch = found.as_ref().is_some_and(|(_, is_branch)| *is_branch);
    if let Some(began_at) = request.began_at
        && found.as_ref().is_none_or(|(commit, _)| commit != began_at)
    {
        found = mirror.find(began_at).await?.or(found);
    }
    let Some((commit, _)) = found else {
        match asked {
            Some(asked) => bail!("the repository has no {asked}"),
            None => bail!("the repository has no commits on its default branch; push one first"),
        }
    };
    Ok(Origin {
        branch: name.filter(|_| is_branch).map(String::from),
        is_default: head.commit.as_ref() == Some(&commit),
        tree: commit.clone(),
        repositories: vec![Repository {
            url: request.settings.git.url.clone(),
            commit,
            uses_lfs: false,
            submodule: None,
        }],
    })
}

/// Copies the mirror of the repository at `place` into the base, and returns its submodules.
async fn add_repository(
    mirror: Mirror,
    base: &Path,
    fetched: &mut Fetched,
    place: usize,
) -> Result<Vec<Repository>> {
    let path = fetched.origin.work_path(place).to_owned();
    let Repository { url, commit, .. } = fetched.origin.repositories[place].clone();
    let (uses_lfs, listed) = tokio::join!(mirror.uses_lfs(&commit), mirror.submodules(&commit));
    if uses_lfs {
        match mirror.fetch_lfs(&commit).await {
            Ok(()) => fetched.origin.repositories[place].uses_lfs = true,
            Err(error) => fetched.lacks(&path, "its LFS files are only pointers", &error),
        }
    }
    mirror.link_to(bare_path(base, place)).await?;

    let mut submodules = Vec::new();
    for (listed, commit) in listed? {
        // A checkout on this machine has its submodules in it, with commits that were never pushed.
        let checked_out = mirror.remote.local_path().map(|top| top.join(&listed.path));
        let checked_out = checked_out.filter(|folder| folder.join(".git").exists());
        let url = match checked_out.and_then(|folder| Url::from_file_path(folder).ok()) {
            Some(url) => url.into(),
            None => git_url::of_submodule(&listed.url, &url),
        };
        submodules.push(Repository {
            url,
            commit,
            uses_lfs: false,
            submodule: Some(Submodule {
                parent: place,
                name: listed.name,
                path: path.join(listed.path),
                listed_url: listed.url,
            }),
        });
    }
    Ok(submodules)
}

/// Lets the base read its submodules' objects, and writes the tree that has all their files.
async fn join_trees(mut in_base: Remote, base: &Path, origin: &Origin) -> Result<String> {
    let places = 1..origin.repositories.len();
    let alternates: String = places
        .clone()
        .map(|place| format!("../modules/{place}/objects\n"))
        .collect();
    fs::create_dir_all(base.join("objects/info"))?;
    fs::write(base.join("objects/info/alternates"), alternates)?;
    let index = base.join("joined.index");
    in_base.set_env("GIT_INDEX_FILE", &index.to_string_lossy());
    // It is never touched, but git demands one.
    in_base.set_env("GIT_WORK_TREE", &base.to_string_lossy());
    in_base.set_env("GIT_DIR", &base.to_string_lossy());
    in_base.git(&["read-tree", origin.commit()]).await?;
    for place in places {
        let path = origin.work_path(place).to_string_lossy();
        in_base
            .git(&["update-index", "--force-remove", "--", &path])
            .await?;
        let commit = &origin.repositories[place].commit;
        in_base
            .git(&["read-tree", &format!("--prefix={path}/"), commit])
            .await?;
    }
    let tree = in_base.git(&["write-tree"]).await?;
    fs::remove_file(index)?;
    Ok(tree)
}

/// `None` if `setup` may depend on any file.
async fn hash_inputs(
    in_base: &Remote,
    origin: &Origin,
    settings: &CloneSettings,
) -> Result<Option<String>> {
    if settings.setup.is_none() {
        return Ok(Some(String::new()));
    }
    if settings.setup_inputs.is_empty() {
        return Ok(None);
    }
    let is_sha1 = origin.tree.len() == EMPTY_TREE_SHA1.len();
    let empty = if is_sha1 {
        EMPTY_TREE_SHA1
    } else {
        EMPTY_TREE_SHA256
    };
    let globs: Vec<_> = settings
        .setup_inputs
        .iter()
        .map(|glob| format!(":(glob){glob}"))
        .collect();
    let mut args = vec![
        "diff-tree",
        "-r",
        "--raw",
        "--no-abbrev",
        empty,
        &origin.tree,
        "--",
    ];
    args.extend(globs.iter().map(String::as_str));
    let listed = in_base.git(&args).await?;
    // Globs that match nothing are a mistake, and would have one result serve for ever.
    Ok((!listed.is_empty()).then(|| sha256(listed)))
}
