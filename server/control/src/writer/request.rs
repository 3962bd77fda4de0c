//! Describes an operator's request to change something, in a form that does not depend on HTTP.

use std::sync::Arc;

use fusebox_domain::{Result, access::permissions::Permission};
use serde::Serialize;

use super::{
    Writer,
    change::{Change, OVERTAKEN},
    idempotency::IdempotencyLock,
};
use crate::{auth::Caller, registry::ServiceHandle};

/// A large change is tried as a draft at most this many times.
const MAX_DRAFTS: usize = 3;

/// One request to change something. It knows who asks, and the request's idempotency key if it has
/// one.
pub struct WriteRequest {
    pub writer: Arc<Writer>,
    pub caller: Caller,
    idempotency_lock: Option<Arc<IdempotencyLock>>,
}

impl WriteRequest {
    pub fn new(
        writer: Arc<Writer>,
        caller: Caller,
        idempotency_lock: Option<Arc<IdempotencyLock>>,
    ) -> Self {
        Self {
            writer,
            caller,
            idempotency_lock,
        }
    }

    pub async fn begin(&self) -> Result<Change> {
        Change::begin(
            &self.writer,
            self.caller.source.clone(),
            self.idempotency_lock.clone(),
        )
        .await
    }

    /// Begins a change to one service, if the caller has `permission` for it. That is checked under
    /// the write lock, so the service cannot move to another team in between.
    pub async fn begin_on(
        &self,
        service: &ServiceHandle,
        permission: Permission,
    ) -> Result<Change> {
        let change = self.begin().await?;
        self.caller.require(permission, service.current().asset())?;
        Ok(change)
    }

    /// See [`Change::begin_large`].
    pub async fn begin_large(&self) -> Result<Change> {
        Change::begin_large(
            &self.writer,
            self.caller.source.clone(),
            self.idempotency_lock.clone(),
        )
        .await
    }

    /// Runs `work`, which must commit the change that it is given, on a [`Change::draft`]. If other
    /// changes keep overtaking it, the last try holds the write lock from its start.
    pub async fn draft<T, F>(&self, work: impl Fn(Change) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for _ in 0..MAX_DRAFTS {
            let draft = Change::draft(
                &self.writer,
                self.caller.source.clone(),
                self.idempotency_lock.clone(),
            )
            .await?;
            match work(draft).await {
                Err(error) if error.code == OVERTAKEN => {}
                outcome => return outcome,
            }
        }
        let change = self.begin_large().await?;
        work(change).await
    }

    /// Stores the answer to a write that took several changes. It may be long, so it is encrypted
    /// before the write lock is taken.
    pub async fn keep_answer(&self, answer: &(impl Serialize + Sync)) -> Result<()> {
        let Some(idempotency_lock) = &self.idempotency_lock else {
            return Ok(());
        };
        let sealed = tokio::task::block_in_place(|| idempotency_lock.seal(answer))?;
        self.begin_large().await?.commit_keeping(Some(sealed)).await
    }
}
