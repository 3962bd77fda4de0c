//! Calculates an SLO's burn rates, alerts and remaining error budget.
//!
//! An alert looks at two windows. The long one shows that enough of the budget was spent to matter,
//! and the short one shows that it is still being spent. `docs/dashboard.md` is the specification.

use std::time::Duration;

use fusebox_shared::{Name, policy::Slo};

use crate::{Alert, AlertState, Severity, SloStatus, Window, slos::seconds_to_judge};

/// With fewer requests than this, the share of them that is bad says too little to act on.
pub const MIN_SAMPLE_SIZE: u64 = 20;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The definition of one alert. It fires when both of its windows burn faster than its factor.
struct AlertWindows {
    severity: Severity,
    /// The length of the long window, in seconds.
    long: u64,
    /// The length of the short window, in seconds.
    short: u64,
    /// The share of the period's budget that may be spent within the long window.
    budget: f64,
    /// Caps the factor, as a fraction of the way from 1 to the burn rate of a service that fails
    /// every request.
    ceiling: f64,
}

/// The alerts, fastest first. The last one always has a factor of 1, so any burn that would miss
/// the target raises an alert.
const ALERTS: [AlertWindows; 4] = [
    AlertWindows {
        severity: Severity::Page,
        long: HOUR,
        short: 5 * MINUTE,
        budget: 0.02,
        ceiling: 0.5,
    },
    AlertWindows {
        severity: Severity::Page,
        long: 6 * HOUR,
        short: 30 * MINUTE,
        budget: 0.05,
        ceiling: 0.25,
    },
    AlertWindows {
        severity: Severity::Ticket,
        long: DAY,
        short: 2 * HOUR,
        budget: 0.1,
        ceiling: 0.125,
    },
    AlertWindows {
        severity: Severity::Ticket,
        long: 3 * DAY,
        short: 6 * HOUR,
        budget: 0.1,
        ceiling: 0.0,
    },
];

impl AlertWindows {
    /// Returns the burn rate above which the alert fires. For 99.9% over 30 days, the four factors
    /// are the usual 14.4, 6, 3 and 1.
    ///
    /// An SLO cannot burn faster than 1 ÷ (1 − target), so a low target needs lower factors, or it
    /// could never page. No factor is below 1, since such a burn keeps within the budget.
    fn factor(&self, slo: &Slo) -> f64 {
        let for_period = self.budget * slo.period.as_secs_f64() / self.long as f64;
        let for_target = 1.0 + self.ceiling * (1.0 / allowance(slo) - 1.0);
        // Round down to two decimal places. The small addition keeps 14.399999… from becoming
        // 14.39.
        let hundredths = (for_period.min(for_target) * 100.0 + 1e-6).floor();
        (hundredths / 100.0).max(1.0)
    }
}

/// Returns the lower of the two burn rates above which this SLO pages.
pub fn slow_paging_factor(slo: &Slo) -> f64 {
    ALERTS[1].factor(slo)
}

/// The requests that were counted in a window of time.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub good: u64,
    pub bad: u64,
    /// How much of the window has data.
    pub covered: Duration,
}

/// Returns the share of requests that may be bad.
pub fn allowance(slo: &Slo) -> f64 {
    (100.0 - slo.target.percent()) / 100.0
}

/// Returns the burn rate, (bad ÷ total) ÷ (1 − target). It is rounded to six decimal places, so
/// that 2% at 99.9% is exactly 20.
pub fn burn(slo: &Slo, good: u64, bad: u64) -> Option<f64> {
    let total = good as f64 + bad as f64;
    (total > 0.0).then(|| (bad as f64 / total / allowance(slo) * 1e6).round() / 1e6)
}

/// Works out the status of an SLO. `last` returns the requests in the window of a given length that
/// ends now.
pub fn assess(name: &Name, slo: &Slo, last: impl Fn(Duration) -> Seen) -> SloStatus {
    let window = |seconds| {
        let Seen { good, bad, covered } = last(Duration::from_secs(seconds));
        let covered_seconds = covered.as_secs().min(seconds);
        Window {
            seconds,
            covered_seconds,
            total: good.saturating_add(bad),
            bad,
            burn: burn(slo, good, bad),
        }
    };
    let alerts = ALERTS.map(|rule| {
        let factor = rule.factor(slo);
        let (long, short) = (window(rule.long), window(rule.short));
        let state = match (long.burn, short.burn) {
            _ if short.covered_seconds == 0 => AlertState::NoData,
            _ if long.total < MIN_SAMPLE_SIZE => AlertState::TooFew,
            (Some(long), Some(short)) if long > factor && short > factor => AlertState::Firing,
            _ => AlertState::Quiet,
        };
        Alert {
            severity: rule.severity,
            factor,
            long,
            short,
            state,
        }
    });
    let period = window(slo.period.as_secs());
    let too_early = period.covered_seconds < seconds_to_judge(period.seconds);
    let budget_left = period
        .burn
        .filter(|_| !too_early)
        .map(|burn| ((1.0 - burn) * 1e6).round() / 1e6);
    // At a burn rate of 1 or less, the rolling period returns budget as fast as it is spent.
    let burn_rate = alerts[0].long.burn.filter(|burn| *burn > 1.0);
    let lasts =
        |(left, burn_rate): (f64, f64)| (left * period.seconds as f64 / burn_rate).round() as u64;
    SloStatus {
        name: name.clone(),
        target: slo.target.percent(),
        under_ms: slo.under.map(|under| under.as_secs_f64() * 1000.0),
        last_minute: window(MINUTE),
        exhausted_in_seconds: budget_left
            .filter(|left| *left > 0.0)
            .zip(burn_rate)
            .map(lasts),
        alerts: alerts.into(),
        period,
        budget_left,
        too_early,
    }
}

#[cfg(test)]
mod tests {
    use fusebox_shared::{policy::Degraded, quantity::Ratio};

    use super::*;
    use crate::AlertState::*;

    /// Assesses 99.9% over 30 days. `minutes` holds the good and bad requests of each minute,
    /// newest first.
    fn assessed(minutes: &[(u64, u64)]) -> SloStatus {
        let period = Duration::from_secs(30 * DAY);
        let slo = Slo {
            target: Ratio(99.9),
            period,
            under: None,
            degraded: Degraded::Good,
        };
        assess(&Name::literal("availability"), &slo, |window| {
            minutes
                .iter()
                .take((window.as_secs() / MINUTE) as usize)
                .fold(Seen::default(), |sum, (good, bad)| Seen {
                    good: sum.good + good,
                    bad: sum.bad + bad,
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
        assert_eq!(
            (
                status.last_minute.burn,
                status.alerts[0].long.covered_seconds
            ),
            (Some(20.0), 600)
        );
    }

    #[test]
    fn the_budget_is_judged_only_once_a_tenth_of_its_period_has_data() {
        let three_days = (3 * DAY / MINUTE) as usize;
        let young = assessed(&[(980, 20); 3]);
        assert_eq!(
            young.budget(),
            "It is too early to judge the 30-day error budget. That needs 3 d of data, and there is 3 min"
        );
        assert!(young.too_early && young.is_paging());

        let burning_lately = [vec![(995, 5); 60], vec![(1000, 0); three_days - 61]].concat();
        let nearly = assessed(&burning_lately);
        assert_eq!(
            (nearly.budget_left, nearly.exhausted_in_seconds),
            (None, None)
        );

        let judged = assessed(&vec![(980, 20); three_days]);
        assert_eq!((judged.too_early, judged.budget_left), (false, Some(-19.0)));
        assert_eq!(
            judged.budget(),
            "The 30-day error budget is spent: 20× as many requests were bad as the SLO allows (data for 3 d)"
        );
    }

    /// Assesses an SLO for which `bad` of 1,000 requests are bad in every window.
    fn steady(target: f64, days: u64, bad: u64) -> SloStatus {
        let period = Duration::from_secs(days * DAY);
        let slo = Slo {
            target: Ratio(target),
            period,
            under: None,
            degraded: Degraded::Good,
        };
        assess(&Name::literal("availability"), &slo, |covered| Seen {
            good: 1000 - bad,
            bad,
            covered,
        })
    }

    #[test]
    fn factors_follow_the_target_and_the_period() {
        for (target, days, expected) in [
            (99.9, 30, [14.4, 6.0, 3.0, 1.0]),
            (99.0, 30, [14.4, 6.0, 3.0, 1.0]),
            (99.9, 7, [3.36, 1.4, 1.0, 1.0]),
            (99.9, 90, [43.2, 18.0, 9.0, 1.0]),
            (93.0, 30, [7.64, 4.32, 2.66, 1.0]),
            (80.0, 30, [3.0, 2.0, 1.5, 1.0]),
        ] {
            let factors: Vec<_> = steady(target, days, 0)
                .alerts
                .iter()
                .map(|alert| alert.factor)
                .collect();
            assert_eq!(factors, expected, "{target}% over {days} days");
        }
    }

    #[test]
    fn every_slo_pages_in_a_full_outage_and_is_quiet_within_its_target() {
        for days in [7, 28, 30, 90] {
            for allowed in 1..1000 {
                let target = (1000 - allowed) as f64 / 10.0;
                assert_eq!(
                    states(&steady(target, days, 1000)),
                    [Firing; 4],
                    "{target}% over {days} days"
                );
                assert_eq!(
                    states(&steady(target, days, allowed)),
                    [Quiet; 4],
                    "{target}% over {days} days"
                );
            }
        }
    }

    #[test]
    fn a_burn_equal_to_the_factor_is_not_above_it() {
        assert_eq!(
            states(&assessed(&[(9856, 144); 60])),
            [Quiet, Firing, Firing, Firing]
        );
    }

    #[test]
    fn no_data_and_too_few_requests_are_neither_firing_nor_quiet() {
        assert_eq!(
            (states(&assessed(&[])), assessed(&[]).budget_left),
            (vec![NoData; 4], None)
        );
        assert_eq!(states(&assessed(&[(0, 19)])), [TooFew; 4]);
        assert_eq!(states(&assessed(&[(0, 20)])), [Firing; 4]);
    }

    #[test]
    fn the_budget_lasts_for_what_is_left_at_the_pace_of_the_last_hour() {
        // An hour at 72 times spends a tenth of 720 hours' budget, and the rest would last nine
        // more.
        let status = assessed(&[vec![(928, 72); 60], vec![(1000, 0); 719 * 60]].concat());
        assert_eq!(
            (status.budget_left, status.exhausted_in_seconds),
            (Some(0.9), Some(9 * HOUR))
        );
        let within_target = assessed(&vec![(9995, 5); 720 * 60]);
        assert_eq!(
            (
                within_target.budget_left,
                within_target.exhausted_in_seconds
            ),
            (Some(0.5), None)
        );
    }
}
