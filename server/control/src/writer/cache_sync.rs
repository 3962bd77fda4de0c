//! Keeps the registry equal to a store that others change too.
//!
//! Another replica may commit a change, the answer to one of this server's commits may be lost, or
//! a person may put back an older copy of the database. The store keeps a log of changes. This
//! module compares the registry's position in that log with the store's, and reads again whatever
//! the missed changes touched.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_domain::{
    access::Directory,
    model::{scrape_target::ScrapeTarget, service_revision::ServiceRevision},
};
use fusebox_host::clock::now;
use fusebox_shared::{Name, Time};
use fusebox_store as store;
use fusebox_store::{
    Connection, Result, Transaction, changes,
    changes::{ChangesSince, Invalidations, LogPosition},
    conflicts,
    environments::Settings,
    services::Stored,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Writer, recovery, side_file};

/// A request waits this long for a slow store, and is then answered from the registry as it is.
const REQUEST_POLL_TIMEOUT: Duration = Duration::from_millis(500);
// A poll runs to its end whoever waits for it, so each of its steps needs its own limit against a
// dead connection.
/// The limit for a statement that reads next to nothing.
const SMALL_READ_TIMEOUT: Duration = Duration::from_secs(5);
/// The limit for reading the services that some changes have touched.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for reading every service.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct CacheSync {
    /// The last change that the registry shows.
    position: Mutex<LogPosition>,
    /// When the store was last seen to have that change.
    confirmed_at: Mutex<Option<Time>>,
    /// When the last successful poll began. A poll holds this lock, so that callers share one.
    polled_at: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

/// What has been read from the store for the registry, which takes all of it or none.
#[derive(Default)]
pub struct Update {
    directory: Option<Directory>,
    environments: Option<BTreeMap<Name, Settings>>,
    targets: Option<Vec<ScrapeTarget>>,
    services: Vec<Stored>,
    is_full_reload: bool,
}

impl CacheSync {
    pub fn generation(&self) -> u64 {
        self.position.lock().generation
    }

    async fn changes_since(&self, db: &mut Connection) -> Result<ChangesSince> {
        let position = self.position.lock().clone();
        let asked = now();
        let missed = store::within(SMALL_READ_TIMEOUT, changes::since(db, &position)).await?;
        if !matches!(missed, ChangesSince::Backwards) {
            *self.confirmed_at.lock() = Some(asked);
        }
        Ok(missed)
    }
}

impl Update {
    pub async fn read(
        writer: &Writer,
        db: &mut Connection,
        invalidations: &Invalidations,
    ) -> Result<Self> {
        let is_full_reload = invalidations.everything;
        let mut update = Self {
            is_full_reload,
            ..Self::default()
        };
        if is_full_reload || invalidations.access {
            update.directory = Some(store::access::directory(db).await?);
        }
        if is_full_reload || invalidations.environments {
            update.environments = Some(store::environments::all(db).await?);
        }
        if is_full_reload || invalidations.targets {
            update.targets = Some(store::targets::all(db).await?);
        }
        if is_full_reload {
            update.services = store::services::all(db).await?;
            store::recent_changes::recall(db, &mut update.services, now()).await?;
        } else {
            let mut known = Vec::new();
            for id in &invalidations.services {
                known.push(match writer.registry.find(&id.environment, &id.name) {
                    Some(service) => service.current(),
                    None => Arc::new(ServiceRevision::empty(id.clone())),
                });
            }
            update.services = store::services::newer_than(db, known).await?;
        }
        Ok(update)
    }

    /// Updates the registry. `publish_own` publishes the services that this server has itself just
    /// changed.
    pub fn apply(self, writer: &Writer, position: LogPosition, publish_own: impl FnOnce()) {
        if let Some(directory) = self.directory {
            side_file::save(&writer.store.place, &directory, position.generation);
            writer.registry.directory.send_replace(Arc::new(directory));
        }
        if self.is_full_reload {
            writer.registry.keep_only(&self.services);
        }
        if let Some(environments) = self.environments {
            writer.registry.set_environments(environments);
        }
        for stored in self.services {
            writer.registry.restore(stored);
        }
        publish_own();
        if let Some(targets) = self.targets {
            writer.registry.targets.send_replace(Arc::new(targets));
        }
        *writer.sync.position.lock() = position;
        writer.registry.committed.send_replace(());
        writer.registry.activity.send_replace(());
    }
}

impl Writer {
    /// Fills the registry for the first time, and finds out whether the database was restored while
    /// no server ran.
    pub async fn load(&self) -> Result<()> {
        let identity = store::identity::of(&self.store).await?;
        let mut transaction = self.store.begin().await?;
        let position = changes::next(&mut transaction).await?;
        let is_older =
            side_file::check_at_start(&mut transaction, &self.store.place, position.generation)
                .await?;
        let is_copy = store::identity::record(&mut transaction, &identity).await?;
        if is_copy && !is_older {
            tracing::warn!(
                "the database is a copy, and may be an older one: an admin must review who has access"
            );
            recovery::ask_for_review(&mut transaction, Time(i64::MAX), now()).await?;
        }
        store::environments::add(&mut transaction, &Name::production(), now()).await?;
        self.cluster.renew(&mut transaction).await?;
        if !self.cluster.has_peers() {
            changes::open(&mut transaction, Time(i64::MAX), now()).await?;
            if is_older || is_copy {
                conflicts::set_recovery_baseline_at_restore(&mut transaction).await?;
            } else {
                conflicts::set_recovery_baseline_at_start(&mut transaction).await?;
            }
        }
        // The services are read after the commit, so that a replica which starts holds up nobody's
        // writes. The registry has no position yet, so the poll reads everything.
        changes::add(
            &mut transaction,
            &position,
            &Invalidations {
                access: is_copy,
                ..Invalidations::default()
            },
        )
        .await?;
        transaction.commit().await?;
        self.poll().await
    }

    /// Reloads everything, after the store has gone backwards under a running server.
    async fn reopen(&self, mut transaction: Transaction, position: LogPosition) -> Result<()> {
        tracing::error!("the store has gone backwards: agents keep what they have");
        recovery::withdraw_again(&mut transaction, &self.registry.directory(), now()).await?;
        let last_in_sync = *self.sync.confirmed_at.lock();
        if changes::open(&mut transaction, last_in_sync.unwrap_or(now()), now()).await? {
            conflicts::set_recovery_baseline_at_restore(&mut transaction).await?;
        }
        changes::add(&mut transaction, &position, &Invalidations::everything()).await?;
        let update = Update::read(self, &mut transaction, &Invalidations::everything()).await?;
        transaction.commit().await?;
        update.apply(self, position, || ());
        Ok(())
    }

    /// Begins a transaction that blocks every other replica's writes, with the registry equal to
    /// the store. The caller must hold the write lock.
    pub async fn begin_in_sync(&self) -> Result<(Transaction, LogPosition)> {
        loop {
            let mut transaction = self.store.begin().await?;
            let position = changes::next(&mut transaction).await?;
            match self.sync.changes_since(&mut transaction).await? {
                ChangesSince::None => return Ok((transaction, position)),
                ChangesSince::Some(_, invalidations) if invalidations.everything => {
                    // Reading every service takes long, so the other replicas' writes are not held
                    // back meanwhile.
                    drop(transaction);
                    self.apply_missed_changes().await?;
                }
                ChangesSince::Some(last, invalidations) => {
                    self.apply_changes(&mut transaction, last, &invalidations)
                        .await?;
                    return Ok((transaction, position));
                }
                ChangesSince::Backwards => self.reopen(transaction, position).await?,
            }
        }
    }

    async fn apply_changes(
        &self,
        db: &mut Connection,
        last: LogPosition,
        invalidations: &Invalidations,
    ) -> Result<()> {
        let limit = if invalidations.everything {
            RELOAD_TIMEOUT
        } else {
            UPDATE_TIMEOUT
        };
        store::within(limit, Update::read(self, db, invalidations))
            .await?
            .apply(self, last, || ());
        Ok(())
    }

    /// Applies the changes that the registry has missed. Returns false if the store has gone
    /// backwards instead. The caller must hold the write lock.
    async fn apply_missed_changes(&self) -> Result<bool> {
        // The snapshot only reads, so it is dropped without waiting for the store to end it.
        let mut snapshot =
            store::within(SMALL_READ_TIMEOUT, self.store.priority_snapshot()).await?;
        match self.sync.changes_since(&mut snapshot).await? {
            ChangesSince::None => {}
            ChangesSince::Some(last, invalidations) => {
                self.apply_changes(&mut snapshot, last, &invalidations)
                    .await?
            }
            ChangesSince::Backwards => return Ok(false),
        }
        Ok(true)
    }

    async fn poll(&self) -> Result<()> {
        if matches!(
            self.sync
                .changes_since(&mut *self.store.priority_connection().await?)
                .await?,
            ChangesSince::None
        ) {
            return Ok(());
        }
        let _lock = self.write_lock.lock().await;
        if !self.apply_missed_changes().await? {
            store::within(RELOAD_TIMEOUT, self.begin_in_sync()).await?;
        }
        Ok(())
    }

    /// Returns when the registry has every change that was committed before the call. Concurrent
    /// callers share one poll.
    ///
    /// The poll goes on if its caller stops waiting. Otherwise a poll that takes longer than any
    /// caller waits would start again and again, and the registry would never catch up.
    pub async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let asked = Instant::now();
        let mut polled_at = self.sync.polled_at.clone().lock_owned().await;
        if *polled_at >= Some(asked) {
            return Ok(());
        }
        let shared = self.clone();
        // A poll may take the write lock, so it runs on the runtime for writes.
        let polling = self.capacity.spawn_write(async move {
            let began = Instant::now();
            shared.poll().await?;
            *polled_at = Some(began);
            Result::Ok(())
        });
        polling.await.map_err(std::io::Error::other)?
    }

    /// Like [`Self::catch_up`], but does not wait for a store that is down or slow. Returns whether
    /// it has caught up.
    pub async fn catch_up_briefly(self: &Arc<Self>) -> bool {
        let shared = self.clone();
        // A poll may take the write lock, so it runs on the runtime for writes.
        let catching_up = || {
            self.capacity.spawn_write(async move {
                store::within(REQUEST_POLL_TIMEOUT, shared.catch_up()).await
            })
        };
        self.readiness.is_store_available() && matches!(catching_up().await, Ok(Ok(())))
    }
}
