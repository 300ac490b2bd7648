//! Secrets, encrypted with a key that Postgres never sees and bound to their tenant and name.

use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use daybook_domain::{Millis, SecretName, TenantId};
use sha2::{Digest, Sha256};

use crate::{
    Error, Result, Store,
    columns::{bigint, parsed},
};

const NONCE_BYTES: usize = 24;

#[derive(Clone)]
pub struct SecretKey(XChaCha20Poly1305);

/// A secret, without its value.
pub struct SecretRow {
    pub name: SecretName,
    pub updated_at: Millis,
}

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

impl SecretKey {
    /// The nonce, and then the ciphertext. It opens only for the same `place`.
    pub fn seal(&self, place: &str, value: &str) -> Vec<u8> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload {
            msg: value.as_bytes(),
            aad: place.as_bytes(),
        };
        let ciphertext = self
            .0
            .encrypt(&nonce.into(), payload)
            .expect("a secret is far below the cipher's limit");
        [&nonce[..], &ciphertext].concat()
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Option<String> {
        let (nonce, ciphertext) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload {
            msg: ciphertext,
            aad: place.as_bytes(),
        };
        String::from_utf8(self.0.decrypt(nonce.into(), payload).ok()?).ok()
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
        let sealed = key.seal(&place(tenant, name.as_str()), value);
        let sql = "insert into secrets values ($1, $2, $3, $4)
                   on conflict (tenant, name) do update set sealed = $3, updated_at = $4";
        self.execute(sql, &[&tenant.as_str(), &name.as_str(), &sealed, &now.0])
            .await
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
        match key.and_then(|key| key.open(&place(tenant, name), row.get("sealed"))) {
            Some(value) => Ok(Some(value)),
            None => Err(Error::Unreadable(format!(
                "the secret {name} was not sealed with this projector's DAYBOOK_SECRET_KEY"
            ))),
        }
    }

    /// The values of all the tenant's secrets that `key` opens.
    pub async fn secret_values(&self, key: &SecretKey, tenant: &TenantId) -> Result<Vec<String>> {
        let sql = "select name, sealed from secrets where tenant = $1";
        let mut values = Vec::new();
        for row in self.query(sql, &[&tenant.as_str()]).await? {
            let name = row.get("name");
            match key.open(&place(tenant, name), row.get("sealed")) {
                Some(value) => values.push(value),
                None => tracing::warn!(%tenant, name, "DAYBOOK_SECRET_KEY does not open a secret"),
            }
        }
        Ok(values)
    }

    pub async fn has_secret(&self, tenant: &TenantId, name: &SecretName) -> Result<bool> {
        let sql = "select from secrets where tenant = $1 and name = $2";
        self.returns_row(sql, &[&tenant.as_str(), &name.as_str()])
            .await
    }

    pub async fn secret_names(
        &self,
        tenant: &TenantId,
        after: &str,
        limit: usize,
    ) -> Result<Vec<SecretRow>> {
        let sql = "select name, updated_at from secrets
                   where tenant = $1 and name > $2 order by name limit $3";
        let mut secrets = Vec::new();
        for row in self
            .query(sql, &[&tenant.as_str(), &after, &bigint(limit)])
            .await?
        {
            secrets.push(SecretRow {
                name: parsed(&row, "name")?,
                updated_at: Millis(row.get("updated_at")),
            });
        }
        Ok(secrets)
    }

    pub async fn delete_secret(&self, tenant: &TenantId, name: &SecretName) -> Result<bool> {
        let sql = "delete from secrets where tenant = $1 and name = $2 returning 1";
        self.returns_row(sql, &[&tenant.as_str(), &name.as_str()])
            .await
    }
}

fn place(tenant: &TenantId, name: &str) -> String {
    format!("{tenant}/{name}")
}
