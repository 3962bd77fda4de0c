//! Words the events of a timeline, and finds the moments that a post-mortem measures.

use fusebox_api::{
    Action, AuditEntry, Milestones, Receipt, SourceKind, SwitchUse, TimelineEvent, TimelineKind,
    links,
};
use fusebox_shared::{
    Name, Time,
    protocol::BreakerState,
    text::{as_sentence, count, grouped, share},
    time::humanize,
};
use fusebox_telemetry::{BreakerInterval, MINUTE, Subject, troubles::Trouble};

use crate::{notifications::burn::AlertPeriod, overrides::impact};

/// Breakers that open again within this many milliseconds have not recovered.
const BREAKER_GAP: i64 = 30_000;
/// A report covers 5 s, and is spread over two steps of history. So a step can show what happened up
/// to this many milliseconds after its start.
const FIGURES_BLUR: i64 = 10_000;

fn event(at: Time, kind: TimelineKind, service: &Name, words: String) -> TimelineEvent {
    TimelineEvent {
        at,
        kind,
        service: Some(service.clone()),
        words,
        reason: None,
        receipt: None,
        link: None,
    }
}

pub fn change(entry: &AuditEntry, receipt: Option<&Receipt>) -> TimelineEvent {
    TimelineEvent {
        at: entry.at,
        kind: if entry.action == Action::Annotate {
            TimelineKind::Note
        } else {
            TimelineKind::Change
        },
        service: entry.service.clone(),
        words: entry.sentence(),
        reason: entry.reason.clone(),
        receipt: receipt.map(|receipt| as_sentence(&receipt.headline())),
        link: links::of(entry),
    }
}

/// Returns `None` until something has been measured.
pub fn relief(service: &Name, used: &SwitchUse) -> Option<TimelineEvent> {
    let seconds = used.after.as_ref()?.seconds;
    let figures = used
        .figures()
        .into_iter()
        .map(|[name, before, after]| format!("{name}: {before} before, {after} after."));
    let words = format!(
        "The effect of {} at {}. {} {}",
        used.switch,
        used.position,
        Vec::from_iter(figures).join(" "),
        used.caption()
    );
    Some(event(
        Time(impact::window_after(used).start + (seconds * 1000.0) as i64),
        TimelineKind::Relief,
        service,
        words,
    ))
}

pub fn alert(period: &AlertPeriod) -> Vec<TimelineEvent> {
    let (service, alert, slo) = (&period.service.name, period.alert(), &period.slo);
    let words = format!(
        "The {alert} of SLO {slo} fired: its error budget burned at {}.",
        period.why
    );
    let mut events = vec![event(period.from, TimelineKind::Alert, service, words)];
    if let Some(until) = period.until {
        let words = format!(
            "The {alert} of SLO {slo} cleared, after {}.",
            humanize(until.since(period.from))
        );
        events.push(event(until, TimelineKind::Recovery, service, words));
    }
    events
}

pub fn trouble(service: &Name, trouble: &Trouble) -> Vec<TimelineEvent> {
    let (what, fault, noun) = match &trouble.subject {
        Subject::Dependency(name) => (
            format!("Calls to {name}"),
            "fail or be rejected".to_owned(),
            "attempts",
        ),
        Subject::Slo(name) => (
            "Requests".to_owned(),
            format!("miss SLO {name}"),
            "requests",
        ),
        _ => (
            "Requests".to_owned(),
            "fail or be shed".to_owned(),
            "requests",
        ),
    };
    let began = if trouble.may_be_older {
        "were already seen to"
    } else {
        "began to"
    };
    let results = trouble.results;
    let words = format!(
        "{what} {began} {fault}. While it lasted, {} of {} {noun} did.",
        share(results.bad, results.all),
        grouped(results.all)
    );
    let from = Time(trouble.from);
    let mut events = vec![event(from, TimelineKind::Trouble, service, words)];
    if let Some(end) = trouble.end {
        let length = humanize(Time(end.at).since(from));
        let words = if end.is_idle {
            format!(
                "{what} stopped altogether, after {length} of trouble. That does not show whether its cause was fixed."
            )
        } else {
            format!("{what} ceased to {fault}, after {length}.")
        };
        events.push(event(Time(end.at), TimelineKind::Recovery, service, words));
    }
    events
}

/// Returns an event for each time that a dependency's breakers opened, and one when they had all
/// closed. A breaker that flaps on many instances would otherwise bury everything else.
pub fn breakers(service: &Name, mut spans: Vec<BreakerInterval>) -> Vec<TimelineEvent> {
    spans.sort_by(|a, b| (&a.dependency, a.from).cmp(&(&b.dependency, b.from)));
    let mut events = Vec::new();
    for of_dependency in spans.chunk_by(|a, b| a.dependency == b.dependency) {
        let (closed, tripped): (Vec<_>, Vec<_>) = of_dependency
            .iter()
            .partition(|span| span.state == BreakerState::Closed);
        let mut reached = i64::MIN;
        let is_same_episode = |last: &&BreakerInterval, next: &&BreakerInterval| {
            reached = reached.max(last.until);
            next.from - reached < BREAKER_GAP
        };
        for episode in tripped.chunk_by(is_same_episode) {
            let first = episode[0];
            let instances =
                std::collections::BTreeSet::from_iter(episode.iter().map(|span| &span.instance));
            let openings = episode
                .iter()
                .filter(|span| span.state == BreakerState::Open)
                .count()
                .max(1);
            let why = first
                .why
                .as_deref()
                .map(|why| format!(" The first reason: {}", as_sentence(why)))
                .unwrap_or_default();
            let words = format!(
                "The breaker for {} opened on {}. It did so {} in all, on {}.{why}",
                first.dependency,
                first.instance,
                count(openings as u64, "time"),
                count(instances.len() as u64, "instance")
            );
            events.push(event(
                Time(first.from),
                TimelineKind::Breaker,
                service,
                words,
            ));

            // A span also ends where the figures do, which says nothing of the breaker.
            let last = episode
                .iter()
                .max_by_key(|span| span.until)
                .unwrap_or(&first);
            if closed
                .iter()
                .any(|span| span.instance == last.instance && span.from == last.until)
            {
                let words = format!(
                    "The last open breaker for {} closed, on {}.",
                    last.dependency, last.instance
                );
                events.push(event(
                    Time(last.until),
                    TimelineKind::Recovery,
                    service,
                    words,
                ));
            }
        }
    }
    events
}

/// A trouble is timed from figures, and so may be listed just before the change that caused it. This
/// adds a sentence to each one whose order is in doubt.
pub fn mark_uncertain_order(events: &mut [TimelineEvent]) {
    let is_change =
        |event: &&TimelineEvent| matches!(event.kind, TimelineKind::Change | TimelineKind::Note);
    let changes = Vec::from_iter(events.iter().filter(is_change).map(|event| event.at));
    for event in events {
        let is_just_after = |at: &Time| (0..=FIGURES_BLUR).contains(&(at.0 - event.at.0));
        if event.kind == TimelineKind::Trouble && changes.iter().any(is_just_after) {
            event.words += " This time can be 10 s early, so the change below may have come first.";
        }
    }
}

pub fn milestones(
    troubles: &[Trouble],
    alerts: &[AlertPeriod],
    changes: &[AuditEntry],
) -> Milestones {
    let Some(began) = troubles.iter().map(|trouble| Time(trouble.from)).min() else {
        return Milestones::default();
    };
    let is_response = |entry: &&AuditEntry| {
        matches!(entry.action, Action::Engage | Action::RollBack)
            && entry.source.kind != SourceKind::System
    };
    let responses = Vec::from_iter(changes.iter().filter(is_response).map(|entry| entry.at));
    Milestones {
        began: Some(began),
        detected: alerts
            .iter()
            .map(|period| period.from)
            .filter(|at| *at >= began)
            .min(),
        acted: responses.iter().copied().filter(|at| *at >= began).min(),
        recovered: recovery(troubles, &responses),
    }
}

/// Returns when the last trouble ended. Traffic that merely stops shows no recovery, unless an
/// override or a rollback was made at about that time, or another trouble really ended then.
fn recovery(troubles: &[Trouble], responses: &[Time]) -> Option<Time> {
    let ends: Vec<_> = troubles
        .iter()
        .map(|trouble| trouble.end)
        .collect::<Option<_>>()?;
    let last = ends.iter().map(|end| end.at).max()?;
    let is_near = |at: i64| (last - at).abs() <= MINUTE;
    let is_explained = ends.iter().any(|end| !end.is_idle && is_near(end.at))
        || responses.iter().any(|at| is_near(at.0));
    is_explained.then_some(Time(last))
}

#[test]
fn traffic_that_merely_stops_is_no_recovery() {
    let ended = |at, is_idle| Trouble {
        subject: Subject::Presence,
        from: 0,
        may_be_older: false,
        results: Default::default(),
        end: Some(fusebox_telemetry::troubles::TroubleEnd { at, is_idle }),
    };
    let last = Time(10 * MINUTE);
    let after = |other_end| [ended(other_end, false), ended(last.0, true)];
    assert_eq!(recovery(&after(MINUTE), &[Time(MINUTE)]), None);
    assert_eq!(recovery(&after(MINUTE), &[Time(last.0 - 5000)]), Some(last));
    assert_eq!(recovery(&after(last.0 - 5000), &[]), Some(last));
}

#[test]
fn a_trouble_that_is_listed_just_before_a_change_says_that_the_order_is_in_doubt() {
    let at = |seconds: i64, kind| {
        event(
            Time(seconds * 1000),
            kind,
            &Name::production(),
            String::new(),
        )
    };
    let mut events = [
        at(0, TimelineKind::Trouble),
        at(15, TimelineKind::Trouble),
        at(21, TimelineKind::Note),
    ];
    mark_uncertain_order(&mut events);
    assert_eq!(
        events.map(|event| event.words.contains("may have come first")),
        [false, true, false]
    );
}
