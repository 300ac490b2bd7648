//! Writes to configuration, which the gateway makes itself.

use daybook_domain::{Refusal, to_json};
use daybook_store::Receipt;
use daybook_telemetry::now;
use serde::{Serialize, de::DeserializeOwned};

use super::call::Call;
use crate::failure::{Result, require};

impl Call {
    /// Makes `write`, its receipt and its audit entry in one transaction, which is that of the call
    /// that `write` is given. If the idempotency key shows that it was made, this gives that answer.
    pub(super) async fn once<T: Serialize + DeserializeOwned>(
        &self,
        write: impl AsyncFnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        let write = async |call: Self| {
            let answer = write(call.clone()).await?;
            if let Some(intent) = &self.intent {
                call.audit(intent.action, &intent.subject).await?;
            }
            Result::Ok(answer)
        };
        let key_reused = || Refusal::KeyReused.into();
        let in_transaction = async |store| {
            let call = self.with_store(store);
            let Some(idempotency) = &self.idempotency else {
                return write(call).await;
            };
            let store = call.store().clone();
            if let Some(receipt) = store.lock_receipt(self.tenant(), &idempotency.key).await? {
                require(receipt.fingerprint == idempotency.fingerprint, key_reused)?;
                return Ok(serde_json::from_str(&receipt.answer)?);
            }
            let answer = write(call).await?;
            let receipt = Receipt {
                tenant: self.tenant().clone(),
                key: idempotency.key.clone(),
                fingerprint: idempotency.fingerprint.clone(),
                log: None,
                answer: to_json(&answer),
                expires_at: now().plus(Receipt::KEY_LIFETIME),
            };
            require(store.put_receipt(&receipt).await?, key_reused)?;
            Ok(answer)
        };
        self.store().transaction(in_transaction).await
    }
}
