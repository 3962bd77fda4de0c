//! Finds the parts of a policy that no live agent acts on, so that nothing is ignored silently.

use fusebox_api::Unenforced;
use fusebox_shared::{
    policy::{Dependency, Idempotent, Policy},
    protocol::Capability,
};

use super::View;

impl View<'_> {
    pub(super) fn unenforced(&self) -> Vec<Unenforced> {
        let mut found = Vec::new();
        let Some(policy) = self.current.stable_policy() else {
            return found;
        };
        for (field, why) in self.unenforced_inbound(policy) {
            found.push(Unenforced {
                field: field.into(),
                why: why.into(),
            });
        }
        for (name, dependency) in &policy.dependencies {
            for (suffix, why) in self.unenforced_in(name, dependency) {
                found.push(Unenforced {
                    field: format!("dependencies.{name}{suffix}"),
                    why: why.into(),
                });
            }
        }
        found
    }

    /// Returns each field with the reason why it is not enforced.
    fn unenforced_inbound(&self, policy: &Policy) -> Vec<(&'static str, &'static str)> {
        let mut found = Vec::new();
        let per_key = policy
            .inbound
            .rate_limit
            .as_ref()
            .is_some_and(|limit| limit.per_key);
        if self.inbound_statuses().next().is_none() {
            if policy.inbound != Default::default() {
                found.push(("inbound", "no live agent admits the service's requests"));
            }
            if !policy.slos.is_empty() {
                found.push(("slos", "no live agent sees the service's requests"));
            }
        } else if per_key && !self.inbound_statuses().any(|status| status.keyed) {
            found.push((
                "inbound.rate_limit.per_key",
                "no live agent gives requests a key, so they share one bucket",
            ));
        }
        found
    }

    /// Returns the end of each field's path with the reason why the field is not enforced.
    fn unenforced_in(
        &self,
        name: &str,
        settings: &Dependency,
    ) -> Vec<(&'static str, &'static str)> {
        if self.callers(name).next().is_none() {
            return vec![("", "no live agent calls it")];
        }
        let lacks = |wanted: Capability| {
            !self
                .callers(name)
                .any(|status| status.abilities.iter().any(|has| has == wanted.as_str()))
        };
        let mut found = Vec::new();
        if settings.idempotent == Idempotent::Keyed && lacks(Capability::Keyed) {
            found.push((
                ".idempotent",
                "no live agent sends a key, so it counts as false",
            ));
        }
        if settings.connect_timeout.is_some() && lacks(Capability::ConnectTimeout) {
            found.push((".connect_timeout", "no live agent makes the connections"));
        }
        if settings.hedge.is_some() && settings.idempotent != Idempotent::Yes {
            found.push((".hedge", "it takes idempotent: true"));
        }
        if let Some(fallback) = &settings.fallback {
            let caches = fallback.max_staleness.is_some();
            if lacks(Capability::Fallback) && (!caches || lacks(Capability::LastGood)) {
                found.push((".fallback", "no live agent has anything to fall back on"));
            } else if caches && lacks(Capability::LastGood) {
                found.push((
                    ".fallback.max_staleness",
                    "no live agent keeps last good answers",
                ));
            }
        }
        found
    }
}
