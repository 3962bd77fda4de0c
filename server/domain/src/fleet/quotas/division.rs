//! Divides one quota among the agents that want it, in proportion to their demand.
//!
//! Each agent that has a share can save up a whole token, so a small quota has room for only so many
//! *holders*. If more agents than that have demand, they take turns.

use fusebox_shared::Time;

const MIN_TURN_MS: f64 = 10_000.0;
/// A turn is long enough to earn this many tokens.
const TOKENS_PER_TURN: f64 = 4.0;

#[derive(Debug)]
pub struct Claim {
    pub demand: f64,
    /// The share that the agent has now.
    pub held: f64,
}

/// Returns the share for each of the `claims`. The shares add up to at most 1.
pub fn divide(rate: f64, max_holders: usize, claims: &[Claim], now: Time) -> Vec<f64> {
    let mut shares = vec![0.0; claims.len()];
    let (mut holders, mut idle): (Vec<usize>, Vec<usize>) =
        (0..claims.len()).partition(|index| claims[*index].demand > 0.0);

    if holders.len() > max_holders {
        let share = 1.0 / max_holders as f64;
        let turn_ms = MIN_TURN_MS.max(1000.0 * TOKENS_PER_TURN / (rate * share));
        let turn = (now.0 as f64 / turn_ms) as usize % holders.len();
        let first = turn * max_holders % holders.len();
        for index in holders.iter().cycle().skip(first).take(max_holders) {
            shares[*index] = share;
        }
        return shares;
    }

    // Half of what nobody wants is handed out as room for bursts. The other half is held back, so
    // that a new agent need not wait for others to give some up.
    let all_demand: f64 = claims.iter().map(|claim| claim.demand).sum();
    let spare = (1.0 - all_demand / rate).max(0.0) / 2.0;
    if spare > 0.0 {
        // An agent that loses its share loses the token that it has saved, so those that have one keep it.
        idle.sort_by(|a, b| claims[*b].held.total_cmp(&claims[*a].held));
        holders.extend(idle.into_iter().take(max_holders - holders.len()));
    }

    // A busy agent has larger bursts, and a quiet one has larger bursts for its size.
    let even = 1.0 / holders.len() as f64;
    for index in holders {
        let of_demand = if all_demand > 0.0 {
            claims[index].demand / all_demand
        } else {
            even
        };
        shares[index] = (1.0 - 2.0 * spare) * of_demand + spare * of_demand.midpoint(even);
    }
    shares
}
