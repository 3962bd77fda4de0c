//! Clients that all retry at once keep a struggling server down. Backoff makes each wait longer
//! than the last, and jitter spreads the clients apart. Retries and reconnections both use this.

use std::time::Duration;

use fusebox_shared::policy::{Backoff, Jitter};

/// Returns the wait before a retry. `retry` counts from 1, `last` is the wait before the previous
/// retry, and `random` is a number from 0 to 1.
pub fn wait(backoff: &Backoff, retry: u32, last: Duration, random: f64) -> Duration {
    let Backoff {
        base,
        max,
        multiplier,
        jitter,
    } = *backoff;
    // Multiplying step by step, unlike `powi`, gives the same result on every platform.
    let mut ceiling = base;
    for _ in 1..retry {
        let next = max.min(ceiling.mul_f64(multiplier));
        if next == ceiling {
            break;
        }
        ceiling = next;
    }
    match jitter {
        Jitter::None => ceiling,
        Jitter::Full => ceiling.mul_f64(random),
        Jitter::Equal => ceiling.mul_f64(0.5 + random / 2.0),
        Jitter::Decorrelated => max.min(base + (last.max(base) * 3 - base).mul_f64(random)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(jitter: Jitter, random: f64) -> Vec<u128> {
        let backoff = Backoff {
            jitter,
            ..Backoff::default()
        };
        let mut last = Duration::ZERO;
        let next = |retry| {
            last = wait(&backoff, retry, last, random);
            last.as_millis()
        };
        (1..=6).map(next).collect()
    }

    #[test]
    fn each_jitter_spans_its_range_up_to_the_maximum() {
        let doubling = [50, 100, 200, 400, 800, 1000];
        assert_eq!(waits(Jitter::None, 0.3), doubling);
        assert_eq!(
            (waits(Jitter::Full, 0.0), waits(Jitter::Full, 1.0)),
            (vec![0; 6], doubling.to_vec())
        );
        assert_eq!(waits(Jitter::Equal, 0.0), doubling.map(|wait| wait / 2));
        assert_eq!(waits(Jitter::Equal, 1.0), doubling);
        assert_eq!(waits(Jitter::Decorrelated, 0.0), [50; 6]);
        assert_eq!(
            waits(Jitter::Decorrelated, 1.0),
            [150, 450, 1000, 1000, 1000, 1000]
        );
    }
}
