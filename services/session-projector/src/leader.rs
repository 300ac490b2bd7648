//! One term as leader: the loop of rounds, and what is remembered between them.

use std::{collections::HashMap, convert::Infallible, num::NonZero, sync::Arc};

use anyhow::Result;
use daybook_domain::{DailyUsage, LogName, Millis, Seq, Session, SessionRef, TenantId};
use daybook_store::{Epoch, Log, LogKey};
use lru::LruCache;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    Projector,
    board::Board,
    housekeeping,
    inbox::Inbox,
    offers::{self, Offer},
    packer, patiently,
    publisher::{self, Handoff},
    round::Round,
    watchlist::Watchlist,
};

const CACHED_SESSIONS: NonZero<usize> = NonZero::new(4_096).unwrap();

/// All of this may be ahead of Postgres in the middle of a round, so a round that fails takes it along.
pub struct Leader {
    pub projector: Arc<Projector>,
    pub epoch: Epoch,
    pub last_key: LogKey,
    pub sessions: LruCache<SessionRef, Cached>,
    pub watchlist: Watchlist,
    pub board: Board,
    /// For tenants with a cap: the day on which their month was summed, and the sum.
    pub spent: HashMap<TenantId, (Millis, f64)>,
    pub publisher: Handoff,
    pub offers: mpsc::Sender<Offer>,
}

pub struct Cached {
    pub log: Log,
    pub state: Option<Session>,
    /// How far the stored snapshot goes, and how much output has come since.
    pub snapshot: Seq,
    pub bytes_since_snapshot: usize,
    /// The snapshot's spending, which the totals include.
    pub counted: Vec<DailyUsage>,
}

pub async fn lead(projector: &Arc<Projector>, epoch: Epoch) -> Result<Infallible> {
    let mut helpers = JoinSet::new();
    let (offers, offered) = mpsc::channel(offers::BACKLOG);
    let (handoff, publishing) = publisher::start(projector.clone());
    helpers.spawn(offers::serve(projector.clone(), offered));
    helpers.spawn(publishing);
    helpers.spawn(housekeeping::serve(projector.clone()));
    helpers.spawn(packer::serve(projector.clone()));

    let mut leader = Leader::new(projector.clone(), epoch, handoff, offers).await?;
    leader.board = Board::load(&projector.store).await?;
    let mut inbox = Inbox::open(&projector.bus).await?;
    loop {
        let inputs = inbox.take().await?;
        patiently(Round::new(&mut leader).play(inputs)).await?;
        anyhow::ensure!(
            helpers.try_join_next().is_none(),
            "a task of the leader has stopped"
        );
    }
}

impl Leader {
    pub async fn new(
        projector: Arc<Projector>,
        epoch: Epoch,
        publisher: Handoff,
        offers: mpsc::Sender<Offer>,
    ) -> Result<Self> {
        Ok(Self {
            epoch,
            last_key: patiently(projector.store.last_log_key()).await?,
            sessions: LruCache::new(CACHED_SESSIONS),
            watchlist: Watchlist::load(&projector.store).await?,
            board: Board::default(),
            spent: HashMap::new(),
            projector,
            publisher,
            offers,
        })
    }

    pub fn new_log(&mut self, name: LogName) -> Log {
        self.last_key = LogKey(self.last_key.0 + 1);
        Log::new(self.last_key, name)
    }
}
