//! Sends requests of every priority through admission, to a simulated pool that is small enough for
//! chance bursts to fill its limit.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use fusebox_shared::{counters::Served, policy::Inbound, priority::Priority};

use super::SEEDS;
use crate::{AdmissionController, AdmissionPermit, Tick, tests::request};

const WORKERS: usize = 8;
const MEAN_WORK: f64 = 0.04;
const CAPACITY: f64 = WORKERS as f64 / MEAN_WORK;
const OVERLOAD_FROM: f64 = 10.0;
const MEASURED_FROM: f64 = 15.0;
const END: f64 = 75.0;

#[derive(Debug)]
struct Figures {
    p0_served: f64,
    goodput: f64,
    /// The p99 of the latencies, as a multiple of the mean work.
    p99: f64,
}

/// Offers the pool six times its capacity, of which `p0_share` has the priority `p0`.
fn overload(seed: u64, p0_share: f64) -> Figures {
    let tick = |seconds| Tick::START + Duration::from_secs_f64(seconds);
    let mut rng = Rng::with_seed(seed);
    let mut admission = AdmissionController::default();
    let settings = Inbound {
        adaptive: true,
        ..Inbound::default()
    };
    admission.reconfigure(settings, &[].into(), None, Tick::START);
    let mut free_at = [0.0_f64; WORKERS];
    let mut in_progress = BTreeMap::<(Tick, u32), AdmissionPermit>::new();
    let (mut p0_sent, mut p0_served, mut latencies) = (0.0, 0.0, Vec::new());
    let (mut now, mut number) = (0.0, 0);

    while now < END {
        let load = if now < OVERLOAD_FROM { 0.5 } else { 6.0 };
        now -= (1.0 - rng.f64()).ln() / (load * CAPACITY);
        number += 1;
        while let Some(first) = in_progress.first_entry()
            && first.key().0 <= tick(now)
        {
            let ((ended_at, _), permit) = first.remove_entry();
            admission.finish(permit, Served::Full, ended_at);
        }
        let is_p0 = rng.f64() < p0_share;
        let priority = Priority::ALL[if is_p0 { 0 } else { rng.usize(1..=3) }];
        let is_measured = now >= MEASURED_FROM;
        p0_sent += f64::from(is_p0 && is_measured);
        let Ok(permit) = admission.admit(request(priority), tick(now)) else {
            continue;
        };
        free_at.sort_by(f64::total_cmp);
        free_at[0] = free_at[0].max(now) + MEAN_WORK * (0.5 + rng.f64());
        in_progress.insert((tick(free_at[0]), number), permit);
        if is_measured {
            p0_served += f64::from(is_p0);
            latencies.push(free_at[0] - now);
        }
    }
    latencies.sort_by(f64::total_cmp);
    Figures {
        p0_served: p0_served / p0_sent,
        goodput: latencies.len() as f64 / (CAPACITY * (END - MEASURED_FROM)),
        p99: latencies[latencies.len() * 99 / 100] / MEAN_WORK,
    }
}

#[test]
fn p0_is_served_while_it_needs_three_fifths_of_the_capacity() {
    for seed in SEEDS {
        let figures = overload(seed, 0.1);
        assert!(figures.p0_served > 0.99, "{figures:?}");
    }
}

#[test]
fn latency_stays_low_whatever_share_of_the_load_is_p0() {
    for p0_share in [0.0, 0.1, 0.15, 0.2, 0.5, 0.9, 1.0] {
        for seed in SEEDS {
            let figures = overload(seed, p0_share);
            // With no queue, the p99 is 1.5 times the mean work.
            assert!(
                figures.goodput > 0.9 && figures.p99 < 3.0 * 1.5,
                "{p0_share} {figures:?}"
            );
        }
    }
}
