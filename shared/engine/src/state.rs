//! Everything that one agent knows: its snapshot, its emergency values and its warnings, and the
//! switches, dependencies and admission that they govern.
//!
//! The host delivers snapshots to [`AgentState`], sends its [`Status`] to the server, and logs its
//! [`Event`]s.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use fusebox_shared::{
    Name, Time,
    labels::Labels,
    limits::{REPORTED_QUOTAS, SWITCHES},
    protocol::{Ack, Origin, POLICY_LEVEL, Rejection, Snapshot, Status, Transition},
    quota::{QuotaReport, QuotaShares},
    text::truncate,
    time::humanize,
};
use parking_lot::Mutex;

use crate::{
    adaptive::ProbePhase,
    admission::SharedAdmission,
    config::AppliedConfig,
    registry::{DependencyRegistry, SharedDependency},
    switches::{KeyedPositions, Positions, SwitchTable},
    tick::Tick,
};

/// A first snapshot that comes within this time is part of an ordinary start, and is not reported.
const ORDINARY_START_DELAY: Duration = Duration::from_secs(1);
/// If the host does not take the events, the oldest are dropped beyond this many.
const MAX_EVENTS: usize = 1024;

/// Says which agent this is.
pub struct Identity {
    pub environment: Name,
    pub service: Name,
    /// A random id for this run of the process.
    pub boot: Name,
}

/// Something that the host should write to its log.
#[derive(Debug)]
pub enum Event {
    Warning(String),
    /// Part of a snapshot from a file was rejected.
    PartRejected {
        origin: Origin,
        why: String,
    },
    EmergencyChanged(Positions),
    /// A new policy changed a breaker's state.
    BreakerChanged {
        dependency: String,
        transition: Transition,
    },
}

/// Each topic has at most one warning, which stays until its cause has gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WarningTopic {
    Snapshot,
    Emergency,
    DiskCopy,
    Saving,
    Bootstrap,
}

pub struct AgentState {
    pub switches: SwitchTable,
    pub admission: Arc<SharedAdmission>,
    pub boot: Name,
    /// The positions that the service's code gives its switches until there is a snapshot.
    defaults: Positions,
    /// No switch check or call takes this lock. It is taken before `registry`, never after.
    inner: Mutex<Inner>,
    registry: Mutex<DependencyRegistry>,
}

struct Inner {
    config: AppliedConfig,
    origin: Origin,
    ack: Option<Ack>,
    emergency: Positions,
    warnings: BTreeMap<WarningTopic, String>,
    events: VecDeque<Event>,
    /// The number of statuses so far.
    sequence: u64,
    /// The server's clock at its last heartbeat, and the host's clock at that moment.
    last_heartbeat: Option<(Time, Tick)>,
    serving_since: Option<Tick>,
    first_snapshot_at: Option<Tick>,
}

impl Inner {
    fn emit(&mut self, event: Event) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(event);
    }

    fn set_origin(&mut self, origin: Origin, now: Tick) {
        self.origin = origin;
        self.first_snapshot_at.get_or_insert(now);
    }

    /// Converts a time on the server's clock. Before the first heartbeat, every time is in the
    /// past.
    fn local_time(&self, time: Time) -> Tick {
        match self.last_heartbeat {
            Some((server_time, local_time)) => local_time + time.since(server_time),
            None => Tick::START,
        }
    }

    fn time_without_snapshot(&self, now: Tick) -> Duration {
        let Some(serving_since) = self.serving_since else {
            return Duration::ZERO;
        };
        let time = self.first_snapshot_at.unwrap_or(now).since(serving_since);
        if time < ORDINARY_START_DELAY {
            Duration::ZERO
        } else {
            time
        }
    }
}

impl AgentState {
    pub fn new(identity: Identity, defaults: Positions) -> Self {
        let switches = SwitchTable::default();
        switches.set(defaults.clone(), KeyedPositions::new());
        let inner = Inner {
            config: AppliedConfig::new(identity.environment, identity.service),
            origin: Origin::Defaults,
            ack: None,
            emergency: Positions::new(),
            warnings: BTreeMap::new(),
            events: VecDeque::new(),
            sequence: 0,
            last_heartbeat: None,
            serving_since: None,
            first_snapshot_at: None,
        };
        Self {
            switches,
            admission: Arc::default(),
            boot: identity.boot,
            defaults,
            inner: Mutex::new(inner),
            registry: Mutex::default(),
        }
    }

    /// Says that the host runs each keyed write only once. Otherwise a policy that asks for that is
    /// rejected.
    pub fn accept_idempotency(&self) {
        self.inner.lock().config.has_dedup_store = true;
    }

    /// Sets the agent's labels. Call this before it is given a snapshot.
    pub fn set_labels(&self, labels: Labels) {
        self.inner.lock().config.labels = labels;
    }

    pub fn dependency(&self, name: &str, now: Tick) -> Arc<SharedDependency> {
        self.registry.lock().get(name, now)
    }

    pub fn origin(&self) -> Origin {
        self.inner.lock().origin
    }

    /// Records the moment from which the service could serve requests.
    pub fn start_serving(&self, now: Tick) {
        self.inner.lock().serving_since = Some(now);
    }

    pub fn record_heartbeat(&self, server_time: Time, now: Tick) {
        self.inner.lock().last_heartbeat = Some((server_time, now));
        let phase = ProbePhase::of(server_time, now);
        self.admission.lock().set_probe_phase(phase, now);
        self.registry.lock().set_probe_phase(phase, now);
    }

    /// Applies a snapshot from a file if it is newer than the one in force, and returns whether it
    /// was.
    pub fn restore(&self, snapshot: &Snapshot, origin: Origin, now: Tick) -> Result<bool, String> {
        let mut inner = self.inner.lock();
        if !inner.config.is_older_than(snapshot)? {
            return Ok(false);
        }
        let ack = inner.config.apply(snapshot)?;
        let override_reasons = ack
            .overrides_rejected
            .into_iter()
            .map(|rejection| rejection.reason);
        for why in ack.policy_rejected.into_iter().chain(override_reasons) {
            inner.emit(Event::PartRejected { origin, why });
        }
        inner.set_origin(origin, now);
        inner.config.drop_permissive();
        self.enforce(&mut inner, now);
        Ok(true)
    }

    /// Applies a snapshot from the server. Returns the acknowledgement, and what the disk copy
    /// should now hold, which is `None` if the whole snapshot was rejected.
    pub fn apply(
        &self,
        snapshot: &Snapshot,
        in_conflict: bool,
        now: Tick,
    ) -> (Ack, Option<Snapshot>) {
        let mut inner = self.inner.lock();
        let result = if in_conflict {
            inner.config.merge_diverged(snapshot)
        } else {
            inner.config.apply(snapshot)
        };
        match result {
            Ok(ack) => {
                if !in_conflict {
                    inner.set_origin(Origin::Server, now);
                }
                self.enforce(&mut inner, now);
                (ack, inner.config.snapshot())
            }
            Err(reason) => {
                let ack = Ack {
                    revision: snapshot.revision.clone(),
                    overrides_rejected: vec![Rejection {
                        id: None,
                        reason: reason.clone(),
                    }],
                    policy_rejected: Some(reason),
                    conflict: None,
                };
                (ack, None)
            }
        }
    }

    fn update_switches(&self, inner: &Inner) {
        let mut positions = inner
            .config
            .positions()
            .unwrap_or_else(|| self.defaults.clone());
        positions.extend(inner.emergency.clone());
        let mut keyed = inner.config.keyed_positions();
        keyed.retain(|name, _| !inner.emergency.contains_key(name));
        self.switches.set(positions, keyed);
    }

    fn enforce(&self, inner: &mut Inner, now: Tick) {
        self.update_switches(inner);
        let config = inner.config.effective(|time| inner.local_time(time));
        let (inbound, slos) = config
            .policy
            .as_ref()
            .map(|policy| (policy.inbound.clone(), policy.slos.clone()))
            .unwrap_or_default();
        self.admission
            .lock()
            .reconfigure(inbound, &slos, config.shed_from, now);
        for (dependency, transition) in self.registry.lock().reconfigure(config, now) {
            inner.emit(Event::BreakerChanged {
                dependency,
                transition,
            });
        }
    }

    /// Returns the revision ids to send as query parameters when connecting.
    pub fn resume_params(&self) -> [(&'static str, Option<String>); 2] {
        self.inner.lock().config.resume_params()
    }

    /// Handles the news that the server's database was restored a second time.
    pub fn keep_post_restore_overrides(&self) {
        self.inner.lock().config.keep_post_restore_overrides();
    }

    /// Returns what is in force, in the form that the disk copy holds.
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.inner.lock().config.snapshot()
    }

    /// Sets the acknowledgement that every status carries from now on.
    pub fn set_ack(&self, ack: Ack) {
        self.inner.lock().ack = Some(ack);
    }

    /// Sets the values from the emergency file, and returns whether they have changed.
    pub fn set_emergency(&self, positions: Positions) -> bool {
        let mut inner = self.inner.lock();
        if inner.emergency == positions {
            return false;
        }
        inner.emit(Event::EmergencyChanged(positions.clone()));
        inner.emergency = positions;
        self.update_switches(&inner);
        true
    }

    /// Sets or clears the warning on a topic.
    pub fn set_warning(&self, topic: WarningTopic, warning: Option<String>) {
        let mut inner = self.inner.lock();
        let Some(warning) = warning else {
            inner.warnings.remove(&topic);
            return;
        };
        let warning = truncate(&warning, 500);
        if inner.warnings.insert(topic, warning.clone()).as_ref() != Some(&warning) {
            inner.emit(Event::Warning(warning));
        }
    }

    /// Takes the events that have happened since the last call, with the oldest first.
    pub fn take_events(&self) -> VecDeque<Event> {
        std::mem::take(&mut self.inner.lock().events)
    }

    pub fn has_quotas(&self) -> bool {
        self.registry.lock().has_quotas()
    }

    /// Returns the request for this agent's shares, or `None` if its policy has no quota.
    pub fn quota_report(&self, now: Tick) -> Option<QuotaReport> {
        if !self.has_quotas() {
            return None;
        }
        let mut quotas = self.admission.lock().quota_uses(now);
        quotas.extend(self.registry.lock().quota_uses(now));
        quotas.truncate(REPORTED_QUOTAS);
        Some(QuotaReport {
            boot: self.boot.clone(),
            quotas,
        })
    }

    /// Applies the answer to the last [`quota_report`](Self::quota_report).
    pub fn set_quota_shares(&self, shares: &QuotaShares, now: Tick) {
        self.admission.lock().set_quota_shares(shares, now);
        self.registry.lock().set_quota_shares(shares, now);
    }

    /// Returns the status to report. Calls go on meanwhile, so it reads `clock` again under each
    /// dependency's lock. With an earlier time, a call that had just begun would make a total fall.
    pub fn status(&self, clock: impl Fn() -> Tick) -> Status {
        self.build_status(false, clock)
    }

    /// Returns a status with no counters, which is enough for an acknowledgement.
    pub fn brief_status(&self, clock: impl Fn() -> Tick) -> Status {
        self.build_status(true, clock)
    }

    fn build_status(&self, brief: bool, clock: impl Fn() -> Tick) -> Status {
        let mut inner = self.inner.lock();
        let registry = self.registry.lock();
        inner.sequence += 1;
        let (switches, switch_warnings) = self.switches.counts();
        let (dependencies, (slices, slice_warning)) = if brief {
            Default::default()
        } else {
            (registry.status(&clock), registry.slices(&clock))
        };
        let now = clock();
        let no_snapshot = inner.time_without_snapshot(now);

        let mut warnings: Vec<String> = inner.warnings.values().cloned().collect();
        warnings.extend(inner.config.warning());
        if !no_snapshot.is_zero() {
            let time = humanize(no_snapshot);
            warnings.push(format!(
                "It ran for {time} with no snapshot, so with no policy or override"
            ));
        }
        warnings.extend(switch_warnings);
        warnings.extend(registry.warning());
        warnings.extend(slice_warning);

        Status {
            boot: self.boot.clone(),
            sequence: inner.sequence,
            uptime_ms: now.uptime_ms(),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            policy_level: POLICY_LEVEL,
            relay: None,
            labels: inner.config.labels.clone(),
            origin: Some(inner.origin),
            no_snapshot_ms: no_snapshot.as_millis().try_into().unwrap_or(u64::MAX),
            policy_version: inner.config.policy_version(),
            ack: inner.ack.clone(),
            brief,
            switches: if brief { BTreeMap::new() } else { switches },
            dependencies,
            slices,
            inbound: if brief {
                None
            } else {
                self.admission.status(&clock)
            },
            // An unfinished file keeps earlier values too, so there may be more than a report may
            // hold.
            emergency: inner.emergency.clone().into_iter().take(SWITCHES).collect(),
            warnings,
        }
    }
}
