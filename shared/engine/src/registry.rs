//! A service calls each dependency from many threads, while new snapshots arrive on another. The
//! registry keeps one state for each name, behind a lock of its own, and applies each new
//! configuration to all of them.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, Ordering::Relaxed},
    },
    task::Waker,
};

use fusebox_shared::{
    Name,
    limits::{DEPENDENCIES, REPORTED_SLICES, UNDECLARED_DEPENDENCIES},
    protocol::{Capability, DependencyStatus, Transition},
    quota::{QuotaShares, QuotaUse},
    text::{quoted, truncate},
};
use parking_lot::Mutex;

use crate::{
    adaptive::ProbePhase, config::EffectiveConfig, dependency::DependencyState, tick::Tick,
};

/// Keeps a value that every call writes away from those that calls only read. Otherwise each read
/// would have to fetch the cache line from whichever core wrote last.
#[repr(align(128))]
struct CacheAligned<T>(T);

/// A dependency's state, in a form that threads can share.
pub struct SharedDependency {
    name: Box<str>,
    state: CacheAligned<Mutex<DependencyState<Waker>>>,
    /// One bit for each [`Capability`] that the service's code has shown.
    capabilities: AtomicU8,
    /// Most dependencies have no switch, and their calls need not take the lock to find that out.
    has_switch: AtomicBool,
    adapter_state: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl SharedDependency {
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs `step` under the lock, and wakes the queued calls that may now go on. If a breaker
    /// has changed state, it then calls `on_transition` with its name, outside the lock.
    #[inline]
    pub fn with<T>(
        &self,
        step: impl FnOnce(&mut DependencyState<Waker>) -> T,
        on_transition: impl FnOnce((String, Transition)),
    ) -> T {
        let mut state = self.state.0.lock();
        let output = step(&mut state);
        while let Some(waker) = state.next_to_wake() {
            waker.wake();
        }
        if let Some(transition) = state.take_transition(&self.name) {
            drop(state);
            on_transition(transition);
        }
        output
    }

    #[inline]
    pub fn has_switch(&self) -> bool {
        self.has_switch.load(Relaxed)
    }

    fn reconfigure(
        &self,
        config: &EffectiveConfig,
        probe_phase: ProbePhase,
        now: Tick,
        on_transition: impl FnOnce((String, Transition)),
    ) {
        let settings = config.settings(&self.name);
        self.has_switch.store(settings.switch.is_some(), Relaxed);
        let step = |state: &mut DependencyState<Waker>| {
            state.reconfigure(settings, config.overrides(&self.name), now);
            state.override_routes(|route| config.overrides(route));
            state.set_probe_phase(probe_phase, now);
        };
        self.with(step, on_transition);
    }

    /// Records that the service's code supports a feature of the policy, such as a fallback.
    #[inline]
    pub fn provide(&self, capability: Capability) {
        // Most calls find the bit set, and a read is cheaper than a write for the other cores.
        if !self.provides(capability) {
            self.capabilities.fetch_or(1 << capability as u8, Relaxed);
        }
    }

    #[inline]
    fn provides(&self, capability: Capability) -> bool {
        self.capabilities.load(Relaxed) & (1 << capability as u8) != 0
    }

    /// Returns what a protocol adapter keeps for this dependency, which the first call creates.
    ///
    /// # Panics
    /// Panics if it was first called with another type.
    pub fn adapter_state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let state = self.adapter_state.get_or_init(|| Arc::new(T::default()));
        state
            .clone()
            .downcast()
            .expect("a dependency has one type of adapter state")
    }

    fn status(&self, clock: impl Fn() -> Tick) -> DependencyStatus {
        let provided = Capability::ALL
            .iter()
            .filter(|capability| self.provides(**capability));
        let capabilities = provided.map(ToString::to_string).collect();
        let state = self.state.0.lock();
        state.status(capabilities, clock())
    }
}

#[derive(Default)]
pub(crate) struct DependencyRegistry {
    config: EffectiveConfig,
    probe_phase: ProbePhase,
    dependencies: BTreeMap<Name, Arc<SharedDependency>>,
    /// Dependencies with a quota that the service has not asked for yet. They get their shares
    /// before their first call.
    prepared: BTreeMap<Name, Arc<SharedDependency>>,
    /// What was wrong with the first name that could not be registered.
    first_unregistered: Option<String>,
}

impl DependencyRegistry {
    /// Returns the dependency of this name. A name that cannot be registered gets a new state each
    /// time, so that its calls still work, but no policy reaches it.
    pub fn get(&mut self, name: &str, now: Tick) -> Arc<SharedDependency> {
        if let Some(dependency) = self.dependencies.get(name) {
            return dependency.clone();
        }
        let dependency = self
            .prepared
            .remove(name)
            .unwrap_or_else(|| self.create(name, now));
        match self.check_name(name) {
            Ok(name) => _ = self.dependencies.insert(name, dependency.clone()),
            Err(why) => _ = self.first_unregistered.get_or_insert(why),
        }
        dependency
    }

    fn create(&self, name: &str, now: Tick) -> Arc<SharedDependency> {
        let state =
            DependencyState::new(self.config.settings(name), self.config.overrides(name), now);
        let dependency = Arc::new(SharedDependency {
            name: name.into(),
            state: CacheAligned(Mutex::new(state)),
            capabilities: AtomicU8::new(0),
            has_switch: AtomicBool::new(false),
            adapter_state: OnceLock::new(),
        });
        dependency.reconfigure(&self.config, self.probe_phase, now, drop);
        dependency
    }

    fn all(&self) -> impl Iterator<Item = (&Name, &Arc<SharedDependency>)> {
        self.dependencies.iter().chain(&self.prepared)
    }

    fn check_name(&self, text: &str) -> Result<Name, String> {
        let name = text.parse()?;
        if self.config.declares(text) {
            return Ok(name);
        }
        // Until a policy has arrived, any name may turn out to be in it.
        let allowance = if self.config.policy.is_some() {
            0
        } else {
            DEPENDENCIES
        };
        let undeclared = self
            .dependencies
            .keys()
            .filter(|name| !self.config.declares(name))
            .count();
        if undeclared >= UNDECLARED_DEPENDENCIES + allowance {
            return Err(format!(
                "{} is past the limit of {UNDECLARED_DEPENDENCIES} undeclared ones",
                quoted(text)
            ));
        }
        Ok(name)
    }

    /// Applies a configuration, and returns the breaker transitions that it caused.
    pub fn reconfigure(&mut self, config: EffectiveConfig, now: Tick) -> Vec<(String, Transition)> {
        let mut transitions = Vec::new();
        for (_, dependency) in self.all() {
            dependency.reconfigure(&config, self.probe_phase, now, |transition| {
                transitions.push(transition)
            });
        }
        self.config = config;
        self.prepare_quotas(now);
        transitions
    }

    fn prepare_quotas(&mut self, now: Tick) {
        self.prepared.retain(|name, _| self.config.declares(name));
        let Some(policy) = self.config.policy.clone() else {
            return;
        };
        for (name, settings) in &policy.dependencies {
            let mut limits = settings
                .with_routes()
                .filter_map(|own| own.rate_limit.as_ref());
            let is_known = self.dependencies.contains_key(name) || self.prepared.contains_key(name);
            if !is_known && limits.any(|limit| limit.is_quota()) {
                self.prepared.insert(name.clone(), self.create(name, now));
            }
        }
    }

    pub fn has_quotas(&self) -> bool {
        self.config
            .policy
            .as_ref()
            .is_some_and(|policy| policy.quotas().next().is_some())
    }

    pub fn quota_uses(&self, now: Tick) -> Vec<QuotaUse> {
        self.all()
            .flat_map(|(name, dependency)| dependency.state.0.lock().quota_uses(name, now))
            .collect()
    }

    pub fn set_quota_shares(&self, shares: &QuotaShares, now: Tick) {
        for (name, dependency) in self.all() {
            dependency.state.0.lock().set_quota_shares(
                name,
                |quota| shares.get(quota),
                shares.instances,
                now,
            );
        }
    }

    pub fn set_probe_phase(&mut self, phase: ProbePhase, now: Tick) {
        self.probe_phase = phase;
        for (_, dependency) in self.all() {
            dependency.state.0.lock().set_probe_phase(phase, now);
        }
    }

    /// Returns the status of every declared dependency, and of as many others as a report may hold.
    pub fn status(&self, clock: impl Fn() -> Tick) -> BTreeMap<Name, DependencyStatus> {
        let (mut reported, undeclared): (Vec<_>, Vec<_>) = self
            .dependencies
            .iter()
            .partition(|(name, _)| self.config.declares(name));
        reported.extend(undeclared.into_iter().take(UNDECLARED_DEPENDENCIES));
        reported
            .into_iter()
            .map(|(name, dependency)| (name.clone(), dependency.status(&clock)))
            .collect()
    }

    /// Returns the status of as many slices as a report may hold, with routes before partitions. If
    /// some are left out, it also returns a warning.
    pub fn slices(
        &self,
        clock: impl Fn() -> Tick,
    ) -> (BTreeMap<String, DependencyStatus>, Option<String>) {
        let mut routes = Vec::new();
        let mut partitions = Vec::new();
        for (name, dependency) in &self.dependencies {
            let state = dependency.state.0.lock();
            routes.extend(state.route_statuses(name, clock()));
            partitions.extend(state.partition_statuses(name, clock()));
        }
        let warning = (routes.len() + partitions.len() > REPORTED_SLICES).then(|| {
            format!("It enforces all of its routes and partitions, but reports only {REPORTED_SLICES} of them")
        });
        let reported = routes.into_iter().chain(partitions).take(REPORTED_SLICES);
        (reported.collect(), warning)
    }

    pub fn warning(&self) -> Option<String> {
        let why = self.first_unregistered.as_ref()?;
        Some(format!(
            "No policy can govern a dependency: {}",
            truncate(why, 200)
        ))
    }
}
