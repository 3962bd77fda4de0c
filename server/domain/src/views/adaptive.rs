//! Each agent moves its adaptive limits by itself. This module sums up where they stand.

use std::collections::BTreeMap;

use fusebox_api::{AdaptiveLimit, LastMove};
use fusebox_shared::{
    Name, Time,
    protocol::{AdaptiveStatus, Status},
};

use super::View;

/// Returns each adaptive limit in a report with its dependency. The inbound one has none.
fn reported(status: &Status) -> impl Iterator<Item = (Option<&str>, &AdaptiveStatus)> {
    let inbound = status
        .inbound
        .as_ref()
        .and_then(|inbound| inbound.adaptive.as_ref());
    let calls = status
        .calls()
        .filter_map(|(name, calls)| Some((Some(name), calls.adaptive.as_ref()?)));
    inbound.map(|own| (None, own)).into_iter().chain(calls)
}

fn add_instance(
    limit: &mut AdaptiveLimit,
    instance: &Name,
    own: &AdaptiveStatus,
    started_at: Time,
) {
    limit.instances += 1;
    limit.lowest = limit.lowest.min(own.limit);
    limit.highest = limit.highest.max(own.limit);
    let Some(moved) = &own.last_move else { return };
    let at = Time(started_at.0.saturating_add_unsigned(moved.uptime_ms));
    if limit.last_move.as_ref().is_none_or(|latest| latest.at < at) {
        limit.last_move = Some(LastMove {
            instance: instance.clone(),
            at,
            from: moved.from,
            to: moved.to,
            why: moved.why.clone(),
        });
    }
}

impl View<'_> {
    pub fn adaptive_limits(&self) -> Vec<AdaptiveLimit> {
        let mut limits = BTreeMap::new();
        for (instance, agent) in self.fleet.agents() {
            let (Some(status), Some(started_at)) = (&agent.status, agent.started_at) else {
                continue;
            };
            if !agent.is_live(self.instant) {
                continue;
            }
            for (dependency, own) in reported(status) {
                let limit = limits.entry(dependency).or_insert_with(|| AdaptiveLimit {
                    dependency: dependency.map(Into::into),
                    instances: 0,
                    lowest: own.limit,
                    highest: own.limit,
                    last_move: None,
                });
                add_instance(limit, &instance.name, own, self.clock.time_of(started_at));
            }
        }
        limits.into_values().collect()
    }
}
