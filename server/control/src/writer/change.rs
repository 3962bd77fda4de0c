//! Makes one change to the store and the registry, so that either all of it happens or none of it
//! does.
//!
//! A change's rows, audit entries, notices and idempotency record are written in one transaction,
//! and the registry is updated after the commit. A change that is dropped before [`Change::commit`]
//! has done nothing.
//!
//! Only one change at a time holds the write lock. Each begins by bringing the registry up to date,
//! so it may decide from the registry alone. A kill switch waits for whichever change holds the
//! lock, so a change must be short. Slow work, such as lint, belongs before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_api::{Action, Notice, Receipt, Source, Subject};
use fusebox_domain::{
    Error, Result,
    audit::AuditEvent,
    ids::ServiceId,
    model::{ack_tracker::AckTracker, service_revision::ServiceRevision},
};
use fusebox_host::clock::now;
use fusebox_shared::{Name, Time};
use fusebox_store as store;
use fusebox_store::{
    Connection, Transaction,
    answers::StoredResponse,
    changes::{Invalidations, LogPosition},
    outbox::Addressed,
    writes::Writes,
};
use serde::Serialize;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use super::{Writer, cache_sync::Update, idempotency::IdempotencyLock};
use crate::{
    cluster::version::{self, Feature},
    registry::ServiceHandle,
};

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// The code with which a draft's commit fails if another change has touched one of its services.
pub const OVERTAKEN: &str = "overtaken";

pub struct Change {
    pub now: Time,
    pub source: Source,
    pub position: LogPosition,
    writer: Arc<Writer>,
    transaction: Transaction,
    idempotency_lock: Option<Arc<IdempotencyLock>>,
    audit_events: Vec<AuditEvent>,
    notices: Vec<Addressed>,
    services: BTreeMap<ServiceId, Staged>,
    writes: Writes,
    invalidations: Invalidations,
    lock: WriteLock,
    /// Large changes and drafts hold this too, so that they queue among themselves.
    large_change_lock: Option<OwnedMutexGuard<()>>,
}

enum WriteLock {
    Held(OwnedMutexGuard<()>),
    /// A draft takes the lock only to commit. This holds every service as it was when the draft
    /// began.
    NotYet(BTreeMap<ServiceId, Arc<ServiceRevision>>),
}

/// What the registry will show of one service after the commit.
struct Staged {
    service: Arc<ServiceHandle>,
    next: Arc<ServiceRevision>,
    trackers: Vec<AckTracker>,
}

impl Staged {
    fn is_untouched_since(&self, earlier: &BTreeMap<ServiceId, Arc<ServiceRevision>>) -> bool {
        earlier
            .get(&self.service.id)
            .is_some_and(|earlier| Arc::ptr_eq(earlier, &self.service.current()))
    }
}

async fn wait_for(lock: &Arc<Mutex<()>>) -> Result<OwnedMutexGuard<()>> {
    timeout(LOCK_TIMEOUT, lock.clone().lock_owned())
        .await
        .map_err(|_| {
            Error::unavailable(
                "store_busy",
                "Nothing was saved, because the store is busy or slow. Try again.",
            )
        })
}

/// Takes the write lock, and begins a transaction with the registry equal to the store.
async fn lock_and_begin(
    writer: &Arc<Writer>,
    idempotency_lock: Option<&IdempotencyLock>,
) -> Result<(OwnedMutexGuard<()>, Transaction, LogPosition)> {
    let lock = wait_for(&writer.write_lock).await?;
    // The health check only reads a store that seems well, so a failed write has to be reported
    // here.
    let report_failure = |error: &store::Error| writer.readiness.store_failed(error);
    let (mut transaction, position) = writer.begin_in_sync().await.inspect_err(report_failure)?;
    if let Some(idempotency_lock) = idempotency_lock.filter(|_| writer.cluster.is_shared) {
        idempotency_lock.still_holds(&mut transaction).await?;
    }
    Ok((lock, transaction, position))
}

impl Change {
    pub async fn begin(
        writer: &Arc<Writer>,
        source: Source,
        idempotency_lock: Option<Arc<IdempotencyLock>>,
    ) -> Result<Self> {
        let (lock, transaction, position) =
            lock_and_begin(writer, idempotency_lock.as_deref()).await?;
        Ok(Self::new(
            writer,
            source,
            idempotency_lock,
            WriteLock::Held(lock),
            transaction,
            position,
        ))
    }

    fn new(
        writer: &Arc<Writer>,
        source: Source,
        idempotency_lock: Option<Arc<IdempotencyLock>>,
        lock: WriteLock,
        transaction: Transaction,
        position: LogPosition,
    ) -> Self {
        Self {
            now: now(),
            source,
            writer: writer.clone(),
            transaction,
            position,
            idempotency_lock,
            audit_events: Vec::new(),
            notices: Vec::new(),
            services: BTreeMap::new(),
            writes: Writes::default(),
            invalidations: Invalidations::default(),
            lock,
            large_change_lock: None,
        }
    }

    /// Begins a change that may touch many services.
    ///
    /// Its writes to services are all sent at the commit, so [`Self::db`] does not show them before
    /// that. Such changes queue among themselves first, so that a kill switch never has more than
    /// one of them before it.
    pub async fn begin_large(
        writer: &Arc<Writer>,
        source: Source,
        idempotency_lock: Option<Arc<IdempotencyLock>>,
    ) -> Result<Self> {
        let large_change_lock = wait_for(&writer.capacity.large_change_lock).await?;
        let mut change = Self::begin(writer, source, idempotency_lock).await?;
        change.large_change_lock = Some(large_change_lock);
        Ok(change)
    }

    /// Begins a large change that is worked out before it takes the write lock, so that a kill
    /// switch waits only for its statements.
    ///
    /// It may change only services that exist, and [`Self::db`] may only read. If another change
    /// touches one of its services meanwhile, its commit saves nothing and fails with the code
    /// [`OVERTAKEN`].
    pub async fn draft(
        writer: &Arc<Writer>,
        source: Source,
        idempotency_lock: Option<Arc<IdempotencyLock>>,
    ) -> Result<Self> {
        let large_change_lock = wait_for(&writer.capacity.large_change_lock).await?;
        writer.catch_up().await?;
        let services = writer
            .registry
            .all()
            .iter()
            .map(|service| (service.id.clone(), service.current()))
            .collect();
        let snapshot = writer.store.priority_snapshot().await?;
        let mut change = Self::new(
            writer,
            source,
            idempotency_lock,
            WriteLock::NotYet(services),
            snapshot,
            LogPosition::default(),
        );
        change.large_change_lock = Some(large_change_lock);
        Ok(change)
    }

    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    /// Refuses the change, with the reason, unless every live replica can read what `feature` stores.
    pub async fn require(&mut self, feature: Feature) -> Result<()> {
        version::require(&mut self.transaction, &self.writer.cluster, feature).await
    }

    pub fn db(&mut self) -> &mut Connection {
        &mut self.transaction
    }

    /// Returns the transaction, and has users, sessions and tokens read again at the commit.
    pub fn access(&mut self) -> &mut Connection {
        self.invalidations.access = true;
        self.db()
    }

    /// Returns the transaction, and has the environments read again at the commit.
    pub fn environments(&mut self) -> &mut Connection {
        self.invalidations.environments = true;
        self.db()
    }

    /// Returns the transaction, and has the scrape targets read again at the commit.
    pub fn targets(&mut self) -> &mut Connection {
        self.invalidations.targets = true;
        self.db()
    }

    /// Returns a service as this change has left it so far.
    pub fn current(&self, service: &ServiceHandle) -> Arc<ServiceRevision> {
        self.services
            .get(&service.id)
            .map_or_else(|| service.current(), |staged| staged.next.clone())
    }

    /// Collects writes of policy versions, their statuses and bulk changes. They are sent with the
    /// next [`Self::revise`] or [`Self::update_without_revision`], or else at the commit.
    pub fn writes(&mut self) -> &mut Writes {
        &mut self.writes
    }

    /// Sends a notice about something that has no audit entry. An audit entry makes its own notice.
    /// It goes to the destinations of these `teams`, and to those of the whole environment.
    pub fn notify(&mut self, notice: Notice, teams: BTreeSet<Name>) {
        self.notices.push(Addressed { notice, teams });
    }

    /// Returns the teams that own these services. With none named, it is those of all the services
    /// that this change touches.
    fn teams_of(&self, environment: &str, services: &[Name]) -> BTreeSet<Name> {
        if services.is_empty() {
            return self
                .services
                .values()
                .filter_map(|staged| staged.next.team.clone())
                .collect();
        }
        let registry = &self.writer.registry;
        services
            .iter()
            .filter_map(|name| registry.team_of(environment, name))
            .collect()
    }

    pub fn audit(&mut self, event: AuditEvent) {
        self.audit_events.push(event);
    }

    /// Moves a service to its next revision, and opens a receipt for the agents that it has now.
    pub async fn revise(
        &mut self,
        service: &Arc<ServiceHandle>,
        next: ServiceRevision,
        action: Action,
        subject: Subject,
    ) -> Result<Receipt> {
        let (tracker, receipt) = {
            let fleet = service.fleet.lock();
            let tracker = AckTracker {
                revision: next.revision.clone(),
                saved_at: self.now,
                source: self.source.clone(),
                action,
                pending: fleet.pending(subject.selector(), Instant::now()),
                subject,
                applied: 0,
            };
            let receipt = fleet.receipt(&tracker, &next, Instant::now());
            (tracker, receipt)
        };
        self.writes.add_revision(&service.id, &tracker)?;
        self.stage(service, next, Some(tracker)).await?;
        Ok(receipt)
    }

    /// Changes something that agents are not told, such as an override being overdue. The revision
    /// stays the same.
    pub async fn update_without_revision(
        &mut self,
        service: &Arc<ServiceHandle>,
        next: ServiceRevision,
    ) -> Result<()> {
        self.stage(service, next, None).await
    }

    async fn stage(
        &mut self,
        service: &Arc<ServiceHandle>,
        next: ServiceRevision,
        tracker: Option<AckTracker>,
    ) -> Result<()> {
        let current = self.current(service);
        let next = Arc::new(next);
        self.writes.edit(current, next.clone())?;
        let mut trackers = self
            .services
            .remove(&service.id)
            .map(|staged| staged.trackers)
            .unwrap_or_default();
        trackers.extend(tracker);
        self.services.insert(
            service.id.clone(),
            Staged {
                service: service.clone(),
                next,
                trackers,
            },
        );
        if self.large_change_lock.is_none() {
            self.writes.take()?.send(&mut self.transaction).await?;
        }
        Ok(())
    }

    /// Commits, and keeps `answer` for a repeat of the request's `Idempotency-Key`.
    pub async fn commit<T: Serialize>(self, answer: T) -> Result<T> {
        let sealed = self
            .idempotency_lock
            .as_ref()
            .map(|idempotency_lock| idempotency_lock.seal(&answer))
            .transpose()?;
        self.commit_keeping(sealed).await?;
        Ok(answer)
    }

    /// Commits. With no `answer`, the request's `Idempotency-Key` can be used again.
    pub async fn commit_keeping(mut self, answer: Option<StoredResponse>) -> Result<()> {
        let statements = self
            .writes
            .take_with_audit(self.now, &self.source, &self.audit_events)?;
        for (notice, services) in fusebox_domain::notifications::for_audit_events(
            &self.audit_events,
            &self.source,
            self.now,
        ) {
            let teams = self.teams_of(&notice.environment, &services);
            self.notify(notice, teams);
        }
        let lock = match self.lock {
            WriteLock::Held(lock) => lock,
            WriteLock::NotYet(at_start) => {
                drop(self.transaction);
                let (lock, transaction, position) =
                    lock_and_begin(&self.writer, self.idempotency_lock.as_deref()).await?;
                self.transaction = transaction;
                self.position = position;
                if !self
                    .services
                    .values()
                    .all(|staged| staged.is_untouched_since(&at_start))
                {
                    return Err(Error::conflict(
                        OVERTAKEN,
                        "Another change came first. Try again.",
                    ));
                }
                lock
            }
        };

        let writer = &self.writer;
        let db = &mut *self.transaction;
        statements.send(db).await?;
        store::outbox::add(db, &self.notices, self.position.generation, None).await?;
        if let Some(idempotency_lock) = &self.idempotency_lock
            && let Some(answer) = &answer
        {
            idempotency_lock.keep(db, answer, self.now).await?;
        }
        let update = Update::read(writer, db, &self.invalidations).await?;
        self.invalidations
            .services
            .extend(self.services.keys().cloned());
        store::changes::add(db, &self.position, &self.invalidations).await?;
        if writer.cluster.is_shared {
            store::replicas::signal_change(db).await?;
        }
        self.transaction.commit().await.map_err(|error| {
            tracing::error!(%error, "a commit failed");
            writer.readiness.store_failed(&error);
            Error::unconfirmed()
        })?;

        update.apply(writer, self.position, || {
            for staged in self.services.into_values() {
                writer
                    .registry
                    .publish(staged.service, staged.next, staged.trackers);
            }
        });
        drop(lock);
        for event in &self.audit_events {
            event.log(&self.source);
        }
        Ok(())
    }
}
