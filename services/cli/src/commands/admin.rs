//! `daybook admin`: what an operator does to the database itself.

use anyhow::{Context, Result};
use clap::{Args, Subcommand, ValueEnum};
use daybook_api::spec;
use daybook_store::Store;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{dev::Runtime, services, terminal};

#[derive(Subcommand)]
pub enum Admin {
    /// Bring the schema up to date, as the services also do when they start
    Migrate(Database),
    /// Compute every read model again from the events; reads go on, and writes wait
    Rebuild(Database),
    /// After a restore from backup, with the projectors stopped: end all that was open, and rebuild the streams
    Recover {
        /// The configuration file
        #[arg(long, env = services::CONFIG, value_name = "FILE")]
        config: Option<std::path::PathBuf>,
    },
    /// Print the NATS users, with their permissions, as a file for the server's configuration to include
    NatsConfig(super::nats_config::NatsConfig),
    /// Exit 0 if the service at this URL is ready; for images that have no curl
    Probe { url: String },
    /// Print the API's description
    Spec { document: Document },
}

#[derive(Args)]
pub struct Database {
    /// [default: that of `daybook dev`]
    #[arg(long, env = services::DATABASE_URL, hide_env_values = true, value_name = "URL")]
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
                database.open().await?;
                terminal::note("The schema is up to date.");
            }
            Self::Rebuild(database) => {
                let store = database.open().await?;
                let style = ProgressStyle::with_template(
                    "{wide_bar} {human_pos}/{human_len} events, {eta} left",
                )?;
                let bar = ProgressBar::new(store.count_events().await?).with_style(style);
                store.rebuild(|events| bar.inc(events)).await?;
                bar.finish_and_clear();
                terminal::note(&format!(
                    "Rebuilt from {} events in {:.1?}.",
                    bar.position(),
                    bar.elapsed()
                ));
            }
            Self::Recover { config } => {
                let (database_url, nats_url) = (
                    services::required(services::DATABASE_URL)?,
                    services::required(services::NATS_URL)?,
                );
                let config = daybook_config::Config::load(config.as_deref())?;
                let options = daybook_projector::Options {
                    config,
                    database_url,
                    nats_url,
                    secret_key: None,
                    listen: None,
                };
                let ended = daybook_projector::recover(options).await?;
                terminal::note(&format!(
                    "Ended what was open in {ended} sessions and tasks. Start the projectors now."
                ));
            }
            Self::NatsConfig(config) => config.run()?,
            Self::Probe { url } => daybook_client::Client::new(&url, "")?
                .unready()
                .await?
                .map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?,
            Self::Spec {
                document: Document::Openapi,
            } => terminal::out(&format!("{:#}\n", spec::openapi())),
            Self::Spec {
                document: Document::Asyncapi,
            } => terminal::out(&format!("{:#}\n", spec::asyncapi())),
        }
        Ok(())
    }
}

impl Database {
    async fn open(self) -> Result<Store> {
        let url = self
            .database_url
            .or(services::setting(services::DATABASE_URL)?)
            .or_else(|| Some(Runtime::of_default_stack()?.database_url));
        let store = Store::new(
            &url.with_context(|| {
                format!("set {}, or start `daybook dev`", services::DATABASE_URL)
            })?,
            4,
        )?;
        store.ping().await?;
        store.migrate().await?;
        Ok(store)
    }
}
