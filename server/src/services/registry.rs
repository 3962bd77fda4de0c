//! Every environment and service, in memory.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_shared::{Name, Time, api::Environment};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::{Current, ServiceId};
use crate::{
    delivery::{Fleet, Tally},
    http::{Error, Result},
    store::services::Stored,
    telemetry::Watch,
};

const SERVICES_PER_ENVIRONMENT: usize = 10_000;

/// One service: what its agents should run, and what they have said.
pub struct Live {
    pub id: ServiceId,
    /// Holds only the newest, so a slow agent skips ahead and delays nobody.
    pub published: watch::Sender<Arc<Current>>,
    pub fleet: Mutex<Fleet>,
    pub watch: Watch,
}

#[derive(Default)]
pub struct Registry(RwLock<BTreeMap<Name, Place>>);

struct Place {
    created_at: Time,
    services: BTreeMap<Name, Arc<Live>>,
}

impl Live {
    fn new(id: ServiceId, fleet: Fleet) -> Arc<Self> {
        let published = watch::Sender::new(Arc::new(Current::before_the_first(id.clone())));
        Arc::new(Self { id, published, fleet: Mutex::new(fleet), watch: Watch::default() })
    }

    pub fn current(&self) -> Arc<Current> {
        self.published.borrow().clone()
    }

    /// False for a service that agents once named and that now has nothing to show, as after a typing slip.
    pub fn is_listed(&self) -> bool {
        let current = self.current();
        current.policy.is_some()
            || !current.overrides.is_empty()
            || !self.fleet.lock().members().is_empty()
            || !self.watch.targets().is_empty()
    }
}

impl Registry {
    pub fn environments(&self) -> Vec<Environment> {
        let described = |(name, place): (&Name, &Place)| {
            let services = place.services.values().filter(|live| live.is_listed()).count() as u32;
            Environment { name: name.clone(), created_at: place.created_at, services }
        };
        self.0.read().iter().map(described).collect()
    }

    pub fn environment(&self, name: &str) -> Result<Name> {
        let places = self.0.read();
        let unknown = || Error::unknown("environment", name, "Fusebox", places.keys().map(Name::as_str));
        places.get_key_value(name).map(|(name, _)| name.clone()).ok_or_else(unknown)
    }

    pub fn services(&self, environment: &str) -> Vec<Arc<Live>> {
        self.0
            .read()
            .get(environment)
            .map(|place| place.services.values().cloned().collect())
            .unwrap_or_default()
    }

    pub fn all(&self) -> Vec<Arc<Live>> {
        self.0.read().values().flat_map(|place| place.services.values().cloned()).collect()
    }

    pub fn find(&self, environment: &str, name: &str) -> Option<Arc<Live>> {
        self.0.read().get(environment)?.services.get(name).cloned()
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
        let places = self.0.read();
        let others =
            places.get(environment).map(|place| &place.services).filter(|all| !all.contains_key(name));
        others.into_iter().flat_map(BTreeMap::keys).find(|other| other.eq_ignore_ascii_case(name)).map_or(
            Ok(()),
            |twin| {
                let detail =
                    format!("{name} would be a new service beside {twin}: write \"service: {twin}\".");
                Err(Error::conflict("similar_name", detail))
            },
        )
    }

    /// A new service joins the registry only when its first revision is published.
    pub fn existing_or_new(&self, id: ServiceId) -> Result<Arc<Live>> {
        if let Some(live) = self.find(&id.environment, &id.name) {
            return Ok(live);
        }
        if self
            .0
            .read()
            .get(&id.environment)
            .is_some_and(|place| place.services.len() >= SERVICES_PER_ENVIRONMENT)
        {
            return Err(Error::conflict(
                "too_many_services",
                "An environment holds at most 10,000 services.",
            ));
        }
        Ok(Live::new(id, Fleet::default()))
    }

    pub fn set_environments(&self, stored: BTreeMap<Name, Time>) {
        let mut places = self.0.write();
        places.retain(|name, _| stored.contains_key(name));
        for (name, created_at) in stored {
            places.entry(name).or_insert_with(|| Place { created_at, services: BTreeMap::new() });
        }
    }

    /// The receipt opens before any agent can see the snapshot, so no answer comes too early to be counted.
    pub fn publish(&self, live: Arc<Live>, next: Current, tallies: impl IntoIterator<Item = Tally>) {
        live.fleet.lock().open(&next.revision, tallies);
        live.published.send_if_modified(|published| {
            std::mem::replace(published, Arc::new(next)).revision != published.revision
        });
        if let Some(place) = self.0.write().get_mut(&live.id.environment) {
            place.services.entry(live.id.name.clone()).or_insert(live);
        }
    }

    pub fn restore(&self, Stored { current, roster, tallies }: Stored, now: Time) {
        let known = self.find(&current.id.environment, &current.id.name);
        let live = known.unwrap_or_else(|| Live::new(current.id.clone(), Fleet::remembered(roster, now)));
        self.publish(live, current, tallies);
    }
}
