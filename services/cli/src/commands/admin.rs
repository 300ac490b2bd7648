//! `daybook admin`: what an operator does to the database itself.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand, ValueEnum};
use daybook_api::spec;
use daybook_client::Client;
use daybook_config::Config;
use daybook_store::Store;
use indicatif::{ProgressBar, ProgressStyle};

use super::{nats_config::NatsConfig, objects::Objects};
use crate::{
    environment::{self, CONFIG, DATABASE_URL},
    nats_access,
    runtime_file::RuntimeFile,
    terminal,
};

const DATABASE_CONNECTIONS: usize = 4;

#[derive(Subcommand)]
pub enum Admin {
    /// Bring the schema up to date, as the services also do when they start
    Migrate(Database),
    /// Compute every read model again from the events; reads go on, and writes wait
    Rebuild(Database),
    /// After a restore from backup, with the projectors stopped: end all that was open, and
    /// rebuild the streams
    Recover {
        /// The configuration file
        #[arg(long, env = CONFIG, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Work on the object store, which DAYBOOK_OBJECT_STORE_URL and AWS_* name
    Objects {
        #[command(flatten)]
        database: Database,
        #[command(subcommand)]
        command: Objects,
    },
    /// Print the NATS users, with their permissions, for the server's configuration to include
    NatsConfig(NatsConfig),
    /// Exit 0 if the service at this URL is ready; for images that have no curl
    Probe { url: String },
    /// Print the API's description
    Spec { document: Document },
}

#[derive(Args)]
pub struct Database {
    /// [default: that of `daybook dev`]
    #[arg(long, env = DATABASE_URL, hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
}

#[derive(Clone, ValueEnum)]
pub enum Document {
    Openapi,
    Asyncapi,
}

impl Admin {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Migrate(database) => {
                database.open_and_migrate().await?;
                terminal::note("The schema is up to date.");
            }
            Self::Rebuild(database) => rebuild(&database.open_and_migrate().await?).await?,
            Self::Recover { config } => recover(config.as_deref()).await?,
            Self::Objects { database, command } => {
                let store = database.open_and_migrate().await?;
                Box::pin(command.run(store)).await?;
            }
            Self::NatsConfig(config) => config.run()?,
            Self::Probe { url } => {
                if let Some(reason) = Client::new(&url, "")?.unready("connections").await? {
                    bail!(reason);
                }
            }
            Self::Spec { document } => print_spec(document),
        }
        Ok(())
    }
}

impl Database {
    async fn open_and_migrate(self) -> Result<Store> {
        let store = Store::new(&self.url()?, DATABASE_CONNECTIONS)?;
        store.try_migrate().await?;
        Ok(store)
    }

    fn url(self) -> Result<String> {
        // clap has read the variable, but not the file that may stand for it.
        if let Some(url) = self.database_url.or(environment::optional(DATABASE_URL)?) {
            return Ok(url);
        }
        let runtime = RuntimeFile::find()
            .with_context(|| format!("set {DATABASE_URL}, or start `daybook dev`"))?;
        Ok(runtime.database_url)
    }
}

async fn rebuild(store: &Store) -> Result<()> {
    let template = "{wide_bar} {human_pos}/{human_len} events, {eta} left";
    let style = ProgressStyle::with_template(template)?;
    let bar = ProgressBar::new(store.count_events().await?).with_style(style);
    store.rebuild(|events| bar.inc(events)).await?;
    bar.finish_and_clear();
    terminal::note(&format!(
        "Rebuilt from {} events in {:.1?}.",
        bar.position(),
        bar.elapsed()
    ));
    Ok(())
}

async fn recover(config: Option<&Path>) -> Result<()> {
    let options = daybook_projector::Options {
        database_url: environment::required(DATABASE_URL)?,
        bucket: None,
        nats: nats_access::from_environment()?,
        config: Config::load(config)?,
        secret_key: None,
        is_dev: false,
        listen: None,
    };
    daybook_bus::check_server(&options.nats, None).await?;
    let ended = daybook_projector::recover(options).await?;
    terminal::note(&format!(
        "Ended what was open in {ended} sessions and tasks. Start the projectors now."
    ));
    Ok(())
}

fn print_spec(document: Document) {
    let mut spec = match document {
        Document::Openapi => spec::openapi(),
        Document::Asyncapi => spec::asyncapi(),
    };
    // The output is checked in, and sorted keys keep its diffs small.
    spec.sort_all_objects();
    terminal::line(format!("{spec:#}"));
}
