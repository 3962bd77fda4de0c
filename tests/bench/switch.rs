//! A switch check, beside reading the clock.

use std::{hint::black_box, time::Instant};

use crate::stage::{Stage, medians};

const CHECKS: u32 = 1_000_000;

fn each<T>(step: impl Fn(usize) -> T) -> f64 {
    let began = Instant::now();
    (0..CHECKS as usize).for_each(|n| _ = black_box(step(n)));
    began.elapsed().as_secs_f64() * 1e9 / f64::from(CHECKS)
}

pub fn run(Stage { agent, .. }: &Stage) -> anyhow::Result<()> {
    let keys: Vec<_> = (0..4096).map(|n| format!("customer-{n}")).collect();
    let [clock, normal, partial] = medians(
        15,
        [&|| each(|_| Instant::now()), &|| each(|_| agent.switch(black_box("new-orders")).allows()), &|| {
            each(|n| agent.switch(black_box("recommendations")).allows_for(&keys[n % 4096]))
        }],
    );
    println!("\n| A switch check | Fusebox | `Instant::now()` | Ratio |\n|---|--:|--:|--:|");
    for (case, cost) in [("Normal", normal), ("Degraded 25%, with a key", partial)] {
        println!("| {case} | {cost:.0} ns | {clock:.0} ns | {:.2} |", cost / clock);
    }
    Ok(())
}
