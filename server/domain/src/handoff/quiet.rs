//! What is wrong in a shift's traffic though nothing alarms. No I/O.

use fusebox_api::{Figure, Item, Matter, Sample, Sketch, SloStatus, Sparkline, slo};
use fusebox_shared::{
    counters::Counter,
    policy::{Degraded, Policy},
    text::{count, figure, share, times},
};
use fusebox_telemetry::{Cells, Subject, figures::served, stretch::Stretch};

use super::item;
use crate::ids::ServiceId;

/// Less of a period's budget than this is not worth a line.
const BUDGET_SHARE: f64 = 0.02;
const RETRY_SHARE: f64 = 0.05;
const ENOUGH: u64 = 100;

/// The shift's steps of one subject, as what `split` makes of each: all, and the bad part.
pub type Draw<'a> = &'a dyn Fn(Subject, fn(&Cells) -> (u64, u64)) -> Sparkline;

pub struct Shift<'a> {
    pub id: &'a ServiceId,
    pub during: &'a Stretch,
    /// The day before it.
    pub before: &'a Stretch,
    pub policy: Option<&'a Policy>,
    pub statuses: &'a [SloStatus],
    pub draw: Draw<'a>,
}

impl Shift<'_> {
    pub fn findings(&self) -> Vec<Item> {
        self.slos()
            .into_iter()
            .chain(self.during.figures.calls.keys().filter_map(|name| self.retries(name)))
            .collect()
    }

    fn found(&self, matter: Matter, words: String, title: &str, line: Sparkline) -> Item {
        Item {
            sketch: Some(Sketch { title: format!("{title}, over the shift"), line }),
            ..item(self.id, matter, words)
        }
    }

    fn slos(&self) -> Vec<Item> {
        let mut items = Vec::new();
        let (requests, degraded) =
            (served(&self.during.figures.requests), self.during.figures.requests.or_zero(Figure::Degraded));
        let fallbacks = self
            .during
            .figures
            .calls
            .keys()
            .filter_map(|name| Some((self.during.calls(name)?.fallbacks?, name)));
        let fallbacks = fallbacks.max().filter(|(calls, _)| *calls > 0);
        for (name, it) in self.policy.into_iter().flat_map(|policy| &policy.slos) {
            let Some(Sample { bad, all }) =
                self.during.slos.get(name.as_str()).copied().filter(|it| it.all >= ENOUGH)
            else {
                continue;
            };
            let burn = slo::burn(it, all - bad, bad).unwrap_or(0.0);
            let status =
                self.statuses.iter().find(|status| status.name == *name).filter(|it| it.period.total > 0);
            let spent =
                status.map(|status| (status, bad as f64 / (status.period.total as f64 * slo::allowance(it))));
            if let Some((status, spent)) = spent.filter(|(_, spent)| *spent >= BUDGET_SHARE) {
                let known = status
                    .period
                    .shortfall()
                    .map(|data| format!(" That budget is from {data}."))
                    .unwrap_or_default();
                let words = format!(
                    "SLO {name} spent {}% of its budget this shift, burning at {}. {}.{known}",
                    figure(100.0 * spent),
                    times(burn),
                    status.budget()
                );
                let line = (self.draw)(Subject::Slo(name.to_string()), |it| {
                    (it.or_zero(Figure::Bad), it.or_zero(Figure::Bad))
                });
                items.push(self.found(Matter::Budget, words, "Bad requests", line));
            }
            let Some((calls, dependency)) =
                fallbacks.filter(|_| burn <= 1.0 && it.degraded == Degraded::Good)
            else {
                continue;
            };
            // A brownout degrades requests too, and one request can fall back more than once.
            let rescued = calls.min(degraded).min(all - bad);
            if let Some(without) =
                slo::burn(it, all - bad - rescued, bad + rescued).filter(|burn| *burn > 1.0)
            {
                let words = format!(
                    "SLO {name} looks well at {}, but {} to {dependency} fell back and {} of requests were degraded. Without fallbacks it could have burned at {}.",
                    times(burn),
                    count(calls, "call"),
                    share(degraded, requests),
                    times(without)
                );
                let line = (self.draw)(Subject::Requests, |it| (served(it), it.or_zero(Figure::Degraded)));
                items.push(self.found(Matter::Fallbacks, words, "Degraded and all requests", line));
            }
        }
        items
    }

    fn retries(&self, name: &str) -> Option<Item> {
        let busy = |stretch: &Stretch| stretch.calls(name).filter(|it| it.originals >= Some(ENOUGH));
        let (during, before) = (busy(self.during)?, busy(self.before));
        let usual = before.and_then(|it| it.extra()).map_or(0.0, |(least, _)| least);
        during.extra().filter(|(extra, _)| *extra >= RETRY_SHARE.max(2.0 * usual))?;
        let earlier = before.map_or("There is too little from the day before to compare.".into(), |it| {
            format!("The day before, it was {}.", it.retry_share())
        });
        let words = format!(
            "Retries and hedges to {name} were {} of its calls this shift. {earlier}",
            during.retry_share()
        );
        let line = (self.draw)(Subject::Dependency(name.into()), |it| {
            let extra = it.or_zero(Counter::Retries).saturating_add(it.or_zero(Counter::Hedges));
            (it.or_zero(Counter::Calls).saturating_add(extra), extra)
        });
        Some(self.found(Matter::Retries, words, "Extra and all attempts", line))
    }
}

#[cfg(test)]
mod tests {
    use fusebox_api::slo::Seen;
    use fusebox_shared::Name;
    use serde_json::json;

    use super::*;

    /// 10,000 requests, each with one call.
    fn traffic(bad: u64, retries: u64, fallbacks: u64) -> Stretch {
        let mut stretch = Stretch::default();
        let calls = Cells::default().with(Counter::Calls, 10_000).with(Counter::Retries, retries);
        stretch.figures.calls.insert("db".into(), calls.with(Counter::FallbacksForError, fallbacks));
        stretch.figures.requests =
            Cells::default().with(Figure::Full, 10_000 - fallbacks).with(Figure::Degraded, fallbacks);
        stretch.slos.insert("up".into(), Sample { bad, all: 10_000 });
        stretch
    }

    /// At 99%, in a period of a million requests.
    fn findings(during: Stretch, before: Stretch) -> Vec<String> {
        let policy = Policy::from_document(&json!({ "service": "a", "slos": { "up": { "target": "99%" } } }))
            .unwrap()
            .0;
        let (id, (name, slo)) = (
            ServiceId { environment: Name::production(), name: policy.service.clone() },
            policy.slos.first_key_value().unwrap(),
        );
        let statuses = [slo::assess(name, slo, |covered| Seen { good: 995_000, bad: 5000, covered })];
        let shift = Shift {
            id: &id,
            during: &during,
            before: &before,
            policy: Some(&policy),
            statuses: &statuses,
            draw: &|_, _| Sparkline::default(),
        };
        shift.findings().into_iter().map(|it| it.words).collect()
    }

    #[test]
    fn each_finding_has_a_case_that_just_misses_it() {
        let none = Stretch::default;
        assert_eq!(findings(traffic(199, 499, 0), none()), [""; 0]);
        assert_eq!(findings(traffic(0, 799, 100), traffic(0, 400, 0)), [""; 0]);
        assert!(
            findings(traffic(201, 0, 0), none())[0]
                .starts_with("SLO up spent 2% of its budget this shift, burning at 2×. 50% of")
        );
        assert_eq!(
            findings(traffic(0, 800, 3000), traffic(0, 400, 0)),
            [
                "SLO up looks well at 0×, but 3,000 calls to db fell back and 30% of requests were degraded. Without fallbacks it could have burned at 30×.",
                "Retries and hedges to db were +8% of its calls this shift. The day before, it was +4%."
            ]
        );
    }
}
