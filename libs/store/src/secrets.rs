//! Secrets, sealed with a key that Postgres never sees and bound to their tenant and name.

use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use daybook_domain::{Millis, SecretName, TenantId};
use sha2::{Digest, Sha256};

use crate::{Error, Result, Store, big, parsed};

const NONCE_BYTES: usize = 24;

#[derive(Clone)]
pub struct SecretKey(XChaCha20Poly1305);

impl std::str::FromStr for SecretKey {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        if text.trim().len() < 32 {
            return Err(
                "the secret key must be at least 32 random characters; try `openssl rand -hex 32`",
            );
        }
        Ok(Self(XChaCha20Poly1305::new(&Sha256::digest(text.trim()))))
    }
}

impl Store {
    pub async fn put_secret(
        &self,
        key: &SecretKey,
        tenant: &TenantId,
        name: &SecretName,
        value: &str,
        now: Millis,
    ) -> Result<()> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let place = format!("{tenant}/{name}");
        let sealed = key.0.encrypt(
            &nonce.into(),
            Payload {
                msg: value.as_bytes(),
                aad: place.as_bytes(),
            },
        );
        let sealed = [
            &nonce[..],
            &sealed.expect("a secret is far below the cipher's limit"),
        ]
        .concat();
        let sql = "insert into secrets values ($1, $2, $3, $4)
                   on conflict (tenant, name) do update set sealed = $3, updated_at = $4";
        self.execute(sql, &[&tenant.as_str(), &name.as_str(), &sealed, &now.0])
            .await
            .map(drop)
    }

    pub async fn secret(
        &self,
        key: Option<&SecretKey>,
        tenant: &TenantId,
        name: &str,
    ) -> Result<Option<String>> {
        let sql = "select sealed from secrets where tenant = $1 and name = $2";
        let Some(row) = self.query_opt(sql, &[&tenant.as_str(), &name]).await? else {
            return Ok(None);
        };
        let place = format!("{tenant}/{name}");
        let opened = row
            .get::<_, &[u8]>(0)
            .split_first_chunk::<NONCE_BYTES>()
            .zip(key)
            .and_then(|((nonce, msg), key)| {
                String::from_utf8(
                    key.0
                        .decrypt(
                            nonce.into(),
                            Payload {
                                msg,
                                aad: place.as_bytes(),
                            },
                        )
                        .ok()?,
                )
                .ok()
            });
        opened.map(Some).ok_or_else(|| {
            Error::Unreadable(format!(
                "the secret {name} was not sealed with this projector's DAYBOOK_SECRET_KEY"
            ))
        })
    }

    pub async fn has_secret(&self, tenant: &TenantId, name: &SecretName) -> Result<bool> {
        self.execute(
            "select from secrets where tenant = $1 and name = $2",
            &[&tenant.as_str(), &name.as_str()],
        )
        .await
    }

    pub async fn secret_names(
        &self,
        tenant: &TenantId,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(SecretName, Millis)>> {
        let sql = "select name, updated_at from secrets where tenant = $1 and name > $2 order by name limit $3";
        let rows = self
            .query(sql, &[&tenant.as_str(), &after, &big(limit)])
            .await?;
        rows.iter()
            .map(|row| Ok((parsed(row, "name")?, Millis(row.get("updated_at")))))
            .collect()
    }

    pub async fn delete_secret(&self, tenant: &TenantId, name: &SecretName) -> Result<bool> {
        let sql = "delete from secrets where tenant = $1 and name = $2 returning 1";
        self.execute(sql, &[&tenant.as_str(), &name.as_str()]).await
    }
}
