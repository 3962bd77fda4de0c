//! Judges whether a service's own requests are failing, are slow, or otherwise miss an SLO.

use fusebox_api::{Figure, Reporter, SloStatus, slo, slo::MIN_SAMPLE_SIZE};
use fusebox_shared::{
    Time,
    policy::{Degraded, Policy, Slo},
};

use super::{Episode, MIN_BAD, SHORT_SPAN, Series, Span, hysteresis, is_trouble};
use crate::{
    MINUTE, MetricValues, STEP, Subject,
    traffic_totals::{answered_and_failed, served},
    window::RollingWindows,
};

/// The share of failed requests from which a service is failing, whatever its SLOs say.
const FAILING_SHARE: f64 = 0.05;

#[derive(Clone)]
pub struct RequestSymptoms {
    pub span: Span,
    pub total: u64,
    /// The requests that failed or were shed.
    pub failed: u64,
    pub shed: u64,
    pub degraded: u64,
    /// The time that all the requests took together, if the source reports it.
    pub time_ms: Option<u64>,
    pub is_failing: bool,
    pub slowness: Option<Slowness>,
    /// True if degraded answers are what makes an SLO burn.
    pub is_too_degraded: bool,
    /// True if no SLO is burning faster than its budget allows.
    pub is_within_budget: bool,
    /// True if too few requests came in the last 10 s to judge by.
    pub is_quiet: bool,
    pub episode: Option<Episode>,
    /// When the trouble was last strong enough to show without the help of a firing alert.
    last_acute: Option<Time>,
}

/// The requests that succeeded, but took longer than a burning SLO allows.
#[derive(Clone, Copy)]
pub struct Slowness {
    pub count: u64,
    pub limit_ms: f64,
}

/// One SLO, and the burn rate above which it counts as burning.
struct Objective<'a> {
    name: &'a str,
    slo: &'a Slo,
    max_burn: f64,
}

impl RequestSymptoms {
    pub fn is_troubled(&self) -> bool {
        self.is_failing || self.slowness.is_some() || self.is_too_degraded
    }

    fn judge(
        windows: &RollingWindows,
        (span, values): (Span, MetricValues),
        objectives: &[Objective<'_>],
        failing_share: f64,
    ) -> Self {
        let total = served(&values);
        let (_, failed) = answered_and_failed(&values);
        let mut symptoms = Self {
            span,
            total,
            failed,
            shed: values.or_zero(Figure::Shed),
            degraded: values.or_zero(Figure::Degraded),
            time_ms: values.get(Figure::LatencySumMs),
            is_failing: is_trouble(failed, total, failing_share),
            slowness: None,
            is_too_degraded: false,
            is_within_budget: true,
            is_quiet: false,
            episode: None,
            last_acute: None,
        };
        for objective in objectives {
            let seen = windows.slo(objective.name, span.length());
            let burn = slo::burn(objective.slo, seen.good, seen.bad).unwrap_or(0.0);
            symptoms.is_within_budget &= burn <= 1.0;
            if burn > objective.max_burn && seen.bad >= MIN_BAD && total >= MIN_SAMPLE_SIZE {
                symptoms.add_burning(objective.slo, seen.bad);
            }
        }
        symptoms
    }

    /// Works out why `bad` requests missed an SLO. A reason counts if it explains a third of them.
    fn add_burning(&mut self, slo: &Slo, bad: u64) {
        let degraded = match slo.degraded {
            Degraded::Bad => self.degraded,
            Degraded::Good => 0,
        };
        let slow = bad.saturating_sub(self.failed).saturating_sub(degraded);
        let counts = |number: u64| number >= bad.div_ceil(3);
        self.is_failing |= counts(self.failed);
        self.is_too_degraded |= counts(degraded);
        if let Some(limit) = slo.under
            && counts(slow)
        {
            self.slowness = Some(Slowness {
                count: slow,
                limit_ms: limit.as_secs_f64() * 1000.0,
            });
        }
    }
}

pub(super) fn find(
    windows: &RollingWindows,
    reporter: Reporter,
    policy: Option<&Policy>,
    statuses: &[SloStatus],
    before: Option<&RequestSymptoms>,
) -> Option<RequestSymptoms> {
    let series = Series {
        windows,
        key: (Subject::Requests, reporter),
    };
    let earlier = before.map(|before| before.episode);
    let factor = hysteresis(earlier.flatten());

    let acute = objectives(policy, statuses, |status| status.paging_factor() * factor);
    let latest = series.enough(served)?;
    let mut found = RequestSymptoms::judge(windows, latest, &acute, FAILING_SHARE * factor);
    let mut last_acute = before.and_then(|before| before.last_acute);
    if found.is_troubled() {
        last_acute = Some(found.span.until);
    } else if last_acute.is_none_or(|last| windows.watermark - last.0 > MINUTE + SHORT_SPAN) {
        // A slower burn can page too, but 10 s hold too few bad requests to show it. A minute does,
        // once the remains of any acute trouble have left it.
        let paging = objectives(policy, statuses, |status| match status.firing() {
            Some(alert) if status.is_paging() => alert.factor * factor,
            _ => f64::INFINITY,
        });
        if statuses.iter().any(SloStatus::is_paging) {
            let minute = RequestSymptoms::judge(windows, series.last(MINUTE)?, &paging, 1.0);
            if minute.is_troubled() {
                found = minute;
            }
        }
    }

    let is_bad = |start: i64| {
        let step = start..start + STEP;
        let has_failures = series.between(step.clone()).is_some_and(|values| {
            answered_and_failed(&values).1 as f64 > served(&values) as f64 * FAILING_SHARE
        });
        has_failures
            || acute.iter().any(|objective| {
                let key = (Subject::Slo(objective.name.into()), reporter);
                let values = windows.sum_recent(&key, step.clone()).unwrap_or_default();
                let [good, bad] = [Figure::Good, Figure::Bad].map(|part| values.or_zero(part));
                slo::burn(objective.slo, good, bad) > Some(objective.max_burn)
            })
    };
    let was_bad = |start: i64| {
        let burned = acute.iter().any(|objective| {
            let key = (Subject::Slo(objective.name.into()), reporter);
            let (good, bad) = windows.spark_step(&key, start).unwrap_or_default();
            slo::burn(objective.slo, good, bad) > Some(objective.max_burn)
        });
        Some(series.earlier_bad_share(start)? > FAILING_SHARE || burned)
    };
    found.episode = series.follow(
        (found.span, found.total),
        found.is_troubled(),
        is_bad,
        was_bad,
        earlier,
    );
    found.last_acute = last_acute;
    found.is_quiet = series
        .last(SHORT_SPAN)
        .is_some_and(|(_, values)| served(&values) < MIN_SAMPLE_SIZE);
    Some(found)
}

fn objectives<'a>(
    policy: Option<&'a Policy>,
    statuses: &'a [SloStatus],
    max_burn: impl Fn(&SloStatus) -> f64,
) -> Vec<Objective<'a>> {
    let objective = |status: &'a SloStatus| {
        Some(Objective {
            name: &status.name,
            slo: policy?.slos.get(&status.name)?,
            max_burn: max_burn(status),
        })
    };
    statuses.iter().filter_map(objective).collect()
}
