//! Burn rates, alerts and budgets. `docs/dashboard.md` is the specification.

use std::time::Duration;

use crate::{
    Name,
    api::{Alert, AlertState, Severity, SloStatus, Window},
    policy::Slo,
};

/// With fewer requests than this, a share of them says little.
pub const ENOUGH: u64 = 20;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Each with its factor, and its long and short windows in seconds. Fastest first.
const PAIRS: [(Severity, f64, u64, u64); 4] = [
    (Severity::Page, 14.4, HOUR, 5 * MINUTE),
    (Severity::Page, 6.0, 6 * HOUR, 30 * MINUTE),
    (Severity::Ticket, 3.0, DAY, 2 * HOUR),
    (Severity::Ticket, 1.0, 3 * DAY, 6 * HOUR),
];

/// The burn rate at which the fastest alert pages.
pub const PAGING: f64 = PAIRS[0].1;

/// What is known of a stretch of time.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub good: u64,
    pub bad: u64,
    /// How much of the stretch the counts are for.
    pub covered: Duration,
}

/// The share of requests that may be bad.
pub fn allowance(slo: &Slo) -> f64 {
    (100.0 - slo.target.percent()) / 100.0
}

/// (bad ÷ total) ÷ (1 − target), to six places so that 2% at 99.9% is 20 and not a hair above.
pub fn burn(slo: &Slo, good: u64, bad: u64) -> Option<f64> {
    let total = good as f64 + bad as f64;
    (total > 0.0).then(|| (bad as f64 / total / allowance(slo) * 1e6).round() / 1e6)
}

/// `last` gives what was seen in the stretch of that length which ends now.
pub fn assess(name: &Name, slo: &Slo, last: impl Fn(Duration) -> Seen) -> SloStatus {
    let window = |seconds| {
        let Seen { good, bad, covered } = last(Duration::from_secs(seconds));
        let covered_seconds = covered.as_secs().min(seconds);
        Window { seconds, covered_seconds, total: good.saturating_add(bad), bad, burn: burn(slo, good, bad) }
    };
    let alerts = PAIRS.map(|(severity, factor, long, short)| {
        let (long, short) = (window(long), window(short));
        let state = match (long.burn, short.burn) {
            _ if short.covered_seconds == 0 => AlertState::NoData,
            _ if long.total < ENOUGH => AlertState::TooFew,
            (Some(long), Some(short)) if long > factor && short > factor => AlertState::Firing,
            _ => AlertState::Quiet,
        };
        Alert { severity, factor, long, short, state }
    });
    let period = window(slo.period.as_secs());
    let budget_left = period.burn.map(|burn| ((1.0 - burn) * 1e6).round() / 1e6);
    // At a burn of 1 or less, the period gives back as much as is spent.
    let pace = alerts[0].long.burn.filter(|burn| *burn > 1.0);
    let lasts = |(left, pace): (f64, f64)| (left * period.seconds as f64 / pace).round() as u64;
    SloStatus {
        name: name.clone(),
        target: slo.target.percent(),
        under_ms: slo.under.map(|under| under.as_secs_f64() * 1000.0),
        last_minute: window(MINUTE),
        exhausted_in_seconds: budget_left.filter(|left| *left > 0.0).zip(pace).map(lasts),
        alerts: alerts.into(),
        period,
        budget_left,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::AlertState::*, policy::Degraded, quantity::Ratio};

    /// At 99.9% over 30 days, on a history of minutes, newest first, each as its good and bad requests.
    fn assessed(minutes: &[(u64, u64)]) -> SloStatus {
        let period = Duration::from_secs(30 * DAY);
        let slo = Slo { target: Ratio(99.9), period, under: None, degraded: Degraded::Good };
        assess(&Name::literal("availability"), &slo, |window| {
            minutes.iter().take((window.as_secs() / MINUTE) as usize).fold(Seen::default(), |sum, it| Seen {
                good: sum.good + it.0,
                bad: sum.bad + it.1,
                covered: sum.covered + Duration::from_secs(MINUTE),
            })
        })
    }

    fn states(status: &SloStatus) -> Vec<AlertState> {
        status.alerts.iter().map(|alert| alert.state).collect()
    }

    #[test]
    fn two_percent_bad_at_three_nines_burns_at_twenty() {
        let status = assessed(&[(980, 20); 10]);
        assert_eq!((status.last_minute.burn, status.budget_left), (Some(20.0), Some(-19.0)));
        assert_eq!((status.alerts[0].long.covered_seconds, status.exhausted_in_seconds), (600, None));
    }

    #[test]
    fn a_burn_equal_to_the_factor_is_not_above_it() {
        assert_eq!(states(&assessed(&[(9856, 144); 60])), [Quiet, Firing, Firing, Firing]);
    }

    #[test]
    fn no_data_and_too_few_requests_are_neither_firing_nor_quiet() {
        assert_eq!((states(&assessed(&[])), assessed(&[]).budget_left), (vec![NoData; 4], None));
        assert_eq!(states(&assessed(&[(0, 19)])), [TooFew; 4]);
        assert_eq!(states(&assessed(&[(0, 20)])), [Firing; 4]);
    }

    #[test]
    fn the_budget_lasts_for_what_is_left_at_the_pace_of_the_last_hour() {
        // An hour at 72 times spends a tenth of 720 hours' budget, and the rest would last nine more.
        let status = assessed(&[vec![(928, 72); 60], vec![(1000, 0); 719 * 60]].concat());
        assert_eq!((status.budget_left, status.exhausted_in_seconds), (Some(0.9), Some(9 * HOUR)));
        assert_eq!(assessed(&[(9995, 5); 60]).exhausted_in_seconds, None);
    }
}
