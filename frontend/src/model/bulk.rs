//! This module works out which services and brownouts a bulk change covers.

use std::collections::BTreeSet;

use fusebox_api::{Brownout, links};
use fusebox_shared::{
    Name,
    labels::Labels,
    text::{Reason, count},
};
use serde_json::json;

use super::{
    audience::limited,
    plan::{OverrideTerms, WriteRequest},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub environment: Name,
    pub tier: u32,
    /// Each service that has a brownout up to the tier, with those brownouts.
    pub offered: Vec<(Name, Vec<Brownout>)>,
}

/// The services that are ticked. After "Tick all", so is any service that a higher tier adds.
#[derive(Default)]
pub struct Ticks {
    is_all: bool,
    exceptions: BTreeSet<Name>,
}

impl Ticks {
    pub fn all() -> Self {
        Self {
            is_all: true,
            ..Self::default()
        }
    }

    pub fn contains(&self, service: &Name) -> bool {
        self.is_all != self.exceptions.contains(service)
    }

    pub fn toggle(&mut self, service: Name) {
        if !self.exceptions.remove(&service) {
            self.exceptions.insert(service);
        }
    }
}

impl Selection {
    /// `all` must be sorted by service.
    pub fn new(environment: Name, all: &[Brownout], tier: u32) -> Self {
        let within = Vec::from_iter(all.iter().filter(|brownout| brownout.tier <= tier).cloned());
        let offered = within
            .chunk_by(|a, b| a.service == b.service)
            .map(|group| (group[0].service.clone(), group.to_vec()));
        Self {
            environment,
            tier,
            offered: offered.collect(),
        }
    }

    /// Keeps the services that are ticked. One that was ticked and is no longer offered is left
    /// out.
    pub fn only(&self, ticked: &Ticks) -> Self {
        Self {
            offered: self
                .offered
                .iter()
                .filter(|(name, _)| ticked.contains(name))
                .cloned()
                .collect(),
            ..self.clone()
        }
    }

    /// Describes the selection, such as "3 brownouts in 2 services".
    pub fn reach(&self) -> String {
        let brownouts: usize = self.offered.iter().map(|(_, all)| all.len()).sum();
        format!(
            "{} in {}",
            count(brownouts as u64, "brownout"),
            count(self.offered.len() as u64, "service")
        )
    }

    pub fn write(&self, terms: OverrideTerms, selector: Labels, reason: &Reason) -> WriteRequest {
        let services = Vec::from_iter(self.offered.iter().map(|(name, _)| name));
        let body = json!({ "services": services, "tier": self.tier, "percent": terms.percent, "for": terms.lasts, "reason": reason });
        WriteRequest::new(
            "POST",
            format!("{}/bulk", links::environment(&self.environment)),
            limited(body, &selector.into()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_both_ticked_and_within_the_tier_is_chosen() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let all = [("a", 1), ("a", 2), ("b", 2), ("c", 1)].map(|(service, tier)| Brownout {
            service: name(service),
            name: name("s"),
            tier,
            users_lose: None,
        });
        let reach_of = |tier, ticks: &Ticks| {
            Selection::new(Name::production(), &all, tier)
                .only(ticks)
                .reach()
        };
        let reach = |tier, ticked: &[&str]| {
            let mut ticks = Ticks::default();
            for service in ticked {
                ticks.toggle(name(service));
            }
            reach_of(tier, &ticks)
        };

        let mut all_but_c = Ticks::all();
        all_but_c.toggle(name("c"));
        assert_eq!(reach_of(2, &all_but_c), "3 brownouts in 2 services");
        assert_eq!(
            [reach(1, &["a", "b"]), reach(2, &["a", "b"]), reach(3, &[])],
            [
                "1 brownout in 1 service",
                "3 brownouts in 2 services",
                "0 brownouts in 0 services"
            ]
        );
    }
}
