//! Decides whether a paging alert holds a service's overrides past their time.
//!
//! Releasing a safeguard in the middle of an incident would make it worse. But the requests that an
//! override refuses burn the SLOs too, so an override could fire the very alert that holds it, for
//! ever. An alert therefore holds overrides only if it would fire without every bad request that
//! they may have caused. All the overrides in force are taken together, so that two cannot hold
//! each other.
//!
//! Only a shed is counted request by request. One check of a switch, or one call, may decide any
//! number of requests, so counts of those can never clear an override by themselves. Bad requests
//! under such an override need two more signs of another cause: the SLO was burning before it was
//! engaged, and calls still fail or limits still shed.

use std::time::Duration;

use fusebox_api::{Alert, AlertState, Override, Severity, slo, slo::Seen};
use fusebox_shared::{
    Name,
    control::OverrideKind,
    policy::{Degraded, Policy, Slo},
};
use fusebox_telemetry::{
    STEP, effects::Effects, health::Assessment, service_telemetry::ServiceTelemetry,
    window::RollingWindows,
};

use crate::model::service_revision::ServiceRevision;

/// A refusal and its request's failure can fall on two sides of a window's edge, so one or two left
/// over mean nothing.
const MIN_BAD: u64 = 3;

/// Whether no SLO has had a report for 5 minutes. An alert that has lost its data has not cleared.
pub fn has_lost_its_data(assessment: &Assessment) -> bool {
    let mut fastest_alerts = assessment.slos.iter().filter_map(|slo| slo.alerts.first());
    !assessment.slos.is_empty() && fastest_alerts.all(|alert| alert.state == AlertState::NoData)
}

/// Whether an SLO pages only because of its latest requests. [`judge`] cannot count those until
/// every agent has reported the same step, which takes a few seconds.
pub fn is_too_early_to_judge(telemetry: &ServiceTelemetry, current: &ServiceRevision) -> bool {
    let Some(policy) = current.stable_policy() else {
        return false;
    };
    for status in &telemetry.assessment().slos {
        let name = &status.name;
        if status.is_paging()
            && let Some(slo) = policy.slos.get(name)
        {
            let settled = telemetry.read_windows(|windows| {
                slo::assess(name, slo, |window| {
                    windows.slo_until_watermark(name, window)
                })
            });
            if !settled.is_paging() {
                return true;
            }
        }
    }
    false
}

/// Whether the service pages for a cause other than its overrides.
pub fn judge(telemetry: &ServiceTelemetry, current: &ServiceRevision) -> bool {
    let assessment = telemetry.assessment();
    let Some(policy) = current
        .stable_policy()
        .filter(|_| assessment.slos.iter().any(|slo| slo.is_paging()))
    else {
        return false;
    };
    let overrides: Vec<_> = current
        .overrides
        .iter()
        .filter(|active| !active.kind.is_permissive())
        .collect();
    let is_counted =
        current.carried.is_empty() && !overrides.iter().any(|active| stops_hedges(active, policy));

    telemetry.read_windows(|windows| {
        assessment.slos.iter().any(|status| {
            let Some(slo) = policy.slos.get(&status.name) else {
                return false;
            };
            let traffic = Traffic {
                windows,
                name: &status.name,
                slo,
                policy,
                overrides: &overrides,
                is_counted,
            };
            let mut pages = status
                .alerts
                .iter()
                .filter(|alert| alert.severity == Severity::Page);
            pages.any(|alert| alert.state == AlertState::Firing && traffic.would_fire(alert))
        })
    })
}

/// Whether the override stops hedges. Nothing counts the calls that a hedge would have saved.
fn stops_hedges(active: &Override, policy: &Policy) -> bool {
    active.kind == OverrideKind::StopRetries
        && policy
            .call_settings(&active.target)
            .is_some_and(|dependency| {
                dependency
                    .with_routes()
                    .any(|settings| settings.hedge.is_some())
            })
}

/// What is known of the bad requests in one window of time.
struct Counts {
    bad: u64,
    /// Checks, calls and retries that overrides may have refused.
    refusals: u64,
    /// The bad requests that overrides account for, if each refusal spoiled one.
    caused: u64,
    /// Calls that failed and requests that were shed, other than by an override.
    other_trouble: u64,
}

impl Counts {
    /// Returns the counts of this window without `end`, which is its own last part.
    fn before(&self, end: &Self) -> Self {
        Self {
            bad: self.bad.saturating_sub(end.bad),
            refusals: self.refusals.saturating_sub(end.refusals),
            caused: self.caused.saturating_sub(end.caused),
            other_trouble: self.other_trouble.saturating_sub(end.other_trouble),
        }
    }

    fn not_caused(&self) -> u64 {
        self.bad.saturating_sub(self.caused)
    }

    /// Returns the bad requests that overrides do not account for and other trouble does.
    fn explained(&self) -> u64 {
        self.not_caused().min(self.other_trouble)
    }
}

/// One SLO's requests under the overrides in force.
struct Traffic<'a> {
    windows: &'a RollingWindows,
    name: &'a Name,
    slo: &'a Slo,
    policy: &'a Policy,
    overrides: &'a [&'a Override],
    /// Whether agents count what all of these overrides do.
    is_counted: bool,
}

impl Traffic<'_> {
    fn would_fire(&self, alert: &Alert) -> bool {
        let long = self.without_overrides(alert, Duration::from_secs(alert.long.seconds));
        let short = self.without_overrides(alert, Duration::from_secs(alert.short.seconds));
        let is_above = |seen: Seen| slo::burn(self.slo, seen.good, seen.bad) > Some(alert.factor);
        let is_enough =
            long.good.saturating_add(long.bad) >= slo::MIN_SAMPLE_SIZE && short.bad >= MIN_BAD;
        is_enough && is_above(long) && is_above(short)
    }

    /// Returns the requests of a window that ends now, without the bad ones that an override may
    /// have caused.
    ///
    /// The time since the first override was engaged is counted separately from the time before.
    /// Otherwise many harmless refusals would cancel the failures that came before them.
    fn without_overrides(&self, alert: &Alert, window: Duration) -> Seen {
        let engaged = self.engaged_window().min(window);
        let before = self.counts(window).before(&self.counts(engaged));
        // An override may have been in force in that time too, and have ended since.
        let bad_before = if before.refusals > 0 {
            before.explained()
        } else {
            before.not_caused()
        };

        let since = self.counts(engaged.min(self.windows.effects_reach()));
        let bad_since = if !self.is_counted {
            0
        } else if self
            .overrides
            .iter()
            .all(|active| active.kind == OverrideKind::Shed)
        {
            since.not_caused()
        } else if self.was_burning_before(alert) {
            since.explained()
        } else {
            0
        };
        let whole = self.windows.slo_until_watermark(self.name, window);
        Seen {
            bad: bad_before.saturating_add(bad_since).min(whole.bad),
            ..whole
        }
    }

    /// Returns the window that holds everything since the first override was engaged.
    fn engaged_window(&self) -> Duration {
        // A report's counts are spread over the step before it too.
        let engaged_at = self
            .overrides
            .iter()
            .map(|active| active.engaged_at.0 - STEP)
            .min();
        engaged_at.map_or(Duration::ZERO, |time| self.windows.window_since(time))
    }

    /// Whether the alert's short window was above its factor when the first override was engaged.
    fn was_burning_before(&self, alert: &Alert) -> bool {
        let engaged = self.engaged_window();
        let reach = engaged + Duration::from_secs(alert.short.seconds);
        let longer = self
            .windows
            .window_since(self.windows.watermark - reach.as_millis() as i64);
        let whole = self.windows.slo_until_watermark(self.name, longer);
        let since = self.windows.slo_until_watermark(self.name, engaged);
        let good = whole.good.saturating_sub(since.good);
        let bad = whole.bad.saturating_sub(since.bad);
        bad >= MIN_BAD && slo::burn(self.slo, good, bad) > Some(alert.factor)
    }

    /// Returns the counts of a window that ends now.
    fn counts(&self, window: Duration) -> Counts {
        let effects = self.windows.effects(window);
        let refused_calls = self
            .forced_rejections(&effects)
            .saturating_add(effects.skipped_retries);
        let mut caused = self
            .spoiled_by_switches(&effects)
            .saturating_add(refused_calls);
        let mut other_trouble = effects.failed_calls().saturating_sub(refused_calls);
        if self.is_engaged(OverrideKind::Shed) {
            caused = caused.saturating_add(effects.shed);
        } else {
            other_trouble = other_trouble.saturating_add(effects.shed);
        }
        Counts {
            bad: self.windows.slo_until_watermark(self.name, window).bad,
            refusals: effects.switch_refusals.saturating_add(refused_calls),
            caused,
            other_trouble,
        }
    }

    fn is_engaged(&self, kind: OverrideKind) -> bool {
        self.overrides.iter().any(|active| active.kind == kind)
    }

    fn spoiled_by_switches(&self, effects: &Effects) -> u64 {
        // A request that a brownout degraded was answered, which is good enough for this SLO.
        let is_degraded_good = self.slo.degraded == Degraded::Good && self.slo.under.is_none();
        if is_degraded_good && !self.is_engaged(OverrideKind::Kill) {
            return effects
                .switch_refusals
                .saturating_sub(effects.degraded.saturating_sub(effects.fallbacks));
        }
        effects.switch_refusals
    }

    /// Counts the calls that were rejected by the breakers that are now forced open.
    fn forced_rejections(&self, effects: &Effects) -> u64 {
        let is_forced_open = |name: &str| {
            let mut overrides = self.overrides.iter();
            overrides.any(|active| {
                active.kind == OverrideKind::ForceOpen && active.target.as_str() == name
            })
        };
        let mut forced: u64 = 0;
        for (name, rejections) in &effects.breaker_rejections {
            // A route's rejections are among those of its dependency too.
            let is_counted_already = name
                .rsplit_once('.')
                .is_some_and(|(dependency, _)| is_forced_open(dependency))
                && self.policy.route(name).is_some();
            if is_forced_open(name) && !is_counted_already {
                forced = forced.saturating_add(*rejections);
            }
        }
        forced
    }
}

#[cfg(test)]
mod tests;
