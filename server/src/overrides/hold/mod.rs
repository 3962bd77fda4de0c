//! Decides whether a paging alert holds a service's overrides past their time.
//!
//! Releasing a safeguard in the middle of an incident would make it worse. But the requests that an override refuses
//! burn the SLOs too, so an override could fire the very alert that holds it, for ever. An alert therefore holds
//! overrides only if it would fire without every bad request that they may have caused. All the overrides in force
//! are taken together, so that two cannot hold each other.

use std::time::Duration;

use fusebox_history::STEP;
use fusebox_shared::{
    Name,
    api::{Alert, AlertState, Override, Severity},
    lever::{Lever, OverrideKind},
    policy::{Degraded, Policy, Slo},
    slo::{self, Seen},
};

use crate::{
    services::{Current, Live},
    telemetry::{Assessment, Effects, Ledger, Watch},
};

/// A refusal and its request's failure can fall on two sides of a window's edge, so one or two left over mean nothing.
const MIN_BAD: u64 = 3;

/// Whether the service pages, and would do so without what its overrides have refused or degraded.
pub fn pages_for_another_cause(live: &Live) -> bool {
    let is_checked = |switch: &Name| live.view(|view| view.switch(switch).evaluated_by > 0);
    judge(&live.watch, &live.current(), is_checked)
}

/// Whether no SLO has had a report for 5 minutes. An alert that has lost its data has not cleared.
pub fn has_lost_its_data(assessment: &Assessment) -> bool {
    let mut fastest_alerts = assessment.slos.iter().filter_map(|slo| slo.alerts.first());
    !assessment.slos.is_empty() && fastest_alerts.all(|alert| alert.state == AlertState::NoData)
}

fn judge(watch: &Watch, current: &Current, is_checked: impl Fn(&Name) -> bool) -> bool {
    let assessment = watch.assessment();
    let Some(policy) = current.rules().filter(|_| assessment.slos.iter().any(|slo| slo.is_paging())) else {
        return false;
    };
    let overrides: Vec<_> = current.overrides.iter().filter(|held| !held.kind.is_permissive()).collect();
    let is_counted = overrides.iter().all(|held| is_effect_counted(held, policy, &is_checked));

    watch.read_ledger(|ledger| {
        assessment.slos.iter().any(|status| {
            let Some(slo) = policy.slos.get(&status.name) else { return false };
            let traffic = Traffic { ledger, name: &status.name, slo, overrides: &overrides, is_counted };
            let mut pages = status.alerts.iter().filter(|alert| alert.severity == Severity::Page);
            pages.any(|alert| alert.state == AlertState::Firing && traffic.would_fire(alert))
        })
    })
}

/// Whether agents count each request that this override may spoil.
fn is_effect_counted(held: &Override, policy: &Policy, is_checked: impl Fn(&Name) -> bool) -> bool {
    match held.kind.lever() {
        // Code can act on a switch's state without a check.
        Lever::Switch => is_checked(&held.target),
        // Nothing counts the calls that a hedge would have saved.
        Lever::Retries => {
            policy.dependencies.get(&held.target).is_none_or(|dependency| dependency.hedge.is_none())
        }
        Lever::Breaker | Lever::Priority => true,
    }
}

/// One SLO's requests under the overrides in force.
struct Traffic<'a> {
    ledger: &'a Ledger,
    name: &'a Name,
    slo: &'a Slo,
    overrides: &'a [&'a Override],
    /// Whether agents count what all of these overrides do.
    is_counted: bool,
}

impl Traffic<'_> {
    fn would_fire(&self, alert: &Alert) -> bool {
        let long = self.without_overrides(Duration::from_secs(alert.long.seconds));
        let short = self.without_overrides(Duration::from_secs(alert.short.seconds));
        let is_above = |seen: Seen| slo::burn(self.slo, seen.good, seen.bad) > Some(alert.factor);
        let is_enough = long.good.saturating_add(long.bad) >= slo::ENOUGH && short.bad >= MIN_BAD;
        is_enough && is_above(long) && is_above(short)
    }

    /// The requests of a window that ends now, less the bad ones that an override may have caused.
    ///
    /// The time since the first override was engaged is taken apart from the time before. Otherwise many harmless
    /// refusals would cancel the failures that came before them.
    fn without_overrides(&self, window: Duration) -> Seen {
        // A report's counts are spread over the step before it too.
        let engaged_at = self.overrides.iter().map(|held| held.engaged_at.0 - STEP).min();
        let engaged = engaged_at.map_or(Duration::ZERO, |time| self.ledger.window_since(time)).min(window);
        // Bad requests since the engagement count only within this window. Earlier ones cannot be told apart.
        let counted = self.counted_window(engaged);

        let (whole, whole_caused) = self.last(window);
        let (since, since_caused) = self.last(engaged);
        let (recent, recent_caused) = self.last(counted);
        let bad_before = whole.bad.saturating_sub(since.bad);
        let caused_before = whole_caused.saturating_sub(since_caused);
        let remaining_before = bad_before.saturating_sub(caused_before);
        let remaining_recent = recent.bad.saturating_sub(recent_caused);
        Seen { bad: remaining_before.saturating_add(remaining_recent).min(whole.bad), ..whole }
    }

    /// How much of the time since the engagement, up to now, has counts that can be trusted.
    fn counted_window(&self, engaged: Duration) -> Duration {
        let has_switch = self.overrides.iter().any(|held| held.kind.lever() == Lever::Switch);
        let is_switch_unseen = has_switch && self.ledger.effects(engaged).switch_refusals == 0;
        if !self.is_counted || is_switch_unseen {
            return Duration::ZERO;
        }
        engaged.min(self.ledger.effects_reach())
    }

    /// A window's requests, and the most of them that overrides can have made bad.
    fn last(&self, window: Duration) -> (Seen, u64) {
        (self.ledger.settled_slo(self.name, window), self.most_caused(&self.ledger.effects(window)))
    }

    fn most_caused(&self, effects: &Effects) -> u64 {
        let is_engaged = |kind| self.overrides.iter().any(|held| held.kind == kind);
        let mut caused = effects.switch_refusals;
        // A request that a brownout degraded was answered, which is good enough for this SLO.
        let is_degraded_good = self.slo.degraded == Degraded::Good && self.slo.under.is_none();
        if is_degraded_good && !is_engaged(OverrideKind::Kill) {
            caused = caused.saturating_sub(effects.degraded.saturating_sub(effects.fallbacks));
        }
        if is_engaged(OverrideKind::Shed) {
            caused = caused.saturating_add(effects.shed);
        }
        for (dependency, rejections) in &effects.breaker_rejections {
            let forces_it_open =
                |held: &&Override| held.kind == OverrideKind::ForceOpen && held.target.as_str() == dependency;
            if self.overrides.iter().any(forces_it_open) {
                caused = caused.saturating_add(*rejections);
            }
        }
        caused.saturating_add(effects.skipped_retries)
    }
}

#[cfg(test)]
mod tests;
