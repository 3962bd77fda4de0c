//! Sums up what a service's agents use of each quota, and says which of them are being limited.

use fusebox_api::{LimitedInstance, Quota};

use super::View;
use crate::fleet::quotas::interval_for;

const MAX_NAMED_INSTANCES: usize = 3;
const MAX_KEYS: usize = 5;
/// An instance is being limited if it refuses more than this share of its demand.
const NOTICEABLE: f64 = 0.01;

impl View<'_> {
    /// Returns each quota that agents report on, and then the busiest keys.
    pub fn quotas(&self) -> Vec<Quota> {
        let max_age = 3 * interval_for(self.fleet.agents().len() as u32);
        let since = self.instant.checked_sub(max_age).unwrap_or(self.instant);
        let (mut quotas, mut keys) = (Vec::new(), Vec::new());
        for (id, holdings) in self.fleet.quotas.holdings(since) {
            let Some(limit) = self.current.quota(id).filter(|_| !holdings.is_empty()) else {
                continue;
            };
            let (mut demand, mut used) = (0.0, 0.0);
            let mut limited = Vec::new();
            for (agent, grant) in &holdings {
                let own = &grant.reported;
                demand += own.demand;
                used += own.used;
                if own.demand - own.used > NOTICEABLE * own.demand.max(1.0) {
                    limited.push(LimitedInstance {
                        name: agent.name.clone(),
                        refused: own.demand - own.used,
                    });
                }
            }
            let limited_count = limited.len() as u32;
            limited.sort_by(|a, b| b.refused.total_cmp(&a.refused));
            limited.truncate(MAX_NAMED_INSTANCES);
            let list = if id.key.is_some() {
                &mut keys
            } else {
                &mut quotas
            };
            list.push(Quota {
                quota: id.clone(),
                per_key: limit.per_key,
                rate: limit.rate.per_second(),
                demand,
                used,
                instances: holdings.len() as u32,
                limited_count,
                limited,
            });
        }
        keys.sort_by(|a, b| b.demand.total_cmp(&a.demand));
        quotas.extend(keys.into_iter().take(MAX_KEYS));
        quotas
    }
}
