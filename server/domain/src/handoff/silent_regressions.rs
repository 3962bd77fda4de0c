//! Finds what got worse in a shift without firing an alert: error budget that was spent, fallbacks
//! that hid failures, and a rise in retries.

use fusebox_api::{Figure, Item, ItemKind, MiniChart, Sample, SloStatus, Sparkline, slo};
use fusebox_shared::{
    Name,
    counters::Counter,
    policy::{Degraded, Policy, Slo},
    text::{as_sentence, count, figure, share, times},
};
use fusebox_telemetry::{
    MetricValues, Subject, traffic_totals::served, window_totals::WindowTotals,
};

use super::item;
use crate::ids::ServiceId;

/// An SLO that spent less than this share of its period's budget is not reported.
const MIN_BUDGET_SHARE: f64 = 0.02;
/// Retries and hedges are reported once they add this share to the calls, and twice as much as on
/// the day before.
const MIN_RETRY_SHARE: f64 = 0.05;
/// Fewer requests or calls than this are too few to judge by.
const MIN_EVENTS: u64 = 100;

/// Charts one subject over the shift. The function that it is given returns a step's total and its
/// bad part.
pub type Draw<'a> = &'a dyn Fn(Subject, fn(&MetricValues) -> (u64, u64)) -> Sparkline;

/// One service's traffic during a shift.
pub struct Shift<'a> {
    pub id: &'a ServiceId,
    pub during: &'a WindowTotals,
    /// The traffic of the day before the shift.
    pub before: &'a WindowTotals,
    pub policy: Option<&'a Policy>,
    pub statuses: &'a [SloStatus],
    pub draw: Draw<'a>,
}

impl Shift<'_> {
    pub fn findings(&self) -> Vec<Item> {
        let mut items = self.slos();
        items.extend(
            self.during
                .figures
                .calls
                .keys()
                .filter_map(|name| self.retries(name)),
        );
        items
    }

    fn finding(&self, matter: ItemKind, words: String, title: &str, line: Sparkline) -> Item {
        Item {
            sketch: Some(MiniChart {
                title: title.into(),
                line,
            }),
            ..item(self.id, matter, words)
        }
    }

    fn slos(&self) -> Vec<Item> {
        let mut items = Vec::new();
        let Some(policy) = self.policy else {
            return items;
        };
        for (name, objective) in &policy.slos {
            if let Some(&sample) = self.during.slos.get(name.as_str())
                && sample.all >= MIN_EVENTS
            {
                let burn = slo::burn(objective, sample.all - sample.bad, sample.bad).unwrap_or(0.0);
                items.extend(self.spent_budget(name, objective, sample, burn));
                if burn <= 1.0 && objective.degraded == Degraded::Good {
                    items.extend(self.hidden_by_fallbacks(name, objective, sample));
                }
            }
        }
        items
    }

    fn spent_budget(
        &self,
        name: &Name,
        objective: &Slo,
        sample: Sample,
        burn: f64,
    ) -> Option<Item> {
        let status = self
            .statuses
            .iter()
            .find(|status| status.name == *name)
            .filter(|status| status.period.total > 0)?;
        let spent = sample.bad as f64 / (status.period.total as f64 * slo::allowance(objective));
        let spending = if status.too_early && burn > 1.0 {
            String::new()
        } else if !status.too_early && spent >= MIN_BUDGET_SHARE {
            format!(
                " That spent {}% of its error budget.",
                figure(100.0 * spent)
            )
        } else {
            return None;
        };
        let words = format!(
            "{} of requests missed SLO {name} this shift, which is {} what its target \
             allows.{spending} {}",
            share(sample.bad, sample.all),
            times(burn),
            as_sentence(&status.budget())
        );
        let line = (self.draw)(Subject::Slo(name.to_string()), |step| {
            (step.or_zero(Figure::Bad), step.or_zero(Figure::Bad))
        });
        let title = "The requests that missed the SLO during the shift.";
        Some(self.finding(ItemKind::Budget, words, title, line))
    }

    /// Reports an SLO that would have burned too fast without the fallbacks of the dependency that
    /// had the most.
    fn hidden_by_fallbacks(
        &self,
        name: &Name,
        objective: &Slo,
        Sample { bad, all }: Sample,
    ) -> Option<Item> {
        let totals = &self.during.figures;
        let fallbacks = totals
            .calls
            .keys()
            .filter_map(|dependency| Some((self.during.calls(dependency)?.fallbacks?, dependency)));
        let (calls, dependency) = fallbacks.max().filter(|(calls, _)| *calls > 0)?;
        let degraded = totals.requests.or_zero(Figure::Degraded);
        // A brownout degrades requests too, and one request can fall back more than once.
        let rescued = calls.min(degraded).min(all - bad);
        let without =
            slo::burn(objective, all - bad - rescued, bad + rescued).filter(|burn| *burn > 1.0)?;
        let words = format!(
            "Fallbacks answered {} to {dependency}, and {} of requests were degraded. SLO {name} \
             counts those as good. Without fallbacks, it could have had {} the bad requests that \
             its target allows.",
            count(calls, "call"),
            share(degraded, served(&totals.requests)),
            times(without)
        );
        let line = (self.draw)(Subject::Requests, |step| {
            (served(step), step.or_zero(Figure::Degraded))
        });
        Some(self.finding(
            ItemKind::Fallbacks,
            words,
            "Requests during the shift. The red part was degraded.",
            line,
        ))
    }

    fn retries(&self, name: &str) -> Option<Item> {
        let busy = |window: &WindowTotals| {
            window
                .calls(name)
                .filter(|calls| calls.originals >= Some(MIN_EVENTS))
        };
        let during = busy(self.during)?;
        let before = busy(self.before);
        let usual = before
            .and_then(|calls| calls.extra())
            .map_or(0.0, |(least, _)| least);
        during
            .extra()
            .filter(|(extra, _)| *extra >= MIN_RETRY_SHARE.max(2.0 * usual))?;
        let earlier = before.map_or(
            "The day before had too few calls to compare.".into(),
            |calls| format!("The day before, they added {}.", calls.retry_share()),
        );
        let words = format!(
            "Retries and hedges added {} to the calls to {name} this shift. {earlier}",
            during.retry_share()
        );
        let line = (self.draw)(Subject::Dependency(name.into()), |step| {
            let extra = step
                .or_zero(Counter::Retries)
                .saturating_add(step.or_zero(Counter::Hedges));
            (step.or_zero(Counter::Calls).saturating_add(extra), extra)
        });
        let title = "Attempts during the shift. The red part is retries and hedges.";
        Some(self.finding(ItemKind::Retries, words, title, line))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fusebox_api::slo::Seen;
    use serde_json::json;

    use super::*;

    /// Returns 10,000 requests that each make one call.
    fn traffic(bad: u64, retries: u64, fallbacks: u64) -> WindowTotals {
        let mut totals = WindowTotals::default();
        let calls = MetricValues::default()
            .with(Counter::Calls, 10_000)
            .with(Counter::Retries, retries);
        totals.figures.calls.insert(
            "db".into(),
            calls.with(Counter::FallbacksForError, fallbacks),
        );
        totals.figures.requests = MetricValues::default()
            .with(Figure::Full, 10_000 - fallbacks)
            .with(Figure::Degraded, fallbacks);
        totals.slos.insert("up".into(), Sample { bad, all: 10_000 });
        totals
    }

    /// The SLO's target is 99%, and its period has had a million requests.
    fn findings(during: WindowTotals, before: WindowTotals) -> Vec<String> {
        findings_at_age(Duration::MAX, during, before)
    }

    fn findings_at_age(age: Duration, during: WindowTotals, before: WindowTotals) -> Vec<String> {
        let policy = Policy::from_document(
            &json!({ "service": "a", "slos": { "up": { "target": "99%" } } }),
        )
        .unwrap()
        .0;
        let id = ServiceId {
            environment: Name::production(),
            name: policy.service.clone(),
        };
        let (name, slo) = policy.slos.first_key_value().unwrap();
        let statuses = [slo::assess(name, slo, |covered| Seen {
            good: 995_000,
            bad: 5000,
            covered: covered.min(age),
        })];
        let shift = Shift {
            id: &id,
            during: &during,
            before: &before,
            policy: Some(&policy),
            statuses: &statuses,
            draw: &|_, _| Sparkline::default(),
        };
        shift
            .findings()
            .into_iter()
            .map(|item| item.words)
            .collect()
    }

    #[test]
    fn no_share_of_the_budget_is_given_while_it_is_too_early() {
        let young = |bad| {
            let age = Duration::from_secs(180);
            findings_at_age(age, traffic(bad, 0, 0), WindowTotals::default())
        };
        assert_eq!(young(100), [""; 0]);
        assert!(young(1100)[0].starts_with(
            "11% of requests missed SLO up this shift, which is 11× what its target allows. It is too early"
        ));
    }

    #[test]
    fn each_finding_has_a_case_that_just_misses_it() {
        let none = WindowTotals::default;
        assert_eq!(findings(traffic(199, 499, 0), none()), [""; 0]);
        assert_eq!(findings(traffic(0, 799, 100), traffic(0, 400, 0)), [""; 0]);
        assert!(
            findings(traffic(201, 0, 0), none())[0]
                .starts_with("2% of requests missed SLO up this shift, which is 2× what its target allows. That spent 2% of its error budget. 50% of")
        );
        assert_eq!(
            findings(traffic(0, 800, 3000), traffic(0, 400, 0)),
            [
                "Fallbacks answered 3,000 calls to db, and 30% of requests were degraded. SLO up counts those as good. Without fallbacks, it could have had 30× the bad requests that its target allows.",
                "Retries and hedges added +8% to the calls to db this shift. The day before, they added +4%."
            ]
        );
    }
}
