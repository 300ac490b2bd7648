//! Asks the provider about each account again, with its refresh token, and applies the grants to
//! the answer. Every gateway takes a share. Whoever this misses lapses by `granted_until`.

use std::time::Duration;

use daybook_store::{Store, StoredRefreshToken};
use daybook_telemetry::now;
use futures::future::join_all;
use tokio::time::sleep;

use super::{
    Oidc, grants,
    provider::{Fault, Provider},
};
use crate::{
    Gateway,
    failure::{Failure, Result},
};

const ACCOUNTS_AT_ONCE: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_mins(5);
/// Longer than all the timeouts of one check.
const LEASE: Duration = Duration::from_mins(5);

/// At a shutdown it finishes the checks that it has begun, or a rotated token would be lost.
pub async fn serve(gateway: &Gateway) {
    let Some(oidc) = &gateway.oidc else {
        return;
    };
    let shutdown = &gateway.shutdown;
    if let Some(Err(fault)) = shutdown.run_until_cancelled(Provider::discover(oidc)).await {
        tracing::warn!(%fault, "nobody can sign in until the identity provider answers");
    }
    while !shutdown.is_cancelled() {
        match recheck_some(&gateway.store, oidc).await {
            Ok(ACCOUNTS_AT_ONCE) => continue,
            Ok(_) => {}
            Err(failure) => tracing::warn!(cause = failure.cause(), "grants cannot be checked"),
        }
        let pause = POLL_INTERVAL.min(oidc.config.recheck_interval);
        shutdown.run_until_cancelled(sleep(pause)).await;
    }
}

/// Returns how many accounts were due.
async fn recheck_some(store: &Store, oidc: &Oidc) -> Result<usize> {
    let interval = oidc.config.recheck_interval;
    let due = store
        .take_refresh_tokens(
            &oidc.config.issuer,
            interval,
            LEASE,
            now(),
            ACCOUNTS_AT_ONCE,
        )
        .await?;
    let count = due.len();
    if count == 0 {
        return Ok(0);
    }
    let provider = Provider::discover(oidc).await;
    let checks = due.into_iter().map(async |mut token| {
        let checked = match &provider {
            Ok(provider) => recheck(store, oidc, provider, &mut token).await,
            Err(fault) => Err(Failure::internal(fault)),
        };
        let Err(failure) = checked else {
            return Ok(());
        };
        let subject = &token.account.subject;
        tracing::warn!(
            subject,
            cause = failure.cause(),
            "an account's check is put off"
        );
        let retry_at = now().plus(RETRY_INTERVAL.min(interval));
        store.put_off_refresh(&token, retry_at).await
    });
    for result in join_all(checks).await {
        result?;
    }
    Ok(count)
}

async fn recheck(
    store: &Store,
    oidc: &Oidc,
    provider: &Provider<'_>,
    token: &mut StoredRefreshToken,
) -> Result<()> {
    let secret = token
        .open(&oidc.key)
        .ok_or_else(|| Failure::internal("DAYBOOK_SECRET_KEY does not open its refresh token"))?;
    let tokens = match provider.refresh(secret).await {
        Ok(tokens) => tokens,
        Err(Fault::Refused(cause)) => {
            let subject = &token.account.subject;
            tracing::info!(
                subject,
                cause,
                "the provider refused an account's refresh token"
            );
            return forget(store, token).await;
        }
        Err(Fault::Unavailable(cause)) => return Err(Failure::internal(cause)),
    };
    // Before anything else can fail, since the old one may be used up.
    if let Some(secret) = tokens.refresh_token() {
        let rotated = StoredRefreshToken::seal(&oidc.key, &token.account, secret);
        store.rotate_refresh_token(token, &rotated).await?;
        *token = rotated;
    }
    let account = provider
        .refreshed_account(&token.account, &tokens)
        .await
        .map_err(Failure::internal)?;
    let apply = async |store: Store| {
        if store.note_refreshed(token, now()).await? {
            grants::apply(&store, &oidc.config, &account).await?;
        }
        Ok(())
    };
    store.transaction(apply).await
}

async fn forget(store: &Store, token: &StoredRefreshToken) -> Result<()> {
    let forget = async |store: Store| {
        if store.delete_refresh_token(token).await? {
            grants::withdraw(&store, &token.account).await?;
        }
        Ok(())
    };
    store.transaction(forget).await
}
