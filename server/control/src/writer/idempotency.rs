//! Makes a write safe to repeat under the same `Idempotency-Key`.
//!
//! A key is reserved before the effect, and the answer is stored in the effect's own transaction. A
//! refusal is not stored, so the same key may be tried again. Answers can hold a new token, so they
//! are encrypted with the caller's credential, of which the store has only a hash.

use std::{collections::HashSet, sync::Arc};

use chacha20poly1305::{
    ChaCha20Poly1305, Nonce,
    aead::{Aead, Generate, KeyInit},
};
use fusebox_domain::{Error, ErrorKind, Result, secret};
use fusebox_shared::Time;
use fusebox_store as store;
use fusebox_store::{Connection, answers::StoredResponse};
use parking_lot::Mutex;
use serde::Serialize;

/// The keys of the writes in flight.
#[derive(Clone, Default)]
pub struct IdempotencyLocks(Arc<Mutex<HashSet<String>>>);

/// A key that one request in flight holds. Dropping it frees the key.
pub struct IdempotencyLock {
    all_keys: IdempotencyLocks,
    key_hash: String,
    request_hash: String,
    cipher: ChaCha20Poly1305,
}

fn in_flight() -> Error {
    Error::conflict(
        "in_flight",
        "A request with this Idempotency-Key is still running.",
    )
}

impl IdempotencyLocks {
    pub fn reserve(
        &self,
        credential: &[u8],
        key: &[u8],
        request: [u8; 32],
    ) -> Result<IdempotencyLock> {
        let key_hash = hex::encode(secret::digest(&[b"key", credential, key]));
        if !self.0.lock().insert(key_hash.clone()) {
            return Err(in_flight());
        }
        let cipher = ChaCha20Poly1305::new(&secret::digest(&[b"answer", credential, key]).into());
        Ok(IdempotencyLock {
            all_keys: self.clone(),
            key_hash,
            request_hash: hex::encode(request),
            cipher,
        })
    }
}

impl IdempotencyLock {
    /// Refuses if the same key has meanwhile taken effect on another replica. The next try gets its
    /// answer.
    pub async fn still_holds(&self, db: &mut Connection) -> Result<()> {
        if store::answers::find(db, &self.key_hash).await?.is_some() {
            return Err(in_flight());
        }
        Ok(())
    }

    /// Encrypts an answer for the store.
    pub fn seal(&self, answer: &impl Serialize) -> Result<StoredResponse> {
        let nonce = Nonce::generate();
        let plain = serde_json::to_vec(answer).map_err(Error::internal)?;
        let encrypted = self
            .cipher
            .encrypt(&nonce, &plain[..])
            .map_err(Error::internal)?;
        let sealed = hex::encode([&nonce[..], &encrypted].concat());
        Ok(StoredResponse {
            request_hash: self.request_hash.clone(),
            sealed,
        })
    }

    pub async fn keep(
        &self,
        db: &mut Connection,
        answer: &StoredResponse,
        now: Time,
    ) -> Result<()> {
        Ok(store::answers::add(db, &self.key_hash, answer, now).await?)
    }

    /// Returns the answer to the same request, if an earlier try has already taken effect.
    pub async fn stored_answer(&self, store: &store::Store) -> Result<Option<Vec<u8>>> {
        let stored =
            store::answers::find(&mut *store.priority_connection().await?, &self.key_hash).await?;
        stored.map(|answer| self.decrypt(&answer)).transpose()
    }

    fn decrypt(&self, kept: &StoredResponse) -> Result<Vec<u8>> {
        if kept.request_hash != self.request_hash {
            let detail = "This Idempotency-Key was used for a different request. Use a new key.";
            return Err(Error::new(ErrorKind::Invalid, "key_reused", detail));
        }
        let sealed = hex::decode(&kept.sealed).map_err(Error::internal)?;
        let (nonce, encrypted) = sealed
            .split_first_chunk::<12>()
            .ok_or_else(|| Error::internal("a short answer"))?;
        self.cipher
            .decrypt(nonce.into(), encrypted)
            .map_err(Error::internal)
    }
}

impl Drop for IdempotencyLock {
    fn drop(&mut self) {
        self.all_keys.0.lock().remove(&self.key_hash);
    }
}
