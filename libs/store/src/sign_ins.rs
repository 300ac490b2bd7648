//! The console's cookies and one-time links. Like tokens, they are stored only as hashes.

use daybook_domain::{Millis, sha256};

use crate::{Result, Store};

#[derive(Clone, Copy, PartialEq)]
pub enum SignIn {
    Link,
    Cookie,
}

impl Store {
    pub async fn put_sign_in(
        &self,
        kind: SignIn,
        secret: &str,
        token_hash: &str,
        expires_at: Millis,
    ) -> Result<()> {
        let sql = "insert into sign_ins values ($1, $2, $3, $4)";
        self.execute(
            sql,
            &[
                &sha256(secret),
                &token_hash,
                &(kind == SignIn::Link),
                &expires_at.0,
            ],
        )
        .await
    }

    /// The hash of the token that it stands for. A link is used up.
    pub async fn use_sign_in(
        &self,
        kind: SignIn,
        secret: &str,
        now: Millis,
    ) -> Result<Option<String>> {
        let sql = match kind {
            SignIn::Link => {
                "delete from sign_ins where hash = $1 and is_link and expires_at > $2
                 returning token_hash"
            }
            SignIn::Cookie => {
                "select token_hash from sign_ins
                 where hash = $1 and not is_link and expires_at > $2"
            }
        };
        Ok(self
            .query_opt(sql, &[&sha256(secret), &now.0])
            .await?
            .map(|row| row.get(0)))
    }

    pub async fn delete_sign_in(&self, secret: &str) -> Result<()> {
        self.execute("delete from sign_ins where hash = $1", &[&sha256(secret)])
            .await
    }
}
