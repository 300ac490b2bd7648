//! Signing people in at an OpenID Connect provider, and keeping their grants current. The routes
//! are in `http/console/oidc.rs` and `http/login.rs`.

mod claims;
pub mod grants;
pub mod provider;
pub mod recheck;
pub mod refusals;
pub mod step;
pub mod tokens;
mod transport;

use anyhow::Context;
use daybook_api::Code;
use daybook_config::OidcConfig;
use daybook_store::SecretKey;
use openidconnect::ClientSecret;

use self::transport::Transport;
use crate::{Gateway, failure::Result};

pub struct Oidc {
    pub config: OidcConfig,
    pub key: SecretKey,
    client_secret: ClientSecret,
    transport: Transport,
}

impl Oidc {
    pub fn new(
        config: &OidcConfig,
        client_secret: Option<String>,
        key: Option<SecretKey>,
    ) -> anyhow::Result<Self> {
        let client_secret = client_secret
            .filter(|secret| !secret.is_empty())
            .context("[oidc] needs the client's secret in DAYBOOK_OIDC_CLIENT_SECRET")?;
        Ok(Self {
            key: key.context("[oidc] needs DAYBOOK_SECRET_KEY, the same on every gateway")?,
            client_secret: ClientSecret::new(client_secret),
            transport: Transport::new(&config.issuer)?,
            config: config.clone(),
        })
    }
}

impl Gateway {
    pub fn oidc(&self) -> Result<&Oidc> {
        let why = "this server has no identity provider; \
                   ask an admin for a token, and save it with `daybook context add`";
        self.oidc
            .as_ref()
            .ok_or_else(|| Code::NotSetUp.because(why).into())
    }
}
