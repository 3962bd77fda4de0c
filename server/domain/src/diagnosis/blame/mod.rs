//! Decides what explains each service's trouble: one of its calls, an override, a change of its
//! policy, or nothing that lies outside the service.
//!
//! A service is asked to explain itself when its requests are in trouble, or when a caller blames
//! it. Blame thus moves down the call graph until it can go no further.

mod calls;
mod changes;

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{Time, control::Control};
use fusebox_telemetry::health::symptoms::{FailureMode, RequestSymptoms};

use self::{
    calls::{Failures, explained_by, is_slow},
    changes::{
        blamed_override, cut_short_by_policy, forced_open, has_bad_inbound_policy, has_bad_policy,
    },
};
use super::facts::{BREAKER_MEMORY_MS, Call, Graph};

/// A place at which trouble begins.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Root<'a> {
    /// The latest policy of the service with this index.
    Policy(usize),
    Override(usize, Control),
    /// A service, or a dependency that Fusebox knows only from its callers.
    Node(&'a str),
}

pub(super) enum Target<'a> {
    Root(Root<'a>),
    /// The service with this index, whose own links lead further.
    Service(usize),
}

/// One step of blame, from a service to something that is wrong.
pub(super) struct Link<'a> {
    pub service: usize,
    /// The calls that are going wrong, or `None` if the service blames something of its own.
    pub call: Option<Call<'a>>,
    pub target: Target<'a>,
    pub explains: Explains,
    /// True if the calls are no longer in trouble, but the figures that they spoiled still are.
    pub is_over: bool,
}

/// Which harm to a service's requests a link accounts for. If it is none, the service absorbs the
/// trouble, and its callers do not feel it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Explains {
    pub failures: bool,
    pub slowness: bool,
    pub degradation: bool,
}

/// What a service is asked to explain.
#[derive(Clone, Copy, PartialEq)]
struct Complaint {
    fails: bool,
    /// Its requests take longer than this many milliseconds.
    slower_than: Option<f64>,
    is_too_degraded: bool,
    /// Whatever ended before this time cannot be the cause.
    evidence_from: Time,
}

impl Explains {
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl Complaint {
    fn of_own(requests: &RequestSymptoms) -> Self {
        Self {
            fails: requests.is_failing,
            slower_than: requests.slowness.map(|slowness| slowness.limit_ms),
            is_too_degraded: requests.is_too_degraded,
            evidence_from: requests.span.from,
        }
    }

    /// Returns what a caller asks of the service that `link` blames through `call`.
    fn of_caller(link: &Link<'_>, call: Call<'_>) -> Self {
        let sent = &call.symptoms.last_sent;
        let only_waits = link.explains.slowness && call.trouble().is_none() && !link.is_over;
        let is_slow = only_waits || sent.failure_mode() == Some(FailureMode::Timeouts);
        Self {
            // A request that its caller gave up on counts as failed too.
            fails: !only_waits || sent.abandoned > 0,
            slower_than: sent.mean_ms().filter(|_| is_slow),
            is_too_degraded: false,
            evidence_from: match call.last_trouble() {
                Some(last) if link.is_over => Time(last.0 - BREAKER_MEMORY_MS),
                _ => call.evidence_from(),
            },
        }
    }

    fn merge(self, other: Self) -> Self {
        let limits = self.slower_than.into_iter().chain(other.slower_than);
        Self {
            fails: self.fails || other.fails,
            slower_than: limits.reduce(f64::min),
            is_too_degraded: self.is_too_degraded || other.is_too_degraded,
            evidence_from: self.evidence_from.min(other.evidence_from),
        }
    }

    fn everything(self) -> Explains {
        Explains {
            failures: self.fails,
            slowness: self.slower_than.is_some(),
            degradation: self.is_too_degraded,
        }
    }
}

/// Returns the links of every service that is in trouble, is blamed, or makes calls that go wrong.
pub(super) fn find_links<'a>(graph: &Graph<'a>) -> Vec<Link<'a>> {
    let mut complaints = BTreeMap::new();
    let mut to_examine = BTreeSet::new();
    for (index, service) in graph.services.iter().enumerate() {
        if let Some(requests) = service.troubled_requests() {
            complaints.insert(index, Complaint::of_own(requests));
            to_examine.insert(index);
        } else if service.calls().any(|call| call.trouble().is_some()) {
            to_examine.insert(index);
        }
    }

    // A service is examined again when a caller adds to its complaint. Complaints only ever grow,
    // so this ends even if the calls form a cycle.
    let cut_short = cut_short_by_policy(graph);
    let mut links = BTreeMap::new();
    while let Some(index) = to_examine.pop_first() {
        let found = examine(graph, index, complaints.get(&index).copied(), &cut_short);
        for link in &found {
            if let (Target::Service(callee), Some(call)) = (&link.target, link.call) {
                let known = complaints.get(callee).copied();
                let added = Complaint::of_caller(link, call);
                let merged = known.map_or(added, |known| known.merge(added));
                if known != Some(merged) {
                    complaints.insert(*callee, merged);
                    to_examine.insert(*callee);
                }
            }
        }
        links.insert(index, found);
    }
    links.into_values().flatten().collect()
}

/// Returns one service's links. If there is a complaint, at least one of them explains it.
fn examine<'a>(
    graph: &Graph<'a>,
    index: usize,
    complaint: Option<Complaint>,
    cut_short: &BTreeMap<usize, usize>,
) -> Vec<Link<'a>> {
    let service = &graph.services[index];
    let link_through = |call: Call<'a>, explains, is_over| Link {
        service: index,
        call: Some(call),
        target: target_of(graph, index, call),
        explains,
        is_over,
    };
    let link_to = |root, explains| Link {
        service: index,
        call: None,
        target: Target::Root(root),
        explains,
        is_over: false,
    };
    let Some(complaint) = complaint else {
        let troubled = service.calls().filter(|call| call.trouble().is_some());
        return troubled
            .map(|call| link_through(call, Explains::default(), false))
            .collect();
    };

    let mut failures = Failures::of(service, complaint);
    let mut links = Vec::new();
    let by_override = blamed_override(service, complaint, &failures);
    let by_override = by_override.map(|control| Root::Override(index, control));
    let by_caller = cut_short.get(&index).map(|owner| Root::Policy(*owner));
    if let Some(root) = by_override.or(by_caller) {
        let explains = Explains {
            slowness: false,
            ..complaint.everything()
        };
        links.push(link_to(root, explains));
        failures.unexplained = 0.0;
    }
    for call in service.calls().filter(|call| !call.is_cut_off()) {
        let explains = explained_by(call, complaint, &failures);
        if explains.any() || call.trouble().is_some() {
            links.push(link_through(call, explains, false));
        }
    }

    let explains_anything = |links: &[Link<'_>]| links.iter().any(|link| link.explains.any());
    let has_slow_call = links.iter().any(|link| {
        let call = link.call.filter(|_| link.explains.failures);
        call.is_some_and(|call| is_slow(call, complaint, &failures))
    });
    let has_own_failures = failures.are_mostly_unexplained() && !has_slow_call;
    if explains_anything(&links) && !has_own_failures {
        return links;
    }
    let own = Explains {
        failures: true,
        ..Explains::default()
    };
    let own = if explains_anything(&links) {
        own
    } else {
        complaint.everything()
    };
    if has_bad_inbound_policy(service, complaint) {
        links.push(link_to(Root::Policy(index), own));
        return links;
    }
    // Services report at different moments, and count over different periods. So calls can have
    // recovered while the figures of the requests, or of a caller, still show their trouble.
    if !explains_anything(&links) {
        for call in service.calls().filter(|call| call.trouble().is_none()) {
            if call.last_trouble() > Some(complaint.evidence_from) {
                links.push(link_through(call, own, true));
            }
        }
        if explains_anything(&links) {
            return links;
        }
    }
    links.push(link_to(Root::Node(&service.name), own));
    links
}

/// Returns where the blame for calls that are going wrong goes next.
fn target_of<'a>(graph: &Graph<'a>, caller: usize, call: Call<'a>) -> Target<'a> {
    if let Some(control) = forced_open(call) {
        return Target::Root(Root::Override(caller, control));
    }
    if has_bad_policy(call) {
        return Target::Root(Root::Policy(caller));
    }
    let attempts = call.attempts();
    let mode = call.symptoms.last_sent.failure_mode();
    // A service cannot explain calls that never reached it.
    let never_arrive = match mode {
        Some(mode) => mode == FailureMode::Unreachable,
        None => attempts.rejected_by_limit > attempts.rejected_by_breaker,
    };
    match graph.index_of(&call.edge.callee) {
        Some(callee)
            if callee != caller && !never_arrive && graph.services[callee].assessment.is_some() =>
        {
            Target::Service(callee)
        }
        _ => Target::Root(Root::Node(&call.edge.callee)),
    }
}
