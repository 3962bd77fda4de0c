//! One change: its rows, its audit entries, its notices and its kept answer in one transaction, and then memory.
//!
//! Changes take turns. Each begins by making sure that memory equals the store, so it may decide from memory.
//! One that is dropped before [`Change::commit`] has done nothing.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_shared::{
    Time,
    api::{Action, Notice, Receipt, Source, SourceKind, Subject},
};
use serde::Serialize;
use tokio::{sync::OwnedMutexGuard, time::timeout};

use crate::{
    app::{App, now},
    audit::Deed,
    delivery::Tally,
    http::{Error, Json, Reservation, Result},
    mirror::{self, Update},
    notices,
    services::{Current, Live},
    store::{
        self, Connection, Transaction,
        changes::{Mark, Touched},
    },
};

const TURN_WAIT: Duration = Duration::from_secs(5);

pub struct Change {
    pub now: Time,
    pub source: Source,
    pub mark: Mark,
    app: Arc<App>,
    transaction: Transaction,
    reservation: Option<Arc<Reservation>>,
    deeds: Vec<Deed>,
    notices: Vec<Notice>,
    services: Vec<(Arc<Live>, Arc<Current>, Option<Tally>)>,
    touched: Touched,
    _turn: OwnedMutexGuard<()>,
}

/// The server itself, as the source of a change.
pub fn fusebox() -> Source {
    Source { kind: SourceKind::System, id: "fusebox".into(), name: "Fusebox".into() }
}

impl Change {
    pub async fn begin(
        app: &Arc<App>,
        source: Source,
        reservation: Option<Arc<Reservation>>,
    ) -> Result<Self> {
        let turn = timeout(TURN_WAIT, app.writing.clone().lock_owned()).await.map_err(|_| {
            Error::unavailable(
                "store_busy",
                "Nothing was saved, because the store is busy or slow. Try again.",
            )
        })?;
        // The upkeep only reads a store that it thinks is well, so it learns of a failed write here.
        let down = |_: &sqlx::Error| _ = app.set_store_available(false);
        let (mut transaction, mark) = mirror::begin(app).await.inspect_err(down)?;
        if let Some(reservation) = reservation.as_ref().filter(|_| app.replicas.is_shared) {
            reservation.still_holds(&mut transaction).await?;
        }
        Ok(Self {
            now: now(),
            source,
            app: app.clone(),
            transaction,
            mark,
            reservation,
            deeds: Vec::new(),
            notices: Vec::new(),
            services: Vec::new(),
            touched: Touched::default(),
            _turn: turn,
        })
    }

    pub fn db(&mut self) -> &mut Connection {
        &mut self.transaction
    }

    /// The transaction, for writing users, sessions or tokens.
    pub fn access(&mut self) -> &mut Connection {
        self.touched.access = true;
        self.db()
    }

    /// The transaction, for writing environments.
    pub fn environments(&mut self) -> &mut Connection {
        self.touched.environments = true;
        self.db()
    }

    /// The transaction, for writing scrape targets.
    pub fn targets(&mut self) -> &mut Connection {
        self.touched.targets = true;
        self.db()
    }

    /// A service as this change has left it so far.
    pub fn current(&self, live: &Live) -> Arc<Current> {
        let staged = self.services.iter().rev().find(|(other, ..)| other.id == live.id);
        staged.map_or_else(|| live.current(), |(_, next, _)| next.clone())
    }

    /// For what has no audit entry. Those that have one make their own notices.
    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    pub fn audit(&mut self, deed: Deed) {
        self.deeds.push(deed);
    }

    /// Moves a service to its next revision, and opens a receipt for the agents that it has now.
    pub async fn revise(
        &mut self,
        live: &Arc<Live>,
        next: Current,
        action: Action,
        subject: Subject,
    ) -> Result<Receipt> {
        let (tally, receipt) = {
            let fleet = live.fleet.lock();
            let (revision, source, seats) =
                (next.revision.clone(), self.source.clone(), fleet.seats(Instant::now()));
            let tally = Tally { revision, saved_at: self.now, source, action, subject, applied: 0, seats };
            let receipt = fleet.receipt(&tally, &next, Instant::now());
            (tally, receipt)
        };
        store::services::save(self.db(), &next).await?;
        store::revisions::add(self.db(), &next.id, &tally).await?;
        self.keep(live, next, Some(tally)).await?;
        Ok(receipt)
    }

    /// Changes what agents are not told, such as an override being overdue, so the revision stays.
    pub async fn annotate(&mut self, live: &Arc<Live>, next: Current) -> Result<()> {
        self.keep(live, next, None).await
    }

    async fn keep(&mut self, live: &Arc<Live>, next: Current, tally: Option<Tally>) -> Result<()> {
        let current = self.current(live);
        store::overrides::replace(self.db(), &current.overrides, &next.overrides).await?;
        store::switches::replace(self.db(), &current, &next).await?;
        if current.conflict != next.conflict {
            store::conflicts::save(self.db(), &live.id, next.conflict.as_deref()).await?;
        }
        let is_stored = |open| current.rollout.as_ref().is_some_and(|stored| Arc::ptr_eq(stored, open));
        if let Some(open) = next.rollout.as_ref().filter(|open| !is_stored(*open)) {
            store::fates::set(self.db(), &next, open.candidate.version, open.fate(), Some(&open.course))
                .await?;
        }
        self.services.push((live.clone(), Arc::new(next), tally));
        Ok(())
    }

    pub async fn commit<T: Serialize>(mut self, answer: T) -> Result<Json<T>> {
        let (app, db) = (&self.app, &mut *self.transaction);
        for deed in &self.deeds {
            store::audit::add(db, self.now, &self.source, deed).await?;
        }
        self.notices.extend(notices::of_deeds(&self.deeds, &self.source, self.now));
        for (place, notice) in self.notices.iter().enumerate() {
            store::outbox::add(db, notice, (self.mark.generation, place), None).await?;
        }
        if let Some(reservation) = &self.reservation {
            reservation.keep(db, &answer, self.now).await?;
        }
        let update = Update::read(db, &self.touched).await?;
        self.touched.services.extend(self.services.iter().map(|(live, ..)| live.id.clone()));
        store::changes::add(db, &self.mark, &self.touched).await?;
        if app.replicas.is_shared {
            store::replicas::signal_change(db).await?;
        }
        self.transaction.commit().await.map_err(|error| {
            tracing::error!(%error, "a commit failed");
            app.set_store_available(false);
            Error::unconfirmed()
        })?;

        update.show(app, self.mark, || {
            self.services.into_iter().for_each(|(live, next, tally)| app.registry.publish(live, next, tally))
        });
        self.deeds.iter().for_each(|deed| deed.log(&self.source));
        Ok(Json(answer))
    }
}
