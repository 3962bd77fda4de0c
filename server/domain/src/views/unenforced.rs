//! Finds the parts of a policy that no live agent acts on, so that nothing is ignored silently.

use fusebox_api::Unenforced;
use fusebox_shared::{
    Name,
    policy::{Dependency, Idempotent, Policy},
    protocol::Capability,
};

use super::{View, health::is_failing};

impl View<'_> {
    pub(super) fn unenforced(&self) -> Vec<Unenforced> {
        let mut found = Vec::new();
        let Some(policy) = self.current.stable_policy() else {
            return found;
        };
        if policy.team != self.current.team {
            let why = "this version came back by a rollback or a restore, which never moves a service to another team";
            found.push(Unenforced {
                field: "team".into(),
                why: why.into(),
            });
        }
        for (field, why) in self.unenforced_inbound(policy) {
            found.push(Unenforced {
                field: field.into(),
                why: why.into(),
            });
        }
        for field in self.unmeasured_slos(policy) {
            found.push(Unenforced {
                field,
                why: "no live agent or scrape target counts the good and bad requests".into(),
            });
        }
        for (name, dependency) in &policy.dependencies {
            let own = self.unenforced_in(name, dependency);
            for route in &dependency.routes {
                for (suffix, why) in self.unenforced_in(name, &route.settings) {
                    if !own.contains(&(suffix, why)) {
                        found.push(Unenforced {
                            field: format!("dependencies.{name}.routes.{}{suffix}", route.name()),
                            why: why.into(),
                        });
                    }
                }
            }
            for (suffix, why) in own {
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
        } else if per_key && !self.inbound_statuses().any(|status| status.keyed) {
            found.push((
                "inbound.rate_limit.per_key",
                "no live agent gives requests a key, so they share one bucket",
            ));
        }
        found
    }

    /// Returns the path of each SLO that nothing measures, or just `slos` if that is all of them.
    /// An agent that sees requests measures every SLO, but a scrape may have figures for only some.
    fn unmeasured_slos(&self, policy: &Policy) -> Vec<String> {
        if self.inbound_statuses().next().is_some() {
            return Vec::new();
        }
        let assessment = self.telemetry.assessment();
        let is_scraped = !self.telemetry.targets().iter().all(is_failing);
        let has_figures = |name: &Name| {
            let mut statuses = assessment.slos.iter();
            statuses.any(|slo| slo.name == *name && slo.last_minute.covered_seconds > 0)
        };
        let unmeasured: Vec<_> = policy
            .slos
            .keys()
            .filter(|name| !(is_scraped && has_figures(name)))
            .map(|name| format!("slos.{name}"))
            .collect();
        if !unmeasured.is_empty() && unmeasured.len() == policy.slos.len() {
            return vec!["slos".into()];
        }
        unmeasured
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
            found.push((".hedge", "it needs idempotent: true"));
        }
        for (field, is_used) in [
            (".routes", !settings.routes.is_empty()),
            (".stream", settings.stream),
            (".coalesce", settings.coalesce),
            (".cache", settings.cache.is_some()),
        ] {
            if is_used && lacks(Capability::Http) {
                found.push((
                    field,
                    "no live agent that knows this field makes its calls over HTTP or gRPC",
                ));
            }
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
