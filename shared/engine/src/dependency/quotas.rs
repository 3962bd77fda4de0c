//! A dependency and each of its routes may have a quota. This module reports their demand, and gives
//! them their shares.

use fusebox_shared::{
    Name,
    quota::{QuotaId, QuotaUse},
};

use super::{DependencyState, route::DEFAULT};
use crate::tick::Tick;

impl<W> DependencyState<W> {
    /// Returns the index of each route in the policy that has a quota of its own, with its id.
    fn quotas(&self, dependency: &Name) -> Vec<(usize, QuotaId)> {
        let mut quotas = Vec::new();
        for &index in [DEFAULT].iter().chain(&self.declared_routes) {
            let route = &self.routes[index];
            let limit = route.settings.rate_limit.as_ref();
            if route.assignment.rate_limit() == index && limit.is_some_and(|limit| limit.is_quota())
            {
                let name = route.full_name.as_ref().unwrap_or(dependency);
                quotas.push((index, QuotaId::of_dependency(name)));
            }
        }
        quotas
    }

    pub(crate) fn quota_uses(&mut self, dependency: &Name, now: Tick) -> Vec<QuotaUse> {
        let quotas = self.quotas(dependency).into_iter();
        quotas
            .filter_map(|(index, id)| self.routes[index].rate_limit.as_mut()?.report(|| id, now))
            .collect()
    }

    /// A quota for which `share_of` returns `None` keeps its share.
    pub fn set_quota_shares(
        &mut self,
        dependency: &Name,
        share_of: impl Fn(&QuotaId) -> Option<f64>,
        instances: u32,
        now: Tick,
    ) {
        for (index, id) in self.quotas(dependency) {
            let route = &mut self.routes[index];
            if let (Some(limiter), Some(limit), Some(share)) = (
                &mut route.rate_limit,
                &route.settings.rate_limit,
                share_of(&id),
            ) {
                limiter.set_share(limit, share, Some(instances), now);
            }
        }
    }
}
