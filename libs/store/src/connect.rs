//! Opening connections to Postgres.

use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use tokio_postgres::{NoTls, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result, error::root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn pool(url: &str, connections: usize) -> Result<Pool> {
    let mut config: tokio_postgres::Config = url
        .parse()
        .map_err(|error| Error::Url(root_cause(&error)))?;
    config
        .application_name("daybook")
        .keepalives_idle(CONNECT_TIMEOUT)
        .tcp_user_timeout(2 * CONNECT_TIMEOUT);
    // TLS is used where the URL asks for it, and the certificate is then checked against the
    // system's roots.
    let manager = if config.get_ssl_mode() == SslMode::Require {
        let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(|errors| {
            Error::Url(format!(
                "it asks for TLS, and there are no root certificates: {errors:?}"
            ))
        })?;
        Manager::new(config, tls)
    } else {
        Manager::new(config, NoTls)
    };
    let pool = Pool::builder(manager)
        .max_size(connections)
        .runtime(Runtime::Tokio1)
        .create_timeout(Some(CONNECT_TIMEOUT))
        .wait_timeout(Some(2 * CONNECT_TIMEOUT))
        .build()
        .expect("a runtime is set");
    Ok(pool)
}
