//! Keeps a follower at work for each session that has something to do on a forge. What a follower
//! does follows from its session's state, so a new leader's go on where the last one's stopped.

mod account;
mod feedback;
mod follower;

use std::{collections::HashMap, sync::Arc, time::Duration};

use daybook_domain::{Session, SessionRef};
use daybook_store::{LogKey, Result};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use self::{account::Accounts, follower::Follower};
use crate::projector::{Projector, with_timeout};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A session that needs its forge has changed.
pub struct ForgeNews {
    session: SessionRef,
    /// It waits for its follower, which need not look sooner for any other change.
    is_urgent: bool,
}

struct Followers {
    projector: Arc<Projector>,
    accounts: Arc<Accounts>,
    /// Each holds whether the last was urgent.
    news: HashMap<SessionRef, watch::Sender<bool>>,
    tasks: JoinSet<Follower>,
}

impl ForgeNews {
    pub fn of(name: &SessionRef, session: &Session) -> Option<Self> {
        session.needs_forge().then(|| Self {
            session: name.clone(),
            is_urgent: session.awaits_forge(),
        })
    }
}

pub async fn serve(projector: Arc<Projector>, mut inbox: mpsc::UnboundedReceiver<ForgeNews>) {
    let mut followers = Followers {
        projector,
        accounts: Arc::default(),
        news: HashMap::new(),
        tasks: JoinSet::new(),
    };
    while let Err(error) = followers.load().await {
        tracing::warn!(%error, "pull requests are put off");
        tokio::time::sleep(RETRY_DELAY).await;
    }
    loop {
        tokio::select! {
            news = inbox.recv() => match news {
                Some(news) => followers.tell(news),
                None => return,
            },
            Some(ended) = followers.tasks.join_next() => match ended {
                Ok(follower) => followers.retire(follower),
                // The term ends with this task, and the next loads them all again.
                Err(_) => return,
            },
        }
    }
}

impl Followers {
    async fn load(&mut self) -> Result<()> {
        let mut after = LogKey(0);
        loop {
            let store = &self.projector.outbound_store;
            let rows = with_timeout(store.sessions_needing_forge(after)).await?;
            let Some(last) = rows.last() else {
                return Ok(());
            };
            after = last.log.key;
            for row in &rows {
                if let Some(news) = ForgeNews::of(&row.name, &row.session) {
                    self.tell(news);
                }
            }
        }
    }

    fn tell(&mut self, ForgeNews { session, is_urgent }: ForgeNews) {
        if let Some(news) = self.news.get(&session) {
            news.send_replace(is_urgent);
            return;
        }
        let (sender, news) = watch::channel(is_urgent);
        self.news.insert(session.clone(), sender);
        let follower = Follower::new(self.projector.clone(), self.accounts.clone(), session, news);
        self.tasks.spawn(follower.run());
    }

    /// News may have come since it found nothing left to do.
    fn retire(&mut self, follower: Follower) {
        if follower.has_news() {
            self.tasks.spawn(follower.run());
        } else {
            self.news.remove(follower.session());
        }
    }
}
