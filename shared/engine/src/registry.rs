//! A service calls each dependency from many threads, while new snapshots arrive on another. The
//! registry keeps one state for each name, behind a lock of its own, and applies each new
//! configuration to all of them.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    task::Waker,
};

use fusebox_shared::{
    Name,
    limits::{DEPENDENCIES, UNDECLARED_DEPENDENCIES},
    protocol::{Capability, DependencyStatus, Transition},
    text::{quoted, truncate},
};
use parking_lot::Mutex;

use crate::{config::EffectiveConfig, dependency::DependencyState, tick::Tick};

/// A dependency's state, in a form that threads can share.
pub struct SharedDependency {
    name: Box<str>,
    state: Mutex<DependencyState<Waker>>,
    /// One bit for each [`Capability`] that the service's code has shown.
    capabilities: AtomicU8,
    adapter_state: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl SharedDependency {
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs `step` under the lock, and wakes the queued calls that may now go on. If the breaker
    /// has changed state, it then calls `on_transition`, outside the lock.
    #[inline]
    pub fn with<T>(
        &self,
        step: impl FnOnce(&mut DependencyState<Waker>) -> T,
        on_transition: impl FnOnce(Transition),
    ) -> T {
        let mut state = self.state.lock();
        let output = step(&mut state);
        while let Some(waker) = state.next_to_wake() {
            waker.wake();
        }
        if let Some(transition) = state.take_transition() {
            let transition = transition.clone();
            drop(state);
            on_transition(transition);
        }
        output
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
        let state = self.state.lock();
        state.status(capabilities, clock())
    }
}

#[derive(Default)]
pub(crate) struct DependencyRegistry {
    config: EffectiveConfig,
    dependencies: BTreeMap<Name, Arc<SharedDependency>>,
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
        let state =
            DependencyState::new(self.config.settings(name), self.config.overrides(name), now);
        let dependency = Arc::new(SharedDependency {
            name: name.into(),
            state: Mutex::new(state),
            capabilities: AtomicU8::new(0),
            adapter_state: OnceLock::new(),
        });
        match self.check_name(name) {
            Ok(name) => _ = self.dependencies.insert(name, dependency.clone()),
            Err(why) => _ = self.first_unregistered.get_or_insert(why),
        }
        dependency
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
    pub fn reconfigure(&mut self, config: EffectiveConfig, now: Tick) -> Vec<(Name, Transition)> {
        let mut transitions = Vec::new();
        for (name, dependency) in &self.dependencies {
            let settings = config.settings(name);
            dependency.with(
                |state| state.reconfigure(settings, config.overrides(name), now),
                |transition| transitions.push((name.clone(), transition)),
            );
        }
        self.config = config;
        transitions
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

    pub fn warning(&self) -> Option<String> {
        let why = self.first_unregistered.as_ref()?;
        Some(format!(
            "No policy can govern a dependency: {}",
            truncate(why, 200)
        ))
    }
}
