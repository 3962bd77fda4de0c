//! A quota is one rate for a whole fleet, and no call may wait for the network to ask about it. So
//! each agent enforces a share, and this module decides those shares.
//!
//! A share falls at once. It rises only into what other agents have confirmed that they no longer
//! hold, so the shares in force never add up to more than the quota. Nothing here is stored. A
//! server that has just started learns the shares from the agents before it hands out more.

mod division;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fusebox_shared::{
    Time,
    limits::REPORTED_QUOTAS,
    policy::RateLimit,
    protocol::HEARTBEAT_INTERVAL,
    quota::{QUOTA_INTERVAL, QuotaId, QuotaShare, QuotaShares, QuotaUse},
};
use serde::{Deserialize, Serialize};

use self::division::Claim;
use crate::{Error, Result, ids::AgentId};

/// The share of an agent that has been silent for this long goes to the others.
const RECLAIM_AFTER: Duration = Duration::from_secs(30);
/// A large fleet asks less often, so that a server gets about this many requests each second.
const REQUESTS_PER_SECOND: u32 = 1000;
const MAX_INTERVAL: Duration = Duration::from_secs(10);
/// A quota with up to this many agents is divided again for each request.
const SMALL_FLEET: usize = 100;
/// The division of a larger one stands for this long.
const DIVISION_LIFE: Duration = Duration::from_millis(100);
/// The most keys that are divided for one service. Each agent takes an equal share of any others.
const MAX_KEYS: usize = 1000;

/// What an agent reported of a quota, and the share that it was then given. The field names are
/// part of the format that replicas exchange.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub reported: QuotaUse,
    pub share: f64,
}

struct Holding {
    grant: Grant,
    seen_at: Instant,
    /// The share that the last division allows it.
    offer: Option<f64>,
}

impl Holding {
    /// An answer can be lost, so the agent may be enforcing either share.
    fn at_most(&self) -> f64 {
        self.grant.reported.share.max(self.grant.share)
    }
}

struct Ledger {
    holdings: BTreeMap<AgentId, Holding>,
    opened_at: Instant,
    divided_at: Instant,
}

/// The moment of a request, and the number of agents that the service has then.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub now: Time,
    pub instant: Instant,
    /// The agents that have been heard from lately.
    pub instances: u32,
    /// All the agents that are known, which includes those that have lately died.
    pub known_instances: u32,
}

pub fn interval_for(instances: u32) -> Duration {
    (QUOTA_INTERVAL * instances / REQUESTS_PER_SECOND).clamp(QUOTA_INTERVAL, MAX_INTERVAL)
}

impl Ledger {
    fn divide(&mut self, limit: &RateLimit, is_of_key: bool, occasion: Occasion) {
        self.divided_at = occasion.instant;
        let claim = |holding: &Holding| Claim {
            demand: holding.grant.reported.demand,
            held: holding.grant.share,
        };
        let claims: Vec<Claim> = self.holdings.values().map(claim).collect();
        // Turns would refuse a key on some instances while it is well under its rate.
        let max_holders = if is_of_key {
            usize::MAX
        } else {
            limit.max_holders() as usize
        };
        let mut targets =
            division::divide(limit.rate.per_second(), max_holders, &claims, occasion.now);
        if !is_of_key {
            // In a rollout, only the canaries may have the quota. They get their part of it, as they will later.
            let taking_part = (claims.len() as f64 / f64::from(occasion.instances)).min(1.0);
            for target in &mut targets {
                *target *= taking_part;
            }
        }
        // Agents that have not been heard from yet may hold nearly all of the quota.
        if occasion.instant < self.opened_at + 3 * interval_for(occasion.instances) {
            for (target, holding) in targets.iter_mut().zip(self.holdings.values()) {
                *target = target.min(holding.at_most().max(1.0 / f64::from(occasion.instances)));
            }
        }
        let mut free = 1.0;
        let mut lacking = 0.0;
        for (target, holding) in targets.iter().zip(self.holdings.values()) {
            free -= holding.at_most();
            lacking += (target - holding.at_most()).max(0.0);
        }
        // Each gets only its own part of what is free, so two replicas do not both give it all away.
        let affordable = if lacking > 0.0 {
            (free / lacking).clamp(0.0, 1.0)
        } else {
            0.0
        };
        for (target, holding) in targets.into_iter().zip(self.holdings.values_mut()) {
            let held = holding.at_most();
            holding.offer = Some(
                target
                    .min(held + affordable * (target - held).max(0.0))
                    .min(1.0),
            );
        }
    }

    fn expire(&mut self, now: Instant) {
        self.holdings
            .retain(|_, holding| now.duration_since(holding.seen_at) < RECLAIM_AFTER);
    }
}

/// The shares of one service's quotas.
#[derive(Default)]
pub struct Quotas {
    ledgers: BTreeMap<QuotaId, Ledger>,
    expired_at: Option<Instant>,
    /// When an agent last asked while no other was known to hold anything.
    resumed_at: Option<Instant>,
}

impl Quotas {
    /// Answers an agent's report. `limit_of` looks a quota up in the policy. The grants are for the
    /// other replicas to [record](Self::record).
    pub fn grant<'a>(
        &mut self,
        agent: &AgentId,
        reported: Vec<QuotaUse>,
        limit_of: impl Fn(&QuotaId) -> Option<&'a RateLimit>,
        mut occasion: Occasion,
    ) -> (QuotaShares, Vec<Grant>) {
        self.expire(occasion.instant);
        if self.ledgers.is_empty() {
            self.resumed_at = Some(occasion.instant);
        }
        // After an outage, the agents that have not reported again are probably still running.
        if self
            .resumed_at
            .is_some_and(|at| occasion.instant < at + 2 * HEARTBEAT_INTERVAL)
        {
            occasion.instances = occasion.instances.max(occasion.known_instances);
        }
        let mut grants = Vec::new();
        for reported in reported {
            let Some(limit) = limit_of(&reported.quota) else {
                continue;
            };
            let mut grant = Grant {
                share: reported.share,
                reported,
            };
            self.record(agent, grant.clone(), occasion.instant);
            let Some(ledger) = self.ledgers.get_mut(&grant.reported.quota) else {
                continue;
            };
            if ledger.holdings.len() <= SMALL_FLEET
                || occasion.instant >= ledger.divided_at + DIVISION_LIFE
            {
                ledger.divide(limit, grant.reported.quota.key.is_some(), occasion);
            }
            if let Some(holding) = ledger.holdings.get_mut(agent) {
                grant.share = holding.offer.take().unwrap_or(grant.share);
                holding.grant.share = grant.share;
            }
            grants.push(grant);
        }
        let shares = grants.iter().map(|grant| QuotaShare {
            quota: grant.reported.quota.clone(),
            share: grant.share,
        });
        let answer = QuotaShares {
            shares: shares.collect(),
            instances: occasion.instances,
            next_ms: interval_for(occasion.instances).as_millis() as u64,
        };
        (answer, grants)
    }

    /// Records what an agent holds, unless it is of a new key and there is no room for another.
    pub fn record(&mut self, agent: &AgentId, grant: Grant, at: Instant) {
        self.expire(at);
        let quota = &grant.reported.quota;
        if quota.key.is_some()
            && self.ledgers.len() >= MAX_KEYS
            && !self.ledgers.contains_key(quota)
        {
            return;
        }
        let ledger = self.ledgers.entry(quota.clone()).or_insert_with(|| Ledger {
            holdings: BTreeMap::new(),
            opened_at: at,
            divided_at: at,
        });
        match ledger.holdings.get_mut(agent) {
            // A message from another replica can be older than the last one seen here.
            Some(holding) if at < holding.seen_at => {}
            Some(holding) => (holding.grant, holding.seen_at) = (grant, at),
            None => {
                _ = ledger.holdings.insert(
                    agent.clone(),
                    Holding {
                        grant,
                        seen_at: at,
                        offer: None,
                    },
                )
            }
        }
    }

    /// Frees the shares of an agent that has stopped.
    pub fn remove(&mut self, agent: &AgentId) {
        for ledger in self.ledgers.values_mut() {
            ledger.holdings.remove(agent);
        }
    }

    /// Frees the shares of silent agents. It looks at most once a second.
    pub fn expire(&mut self, now: Instant) {
        if self.expired_at.is_some_and(|at| now < at + QUOTA_INTERVAL) {
            return;
        }
        self.expired_at = Some(now);
        self.ledgers.retain(|_, ledger| {
            ledger.expire(now);
            !ledger.holdings.is_empty()
        });
    }

    /// Returns each quota with the agents that have reported on it since `since`.
    pub fn holdings(
        &self,
        since: Instant,
    ) -> impl Iterator<Item = (&QuotaId, Vec<(&AgentId, &Grant)>)> {
        self.ledgers.iter().map(move |(quota, ledger)| {
            let recent = ledger
                .holdings
                .iter()
                .filter(|(_, holding)| holding.seen_at >= since);
            (
                quota,
                recent
                    .map(|(agent, holding)| (agent, &holding.grant))
                    .collect(),
            )
        })
    }
}

/// Refuses a report that is too large or cannot be true.
pub fn validate(reported: &[QuotaUse]) -> Result<()> {
    if reported.len() > REPORTED_QUOTAS {
        return Err(Error::invalid(
            "quotas",
            "an agent reports at most 1,000 quotas and keys",
        ));
    }
    let is_hash =
        |key: &String| key.len() == 16 && key.bytes().all(|byte| byte.is_ascii_hexdigit());
    for (index, own) in reported.iter().enumerate() {
        let why = if !(0.0..=1.0).contains(&own.share) {
            "a share is from 0 to 1"
        } else if !(0.0..=1e15).contains(&own.demand) || !(0.0..=own.demand).contains(&own.used) {
            "demand is a rate, and what was used is a part of it"
        } else if !own.quota.key.as_ref().is_none_or(is_hash) {
            "a key is 16 hexadecimal digits"
        } else {
            continue;
        };
        return Err(Error::invalid(&format!("quotas[{index}]"), why));
    }
    Ok(())
}
