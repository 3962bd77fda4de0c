//! The parts of a policy that no live agent acts on.

use fusebox_api::Unenforced;
use fusebox_shared::{
    policy::{Dependency, Idempotent, Policy},
    protocol::Ability,
};

use super::View;

impl View<'_> {
    pub(super) fn unenforced(&self) -> Vec<Unenforced> {
        let Some(policy) = self.current.rules() else { return Vec::new() };
        let inbound = self.unenforced_inbound(policy).map(|(field, why)| (field.to_owned(), why));
        let outbound = policy.dependencies.iter().flat_map(|(name, dependency)| {
            self.unenforced_in(name, dependency)
                .map(move |(field, why)| (format!("dependencies.{name}{field}"), why))
        });
        inbound.chain(outbound).map(|(field, why)| Unenforced { field, why: why.into() }).collect()
    }

    fn unenforced_inbound(&self, policy: &Policy) -> impl Iterator<Item = (&'static str, &'static str)> {
        let unguarded = self.doors().next().is_none();
        let per_key = policy.inbound.rate_limit.as_ref().is_some_and(|limit| limit.per_key);
        found([
            (
                unguarded && policy.inbound != Default::default(),
                "inbound",
                "no live agent admits the service's requests",
            ),
            (unguarded && !policy.slos.is_empty(), "slos", "no live agent sees the service's requests"),
            (
                !unguarded && per_key && !self.doors().any(|door| door.keyed),
                "inbound.rate_limit.per_key",
                "no live agent gives requests a key, so they share one bucket",
            ),
        ])
    }

    fn unenforced_in(
        &self,
        name: &str,
        settings: &Dependency,
    ) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let called = self.callers(name).next().is_some();
        let lacks = |ability: Ability| {
            called && !self.callers(name).any(|it| it.abilities.iter().any(|has| has == ability.as_str()))
        };
        let keeps = settings.fallback.as_ref().is_some_and(|fallback| fallback.max_staleness.is_some());
        let no_fallback =
            settings.fallback.is_some() && lacks(Ability::Fallback) && (!keeps || lacks(Ability::LastGood));
        found([
            (!called, "", "no live agent calls it"),
            (
                settings.idempotent == Idempotent::Keyed && lacks(Ability::Keyed),
                ".idempotent",
                "no live agent sends a key, so it counts as false",
            ),
            (
                settings.connect_timeout.is_some() && lacks(Ability::ConnectTimeout),
                ".connect_timeout",
                "no live agent makes the connections",
            ),
            (
                called && settings.hedge.is_some() && settings.idempotent != Idempotent::Yes,
                ".hedge",
                "it takes idempotent: true",
            ),
            (no_fallback, ".fallback", "no live agent has anything to fall back on"),
            (
                !no_fallback && keeps && lacks(Ability::LastGood),
                ".fallback.max_staleness",
                "no live agent keeps last good answers",
            ),
        ])
    }
}

fn found<const N: usize>(
    checks: [(bool, &'static str, &'static str); N],
) -> impl Iterator<Item = (&'static str, &'static str)> {
    checks.into_iter().filter(|(holds, ..)| *holds).map(|(_, field, why)| (field, why))
}
