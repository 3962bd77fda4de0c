//! Every environment and service, in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use fusebox_api::Environment;
use fusebox_domain::{
    Error, Result,
    fleet::{Fleet, tally::Tally},
    ids::ServiceId,
    model::current::{Current, Edition},
    rollouts::trial::Trial,
    views::View,
};
use fusebox_host::clock::now;
use fusebox_shared::{Name, limits::SERVICES};
use fusebox_store::{environments::Settings, services::Stored};
use fusebox_telemetry::watch::Watch;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

/// One service: what its agents should run, and what they have said.
pub struct Live {
    pub id: ServiceId,
    /// Holds only the newest, so a slow agent skips ahead and delays nobody.
    pub published: watch::Sender<Arc<Current>>,
    pub fleet: Mutex<Fleet>,
    pub watch: Watch,
    /// Of the open rollout. Never taken before `fleet`.
    pub trial: Mutex<Trial>,
}

/// Everything that agents and the first screen need. It changes only after a commit.
#[derive(Default)]
pub struct Registry {
    environments: RwLock<BTreeMap<Name, Place>>,
    pub directory: watch::Sender<Arc<fusebox_domain::access::Directory>>,
    pub targets: watch::Sender<Arc<Vec<fusebox_domain::model::endpoint::Endpoint>>>,
    /// Wakes the dashboards.
    pub activity: watch::Sender<()>,
}

struct Place {
    settings: Settings,
    services: BTreeMap<Name, Arc<Live>>,
    /// Each service's name, under its lower-case form.
    spellings: BTreeMap<Name, Name>,
    /// See [`Registry::policy_arrivals`].
    policy_arrivals: u64,
}

impl Place {
    fn new(settings: Settings) -> Self {
        Self { settings, services: BTreeMap::new(), spellings: BTreeMap::new(), policy_arrivals: 0 }
    }
}

/// Whether `next` has a stable version or a candidate that `last` had as neither.
fn brings_a_policy(last: &Current, next: &Current) -> bool {
    let is_known = |edition: &Arc<Edition>| {
        last.edition(edition.version).is_some_and(|known| Arc::ptr_eq(known, edition))
    };
    !next.policy.iter().chain(next.latest()).all(is_known)
}

impl Live {
    fn new(id: ServiceId, fleet: Fleet) -> Arc<Self> {
        let published = watch::Sender::new(Arc::new(Current::before_the_first(id.clone())));
        Arc::new(Self {
            id,
            published,
            fleet: Mutex::new(fleet),
            watch: Watch::default(),
            trial: Mutex::default(),
        })
    }

    pub fn view<T>(&self, look: impl FnOnce(View<'_>) -> T) -> T {
        look(View {
            current: &self.current(),
            fleet: &self.fleet.lock(),
            watch: &self.watch,
            now: now(),
            instant: Instant::now(),
        })
    }

    pub fn current(&self) -> Arc<Current> {
        self.published.borrow().clone()
    }

    /// False for a service that agents once named and that now has nothing to show, as after a typing slip.
    pub fn is_listed(&self) -> bool {
        let current = self.current();
        current.latest().is_some()
            || !current.overrides.is_empty()
            || !current.carried.is_empty()
            || !self.fleet.lock().members().is_empty()
            || !self.watch.targets().is_empty()
    }
}

fn described((name, place): (&Name, &Place)) -> Environment {
    let services = place.services.values().filter(|live| live.is_listed()).count() as u32;
    let Settings { created_at, needs_approval } = place.settings;
    Environment { name: name.clone(), created_at, services, needs_approval }
}

impl Registry {
    pub fn directory(&self) -> Arc<fusebox_domain::access::Directory> {
        self.directory.borrow().clone()
    }

    pub fn environments(&self) -> Vec<Environment> {
        self.environments.read().iter().map(described).collect()
    }

    pub fn described(&self, name: &str) -> Result<Environment> {
        self.with_place(name, described)
    }

    pub fn needs_approval(&self, environment: &str) -> bool {
        self.environments.read().get(environment).is_some_and(|place| place.settings.needs_approval)
    }

    pub fn environment(&self, name: &str) -> Result<Name> {
        self.with_place(name, |(name, _)| name.clone())
    }

    fn with_place<T>(&self, name: &str, look: impl FnOnce((&Name, &Place)) -> T) -> Result<T> {
        let places = self.environments.read();
        let unknown = || Error::unknown("environment", name, "Fusebox", places.keys().map(Name::as_str));
        places.get_key_value(name).map(look).ok_or_else(unknown)
    }

    pub fn services(&self, environment: &str) -> Vec<Arc<Live>> {
        self.environments
            .read()
            .get(environment)
            .map(|place| place.services.values().cloned().collect())
            .unwrap_or_default()
    }

    pub fn all(&self) -> Vec<Arc<Live>> {
        self.environments.read().values().flat_map(|place| place.services.values().cloned()).collect()
    }

    pub fn find(&self, environment: &str, name: &str) -> Option<Arc<Live>> {
        self.environments.read().get(environment)?.services.get(name).cloned()
    }

    /// Refuses an unknown name with the nearest one.
    pub fn service(&self, environment: &str, name: &str) -> Result<Arc<Live>> {
        if let Some(live) = self.find(environment, name) {
            return Ok(live);
        }
        let known = self.services(&self.environment(environment)?);
        let listed = known.iter().filter(|live| live.is_listed()).map(|live| live.id.name.as_str());
        Err(Error::unknown("service", name, environment, listed))
    }

    /// Refuses a new service whose name differs from another's only in its letter case.
    pub fn refuse_twin(&self, ServiceId { environment, name }: &ServiceId) -> Result<()> {
        let places = self.environments.read();
        let Some(place) = places.get(environment) else { return Ok(()) };
        match place.spellings.get(&name.to_lowercase()) {
            Some(twin) if !place.services.contains_key(name) => {
                let detail =
                    format!("{name} would be a new service beside {twin}: write \"service: {twin}\".");
                Err(Error::conflict("similar_name", detail))
            }
            _ => Ok(()),
        }
    }

    /// Refuses if `more` new services would take the environment past its limit.
    pub fn has_room(&self, environment: &str, more: usize) -> Result<()> {
        let present = self.environments.read().get(environment).map_or(0, |place| place.services.len());
        if more > 0 && present + more > SERVICES {
            return Err(Self::too_many_services());
        }
        Ok(())
    }

    pub fn too_many_services() -> Error {
        Error::conflict("too_many_services", "An environment holds at most 10,000 services.")
    }

    /// A new service joins the registry only when its first revision is published.
    pub fn existing_or_new(&self, id: ServiceId) -> Result<Arc<Live>> {
        if let Some(live) = self.find(&id.environment, &id.name) {
            return Ok(live);
        }
        self.has_room(&id.environment, 1)?;
        Ok(Live::new(id, Fleet::default()))
    }

    /// Counts the times that a service of the environment got a stable version or a candidate that it did not have.
    /// Lint covers both of those, so what it found is still true for as long as this number stays the same.
    pub fn policy_arrivals(&self, environment: &str) -> u64 {
        self.environments.read().get(environment).map_or(0, |place| place.policy_arrivals)
    }

    pub fn set_environments(&self, stored: BTreeMap<Name, Settings>) {
        let mut places = self.environments.write();
        places.retain(|name, _| stored.contains_key(name));
        for (name, settings) in stored {
            places.entry(name).or_insert_with(|| Place::new(settings)).settings = settings;
        }
    }

    /// The receipt opens before any agent can see the snapshot, so no answer comes too early to be counted.
    pub fn publish(&self, live: Arc<Live>, next: Arc<Current>, tallies: impl IntoIterator<Item = Tally>) {
        live.fleet.lock().open(&next.revision, tallies, Instant::now());
        match (&next.rollout, &mut *live.trial.lock()) {
            (Some(open), trial) if trial.since == open.course.trial.since => {}
            (open, trial) => *trial = open.as_ref().map(|open| open.course.trial.clone()).unwrap_or_default(),
        }
        let has_new_policy = brings_a_policy(&live.current(), &next);
        live.published.send_if_modified(|published| {
            let last = std::mem::replace(published, next);
            // When the line moves back, agents in conflict may take more of the same revision.
            last.revision != published.revision || last.opened_on > published.opened_on
        });
        if let Some(place) = self.environments.write().get_mut(&live.id.environment) {
            place.policy_arrivals += u64::from(has_new_policy);
            if !place.services.contains_key(&live.id.name) {
                place.spellings.insert(live.id.name.to_lowercase(), live.id.name.clone());
                place.services.insert(live.id.name.clone(), live);
            }
        }
    }

    /// Forgets the services that the store no longer has, which ends their agents' streams.
    pub fn keep_only(&self, stored: &[Stored]) {
        let stored = BTreeSet::from_iter(stored.iter().map(|it| &it.current.id));
        for place in self.environments.write().values_mut() {
            for (_, lost) in place.services.extract_if(.., |_, live| !stored.contains(&live.id)) {
                lost.published.send_replace(Arc::new(Current::before_the_first(lost.id.clone())));
            }
            place.spellings = place.services.keys().map(|name| (name.to_lowercase(), name.clone())).collect();
        }
    }

    pub fn restore(&self, Stored { current, roster, tallies }: Stored) {
        let now = Instant::now();
        let known = self.find(&current.id.environment, &current.id.name);
        let live = known.unwrap_or_else(|| Live::new(current.id.clone(), Fleet::remembered(roster, now)));
        self.publish(live, Arc::new(current), tallies);
    }
}
