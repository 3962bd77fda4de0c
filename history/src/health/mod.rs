//! Assesses a service's health from its recent traffic, and explains the result in a sentence.

pub mod symptoms;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use fusebox_api::{
    BlindSpot, Bounds, Burn, Calls, Edge, Figure, Health, Outlier, Reporter, Requests,
    ServiceState, Severity, SloStatus, Sparkline, slo, slo::MIN_SAMPLE_SIZE,
};
use fusebox_shared::{
    Time,
    counters::Counter,
    policy::Policy,
    protocol::BreakerState,
    text::{count, share, times},
};

use self::symptoms::Symptoms;
use crate::{
    MetricValues, Subject,
    traffic_totals::answered_and_failed,
    window::{RollingWindows, SPARK_REACH, SPARK_STEP},
};

pub struct Assessment {
    pub health: Health,
    pub edges: Vec<Edge>,
    /// The calls of each route and partition.
    pub slices: Vec<Edge>,
    pub slos: Vec<SloStatus>,
    pub outliers: Vec<Outlier>,
    pub symptoms: Symptoms,
}

impl Default for Assessment {
    fn default() -> Self {
        let health = Health {
            condition: ServiceState::Waiting,
            why: String::new(),
            since: None,
            last_data: None,
            observed_only: false,
            requests: None,
            calls: None,
            breakers: BTreeMap::new(),
            burn: None,
            sparkline: Sparkline::default(),
        };
        Self {
            health,
            edges: Vec::new(),
            slices: Vec::new(),
            slos: Vec::new(),
            outliers: Vec::new(),
            symptoms: Symptoms::default(),
        }
    }
}

fn seconds(values: &MetricValues) -> f64 {
    values.or_zero(Figure::CoveredMs) as f64 / 1000.0
}

fn blind_spot(values: &MetricValues) -> Option<BlindSpot> {
    BlindSpot::ALL
        .iter()
        .copied()
        .find(|spot| values.or_zero(spot.figure()) > 0)
}

pub fn calls((reported_by, values): (Reporter, MetricValues)) -> Calls {
    let most = |min: u64| min.saturating_add(values.or_zero(Figure::PossibleRetries));
    let is_bounded = values.or_zero(Figure::Unbounded) == 0;
    let answered =
        |successes: u64| successes.saturating_add(values.or_zero(Counter::BusinessErrors));
    Calls {
        reported_by,
        seconds: seconds(&values),
        originals: values.get(Counter::Calls),
        retries: values.get(Counter::Retries).map(|min| Bounds {
            min,
            max: is_bounded.then(|| most(min)),
        }),
        hedges: values.get(Counter::Hedges),
        answered: values.get(Counter::Successes).map(answered),
        failed: values.sum(Counter::FAILURES, Figure::OtherFailures),
        rejected: values.sum(Counter::REJECTIONS, Figure::OtherRejections),
        fallbacks: values.sum(Counter::FALLBACKS, Figure::OtherFallbacks),
        streams: values.or_zero(Counter::Streams),
        blind_spot: blind_spot(&values),
    }
}

fn requests((reported_by, values): (Reporter, MetricValues)) -> Requests {
    let (answered, failed) = answered_and_failed(&values);
    let degraded = values.get(Figure::Degraded);
    Requests {
        reported_by,
        seconds: seconds(&values),
        total: answered.saturating_add(failed),
        failed,
        degraded,
        blind_spot: blind_spot(&values),
    }
}

pub fn unreported(service: ServiceInfo<'_>, name: &str) -> Edge {
    let declared = service.policy.and_then(|policy| policy.call_settings(name));
    Edge {
        service: service.name.clone(),
        dependency: name.into(),
        callee: declared
            .map_or(name, |dependency| &dependency.service)
            .into(),
        calls: None,
        breakers: BTreeMap::new(),
        why: None,
        since: None,
        forced: None,
        hosts: None,
    }
}

/// Sums the last minute's calls to one dependency. Agents are preferred if they know how their
/// calls ended. Otherwise the source is the first that shows strain, else the first with outcomes,
/// else the first with calls. This way a breaker that is unused, or that takes a 503 for a success,
/// does not hide the failures that a proxy sees.
fn calls_to(windows: &RollingWindows, dependency: &Subject) -> Option<Calls> {
    let has_calls = |calls: &Calls| calls.originals > Some(0) || calls.blind_spot.is_some();
    let has_outcomes = |calls: &Calls| has_calls(calls) && calls.unknown_outcomes().is_none();
    let first = windows
        .last_minute(|subject| subject == dependency)
        .map(calls);
    if first.is_some_and(|calls| calls.reported_by == Reporter::Agent && has_outcomes(&calls)) {
        return first;
    }
    let mut sources = Vec::from_iter(first);
    for &reporter in Reporter::ALL
        .iter()
        .filter(|reporter| Some(**reporter) != first.map(|first| first.reported_by))
    {
        if let Some(values) = windows.last_minute_from(&(dependency.clone(), reporter)) {
            sources.push(calls((reporter, values)));
        }
    }
    let sources = || sources.iter().copied();
    sources()
        .find(|calls| calls.strain().is_some())
        .or_else(|| sources().find(has_outcomes))
        .or_else(|| sources().find(has_calls))
        .or(first)
}

fn edge(windows: &RollingWindows, service: ServiceInfo<'_>, subject: Subject) -> Edge {
    let name = subject.called().unwrap_or_default();
    let readings = windows.live.values().filter_map(|reading| {
        let ((found, reporter), _) = reading
            .series
            .range((subject.clone(), Reporter::Agent)..)
            .next()?;
        (*found == subject).then_some((*reporter, reading))
    });
    let hosts = readings
        .clone()
        .filter_map(|(_, reading)| reading.hosts.get(name).copied())
        .max_by_key(|hosts| hosts.ejected);
    let first = readings.clone().map(|(reporter, _)| reporter).min();
    let readings = readings
        .filter(|(reporter, _)| Some(*reporter) == first)
        .map(|(_, reading)| reading);

    let spans =
        readings.filter_map(|reading| windows.cursors.open_interval(&reading.instance, name));
    let mut breakers = BTreeMap::new();
    for span in spans.clone() {
        *breakers.entry(span.state).or_default() += 1;
    }
    let worst = spans
        .filter(|span| span.state != BreakerState::Closed)
        .min_by_key(|span| (span.state, span.from));
    Edge {
        calls: calls_to(windows, &subject),
        breakers,
        why: worst.and_then(|span| span.why.clone()),
        since: worst.map(|span| Time(span.from)),
        hosts,
        ..unreported(service, name)
    }
}

fn sparkline(windows: &RollingWindows, slo: Option<&SloStatus>) -> Sparkline {
    let slo = slo.map(|slo| Subject::Slo(slo.name.to_string()));
    let choices: [&dyn Fn(&Subject) -> bool; 3] = [
        &|subject| Some(subject) == slo.as_ref(),
        &|subject| *subject == Subject::Requests,
        &|subject| subject.dependency().is_some(),
    ];
    let gaps = vec![None; (SPARK_REACH / SPARK_STEP) as usize];
    let mut line = Sparkline {
        all: gaps.clone(),
        bad: gaps,
    };
    let chosen = choices
        .into_iter()
        .map(|wanted| windows.spark(wanted))
        .find(|(_, steps)| !steps.is_empty());
    let (from, steps) = chosen.unwrap_or_default();
    for (start, _, values) in steps
        .into_iter()
        .filter(|(.., values)| values.or_zero(Figure::ReportedMs) > 0)
    {
        let [good, bad] = [Figure::Good, Figure::Bad]
            .map(|figure| values.or_zero(figure) as f64 / seconds(&values));
        let short = |rate: f64| ((rate * 100.0).round() / 100.0) as f32;
        let step = ((start - from) / SPARK_STEP) as usize;
        line.all[step] = Some(short(good + bad));
        line.bad[step] = Some(short(bad));
    }
    line
}

/// Finds the most serious problem with the service's dependencies, and describes it.
fn trouble<'a>(edges: impl Iterator<Item = &'a Edge> + Clone) -> Option<(ServiceState, String)> {
    let is_called = |edge: &&Edge| edge.calls.is_none_or(|calls| calls.originals != Some(0));
    let tripped = edges.clone().filter(|edge| edge.is_tripped());
    let tripped = tripped
        .clone()
        .find(is_called)
        .or(tripped.clone().next())
        .map(|edge| {
            let (name, state) = (&edge.dependency, edge.breakers_sentence());
            let mut why = if edge.breakers.is_empty() {
                format!("Envoy has {state} for {name}.")
            } else {
                format!("The breaker for {name} is {state}.")
            };
            if !is_called(&edge) {
                why += " No calls are being sent, so whether it has recovered is unknown.";
            }
            (ServiceState::Tripped, why)
        });
    let strained = edges.filter_map(|edge| Some((edge, edge.strain()?)));
    let strained = strained
        .max_by_key(|(_, (bad, _))| *bad)
        .map(|(edge, (bad, all))| {
            let why = format!(
                "{} of attempts at {} failed or were rejected.",
                share(bad, all),
                edge.dependency
            );
            (ServiceState::Strained, why)
        });
    tripped.or(strained)
}

/// Explains that outcomes are unknown, either for inbound requests or for the dependency that has
/// the most such calls.
fn unknown_outcomes(health: &Health, edges: &[Edge]) -> Option<String> {
    if let Some(spot) = health.requests.and_then(|requests| requests.blind_spot) {
        return Some(format!(
            "The outcome of its inbound requests is unknown. {}",
            spot.advice()
        ));
    }
    let unknown = edges
        .iter()
        .filter_map(|edge| Some((edge, edge.calls?.unknown_outcomes()?)));
    let (edge, calls) = unknown.max_by_key(|(_, calls)| *calls)?;
    let name = &edge.dependency;
    if let Some(spot) = edge.calls?.blind_spot {
        return Some(format!(
            "Whether {name} is failing is unknown. {}",
            spot.advice()
        ));
    }
    Some(format!(
        "The outcome of {} to {name} in the last minute is unknown, so it may be failing. Either the callers give up \
         before an answer comes, or the source has to be told to export statuses.",
        count(calls, "call"),
    ))
}

/// Describes a dependency that is seldom called and mostly fails, if there is one.
fn few_and_failing(edges: &[Edge]) -> Option<String> {
    let (edge, (bad, all)) = edges
        .iter()
        .find_map(|edge| Some((edge, edge.few_and_failing()?)))?;
    Some(format!(
        "{bad} of {} at {} failed or were rejected in the last minute, too few to judge by.",
        count(all, "attempt"),
        edge.dependency
    ))
}

fn condition(
    health: &Health,
    (edges, slices): (&[Edge], &[Edge]),
    worst: Option<&SloStatus>,
) -> (ServiceState, String) {
    let trouble = trouble(edges.iter().chain(slices));
    let with_cause = |state, effect: String| match &trouble {
        Some((_, cause)) => (state, format!("{cause} {effect}")),
        None => (state, effect),
    };
    let last_minute = |slo: &SloStatus| match slo.last_minute.burn {
        Some(burn) => format!(
            "In the last minute, its error budget burned at {}, where 1× is sustainable.",
            times(burn)
        ),
        None => "It had no requests in the last minute.".into(),
    };
    let firing = worst.and_then(|slo| {
        let severity = slo.firing()?.severity;
        let why = format!(
            "So many requests have missed SLO {} that an alert fires. {}",
            slo.name,
            last_minute(slo)
        );
        Some((severity, why))
    });
    let (requests, failed) = health
        .requests
        .map_or((0, 0), |requests| (requests.total, requests.failed));
    // The service's total is from one source, and each dependency may have another.
    let all_calls = edges
        .iter()
        .filter_map(|edge| edge.calls?.originals)
        .reduce(u64::saturating_add);
    let traffic = requests.max(all_calls.unwrap_or(0));
    let flaring = worst.filter(|slo| slo.last_minute.total >= MIN_SAMPLE_SIZE);
    let flaring = flaring.filter(|slo| slo.last_minute.burn > Some(slo.paging_factor()));

    if let Some((Severity::Page, why)) = firing {
        with_cause(ServiceState::Burning, why)
    } else if requests >= MIN_SAMPLE_SIZE && failed >= requests.div_ceil(20) {
        let why = format!(
            "{} of requests failed or were refused in the last minute.",
            share(failed, requests)
        );
        with_cause(ServiceState::Failing, why)
    } else if let Some(slo) = flaring {
        let why = format!(
            "Too many requests miss SLO {}. {}",
            slo.name,
            last_minute(slo)
        );
        with_cause(ServiceState::Failing, why)
    } else if let Some(trouble) = trouble {
        trouble
    } else if let Some((_, why)) = firing {
        (ServiceState::SlowBurn, why)
    } else if let Some(why) = unknown_outcomes(health, edges) {
        (ServiceState::Stale, why)
    } else if health.requests.is_none() && all_calls.is_none() {
        (
            ServiceState::NoTraffic,
            "It counts neither inbound requests nor calls.".into(),
        )
    } else if requests < MIN_SAMPLE_SIZE && failed > 0 {
        let why = format!(
            "{failed} of {} failed in the last minute, too few to judge by.",
            count(requests, "request")
        );
        (ServiceState::TooFew, why)
    } else if let Some(why) = few_and_failing(edges).or_else(|| few_and_failing(slices)) {
        (ServiceState::TooFew, why)
    } else if traffic == 0 {
        (
            ServiceState::NoTraffic,
            "It had no request or call in the last minute.".into(),
        )
    } else {
        let noun = if traffic == requests {
            "request"
        } else {
            "call"
        };
        let (state, verdict) = if traffic < MIN_SAMPLE_SIZE {
            (ServiceState::TooFew, "too few to judge by")
        } else {
            (ServiceState::Normal, "and no sign of trouble")
        };
        (
            state,
            format!("{} in the last minute, {verdict}.", count(traffic, noun)),
        )
    }
}

pub fn assess(
    windows: &RollingWindows,
    service: ServiceInfo<'_>,
    before: &Assessment,
) -> Assessment {
    let policy = service.policy;
    let names: BTreeSet<_> = windows.dependencies().collect();
    let edges: Vec<_> = names
        .into_iter()
        .map(|name| edge(windows, service, Subject::Dependency(name.into())))
        .collect();
    let slices: Vec<_> = windows
        .slices()
        .map(|subject| edge(windows, service, subject.clone()))
        .collect();
    let slos = policy.into_iter().flat_map(|policy| &policy.slos);
    let slos: Vec<_> = slos
        .map(|(name, objective)| slo::assess(name, objective, |window| windows.slo(name, window)))
        .collect();

    let worst = slos.iter().reduce(|worst, slo| {
        if slo.urgency() > worst.urgency() {
            slo
        } else {
            worst
        }
    });
    let mut breakers = BTreeMap::new();
    for (state, number) in edges.iter().chain(&slices).flat_map(|edge| &edge.breakers) {
        *breakers.entry(*state).or_default() += number;
    }
    let mut health = Health {
        last_data: windows.cursors.last_heard().map(Time),
        requests: windows
            .last_minute(|subject| *subject == Subject::Requests)
            .map(requests),
        calls: windows
            .last_minute(|subject| subject.dependency().is_some())
            .map(calls),
        breakers,
        burn: worst
            .zip(worst.and_then(|slo| slo.alerts.first()))
            .map(|(slo, fastest)| Burn {
                slo: slo.name.clone(),
                last_minute: slo.last_minute.burn,
                five_minutes: fastest.short.burn,
                hour: fastest.long,
            }),
        sparkline: sparkline(windows, worst),
        ..Assessment::default().health
    };
    if !windows.live.is_empty()
        && windows
            .last_minute(|subject| *subject == Subject::Presence)
            .is_some()
    {
        (health.condition, health.why) = condition(&health, (&edges, &slices), worst);
        health.since = match before.health.condition {
            ServiceState::Waiting => None,
            same if same == health.condition => before.health.since,
            _ => Some(Time(windows.watermark)),
        };
    }
    Assessment {
        symptoms: Symptoms::find(windows, policy, (&health, &edges, &slos), &before.symptoms),
        health,
        edges,
        slices,
        slos,
        outliers: windows.outlier_detector.outliers(&windows.live),
    }
}

/// What an assessment needs to know about a service besides its traffic.
#[derive(Clone, Copy)]
pub struct ServiceInfo<'a> {
    pub name: &'a fusebox_shared::Name,
    /// The stable version of its policy.
    pub policy: Option<&'a Policy>,
}
