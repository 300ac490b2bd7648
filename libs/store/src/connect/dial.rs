//! One connection to one address, and what its server can do.

use std::error::Error as _;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::{Client, SimpleQueryMessage, config::SslMode, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::{Host, Settings};
use crate::error::root_cause;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writable,
    /// A primary with `default_transaction_read_only`.
    ReadOnly,
    Standby,
}

pub async fn dial(settings: &Settings, host: &Host) -> Result<(ClientWrapper, Role), String> {
    let tls = settings.tls.connector()?;
    let (first, second) = if host.is_unix_socket() {
        (SslMode::Disable, None)
    } else {
        settings.tls.tries()
    };
    let client = match (connect(settings, host, first, tls.clone()).await, second) {
        (Ok(client), _) => client,
        (Err(error), Some(second)) if may_depend_on_tls(&error) => {
            let retried = connect(settings, host, second, tls).await;
            retried.map_err(|again| explain_both(&error, &again))?
        }
        (Err(error), _) => return Err(explain(&error)),
    };
    let role = role_of(&client).await.map_err(|error| explain(&error))?;
    Ok((client, role))
}

pub async fn role_of(client: &Client) -> Result<Role, tokio_postgres::Error> {
    let sql = "select pg_is_in_recovery(), current_setting('transaction_read_only')";
    let mut role = Role::Writable;
    for message in client.simple_query(sql).await? {
        if let SimpleQueryMessage::Row(row) = message {
            role = match (row.get(0), row.get(1)) {
                (Some("t"), _) => Role::Standby,
                (_, Some("on")) => Role::ReadOnly,
                _ => Role::Writable,
            };
        }
    }
    Ok(role)
}

async fn connect(
    settings: &Settings,
    host: &Host,
    mode: SslMode,
    tls: MakeRustlsConnect,
) -> Result<ClientWrapper, tokio_postgres::Error> {
    let mut config = settings.config_for(host);
    config
        .ssl_mode(mode)
        .ssl_negotiation(settings.tls.negotiation);
    let (client, connection) = config.connect(tls).await?;
    let task = tokio::spawn(async {
        if let Err(error) = connection.await {
            tracing::warn!(error = root_cause(&error), "lost a connection to Postgres");
        }
    });
    Ok(ClientWrapper::new(client, task))
}

/// Whether the handshake failed, or pg_hba.conf has no line for this way of connecting.
fn may_depend_on_tls(error: &tokio_postgres::Error) -> bool {
    tls_error(error).is_some()
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

fn tls_error(error: &tokio_postgres::Error) -> Option<&rustls::Error> {
    let io = error.source()?.downcast_ref::<std::io::Error>()?;
    io.get_ref()?.downcast_ref()
}

fn explain(error: &tokio_postgres::Error) -> String {
    let cause = root_cause(error);
    match tls_error(error) {
        Some(rustls::Error::InvalidCertificate(_)) if cause.contains("UnsupportedCertVersion") => {
            "its certificate is of X.509 version 1; issue it again, with a subjectAltName".into()
        }
        Some(rustls::Error::InvalidCertificate(_)) => format!(
            "{cause}; sslrootcert must name the file of the authority that signed it, and with \
             that, sslmode=verify-ca takes any host name"
        ),
        _ => cause,
    }
}

fn explain_both(first: &tokio_postgres::Error, second: &tokio_postgres::Error) -> String {
    let first = explain(first);
    let second = explain(second);
    if first == second {
        first
    } else {
        format!("{first}; and then: {second}")
    }
}
