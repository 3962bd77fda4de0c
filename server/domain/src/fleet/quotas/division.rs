//! Divides one quota among the agents that want it, in proportion to their demand.
//!
//! A share that is too small to hold a whole token is of no use, so each share is at least one
//! *unit*. If more agents have demand than there are units, they take turns.

use fusebox_shared::{Time, policy::RateLimit};

const MIN_TURN_MS: f64 = 10_000.0;
/// A turn is long enough to earn this many tokens.
const TOKENS_PER_TURN: f64 = 4.0;

/// Returns the share for each of the `demands`. The shares add up to at most 1.
pub fn divide(limit: &RateLimit, demands: &[f64], now: Time) -> Vec<f64> {
    let rate = limit.rate.per_second();
    let units = limit.max_holders() as usize;
    let unit = 1.0 / units as f64;
    let mut shares = vec![0.0; demands.len()];
    let (mut holders, idle): (Vec<usize>, Vec<usize>) =
        (0..demands.len()).partition(|index| demands[*index] > 0.0);

    if holders.len() >= units {
        let turn_ms = MIN_TURN_MS.max(1000.0 * TOKENS_PER_TURN / (rate * unit));
        let turn = (now.0 as f64 / turn_ms) as usize % holders.len();
        for index in holders
            .iter()
            .cycle()
            .skip(turn * units % holders.len())
            .take(units)
        {
            shares[*index] = unit;
        }
        return shares;
    }

    // Half of what nobody wants is handed out as room for bursts. The other half is held back,
    // so that a new agent need not wait for others to give some up.
    let all_demand: f64 = demands.iter().sum();
    let spare = (1.0 - all_demand / rate).max(0.0) / 2.0;
    let idle_holders = ((spare / unit).ceil() as usize).min(units - holders.len());
    holders.extend(idle.into_iter().take(idle_holders));
    let count = holders.len() as f64;
    let total = (1.0 - spare).max(count * unit);

    // A busy agent has larger bursts, and a quiet one has larger bursts for its size.
    let room =
        |index: usize| (demands[index] / all_demand.max(f64::MIN_POSITIVE)).midpoint(1.0 / count);
    let wanted = |index: usize| demands[index] / rate + spare * room(index);
    let all_wanted: f64 = holders.iter().map(|index| wanted(*index)).sum();
    let beyond_unit = |index: usize| (total * wanted(index) / all_wanted - unit).max(0.0);
    let all_beyond: f64 = holders.iter().map(|index| beyond_unit(*index)).sum();
    for &index in &holders {
        shares[index] = unit;
        if all_beyond > 0.0 {
            shares[index] += (total - count * unit) * beyond_unit(index) / all_beyond;
        }
    }
    shares
}
