//! Holds what the relay knows: the environment's services and agent tokens, the emergency file's
//! values, and how fresh all that is.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Instant,
};

use fusebox_api::relay::{RelayedService, RelayedToken};
use fusebox_host::clock::now;
use fusebox_shared::{Name, Time, limits::SERVICES, protocol::Heartbeat};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::served::{Positions, Served};

/// A service's newest state. It is `None` for one that agents have named and the server has not sent.
type Slot = watch::Sender<Option<Arc<Served>>>;

#[derive(Default)]
pub struct Cache {
    services: RwLock<Services>,
    /// The agent tokens, by the hash of their secret.
    tokens: RwLock<HashMap<String, RelayedToken>>,
    is_filled: AtomicBool,
    link: Mutex<Link>,
    /// This rises with every change that the copy on disk should have.
    pub version: watch::Sender<u64>,
    /// The number of agents' streams that are open.
    pub streams: AtomicUsize,
}

#[derive(Default)]
struct Services {
    slots: BTreeMap<Name, Slot>,
    emergency: Positions,
}

/// The state of the stream from the server.
#[derive(Clone, Copy, Default)]
pub struct Link {
    /// Whether the stream is open and has brought every service.
    pub is_connected: bool,
    /// How many heartbeats have vouched that the cache is up to date.
    pub confirmations: u64,
    /// The server's clock at its last heartbeat, and when that came.
    clock: Option<(Time, Instant)>,
}

impl Cache {
    /// Whether the cache has been filled, from the server or from the disk.
    pub fn is_filled(&self) -> bool {
        self.is_filled.load(SeqCst)
    }

    pub fn link(&self) -> Link {
        *self.link.lock()
    }

    pub fn set_connected(&self, is_connected: bool) {
        self.link.lock().is_connected = is_connected;
    }

    pub fn record_heartbeat(&self, heartbeat: &Heartbeat) {
        let link = &mut *self.link.lock();
        link.clock = Some((heartbeat.now, Instant::now()));
        link.confirmations += u64::from(link.is_connected && !heartbeat.cut_off);
    }

    /// Returns a heartbeat for an agent. It has the server's time, which decides when overrides end.
    pub fn heartbeat(&self) -> Heartbeat {
        let link = self.link();
        let time = link
            .clock
            .map_or_else(now, |(time, at)| time + at.elapsed());
        Heartbeat::for_fleet(self.streams.load(SeqCst), time, !link.is_connected)
    }

    fn record_change(&self) {
        self.version.send_modify(|version| *version += 1);
    }

    /// Replaces the tokens, and wakes every stream so that it checks its own.
    pub fn set_tokens(&self, tokens: Vec<RelayedToken>) {
        let tokens: HashMap<_, _> = tokens
            .into_iter()
            .map(|token| (token.hash.clone(), token))
            .collect();
        let earlier = std::mem::replace(&mut *self.tokens.write(), tokens.clone());
        if earlier.keys().any(|hash| !tokens.contains_key(hash)) {
            for slot in self.services.read().slots.values() {
                slot.send_modify(|_| ());
            }
        }
        self.record_change();
    }

    /// A filled cache has at least the relay's own token, until the server refuses that.
    pub fn has_tokens(&self) -> bool {
        !self.tokens.read().is_empty()
    }

    /// Returns whether the token is for this service, or `None` if there is no such token.
    pub fn allows(&self, token_hash: &str, service: &Name) -> Option<bool> {
        let served = self.service(service);
        let team = served
            .as_ref()
            .and_then(|served| served.relayed.team.as_ref());
        Some(self.tokens.read().get(token_hash)?.is_for(service, team))
    }

    pub fn service(&self, name: &Name) -> Option<Arc<Served>> {
        self.services.read().slots.get(name)?.borrow().clone()
    }

    /// Follows a service, which need not exist yet. Returns `None` if there are too many services.
    pub fn subscribe(&self, name: &Name) -> Option<watch::Receiver<Option<Arc<Served>>>> {
        let slots = &mut self.services.write().slots;
        if slots.len() >= SERVICES && !slots.contains_key(name) {
            slots.retain(|_, slot| slot.borrow().is_some() || slot.receiver_count() > 0);
            if slots.len() >= SERVICES {
                return None;
            }
        }
        Some(slots.entry(name.clone()).or_default().subscribe())
    }

    /// A service that is sent again unchanged, as after a reconnection, wakes none of its agents.
    pub fn set_service(&self, relayed: RelayedService) {
        let Services { slots, emergency } = &mut *self.services.write();
        let slot = slots.entry(relayed.snapshot.service.clone()).or_default();
        if slot
            .borrow()
            .as_ref()
            .is_none_or(|served| *served.relayed != relayed)
        {
            // The version rises first, so that no acknowledgement can overtake the copy on disk.
            self.record_change();
            slot.send_replace(Some(Arc::new(Served::new(Arc::new(relayed), emergency))));
        }
    }

    /// Forgets every service but these, which are in rising order. The cache is then complete.
    pub fn keep_only(&self, names: &[Name]) {
        for (name, slot) in &self.services.read().slots {
            if names.binary_search(name).is_err() {
                slot.send_replace(None);
            }
        }
        self.is_filled.store(true, SeqCst);
        self.record_change();
    }

    pub fn set_emergency(&self, positions: Positions) {
        let Services { slots, emergency } = &mut *self.services.write();
        if *emergency == positions {
            return;
        }
        tracing::warn!(?positions, "the emergency file changed");
        *emergency = positions;
        for slot in slots.values() {
            let Some(earlier) = slot.borrow().clone() else {
                continue;
            };
            let served = Served::new(earlier.relayed.clone(), emergency);
            if served.emergency != earlier.emergency {
                slot.send_replace(Some(Arc::new(served)));
            }
        }
    }

    pub fn all_services(&self) -> Vec<Arc<Served>> {
        self.services
            .read()
            .slots
            .values()
            .filter_map(|slot| slot.borrow().clone())
            .collect()
    }

    pub fn all_tokens(&self) -> Vec<RelayedToken> {
        self.tokens.read().values().cloned().collect()
    }
}
