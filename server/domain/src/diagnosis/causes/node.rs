//! Names the cause of trouble that begins in a service or a dependency itself. It tells apart a
//! retry storm, overload, plain failure, and trouble that nothing explains.

use fusebox_api::{LikelyCause, Remedy};
use fusebox_shared::text::{count, figure, share, times};
use fusebox_telemetry::health::symptoms::{Episode, FailureMode, MIN_SURGE, RequestSymptoms};

use super::{Case, Finding, evidence, next_step, relief, step};
use crate::diagnosis::facts::{Call, ServiceFacts};

/// The place at which the trouble begins.
pub struct Node<'a> {
    pub name: &'a str,
    /// This is `None` if Fusebox knows the node only from its callers.
    pub service: Option<&'a ServiceFacts>,
    /// The calls to it that are going wrong.
    pub calls: Vec<Call<'a>>,
    /// Its own requests, if they are in trouble for no reason that lies further on.
    pub requests: Option<&'a RequestSymptoms>,
}

pub fn find<'a>(case: &Case<'a>, name: &'a str) -> Option<Finding> {
    let service = case.graph.find(name);
    let blames_itself = case.spread.links.iter().any(|link| link.call.is_none());
    // Once a switch has stopped its requests, the failures in its last minute are old.
    let is_cut_off = |own: &RequestSymptoms| own.is_quiet && !case.spread.reliefs.is_empty();
    let calls = case.spread.calls();
    let node = Node {
        name,
        service,
        calls: calls.filter(|call| call.edge.callee == name).collect(),
        requests: service
            .and_then(ServiceFacts::troubled_requests)
            .filter(|own| blames_itself && !is_cut_off(own)),
    };
    if node.calls.is_empty() && node.requests.is_none() {
        return relief::find(case, name).or_else(|| just_ended(case, name));
    }

    let mut evidence = evidence::of_calls(&node.calls);
    let storm = worst_retries(case).filter(|_| node.is_struggling());
    let (cause, because) = if let Some(call) = storm {
        evidence.push(format!(
            "{} sends {} as many attempts to {} as it makes calls.",
            call.caller.name,
            times(call.attempts().amplification()),
            call.edge.dependency
        ));
        (
            LikelyCause::RetryStorm,
            format!("retries are swamping {name}"),
        )
    } else if let Some(sign) = node.sign_of_overload(case) {
        evidence.push(sign);
        (LikelyCause::Overload, format!("{name} is overloaded"))
    } else if node.calls.is_empty() {
        (LikelyCause::NotKnown, node.own_state())
    } else {
        node.seen_by_callers()
    };
    match service {
        Some(service) if service.assessment.is_none() => {
            evidence.push(format!("Nothing is reporting for {name} itself."));
        }
        Some(service) if blames_itself && cause != LikelyCause::Overload => {
            evidence.extend(evidence::ruled_out(service));
        }
        _ => {}
    }

    let headline = match cause {
        LikelyCause::NotKnown => format!("{because}, and the cause is not known."),
        _ => case.sufferers.headline(Some(name), &because),
    };
    Some(Finding {
        cause,
        headline,
        evidence,
        overrides: relief::overrides(&case.spread.reliefs),
        next: next_step::choose(case, &node, cause, storm)?,
    })
}

/// Describes calls that are no longer seen to go wrong, while services further up still suffer.
fn just_ended(case: &Case<'_>, name: &str) -> Option<Finding> {
    let link = case.spread.links.first()?;
    let service = &case.graph.services[link.service];
    let symptoms = link.call.map(|call| call.symptoms);
    let wait = if symptoms.is_some_and(|symptoms| symptoms.is_idle) {
        format!("No calls reach {name} now, so whether it has recovered is unknown.")
    } else {
        format!("Calls to {name} no longer go wrong. Wait for the other services to follow.")
    };
    let (cause, state) = match surge(symptoms.and_then(|symptoms| symptoms.episode)) {
        Some(_) => (LikelyCause::Overload, "overloaded"),
        None => (LikelyCause::FailingDependency, "in trouble"),
    };
    let because = format!("{name} was {state} a moment ago");
    Some(Finding {
        cause,
        headline: case.sufferers.headline(Some(name), &because),
        evidence: Vec::new(),
        overrides: Vec::new(),
        next: step(service, Remedy::Wait, wait),
    })
}

/// Returns the calls on the way to the root whose retries multiply the load most, if they do so
/// by enough to be a storm.
fn worst_retries<'a>(case: &Case<'a>) -> Option<Call<'a>> {
    let amplification = |call: &Call<'_>| call.attempts().amplification();
    let troubled = case.spread.calls().filter(|call| call.trouble().is_some());
    troubled
        .filter(|call| amplification(call) >= MIN_SURGE)
        .max_by(|a, b| amplification(a).total_cmp(&amplification(b)))
}

/// Describes the surge of demand in an episode, if it had one.
fn surge(episode: Option<Episode>) -> Option<String> {
    let surge = episode?.surge?;
    Some(format!(
        "rose to {} a second, from at most {} in the minutes before",
        figure(surge.rate),
        figure(surge.peak_rate_before)
    ))
}

impl Node<'_> {
    /// Returns its requests if most of those that failed were shed.
    fn shedding(&self) -> Option<&RequestSymptoms> {
        self.requests
            .filter(|own| own.is_failing && own.shed >= own.failed.div_ceil(2))
    }

    /// Whether it fails in the ways that too much load causes.
    fn is_struggling(&self) -> bool {
        let mut calls = self.calls.iter();
        calls.all(|call| call.symptoms.last_sent.suggests_load()) || self.shedding().is_some()
    }

    fn sign_of_overload(&self, case: &Case<'_>) -> Option<String> {
        for call in &self.calls {
            if let Some(surge) = surge(call.symptoms.episode) {
                return Some(format!("Calls from {} {surge}.", call.caller.name));
            }
        }
        // Breakers on the way can keep a surge from showing in the calls to the node itself.
        for link in case.spread.links.iter().filter(|_| self.is_struggling()) {
            let service = &case.graph.services[link.service];
            if let Some(surge) = surge(service.requests().and_then(|own| own.episode)) {
                return Some(format!("Requests to {} {surge}.", service.name));
            }
        }
        if let Some(own) = self.shedding() {
            return Some(format!(
                "Its own limits refused {} of its {} in {}.",
                share(own.shed, own.total),
                count(own.total, "request"),
                own.span.words()
            ));
        }
        let is_throttled = self.has_mode(FailureMode::Throttled);
        is_throttled.then(|| "It answers 429, which asks its callers to send less.".into())
    }

    fn has_mode(&self, mode: FailureMode) -> bool {
        let mut calls = self.calls.iter();
        calls.any(|call| call.symptoms.last_sent.failure_mode() == Some(mode))
    }

    /// Says what is wrong with a service that no caller blames.
    fn own_state(&self) -> String {
        let state = match self.requests {
            Some(own) if own.is_failing => "failing",
            Some(own) if own.slowness.is_some() => "slow",
            _ => "degrading more requests than its SLO allows",
        };
        format!("{} is {state}", self.name)
    }

    /// Says what is wrong with a dependency, going by the calls to it.
    fn seen_by_callers(&self) -> (LikelyCause, String) {
        let name = self.name;
        let any = |test: fn(&Call<'_>) -> bool| self.calls.iter().any(test);
        let because = if self.has_mode(FailureMode::Unreachable) {
            format!("{name} cannot be reached")
        } else if any(|call| {
            call.symptoms.last_sent.failure_mode().is_some() && call.attempts().bad() > 0
        }) && any(|call| call.trouble().is_some() || call.attempts().lost() > 0)
        {
            format!("{name} is failing")
        } else if any(|call| call.attempts().rejected_by_breaker > 0) {
            format!("breakers are rejecting calls to {name}")
        } else if any(|call| call.attempts().rejected_by_limit > 0) {
            let because = format!("calls to {name} are over their limit");
            return (LikelyCause::Overload, because);
        } else {
            format!("{name} is slow")
        };
        (LikelyCause::FailingDependency, because)
    }
}
