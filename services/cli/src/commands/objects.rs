//! `daybook admin objects`: moving bytes to and from the object store, and backing it up.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Subcommand, ValueEnum};
use daybook_store::{Place, Store};
use humantime_serde::re::humantime;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    environment::{self, OBJECT_STORE_URL},
    terminal,
};

#[derive(Subcommand)]
pub enum Objects {
    /// Move the bytes of all checkpoints and blobs, while the services run
    Move {
        #[arg(long)]
        to: Destination,
    },
    /// Print the objects that the database needs and the bucket lacks, and count those it does not
    /// know
    Check {
        /// Erase the objects that the database does not know
        #[arg(long)]
        erase_unknown: bool,
    },
    /// Erase no object for this long, so that a backup is whole
    Pause {
        /// Such as 2h
        duration: humantime::Duration,
    },
    /// End a pause
    Resume,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Destination {
    S3,
    Postgres,
}

impl Objects {
    pub async fn run(self, store: Store) -> Result<()> {
        match self {
            Self::Move { to } => move_all(&with_bucket(store)?, to).await?,
            Self::Check { erase_unknown } => check(&with_bucket(store)?, erase_unknown).await?,
            Self::Pause { duration } => {
                store.pause_erasing(duration.into()).await?;
                terminal::note(&format!("No object is erased for {duration}."));
            }
            Self::Resume => {
                store.pause_erasing(Duration::ZERO).await?;
                terminal::note("Objects are erased again.");
            }
        }
        Ok(())
    }
}

fn with_bucket(store: Store) -> Result<Store> {
    let bucket =
        environment::bucket()?.with_context(|| format!("{OBJECT_STORE_URL} is not set"))?;
    Ok(store.with_bucket(Some(bucket)))
}

async fn move_all(store: &Store, to: Destination) -> Result<()> {
    let (place, name) = match to {
        Destination::S3 => (Place::ObjectStore, "the object store"),
        Destination::Postgres => (Place::Postgres, "Postgres"),
    };
    let style = ProgressStyle::with_template("{spinner} {human_pos} chunks and parts of blobs")?;
    let bar = ProgressBar::no_length().with_style(style);
    let moved = store.move_all_bytes(place, |more| bar.inc(more)).await;
    bar.finish_and_clear();
    moved.context("the move is not complete; run it again to go on")?;
    terminal::note(&format!(
        "Moved {} chunks and parts of blobs. All are in {name}, and new ones go there.",
        bar.position()
    ));
    Ok(())
}

async fn check(store: &Store, erase_unknown: bool) -> Result<()> {
    let audit = store.audit_objects().await?;
    for object in &audit.missing {
        terminal::line(object);
    }
    // With these missing, it may be the wrong bucket, whose objects another database needs.
    ensure!(
        audit.missing.is_empty(),
        "objects that the bucket lacks: {}; copy them from a backup",
        audit.missing.len()
    );
    let unknown = audit.strays.len();
    if erase_unknown {
        store.erase_strays(&audit).await?;
        terminal::note(&format!(
            "Nothing is missing. Unknown objects erased: {unknown}."
        ));
    } else {
        terminal::note(&format!(
            "Nothing is missing. Objects unknown to the database: {unknown}."
        ));
    }
    Ok(())
}
