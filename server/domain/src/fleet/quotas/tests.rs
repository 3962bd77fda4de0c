//! Runs real agents' engines against the division of a quota, with simulated time.

use std::ops::Range;

use fastrand::Rng;
use fusebox_engine::{AdmissionRequest, AgentState, Identity, Positions, Tick};
use fusebox_shared::{Name, counters::Served, policy::Policy, priority::Priority};
use serde_json::{Value, from_value, json};

use super::*;

const STEP_MS: u64 = 20;
const STEPS_PER_SECOND: usize = 50;

struct Agent {
    id: AgentId,
    state: AgentState,
    /// The step of each second in which it asks for its share.
    asks_at: usize,
}

struct World {
    document: Value,
    limit: RateLimit,
    /// The fleet's demand, as a multiple of the quota.
    load: f64,
    key: Option<u64>,
    agents: Vec<Agent>,
    started: u32,
    /// The instances whose policy has no quota.
    bystanders: u32,
    /// Each agent asks one of these replicas. With none, the server is down.
    replicas: Vec<Quotas>,
    /// The grants that are on their way to the other replicas, with the step that made them.
    gossip: Vec<(usize, AgentId, Grant)>,
    rng: Rng,
    start: Instant,
    /// The requests that were allowed in each step so far.
    allowed: Vec<u32>,
    refused: u32,
}

impl World {
    fn new(limit: Value, load: f64, seed: u64) -> Self {
        let document = json!({ "service": "shop", "inbound": { "rate_limit": limit } });
        let (policy, _) = Policy::from_document(&document).unwrap();
        let mut world = Self {
            document,
            limit: policy.inbound.rate_limit.unwrap(),
            load,
            key: Some(7),
            agents: Vec::new(),
            started: 0,
            bystanders: 0,
            replicas: vec![Quotas::default(), Quotas::default()],
            gossip: Vec::new(),
            rng: Rng::with_seed(seed),
            start: Instant::now(),
            allowed: Vec::new(),
            refused: 0,
        };
        world.join(50);
        world
    }

    fn elapsed(step: usize) -> Duration {
        Duration::from_millis(step as u64 * STEP_MS)
    }

    fn join(&mut self, count: u32) {
        for _ in 0..count {
            self.started += 1;
            let name: Name = format!("i{}", self.started).parse().unwrap();
            let identity = Identity {
                environment: Name::production(),
                service: Name::literal("shop"),
                boot: name.clone(),
            };
            let state = AgentState::new(identity, Positions::new());
            let snapshot = json!({
                "format": 1, "environment": "production", "service": "shop", "issued_at": Time(0),
                "revision": { "number": 1, "id": "r" }, "overrides": [],
                "policy": { "version": 1, "document": self.document },
            });
            state.apply(
                &from_value(snapshot).unwrap(),
                false,
                Tick::START + Self::elapsed(self.allowed.len()),
            );
            let id = AgentId {
                boot: name.clone(),
                name,
            };
            self.agents.push(Agent {
                id,
                state,
                asks_at: self.rng.usize(..STEPS_PER_SECOND),
            });
        }
    }

    /// The busiest agent has 22% of the demand, and every 20 s it is another one.
    fn send_requests(&mut self, step: usize) -> u32 {
        let now = Tick::START + Self::elapsed(step);
        let count = self.agents.len();
        let all_weights: f64 = (1..=count).map(|rank| 1.0 / rank as f64).sum();
        let per_step = self.load * self.limit.rate.per_second() / STEPS_PER_SECOND as f64;
        let mut allowed = 0;
        for (index, agent) in self.agents.iter().enumerate() {
            let rank = 1 + (index + step / (20 * STEPS_PER_SECOND) * 7) % count;
            let mut admission = agent.state.admission.lock();
            for _ in 0..(per_step / rank as f64 / all_weights + self.rng.f64()) as u32 {
                let request = AdmissionRequest {
                    priority: Priority::P0,
                    cost: 1,
                    key: self.key,
                    allowed: None,
                };
                if let Ok(permit) = admission.admit(request, now) {
                    admission.finish(permit, Served::Full, now);
                    allowed += 1;
                } else {
                    self.refused += 1;
                }
            }
        }
        allowed
    }

    /// One answer in twenty is lost, and replicas hear of each other's grants after 200 ms.
    fn ask_for_shares(&mut self, step: usize) {
        let now = Tick::START + Self::elapsed(step);
        let occasion = Occasion {
            now: Time((step as u64 * STEP_MS).cast_signed()),
            instant: self.start + Self::elapsed(step),
            instances: self.agents.len() as u32 + self.bystanders,
            known_instances: 0,
        };
        for (made_in, agent, grant) in self
            .gossip
            .extract_if(.., |(made_in, ..)| *made_in + 10 <= step)
        {
            for replica in &mut self.replicas {
                replica.record(&agent, grant.clone(), self.start + Self::elapsed(made_in));
            }
        }
        for agent in &self.agents {
            if agent.asks_at != step % STEPS_PER_SECOND || self.replicas.is_empty() {
                continue;
            }
            let report = agent.state.quota_report(now).unwrap();
            validate(&report.quotas).unwrap();
            let index = agent.asks_at % self.replicas.len();
            let (shares, grants) = self.replicas[index].grant(
                &agent.id,
                report.quotas,
                |_| Some(&self.limit),
                occasion,
            );
            self.gossip.extend(
                grants
                    .into_iter()
                    .map(|grant| (step, agent.id.clone(), grant)),
            );
            if self.rng.u8(..20) != 0 {
                agent.state.set_quota_shares(&shares, now);
            }
        }
    }

    /// Returns the steps that were run.
    fn run(&mut self, seconds: usize) -> Range<usize> {
        let steps = self.allowed.len()..self.allowed.len() + seconds * STEPS_PER_SECOND;
        for step in steps.clone() {
            self.ask_for_shares(step);
            let allowed = self.send_requests(step);
            self.allowed.push(allowed);
        }
        steps
    }

    fn share_used(&self, counts: &[u32]) -> f64 {
        let seconds = counts.len() as f64 / STEPS_PER_SECOND as f64;
        f64::from(counts.iter().sum::<u32>()) / seconds / self.limit.rate.per_second()
    }

    /// Runs for a while, and returns the share of the quota that was used meanwhile.
    fn use_over(&mut self, seconds: usize) -> f64 {
        let steps = self.run(seconds);
        self.share_used(&self.allowed[steps])
    }

    fn most_in_any_10_s(&self) -> f64 {
        let windows = self.allowed.windows(10 * STEPS_PER_SECOND);
        windows
            .map(|counts| self.share_used(counts))
            .fold(0.0, f64::max)
    }
}

fn thousand() -> Value {
    json!({ "rate": "1000/s", "scope": "fleet" })
}

#[test]
fn under_skewed_and_moving_demand_a_quota_holds_and_is_used() {
    for seed in 0..2 {
        let mut world = World::new(thousand(), 2.0, seed);
        world.run(10);
        let used = world.use_over(80);
        assert!(used >= 0.9, "{used}");
        assert!(
            world.most_in_any_10_s() <= 1.05,
            "{}",
            world.most_in_any_10_s()
        );
    }
}

#[test]
fn a_quota_holds_while_agents_join_and_die_and_servers_come_and_go() {
    let mut world = World::new(thousand(), 2.0, 0);
    world.run(15);
    world.join(10);
    world.run(5);
    world.agents.drain(..10);
    world.run(40);
    assert!(
        world.use_over(20) >= 0.85,
        "the shares of the dead were not reclaimed"
    );

    world.replicas.pop();
    world.run(10);
    world.replicas.clear();
    assert!(
        world.use_over(10) >= 0.9,
        "agents did not keep their shares"
    );
    world.run(25);
    world.replicas.push(Quotas::default());
    world.run(5);
    assert!(world.use_over(20) >= 0.85);
    assert!(
        world.most_in_any_10_s() <= 1.05,
        "{}",
        world.most_in_any_10_s()
    );
}

#[test]
fn well_under_its_quota_a_fleet_is_hardly_limited() {
    let mut world = World::new(thousand(), 0.2, 0);
    world.run(5);
    world.refused = 0;
    world.run(15);
    assert!(world.refused <= 15, "{} of about 3,000", world.refused);
}

#[test]
fn a_quota_that_is_too_small_to_divide_still_holds_in_total() {
    // The loads are such that whichever agent has its turn can use it.
    for (rate, load, most_in_10_s) in [("5/s", 200.0, 50.0 + 2.0), ("30/m", 1000.0, 5.0 + 1.0)] {
        let mut world = World::new(json!({ "rate": rate, "scope": "fleet" }), load, 0);
        let used = world.use_over(60);
        assert!((0.5..=1.0).contains(&used), "{rate}: {used}");
        let most = world.most_in_any_10_s() * world.limit.rate.per_second() * 10.0;
        assert!(most.round() <= most_in_10_s, "{rate}: {most}");
    }
}

#[test]
fn a_busy_key_is_divided_by_demand_too() {
    let mut world = World::new(
        json!({ "rate": "1000/s", "scope": "fleet", "per_key": true }),
        1.2,
        0,
    );
    world.run(8);
    // With equal shares, its busiest agents would hold it to about 60%.
    let used = world.use_over(12);
    assert!((0.9..=1.05).contains(&used), "{used}");
}

#[test]
fn a_small_quota_for_each_key_does_not_refuse_a_key_that_is_well_under_it() {
    let mut world = World::new(
        json!({ "rate": "10/s", "scope": "fleet", "per_key": true }),
        0.3,
        0,
    );
    world.agents.truncate(10);
    world.run(60);
    let allowed: u32 = world.allowed.iter().sum();
    assert!(
        world.refused < allowed / 2,
        "{} refused, {allowed} allowed",
        world.refused
    );
}

#[test]
fn canaries_get_only_their_part_of_a_new_quota() {
    let mut world = World::new(thousand(), 2.0, 0);
    world.agents.truncate(5);
    world.bystanders = 15;
    world.run(10);
    let used = world.use_over(10);
    assert!((0.24..0.26).contains(&used), "{used}");
}

#[test]
fn after_an_outage_the_first_agent_to_ask_is_not_taken_for_the_whole_fleet() {
    let world = World::new(thousand(), 2.0, 0);
    let agent = &world.agents[0];
    let report = agent.state.quota_report(Tick::START).unwrap();
    let occasion = Occasion {
        now: Time(0),
        instant: world.start,
        instances: 1,
        known_instances: 50,
    };

    let (answer, _) =
        Quotas::default().grant(&agent.id, report.quotas, |_| Some(&world.limit), occasion);

    assert!(
        answer.instances == 50 && answer.shares[0].share <= 0.02,
        "{answer:?}"
    );
}

fn claims(demands_and_shares: &[(f64, f64)]) -> Vec<Claim> {
    demands_and_shares
        .iter()
        .map(|&(demand, held)| Claim { demand, held })
        .collect()
}

#[test]
fn many_quiet_agents_do_not_starve_a_busy_one() {
    let mut wanted = vec![(0.5, 0.0); 50];
    wanted[0].0 = 140.0;
    let shares = division::divide(200.0, 80, &claims(&wanted), Time(0));
    assert!(
        200.0 * shares[0] > 140.0 && 200.0 * shares[1] > 0.5,
        "{shares:?}"
    );
}

#[test]
fn between_its_rare_calls_an_agent_keeps_the_only_share() {
    let shares = division::divide(0.03, 1, &claims(&[(0.0, 0.0), (0.0, 1.0)]), Time(0));
    assert_eq!(shares, [0.0, 0.5]);
}

#[test]
fn shares_never_add_up_to_more_than_the_quota_or_go_to_too_many() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let (rate, max_holders) = (0.01 + 1000.0 * rng.f64().powi(4), rng.usize(1..60));
        let wanted: Vec<_> = (0..rng.usize(1..40))
            .map(|_| (f64::from(rng.u32(..1000) >> rng.u8(..16)), rng.f64()))
            .collect();

        let shares = division::divide(
            rate,
            max_holders,
            &claims(&wanted),
            Time(rng.i64(0..2_000_000_000_000)),
        );

        let total: f64 = shares.iter().sum();
        assert!(
            (0.49..1.000_001).contains(&total),
            "{rate} {wanted:?} {shares:?}"
        );
        assert!(shares.iter().all(|share| *share >= 0.0));
        assert!(shares.iter().filter(|share| **share > 0.0).count() <= max_holders);
    }
}
