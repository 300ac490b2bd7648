//! Where a run works: its folder, made or restored, and the sandbox around it.

use std::{
    fs::File,
    io::Seek,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use daybook_bus::BlobKind;
use daybook_domain::{
    Assignment, Fault, Files, GitSource, Report, SandboxKind, ShellRan, limit, to_json,
};
use daybook_sandbox::{Jail, helper_command, read_start};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{checkpoint::Notes, jobs};
use crate::{
    files::{FileJob, Request, Tree},
    folder::{Folder, HOME, Label, TMP, WORK},
    inside::Inside,
    mask::Masker,
    remote::{PROXIES, Remote},
    uplink::{Outbox, Supplier},
};

/// Where bubblewrap shows the session's folder: the same path on every runner, as some agents need.
const FIXED_ROOT: &str = "/session";
/// A diff, escaped.
const ANSWER_BYTES: u64 = 64 * 1024 * 1024;

/// The agent's files decide how long git takes, and one pipe among them makes that for ever.
const SAVE_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Place {
    pub supplier: Supplier,
    pub outbox: Outbox,
    pub assignment: Assignment,
    pub folder: Arc<Folder>,
    pub inside: Arc<Inside>,
    /// The session's folder, as the sandbox shows it.
    pub root: PathBuf,
    pub jail: Jail,
    pub tree: Tree,
    /// What the checkpoint said, unless it could not be restored.
    pub notes: Notes,
    /// Masks only logins, which must stay out of every file of a checkpoint.
    pub logins: Masker,
}

impl Place {
    pub async fn prepare(
        supplier: Supplier,
        outbox: Outbox,
        folder: Arc<Folder>,
        assignment: Assignment,
    ) -> Result<Self> {
        let kept = folder
            .label()
            .filter(|label| Some(&label.run) == assignment.past_run.as_ref());
        match &kept {
            Some(label) => folder.set_label(&Label {
                run: supplier.run.id.clone(),
                saved: false,
                ..label.clone()
            })?,
            None => folder.make_empty().await?,
        }
        let (jail, root) = confine(&supplier, &folder, &assignment)?;
        let mut place = Self {
            notes: assignment
                .checkpoint
                .as_ref()
                .and_then(|checkpoint| checkpoint.data.read())
                .unwrap_or_default(),
            tree: match assignment.settings.files {
                Files::Private => Tree::Private,
                Files::Directory { .. } => Tree::Shared,
                Files::Clone { .. } => Tree::Clone {
                    base: kept
                        .as_ref()
                        .and_then(|label| label.base.clone())
                        .unwrap_or_default(),
                },
            },
            inside: Arc::new(Inside::open(&folder.inside())?),
            logins: Masker::default(),
            supplier,
            outbox,
            assignment,
            folder,
            root,
            jail,
        };
        super::keys::learn(&place).await?;
        if kept.is_none() {
            place.fill().await?;
            place.label(false)?;
        }
        Ok(place)
    }

    pub fn masker(&self) -> &Masker {
        &self.supplier.run.stderr.masker
    }

    /// The home of this machine's user, if the session is theirs.
    pub fn user_home(&self) -> Option<PathBuf> {
        dirs::home_dir().filter(|_| {
            self.supplier
                .runner
                .is_own(&self.supplier.run.session.tenant)
        })
    }

    pub fn base(&self) -> Option<String> {
        if let Tree::Clone { base } = &self.tree {
            Some(base.clone())
        } else {
            None
        }
    }

    pub fn label(&self, saved: bool) -> Result<()> {
        let run = &self.supplier.run;
        self.folder.set_label(&Label {
            session: run.session.clone(),
            run: run.id.clone(),
            base: self.base(),
            saved,
        })
    }

    pub fn fault(&self, kind: &str, reason: &str) {
        self.outbox
            .push(Report::Fault(Fault::new(kind, self.masker().text(reason))));
    }

    /// Has the helper do a job in the sandbox. Returns its answer, and what it wrote after that, up to `max_bytes`.
    pub async fn on_files<T: DeserializeOwned>(
        &self,
        job: FileJob,
        input: Option<File>,
        max_bytes: u64,
    ) -> Result<(T, File)> {
        let timeout = if let FileJob::Save(_) = job {
            SAVE_TIMEOUT
        } else {
            self.supplier.runner.config.runner.setup_timeout
        };
        let mut process = self.jail.spawn(helper_command("files"))?;
        let (stdin, stdout) = (process.child.stdin.take(), process.child.stdout.take());
        let (mut stdin, stdout) = stdin.zip(stdout).context("the helper has no pipes")?;
        let request = to_json(&Request {
            root: self.root.clone(),
            tree: self.tree.clone(),
            job,
        }) + "\n";
        let send = async move {
            stdin.write_all(request.as_bytes()).await?;
            if let Some(input) = input {
                tokio::io::copy(&mut tokio::fs::File::from_std(input), &mut stdin).await?;
            }
            std::io::Result::Ok(())
        };
        let receive = async {
            let (mut stdout, mut answer) = (BufReader::new(stdout), String::new());
            let mut rest = tokio::fs::File::from_std(tempfile::tempfile_in(self.folder.path())?);
            (&mut stdout)
                .take(ANSWER_BYTES)
                .read_line(&mut answer)
                .await?;
            ensure!(
                tokio::io::copy(&mut stdout.take(max_bytes), &mut rest).await? < max_bytes,
                "it is over {max_bytes} bytes"
            );
            rest.flush().await?;
            let mut rest = rest.into_std().await;
            rest.rewind()?;
            Ok((answer, rest))
        };
        let complaint = read_start(process.child.stderr.take(), 2_000);
        let all = async { tokio::join!(send, receive, complaint) };
        let (_, received, complaint) = tokio::time::timeout(timeout, all)
            .await
            .map_err(|_| anyhow!("it took over {timeout:?}"))?;
        let (answer, rest) = received?;
        ensure!(
            process.wait().await == 0,
            "{}",
            String::from_utf8_lossy(&complaint).trim()
        );
        Ok((serde_json::from_str(&answer)?, rest))
    }

    /// Makes the files anew: a clone and its setup, and then the checkpoint over them.
    async fn fill(&mut self) -> Result<()> {
        self.inside.write(
            &Path::new(HOME).join(".gitconfig"),
            self.git_identity().await.as_bytes(),
        )?;
        if let Files::Clone { git, setup } = &self.assignment.settings.clone().files {
            self.tree = Tree::Clone {
                base: self.clone_from(git).await?,
            };
            if let Some(command) = setup {
                let output = jobs::shell(
                    self,
                    command,
                    self.supplier.runner.config.runner.setup_timeout,
                )
                .await?;
                let complaint = output.is_error.then(|| {
                    limit::last_chars(output.stderr.trim(), limit::PREVIEW_CHARS).to_owned()
                });
                self.outbox.push(Report::ShellRan(ShellRan {
                    job_id: None,
                    command: command.clone(),
                    output,
                }));
                complaint.map_or(Ok(()), |complaint| {
                    Err(anyhow!("the workspace's setup failed: {complaint}"))
                })?;
            }
        }
        match self
            .assignment
            .checkpoint
            .as_ref()
            .and_then(|checkpoint| checkpoint.archive.as_ref())
        {
            // A failure here fails the start, and leaves the checkpoint for the next try. Going on would replace it.
            Some(archive) => {
                let mut file =
                    tokio::fs::File::from_std(tempfile::tempfile_in(self.folder.path())?);
                self.supplier
                    .download(BlobKind::Checkpoint, archive, &mut file)
                    .await?;
                let mut file = file.into_std().await;
                file.rewind()?;
                self.on_files::<()>(FileJob::Restore, Some(file), 1)
                    .await
                    .context("cannot restore the checkpoint")?;
            }
            None if matches!(self.tree, Tree::Shared) => {
                if let Err(error) = self.on_files::<()>(FileJob::Baseline, None, 1).await {
                    tracing::warn!(%error, "the directory has no baseline to diff against");
                }
            }
            None => {}
        }
        Ok(())
    }

    async fn clone_from(&self, git: &GitSource) -> Result<String> {
        let remote = Remote::new(&self.supplier, git, self.jail.kind).await?;
        remote
            .clone_into(
                &self.folder.inside().join(WORK),
                git.git_ref.as_deref(),
                self.notes.base.as_deref(),
            )
            .await
    }

    /// Commits need an author. On their own machine, that is the user.
    async fn git_identity(&self) -> String {
        static USERS: tokio::sync::OnceCell<[Option<String>; 2]> =
            tokio::sync::OnceCell::const_new();
        let setting = async |key| {
            let found = tokio::process::Command::new("git")
                .args(["config", "--global", key])
                .output()
                .await
                .ok()?;
            Some(String::from_utf8(found.stdout).ok()?.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let [name, email] = if self
            .supplier
            .runner
            .is_own(&self.supplier.run.session.tenant)
        {
            USERS
                .get_or_init(async || [setting("user.name").await, setting("user.email").await])
                .await
        } else {
            &[None, None]
        };
        let quoted = |value: &Option<String>, default| to_json(value.as_deref().unwrap_or(default));
        format!(
            "[user]\nname = {}\nemail = {}\n",
            quoted(name, "Daybook"),
            quoted(email, "daybook@localhost")
        )
    }
}

/// The session's sandbox, and where its folder is in there.
fn confine(
    Supplier { runner, run }: &Supplier,
    folder: &Folder,
    assignment: &Assignment,
) -> Result<(Jail, PathBuf)> {
    let settings = &assignment.settings;
    let mut jail = runner.sandboxes.jail(settings.sandbox)?;
    let root = if jail.kind == SandboxKind::Bubblewrap {
        FIXED_ROOT.into()
    } else {
        folder.inside()
    };
    jail.lease = Some(run.lease.subscribe());
    jail.write.push((folder.inside(), root.clone()));
    jail.cwd = root.join(WORK);
    if let Files::Directory { root: shared } = &settings.files {
        jail.cwd = runner
            .local_roots
            .allow(&run.session.tenant, shared)
            .map_err(|why| anyhow!("{shared} {why}"))?;
        ensure!(
            jail.cwd.is_dir(),
            "{shared} is not a directory on the runner"
        );
        ensure!(
            jail.can_keep_secrets_in(&jail.cwd),
            "{shared} holds the runner's configuration or credentials; move them out"
        );
        jail.allow_writing(&jail.cwd.clone());
    }
    let place = |name| root.join(name).to_string_lossy().into_owned();
    jail.env
        .extend([("HOME".into(), place(HOME)), ("TMPDIR".into(), place(TMP))]);
    for (name, proxy) in PROXIES
        .iter()
        .filter_map(|name| Some((*name, std::env::var(name).ok()?)))
    {
        let has_password = url::Url::parse(&proxy).is_ok_and(|url| url.password().is_some());
        if !has_password || runner.is_own(&run.session.tenant) {
            jail.env.insert(name.into(), proxy);
        }
    }
    if let Some(adapter) = runner.config.adapters.get(&settings.adapter) {
        jail.read.extend(adapter.read.iter().cloned());
    }
    Ok((jail, root))
}
