//! One service's telemetry in memory: readings that wait, its ledger, and what was last made of it.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{TargetHealth, UnreadableLine};
use fusebox_shared::Time;
use parking_lot::Mutex;

use crate::{
    Cells, HOUR, Instance, Key, Reading, Subject,
    health::{Assessment, ServiceInfo, assess},
    window::Ledger,
};

/// The dependencies and SLOs that one service may report within an hour.
const MOST_NAMES: usize = 1000;

type Readings = BTreeMap<Instance, Arc<Reading>>;

#[derive(Default)]
pub struct Watch {
    /// Apart from the books, so that no report and no page waits while those are worked on.
    desk: Mutex<Desk>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Desk {
    /// Totals are cumulative, so only each boot's newest is kept.
    inbox: Readings,
    signed_off: Vec<Instance>,
    /// When each was last reported.
    names: BTreeMap<Key, i64>,
    losses: Losses,
    targets: BTreeMap<String, (TargetHealth, Vec<UnreadableLine>)>,
    assessment: Arc<Assessment>,
    saved_until: Option<Time>,
    /// The last save failed for a reason that concerns this service alone.
    save_failed: bool,
}

#[derive(Default)]
struct Books {
    ledger: Ledger,
    unsaved: Readings,
    /// Whether the ledger has what was stored before the server started.
    loaded: bool,
}

/// Since the server started.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub refused_reports: u64,
    pub dropped_names: u64,
}

/// Readings for the store, and the time up to which they complete the history.
pub struct Batch {
    pub readings: Vec<Arc<Reading>>,
    pub until: Time,
}

impl Watch {
    pub fn hear(&self, mut reading: Reading) {
        let Desk { inbox, names, losses, .. } = &mut *self.desk.lock();
        reading.series.retain(|key, _| {
            let is_named = matches!(key.0, Subject::Dependency(_) | Subject::Slo(_));
            let has_room = names.len() < MOST_NAMES;
            match names.get_mut(key) {
                Some(last) => *last = reading.at,
                None if is_named && has_room => drop(names.insert(key.clone(), reading.at)),
                None if is_named => {
                    losses.dropped_names += 1;
                    key.0
                        .dependency()
                        .map(|name| (reading.breakers.remove(name), reading.hosts.remove(name)));
                    return false;
                }
                None => {}
            }
            true
        });
        if inbox.get(&reading.instance).is_none_or(|waiting| waiting.sequence < reading.sequence) {
            inbox.insert(reading.instance.clone(), Arc::new(reading));
        }
    }

    /// Nothing waits for it any more, unless it speaks again.
    pub fn sign_off(&self, instance: Instance) {
        self.desk.lock().signed_off.push(instance);
    }

    pub fn lose(&self, count: impl FnOnce(&mut Losses)) {
        count(&mut self.desk.lock().losses);
    }

    pub fn losses(&self) -> Losses {
        self.desk.lock().losses
    }

    pub fn add_target(&self, id: &str, health: TargetHealth) {
        self.desk.lock().targets.insert(id.into(), (health, Vec::new()));
    }

    /// Passes over one that has been removed.
    pub fn update_target(&self, id: &str, health: TargetHealth, lines: Vec<UnreadableLine>) {
        if let Some(target) = self.desk.lock().targets.get_mut(id) {
            *target = (health, lines);
        }
    }

    pub fn remove_target(&self, id: &str) {
        self.desk.lock().targets.remove(id);
    }

    pub fn target(&self, id: &str) -> Option<(TargetHealth, Vec<UnreadableLine>)> {
        self.desk.lock().targets.get(id).cloned()
    }

    pub fn targets(&self) -> Vec<TargetHealth> {
        self.desk.lock().targets.values().map(|(health, _)| health.clone()).collect()
    }

    pub fn assessment(&self) -> Arc<Assessment> {
        self.desk.lock().assessment.clone()
    }

    /// How far the stored history is complete. None until it has been reached.
    pub fn saved_until(&self) -> Option<Time> {
        self.desk.lock().saved_until
    }

    /// The service is not assessed while `read` runs, so keep it short.
    pub fn read_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.books.lock().ledger)
    }

    /// Each subject's totals since the server started, from its first reporter.
    pub fn totals(&self) -> Vec<(Key, Cells)> {
        self.books.lock().ledger.totals()
    }

    /// Enters the readings that wait, and assesses the service anew.
    pub fn settle(&self, service: ServiceInfo<'_>, now: Time) {
        let Books { ledger, unsaved, .. } = &mut *self.books.lock();
        let (inbox, signed_off, before) = {
            let desk = &mut *self.desk.lock();
            desk.names.retain(|_, last| now.0 - *last < HOUR);
            (std::mem::take(&mut desk.inbox), std::mem::take(&mut desk.signed_off), desk.assessment.clone())
        };
        ledger.enter(inbox.values(), &signed_off, now.0);
        for (instance, reading) in inbox {
            if unsaved.get(&instance).is_none_or(|waiting| waiting.sequence < reading.sequence) {
                unsaved.insert(instance, reading);
            }
        }
        // While the store is down, boots come and go.
        unsaved.retain(|_, reading| now.0 - reading.at < HOUR);
        let assessment = Arc::new(assess(ledger, service, &before));
        self.desk.lock().assessment = assessment;
    }

    pub fn unsaved(&self) -> Batch {
        let books = self.books.lock();
        Batch { readings: books.unsaved.values().cloned().collect(), until: Time(books.ledger.settled) }
    }

    pub fn saved(&self, batch: &Batch) {
        let unsaved = &mut self.books.lock().unsaved;
        for reading in &batch.readings {
            if unsaved.get(&reading.instance).is_some_and(|waiting| Arc::ptr_eq(waiting, reading)) {
                unsaved.remove(&reading.instance);
            }
        }
        let mut desk = self.desk.lock();
        desk.saved_until = Some(batch.until);
        desk.save_failed = false;
    }

    /// Records that a save has failed. Returns true for the first failure in a row.
    pub fn save_failed(&self) -> bool {
        !std::mem::replace(&mut self.desk.lock().save_failed, true)
    }

    pub fn is_loaded(&self) -> bool {
        self.books.lock().loaded
    }

    /// Takes on the stored history, which has every reading but the unsaved. If the stored history cannot be read, the
    /// ledger goes on with what it has heard since the server started.
    pub fn load(&self, stored: Option<Ledger>) {
        let Books { ledger, unsaved, loaded } = &mut *self.books.lock();
        if let Some(stored) = stored {
            ledger.rebase(stored, unsaved.values());
        }
        *loaded = true;
    }
}
