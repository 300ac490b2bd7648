//! Does for one session what it needs of its forge: opens its pull request, posts its replies, and
//! polls. Each step looks before it writes, so one that a crash repeats has no second effect.

use std::{sync::Arc, time::Duration};

use daybook_bus::{Change, CommandRequest};
use daybook_domain::{
    Command, ForgeAccess, ForgeReport, Millis, OpenRequest, PullRequest, ReviewRound, Session,
    SessionRef, Sighting,
};
use daybook_forge::{Forge, NewPullRequest};
use daybook_telemetry::now;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    account::{Account, Accounts},
    feedback::Listener,
};
use crate::projector::Projector;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// After the forge, or the session, has refused something.
const REFUSED_PAUSE: Duration = Duration::from_secs(30);
/// How long an outage of the forge lasts before the session shows it, or a caller is told.
const OUTAGE_NOTICE: Duration = Duration::from_secs(30);
/// How long a role's pull request waits for the forge.
const UNATTENDED_PATIENCE: Duration = Duration::from_hours(24);

pub struct Follower {
    projector: Arc<Projector>,
    accounts: Arc<Accounts>,
    session: SessionRef,
    news: watch::Receiver<bool>,
    connection: Option<Connection>,
    listener: Listener,
    failing_since: Option<Millis>,
}

struct Connection {
    forge: Forge,
    access: ForgeAccess,
    credential: String,
    account: Arc<Account>,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error(transparent)]
    Forge(#[from] daybook_forge::Error),
    /// It lasts until someone changes something.
    #[error("{0}")]
    Refused(String),
    /// Postgres, NATS or the leader is unavailable, so nobody could be told either.
    #[error("{0}")]
    Own(String),
}

impl Follower {
    pub fn new(
        projector: Arc<Projector>,
        accounts: Arc<Accounts>,
        session: SessionRef,
        news: watch::Receiver<bool>,
    ) -> Self {
        Self {
            projector,
            accounts,
            session,
            news,
            connection: None,
            listener: Listener::default(),
            failing_since: None,
        }
    }

    pub fn session(&self) -> &SessionRef {
        &self.session
    }

    pub fn has_news(&self) -> bool {
        self.news.has_changed().unwrap_or(false)
    }

    /// Returns once the session no longer needs its forge.
    pub async fn run(mut self) -> Self {
        loop {
            self.news.mark_unchanged();
            let pause = match self.projector.outbound_store.session(&self.session).await {
                Ok(Some(row)) if row.session.needs_forge() => {
                    Box::pin(self.take_step(&row.session)).await
                }
                Err(error) if error.is_transient() => SHORTEST_PAUSE,
                Ok(_) | Err(_) => return self,
            };
            timeout(pause, self.urgent_news()).await.ok();
        }
    }

    async fn urgent_news(&mut self) {
        while self.news.changed().await.is_ok() {
            if *self.news.borrow() {
                return;
            }
        }
        std::future::pending::<()>().await;
    }

    /// Returns how long to wait before the next.
    async fn take_step(&mut self, session: &Session) -> Duration {
        let trouble = match self.try_step(session).await {
            Ok(pause) => {
                self.failing_since = None;
                return pause;
            }
            Err(trouble) => trouble,
        };
        tracing::debug!(session = %self.session, %trouble, "a step on the forge has failed");
        let failing_for = now().since(*self.failing_since.get_or_insert_with(now));
        let (pause, may_pass) = match &trouble {
            Trouble::Own(_) => return SHORTEST_PAUSE,
            Trouble::Forge(daybook_forge::Error::RateLimited { wait }) => {
                if let Some(connection) = &self.connection {
                    connection.account.note_limit(*wait);
                }
                (*wait, true)
            }
            Trouble::Forge(daybook_forge::Error::Unavailable(_)) => {
                (pause_after(failing_for), true)
            }
            Trouble::Forge(daybook_forge::Error::Refused(_)) | Trouble::Refused(_) => {
                (REFUSED_PAUSE.max(pause_after(failing_for)), false)
            }
        };
        let is_brief = may_pass && failing_for + pause < OUTAGE_NOTICE;
        // The time that is left of a rate limit would be another problem at each try.
        let why = match trouble {
            Trouble::Forge(daybook_forge::Error::RateLimited { .. }) => {
                "the forge's rate limit for this credential is used up".into()
            }
            other => other.to_string(),
        };
        if let Some(request) = session.request_for_forge() {
            let is_patient =
                request.asked.unattended && now().since(request.since) < UNATTENDED_PATIENCE;
            if is_brief || (may_pass && is_patient) {
                return pause;
            }
            let push_error = request.push.error.clone();
            let not_opened = ForgeReport::NotOpened {
                request: request.seq,
                error: push_error.unwrap_or_else(|| format!("the branch is pushed, but {why}")),
            };
            self.report(not_opened).await.ok();
            self.failing_since = None;
            return SHORTEST_PAUSE;
        }
        if let Some(opened) = session.open_pull_request()
            && !is_brief
        {
            let sighting = Sighting {
                number: opened.number,
                state: opened.state,
                checks: opened.checks.clone(),
                problem: Some(why),
            };
            self.report_if_new(opened, sighting).await.ok();
        }
        pause
    }

    async fn try_step(&mut self, session: &Session) -> Result<Duration, Trouble> {
        let mut connection = self.connect(session).await?;
        let result = self.use_forge(&mut connection, session).await;
        self.connection = Some(connection);
        result
    }

    async fn use_forge(
        &mut self,
        connection: &mut Connection,
        session: &Session,
    ) -> Result<Duration, Trouble> {
        if let Some(request) = session.request_for_forge() {
            connection.account.check_limit()?;
            if request.push.is_to_be_repeated() {
                self.repeat_push(&mut connection.forge).await?;
            } else {
                self.open(&mut connection.forge, session, request).await?;
            }
            return Ok(SHORTEST_PAUSE);
        }
        let Some(opened) = session.open_pull_request() else {
            return Ok(SHORTEST_PAUSE);
        };
        let round = session.round_for_forge();
        if round.is_some_and(|round| round.push.is_to_be_repeated()) {
            connection.account.check_limit()?;
            self.repeat_push(&mut connection.forge).await?;
            return Ok(SHORTEST_PAUSE);
        }
        let _turn = connection.account.turn_to_poll().await;
        connection.account.check_limit()?;
        self.poll(&mut connection.forge, session, opened).await
    }

    /// The secret is read each time, so that a new value is used at once.
    async fn connect(&mut self, session: &Session) -> Result<Connection, Trouble> {
        let access = session.settings.files.forge_access();
        let access = access.map_err(|refusal| Trouble::Refused(refusal.to_string()))?;
        let name = &access.credential;
        let store = &self.projector.outbound_store;
        let key = self.projector.secret_key.as_ref();
        let credential = match store.secret(key, &self.session.tenant, name.as_str()).await {
            Ok(Some(credential)) => credential,
            Ok(None) => return Err(Trouble::Refused(format!("the secret {name} is gone"))),
            Err(error) if error.is_transient() => return Err(Trouble::Own(error.to_string())),
            Err(error) => return Err(Trouble::Refused(error.to_string())),
        };
        let is_current = |kept: &Connection| kept.access == access && kept.credential == credential;
        if let Some(kept) = self.connection.take().filter(is_current) {
            return Ok(kept);
        }
        let dialer = self.projector.dialer.clone();
        Ok(Connection {
            forge: Forge::new(access.kind, &access.repository, &credential, dialer)?,
            account: self.accounts.get(&self.session.tenant, name),
            access,
            credential,
        })
    }

    /// The forge is the git server too, so its outage uses up none of a push's tries.
    async fn repeat_push(&self, forge: &mut Forge) -> Result<(), Trouble> {
        sleep(SHORTEST_PAUSE).await;
        forge.probe().await?;
        self.report(ForgeReport::Reachable).await
    }

    async fn open(
        &self,
        forge: &mut Forge,
        session: &Session,
        request: &OpenRequest,
    ) -> Result<(), Trouble> {
        let asked = &request.asked;
        let options = &asked.options;
        let description = asked.description(&self.link());
        let began_from = session.pull_request.as_ref();
        let began_from = began_from.and_then(|progress| progress.base.clone());
        let title = options.title.clone().or(session.title.clone());
        let new = NewPullRequest {
            branch: asked.branch.clone(),
            base: options.base.clone().or(began_from),
            title: title.unwrap_or_else(|| format!("Changes of {}", self.session.id)),
            body: description.clone(),
            draft: options.draft.unwrap_or(false),
        };
        let opened = forge.open(&new).await?;
        let change = daybook_forge::Change {
            title: options.title.clone(),
            body: options.body.is_some().then_some(description),
            base: options.base.clone(),
            draft: options.draft,
        };
        let is_change = change.title.is_some()
            || change.body.is_some()
            || change.base.is_some()
            || change.draft.is_some();
        if !opened.is_new && is_change {
            forge.update(opened.number, &change).await?;
        }
        self.report(ForgeReport::Opened {
            request: request.seq,
            url: opened.url,
            number: opened.number,
        })
        .await
    }

    /// Returns how long to wait before the next.
    async fn poll(
        &mut self,
        forge: &mut Forge,
        session: &Session,
        opened: &PullRequest,
    ) -> Result<Duration, Trouble> {
        let status = forge.status(opened.number).await?;
        let mut sighting = Sighting {
            number: opened.number,
            state: status.state,
            checks: status.checks.iter().map(|run| run.check.clone()).collect(),
            problem: opened.problem.clone(),
        };
        if status.state != opened.state {
            sighting.problem = None;
        }
        // What was seen is shown even if the rest fails, and a problem stays until all of it works.
        self.report_if_new(opened, sighting.clone()).await?;
        if status.state != opened.state {
            return Ok(Duration::ZERO);
        }
        let mut pause = pause_after(now().since(session.updated_at));
        if let Some(round) = session.round_for_forge() {
            self.reply(forge, opened, round).await?;
        } else if let Some(progress) = session.listening() {
            let feedback = self
                .listener
                .listen(forge, progress, opened.number, &status);
            if let Some(feedback) = feedback.await? {
                self.report(ForgeReport::Feedback(feedback)).await?;
            }
            if self.listener.has_heard_something() {
                pause = SHORTEST_PAUSE;
            }
        }
        if sighting.problem != self.listener.doubt {
            sighting.problem.clone_from(&self.listener.doubt);
            self.report(ForgeReport::Seen(sighting)).await?;
        }
        Ok(pause)
    }

    async fn reply(
        &self,
        forge: &mut Forge,
        opened: &PullRequest,
        round: &ReviewRound,
    ) -> Result<(), Trouble> {
        let id = &self.session.id;
        let comments = forge.comments(opened.number).await?;
        let mut posted = Ok(());
        if !comments
            .iter()
            .any(|comment| round.is_answered_by(comment, id))
        {
            let reply = round.reply(opened, id, &self.link());
            posted = forge.comment(opened.number, &reply).await;
        }
        // A credential that may not comment must not stop the next round.
        if matches!(posted, Ok(()) | Err(daybook_forge::Error::Refused(_))) {
            self.report(ForgeReport::Answered(round.turn_id)).await?;
        }
        Ok(posted?)
    }

    async fn report_if_new(&self, known: &PullRequest, sighting: Sighting) -> Result<(), Trouble> {
        let seen = known.after(sighting.clone());
        if seen == *known {
            return Ok(());
        }
        // These are cut to fit in a message.
        self.report(ForgeReport::Seen(Sighting {
            checks: seen.checks,
            problem: seen.problem,
            ..sighting
        }))
        .await
    }

    async fn report(&self, report: ForgeReport) -> Result<(), Trouble> {
        let change = Change::Session(self.session.id.clone(), Command::Forge(report));
        let request = CommandRequest::internal("forge", &self.session.tenant, change);
        match self.projector.command(&request).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(refusal)) => Err(Trouble::Refused(refusal.to_string())),
            Err(error) => Err(Trouble::Own(error.to_string())),
        }
    }

    fn link(&self) -> String {
        self.projector.config.link_to(&self.session.log())
    }
}

/// The longer nothing has happened, the less often it looks.
fn pause_after(quiet: Duration) -> Duration {
    let longest = if quiet < Duration::from_hours(24) {
        Duration::from_mins(1)
    } else {
        Duration::from_mins(5)
    };
    (quiet / 10).clamp(SHORTEST_PAUSE, longest)
}
