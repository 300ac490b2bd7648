//! States that an operator's Postgres can get into.

use crate::{Postgres, until};

impl Postgres {
    /// For every connection, as a managed server does when its disk is nearly full.
    pub async fn set_read_only(&self, read_only: bool) {
        let client = self.connect().await;
        let sql = format!("alter system set default_transaction_read_only = {read_only}");
        client.batch_execute(&sql).await.unwrap();
        client
            .batch_execute("select pg_reload_conf()")
            .await
            .unwrap();
    }

    /// Postgres may have given up on a full disk, or still be recovering from it.
    pub async fn revive(&mut self) {
        until("Postgres to recover", async || {
            if self.server.has_exited() {
                self.server.restart();
            }
            tokio_postgres::connect(&self.url, tokio_postgres::NoTls)
                .await
                .is_ok()
        })
        .await;
    }
}
