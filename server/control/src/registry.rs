//! Holds every environment and service in memory.
//!
//! Agents and the dashboard's first screen are served from here, so both go on while the store is
//! down. Only the writer changes what agents should run, and only after a commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use fusebox_api::Environment;
use fusebox_domain::{
    Error, Result,
    access::Directory,
    diagnosis::{RecentChanges, ServiceFacts, Switches},
    fleet::Fleet,
    ids::ServiceId,
    model::{
        ack_tracker::AckTracker,
        scrape_target::ScrapeTarget,
        service_revision::{PolicyVersion, ServiceRevision},
        stage_observation::StageObservation,
    },
    views::View,
};
use fusebox_host::clock::now;
use fusebox_shared::{Name, labels::Labels, limits::SERVICES};
use fusebox_store::{environments::Settings, services::Stored};
use fusebox_telemetry::service_telemetry::ServiceTelemetry;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

/// One service: what its agents should run, and what they have said.
pub struct ServiceHandle {
    pub id: ServiceId,
    /// The channel holds only the newest state, so a slow agent skips ahead and delays nobody.
    pub published: watch::Sender<Arc<ServiceRevision>>,
    pub fleet: Mutex<Fleet>,
    pub telemetry: Arc<ServiceTelemetry>,
    /// What the open rollout's current stage has seen. To hold both locks, take `fleet` first.
    pub observation: Mutex<StageObservation>,
    changes: Mutex<Arc<RecentChanges>>,
}

/// Everything that agents and the first screen need. It changes only after a commit.
#[derive(Default)]
pub struct Registry {
    environments: RwLock<BTreeMap<Name, EnvironmentState>>,
    pub directory: watch::Sender<Arc<Directory>>,
    pub targets: watch::Sender<Arc<Vec<ScrapeTarget>>>,
    /// Wakes the dashboards.
    pub activity: watch::Sender<()>,
    /// Wakes the relays' feeds after each commit.
    pub committed: watch::Sender<()>,
}

struct EnvironmentState {
    settings: Settings,
    services: BTreeMap<Name, Arc<ServiceHandle>>,
    /// Each service's name, under its lower-case form.
    spellings: BTreeMap<Name, Name>,
    /// See [`Registry::policy_arrivals`].
    policy_arrivals: u64,
}

impl EnvironmentState {
    fn new(settings: Settings) -> Self {
        Self {
            settings,
            services: BTreeMap::new(),
            spellings: BTreeMap::new(),
            policy_arrivals: 0,
        }
    }
}

/// Whether `next` has a stable version or a candidate that `last` had as neither, or is back from
/// retirement.
fn brings_a_policy(last: &ServiceRevision, next: &ServiceRevision) -> bool {
    let is_known = |policy_version: &Arc<PolicyVersion>| {
        last.find_version(policy_version.version)
            .is_some_and(|known| Arc::ptr_eq(known, policy_version))
    };
    if last.is_retired() && !next.is_retired() {
        return true;
    }
    !next.policy.iter().chain(next.latest()).all(is_known)
}

impl ServiceHandle {
    fn new(id: ServiceId, fleet: Fleet, changes: RecentChanges) -> Arc<Self> {
        let published = watch::Sender::new(Arc::new(ServiceRevision::empty(id.clone())));
        Arc::new(Self {
            id,
            published,
            fleet: Mutex::new(fleet),
            telemetry: Arc::default(),
            observation: Mutex::default(),
            changes: Mutex::new(Arc::new(changes)),
        })
    }

    pub fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        read(View {
            current: &self.current(),
            fleet: &self.fleet.lock(),
            telemetry: &self.telemetry,
            now: now(),
            instant: Instant::now(),
            clock: crate::clock::wall_clock(),
        })
    }

    /// Returns the figures of the service and of each of its label groups, with the id under which
    /// history keeps them.
    pub fn histories(&self) -> Vec<(ServiceId, Arc<ServiceTelemetry>)> {
        let mut all = vec![(self.id.clone(), self.telemetry.clone())];
        for (label, group) in self.telemetry.groups() {
            all.push((self.id.of_group(&label), group));
        }
        all
    }

    /// Returns the figures that best show the instances that match `selector`, with their id in
    /// history. They are those of one of its labels, or else those of the whole service.
    pub fn history_of(&self, selector: &Labels) -> (ServiceId, Arc<ServiceTelemetry>) {
        for label in selector.iter() {
            if let Some(group) = self.telemetry.group(label) {
                return (self.id.of_group(label), group);
            }
        }
        (self.id.clone(), self.telemetry.clone())
    }

    /// Returns what a diagnosis needs to know about the service.
    pub fn facts(&self, switches: Switches) -> ServiceFacts {
        let changes = self.changes.lock().clone();
        self.view(|view| ServiceFacts::new(&view, changes, switches))
    }

    pub fn current(&self) -> Arc<ServiceRevision> {
        self.published.borrow().clone()
    }

    /// Counts the agents that are live, or that may still reconnect after this server's start.
    pub fn running_agents(&self) -> u64 {
        let now = Instant::now();
        self.fleet
            .lock()
            .agents()
            .values()
            .filter(|agent| !agent.is_silent(now))
            .count() as u64
    }

    /// Returns false for a service that agents once named and that now has nothing to show, as
    /// after a typing mistake. A retired service is listed only while something of it is in use.
    pub fn is_listed(&self) -> bool {
        let current = self.current();
        let is_in_use = if current.is_retired() {
            self.running_agents() > 0
        } else {
            current.latest().is_some() || !self.fleet.lock().agents().is_empty()
        };
        is_in_use
            || !current.overrides.is_empty()
            || !current.carried.is_empty()
            || !self.telemetry.targets().is_empty()
    }
}

fn described((name, state): (&Name, &EnvironmentState)) -> Environment {
    let services = state
        .services
        .values()
        .filter(|service| service.is_listed())
        .count() as u32;
    let Settings {
        created_at,
        needs_approval,
    } = state.settings;
    Environment {
        name: name.clone(),
        created_at,
        services,
        needs_approval,
    }
}

impl Registry {
    pub fn directory(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    pub fn environments(&self) -> Vec<Environment> {
        self.environments.read().iter().map(described).collect()
    }

    pub fn described(&self, name: &str) -> Result<Environment> {
        self.with_environment(name, described)
    }

    pub fn needs_approval(&self, environment: &str) -> bool {
        self.environments
            .read()
            .get(environment)
            .is_some_and(|state| state.settings.needs_approval)
    }

    pub fn environment(&self, name: &str) -> Result<Name> {
        self.with_environment(name, |(name, _)| name.clone())
    }

    fn with_environment<T>(
        &self,
        name: &str,
        read: impl FnOnce((&Name, &EnvironmentState)) -> T,
    ) -> Result<T> {
        let states = self.environments.read();
        let unknown = || {
            Error::unknown(
                "environment",
                name,
                "Fusebox",
                states.keys().map(Name::as_str),
            )
        };
        states.get_key_value(name).map(read).ok_or_else(unknown)
    }

    pub fn services(&self, environment: &str) -> Vec<Arc<ServiceHandle>> {
        self.environments
            .read()
            .get(environment)
            .map(|state| state.services.values().cloned().collect())
            .unwrap_or_default()
    }

    /// Returns the services that belong to `team`, or all of them if it is `None`.
    pub fn services_of(&self, environment: &str, team: Option<&Name>) -> Vec<Arc<ServiceHandle>> {
        let mut services = self.services(environment);
        services.retain(|service| team.is_none() || service.current().team.as_ref() == team);
        services
    }

    /// Returns the team of a service, which need not exist.
    pub fn team_of(&self, environment: &str, name: &str) -> Option<Name> {
        self.find(environment, name)?.current().team.clone()
    }

    pub fn all(&self) -> Vec<Arc<ServiceHandle>> {
        self.environments
            .read()
            .values()
            .flat_map(|state| state.services.values().cloned())
            .collect()
    }

    pub fn find(&self, environment: &str, name: &str) -> Option<Arc<ServiceHandle>> {
        self.environments
            .read()
            .get(environment)?
            .services
            .get(name)
            .cloned()
    }

    /// Finds a service. If there is none, the error suggests the nearest name.
    pub fn service(&self, environment: &str, name: &str) -> Result<Arc<ServiceHandle>> {
        if let Some(service) = self.find(environment, name) {
            return Ok(service);
        }
        let known = self.services(&self.environment(environment)?);
        let listed = known
            .iter()
            .filter(|service| service.is_listed())
            .map(|service| service.id.name.as_str());
        Err(Error::unknown("service", name, environment, listed))
    }

    /// Refuses a new service whose name differs from another's only in its letter case.
    pub fn refuse_similar_name(&self, ServiceId { environment, name }: &ServiceId) -> Result<()> {
        let states = self.environments.read();
        let Some(state) = states.get(environment) else {
            return Ok(());
        };
        match state.spellings.get(&name.to_lowercase()) {
            Some(similar) if !state.services.contains_key(name) => {
                let detail = format!(
                    "{name} would be a new service beside {similar}: write \"service: {similar}\"."
                );
                Err(Error::conflict("similar_name", detail))
            }
            _ => Ok(()),
        }
    }

    /// Refuses if `more` new services would take the environment past its limit.
    pub fn has_room(&self, environment: &str, more: usize) -> Result<()> {
        let present = self
            .environments
            .read()
            .get(environment)
            .map_or(0, |state| state.services.len());
        if more > 0 && present + more > SERVICES {
            return Err(Self::too_many_services());
        }
        Ok(())
    }

    pub fn too_many_services() -> Error {
        Error::conflict(
            "too_many_services",
            "An environment holds at most 10,000 services.",
        )
    }

    /// A new service joins the registry only when its first revision is published.
    pub fn existing_or_new(&self, id: ServiceId) -> Result<Arc<ServiceHandle>> {
        if let Some(service) = self.find(&id.environment, &id.name) {
            return Ok(service);
        }
        self.has_room(&id.environment, 1)?;
        Ok(ServiceHandle::new(
            id,
            Fleet::default(),
            RecentChanges::default(),
        ))
    }

    /// Counts the times that a service of the environment got a stable version or a candidate that
    /// it did not have. Lint covers both of those, so what it found is still true for as long as
    /// this number stays the same.
    pub fn policy_arrivals(&self, environment: &str) -> u64 {
        self.environments
            .read()
            .get(environment)
            .map_or(0, |state| state.policy_arrivals)
    }

    pub fn set_environments(&self, stored: BTreeMap<Name, Settings>) {
        let mut states = self.environments.write();
        states.retain(|name, _| stored.contains_key(name));
        for (name, settings) in stored {
            states
                .entry(name)
                .or_insert_with(|| EnvironmentState::new(settings))
                .settings = settings;
        }
    }

    /// Makes `next` the service's state, and wakes its agents' streams. The receipt is opened
    /// before any agent can see the snapshot, so no acknowledgement comes too early to be counted.
    pub fn publish(
        &self,
        service: Arc<ServiceHandle>,
        next: Arc<ServiceRevision>,
        trackers: impl IntoIterator<Item = AckTracker>,
    ) {
        service
            .fleet
            .lock()
            .open(&next.revision, trackers, Instant::now());
        match (&next.rollout, &mut *service.observation.lock()) {
            (Some(open), observation) if observation.since == open.record.observation.since => {}
            (open, observation) => {
                *observation = open
                    .as_ref()
                    .map(|open| open.record.observation.clone())
                    .unwrap_or_default()
            }
        }
        let has_new_policy = brings_a_policy(&service.current(), &next);
        Arc::make_mut(&mut service.changes.lock()).record(&service.current(), &next);
        service.published.send_if_modified(|published| {
            let last = std::mem::replace(published, next);
            // When the recovery baseline moves back, agents in conflict may take more overrides of
            // the same revision.
            last.revision != published.revision
                || last.recovery_baseline > published.recovery_baseline
        });
        if let Some(state) = self.environments.write().get_mut(&service.id.environment) {
            state.policy_arrivals += u64::from(has_new_policy);
            if !state.services.contains_key(&service.id.name) {
                state
                    .spellings
                    .insert(service.id.name.to_lowercase(), service.id.name.clone());
                state.services.insert(service.id.name.clone(), service);
            }
        }
    }

    /// Forgets the services that the store no longer has, which ends their agents' streams.
    pub fn keep_only(&self, stored: &[Stored]) {
        let stored = BTreeSet::from_iter(stored.iter().map(|service| &service.current.id));
        for state in self.environments.write().values_mut() {
            for (_, lost) in state
                .services
                .extract_if(.., |_, handle| !stored.contains(&handle.id))
            {
                lost.published
                    .send_replace(Arc::new(ServiceRevision::empty(lost.id.clone())));
            }
            state.spellings = state
                .services
                .keys()
                .map(|name| (name.to_lowercase(), name.clone()))
                .collect();
        }
    }

    pub fn restore(
        &self,
        Stored {
            current,
            roster,
            trackers,
            changes,
        }: Stored,
    ) {
        let now = Instant::now();
        let known = self.find(&current.id.environment, &current.id.name);
        let service = known.unwrap_or_else(|| {
            ServiceHandle::new(current.id.clone(), Fleet::remembered(roster, now), changes)
        });
        self.publish(service, Arc::new(current), trackers);
    }
}
