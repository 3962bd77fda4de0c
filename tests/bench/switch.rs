//! Measures the cost of a switch check, and compares it with the cost of reading the clock.

use std::{hint::black_box, time::Instant};

use crate::stage::{Stage, medians};

const CHECKS: u32 = 1_000_000;

fn nanos_per_step<T>(step: impl Fn(usize) -> T) -> f64 {
    let began = Instant::now();
    for n in 0..CHECKS as usize {
        black_box(step(n));
    }
    began.elapsed().as_secs_f64() * 1e9 / f64::from(CHECKS)
}

pub fn run(Stage { agent, .. }: &Stage) -> anyhow::Result<()> {
    let keys: Vec<_> = (0..4096).map(|n| format!("customer-{n}")).collect();
    let [clock, normal, partial] = medians(
        15,
        [
            &|| nanos_per_step(|_| Instant::now()),
            &|| nanos_per_step(|_| agent.switch(black_box("new-orders")).allows()),
            &|| {
                nanos_per_step(|n| {
                    agent
                        .switch(black_box("recommendations"))
                        .allows_for(&keys[n % 4096])
                })
            },
        ],
    );
    println!("\n| A switch check | Fusebox | `Instant::now()` | Ratio |\n|---|--:|--:|--:|");
    for (case, cost) in [("Normal", normal), ("Degraded 25%, with a key", partial)] {
        println!(
            "| {case} | {cost:.0} ns | {clock:.0} ns | {:.2} |",
            cost / clock
        );
    }
    Ok(())
}
