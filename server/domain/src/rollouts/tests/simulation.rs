//! Measures how often the gates are wrong, at the default settings. `docs/rollouts.md` gives the
//! method and the figures.

use fastrand::Rng;
use fusebox_api::RolloutState;
use fusebox_telemetry::traffic_totals::TrafficTotals;

use super::world::{TICK_MS, World, traffic};

const RATES: [u64; 4] = [1, 5, 50, 500];
const FLEETS: [u32; 3] = [1, 2, 10];
const FAILING: f64 = 0.01;
const SLOW: f64 = 0.05;

/// Draws from a binomial distribution. It draws the gaps between hits, so its cost grows with the
/// hits and not with the trials.
pub fn binomial(random: &mut Rng, trials: u64, chance: f64) -> u64 {
    let (mut at, mut hits) = (0.0, 0);
    loop {
        at += ((1.0 - random.f64()).ln() / (1.0 - chance).ln()).floor() + 1.0;
        if at > trials as f64 {
            return hits;
        }
        hits += 1;
    }
}

/// Runs one rollout, and returns how it ended and how many stages it had passed. The candidate
/// fails `factor` times as often as the stable version.
fn rollout(random: &mut Rng, rate: u64, instances: u32, factor: f64) -> (RolloutState, usize) {
    let quirks: Vec<_> = (0..instances).map(|_| 0.9 + 0.2 * random.f64()).collect();
    let mut report = |calls, quirk: f64, factor: f64| {
        traffic(
            calls,
            binomial(random, calls, FAILING * quirk * factor),
            binomial(random, calls, SLOW * quirk),
        )
    };
    let mut before = TrafficTotals::default();
    for quirk in &quirks {
        before.merge(&report(600 * rate, *quirk, 1.0));
    }
    let mut world = World::new(instances, &before);
    let calls = rate * TICK_MS / 1000;
    let passed = world.run(|number, is_canary| {
        report(calls, quirks[number], if is_canary { factor } else { 1.0 })
    });
    (world.state(), passed)
}

/// `FUSEBOX_TEST_ROLLOUTS` sets the number of each kind in each cell.
#[test]
fn harmless_rollouts_go_through_and_harmful_ones_are_caught_in_the_first_stage() {
    let runs: u32 =
        std::env::var("FUSEBOX_TEST_ROLLOUTS").map_or(100, |runs| runs.parse().unwrap());
    println!("calls/s  instances  harmless rolled back  harmless paused  harmful caught");
    for (rate, instances) in RATES
        .into_iter()
        .flat_map(|rate| FLEETS.map(|instances| (rate, instances)))
    {
        let random = &mut Rng::with_seed(1000 * rate + u64::from(instances));
        let [harmless, harmful] = [1.0, 10.0].map(|factor| {
            Vec::from_iter((0..runs).map(|_| rollout(random, rate, instances, factor)))
        });
        let percent = |hits: usize| 100.0 * hits as f64 / f64::from(runs);
        let [rolled_back, paused] = [RolloutState::RolledBack, RolloutState::Paused]
            .map(|state| percent(harmless.iter().filter(|(ended, _)| *ended == state).count()));
        let caught = percent(
            harmful
                .iter()
                .filter(|ending| **ending == (RolloutState::RolledBack, 0))
                .count(),
        );
        println!("{rate:7}  {instances:9}  {rolled_back:19.2}%  {paused:14.2}%  {caught:13.2}%");
        assert!(
            rolled_back + paused < 2.0 && caught > 95.0,
            "at {rate} calls a second on {instances} instances"
        );
    }
}
