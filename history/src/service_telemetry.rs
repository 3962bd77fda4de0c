//! Holds one service's telemetry in memory, from the arrival of a reading until it has been
//! aggregated, assessed and saved.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{TargetHealth, UnreadableLine};
use fusebox_shared::{
    Time,
    labels::{Label, Labels},
};
use parking_lot::Mutex;

use crate::{
    CumulativeSample, HOUR, Instance, Key, MetricValues, Subject,
    health::{Assessment, ServiceInfo, assess},
    label_groups::{self, LabelGroups},
    window::RollingWindows,
};

/// The most dependencies, slices and SLOs that one service may report within an hour.
const MAX_NAMES: usize = 1000;

type Readings = BTreeMap<Instance, Arc<CumulativeSample>>;

#[derive(Default)]
pub struct ServiceTelemetry {
    /// This has a separate lock, so that ingestion and page loads do not wait for aggregation.
    inbox: Mutex<Inbox>,
    aggregates: Mutex<Aggregates>,
    groups: Mutex<LabelGroups<Self>>,
}

#[derive(Default)]
struct Inbox {
    /// Totals are cumulative, so only the newest reading of each boot is kept.
    readings: Readings,
    signed_off: Vec<Instance>,
    /// When each dependency and SLO was last reported.
    names: BTreeMap<Key, i64>,
    losses: Losses,
    targets: BTreeMap<String, (TargetHealth, Vec<UnreadableLine>)>,
    assessment: Arc<Assessment>,
    saved_until: Option<Time>,
    /// The last save failed for a reason that concerns this service alone.
    save_failed: bool,
}

#[derive(Default)]
struct Aggregates {
    windows: RollingWindows,
    unsaved: Readings,
    /// Whether the history from before the server started has been loaded.
    loaded: bool,
}

/// Counts the data that was discarded since the server started.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub refused_reports: u64,
    pub dropped_names: u64,
}

/// Readings for the store, and the time up to which they complete the history.
pub struct Batch {
    pub readings: Vec<Arc<CumulativeSample>>,
    pub until: Time,
}

impl ServiceTelemetry {
    /// Queues a reading for aggregation. Series beyond the limit on names are dropped.
    pub fn ingest(&self, mut reading: CumulativeSample) {
        let Inbox {
            readings,
            names,
            losses,
            ..
        } = &mut *self.inbox.lock();
        reading.series.retain(|key, _| {
            let is_named = matches!(
                key.0,
                Subject::Dependency(_) | Subject::Slice(_) | Subject::Slo(_)
            );
            let has_room = names.len() < MAX_NAMES;
            match names.get_mut(key) {
                Some(last) => *last = reading.at,
                None if is_named && has_room => {
                    names.insert(key.clone(), reading.at);
                }
                None if is_named => {
                    losses.dropped_names += 1;
                    if let Some(name) = key.0.called() {
                        reading.breakers.remove(name);
                        reading.hosts.remove(name);
                    }
                    return false;
                }
                None => {}
            }
            true
        });
        if readings
            .get(&reading.instance)
            .is_none_or(|waiting| waiting.sequence < reading.sequence)
        {
            readings.insert(reading.instance.clone(), Arc::new(reading));
        }
    }

    /// Queues an agent's reading for the service, and for each group that its labels put it in.
    pub fn ingest_labelled(&self, reading: CumulativeSample, labels: &Labels) {
        let groups = self.groups.lock().record(labels, reading.at);
        for group in groups {
            group.ingest(reading.clone());
        }
        self.ingest(reading);
    }

    /// Returns the figures of each label that the service is split by.
    pub fn groups(&self) -> Vec<(Label, Arc<Self>)> {
        self.groups.lock().all()
    }

    pub fn group(&self, label: &Label) -> Option<Arc<Self>> {
        self.groups.lock().get(label)
    }

    /// Stops waiting for reports from an instance, until it reports again.
    pub fn sign_off(&self, instance: Instance) {
        for (_, group) in self.groups() {
            group.sign_off(instance.clone());
        }
        self.inbox.lock().signed_off.push(instance);
    }

    pub fn lose(&self, count: impl FnOnce(&mut Losses)) {
        count(&mut self.inbox.lock().losses);
    }

    pub fn losses(&self) -> Losses {
        self.inbox.lock().losses
    }

    pub fn add_target(&self, id: &str, health: TargetHealth) {
        self.inbox
            .lock()
            .targets
            .insert(id.into(), (health, Vec::new()));
    }

    /// Updates a target's health, unless the target has been removed.
    pub fn update_target(&self, id: &str, health: TargetHealth, lines: Vec<UnreadableLine>) {
        if let Some(target) = self.inbox.lock().targets.get_mut(id) {
            *target = (health, lines);
        }
    }

    pub fn remove_target(&self, id: &str) {
        self.inbox.lock().targets.remove(id);
    }

    pub fn target(&self, id: &str) -> Option<(TargetHealth, Vec<UnreadableLine>)> {
        self.inbox.lock().targets.get(id).cloned()
    }

    pub fn targets(&self) -> Vec<TargetHealth> {
        self.inbox
            .lock()
            .targets
            .values()
            .map(|(health, _)| health.clone())
            .collect()
    }

    pub fn assessment(&self) -> Arc<Assessment> {
        self.inbox.lock().assessment.clone()
    }

    /// Returns the time up to which the stored history is complete, or `None` before the first
    /// save.
    pub fn saved_until(&self) -> Option<Time> {
        self.inbox.lock().saved_until
    }

    /// The service is not assessed while `read` runs, so keep it short.
    pub fn read_windows<T>(&self, read: impl FnOnce(&RollingWindows) -> T) -> T {
        read(&self.aggregates.lock().windows)
    }

    /// Returns each subject's totals since the server started, from its preferred reporter.
    pub fn totals(&self) -> Vec<(Key, MetricValues)> {
        self.aggregates.lock().windows.totals()
    }

    /// Aggregates the queued readings, and assesses the service again.
    pub fn aggregate(&self, service: ServiceInfo<'_>, now: Time) {
        self.groups.lock().forget_unused(now.0);
        let groups = self.groups();
        for (_, group) in &groups {
            group.aggregate(service, now);
        }

        let Aggregates {
            windows, unsaved, ..
        } = &mut *self.aggregates.lock();
        let (readings, signed_off, before) = {
            let inbox = &mut *self.inbox.lock();
            inbox.names.retain(|_, last| now.0 - *last < HOUR);
            (
                std::mem::take(&mut inbox.readings),
                std::mem::take(&mut inbox.signed_off),
                inbox.assessment.clone(),
            )
        };
        windows.enter(readings.values(), &signed_off, now.0);
        for (instance, reading) in readings {
            if unsaved
                .get(&instance)
                .is_none_or(|waiting| waiting.sequence < reading.sequence)
            {
                unsaved.insert(instance, reading);
            }
        }
        // Instances keep restarting while the store is down, so old readings must be dropped.
        unsaved.retain(|_, reading| now.0 - reading.at < HOUR);
        let mut assessment = assess(windows, service, &before);
        for (label, group) in &groups {
            label_groups::take_if_worse(&mut assessment.health, label, &group.assessment().health);
        }
        self.inbox.lock().assessment = Arc::new(assessment);
    }

    pub fn unsaved(&self) -> Batch {
        let aggregates = self.aggregates.lock();
        Batch {
            readings: aggregates.unsaved.values().cloned().collect(),
            until: Time(aggregates.windows.watermark),
        }
    }

    pub fn saved(&self, batch: &Batch) {
        let unsaved = &mut self.aggregates.lock().unsaved;
        for reading in &batch.readings {
            if unsaved
                .get(&reading.instance)
                .is_some_and(|waiting| Arc::ptr_eq(waiting, reading))
            {
                unsaved.remove(&reading.instance);
            }
        }
        let mut inbox = self.inbox.lock();
        inbox.saved_until = Some(batch.until);
        inbox.save_failed = false;
    }

    /// Records that a save has failed. Returns true for the first failure in a row.
    pub fn save_failed(&self) -> bool {
        !std::mem::replace(&mut self.inbox.lock().save_failed, true)
    }

    pub fn is_loaded(&self) -> bool {
        self.aggregates.lock().loaded
    }

    /// Adopts the stored history, which has every reading except the unsaved ones. If it could not
    /// be read, the windows continue with what was reported since the server started.
    pub fn load(&self, stored: Option<RollingWindows>) {
        let Aggregates {
            windows,
            unsaved,
            loaded,
        } = &mut *self.aggregates.lock();
        if let Some(stored) = stored {
            windows.rebase(stored, unsaved.values());
        }
        *loaded = true;
    }
}
