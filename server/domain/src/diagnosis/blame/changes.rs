//! Decides whether an override or a new policy is to blame for a service's trouble.

use std::{collections::BTreeMap, time::Duration};

use fusebox_api::{Override, slo::MIN_SAMPLE_SIZE};
use fusebox_shared::{
    Time,
    control::{Control, OverrideKind},
};
use fusebox_telemetry::{
    health::symptoms::{Episode, FailureMode},
    window::SPARK_STEP,
};

use super::{Complaint, calls::Failures};
use crate::diagnosis::{
    facts::{BLUR, Call, Graph, ServiceFacts},
    recent_changes::PolicyChange,
};

/// A policy or an override acts at once. Trouble that begins later than this has another cause.
const MAX_DELAY: Duration = Duration::from_secs(120);
/// The last calm moment is known only to within one step of the sparkline.
const CALM_BLUR: Duration = Duration::from_millis(SPARK_STEP as u64);

/// Returns the breaker, if an override that forces it open is what rejects these calls.
pub fn forced_open(call: Call<'_>) -> Option<Control> {
    let mut overrides = overrides_since(call.caller, call.symptoms.span.from);
    let forced = overrides.find(|engaged| {
        let policy = call.caller.policy();
        let dependency = policy.map_or(&*engaged.target, |policy| {
            policy.dependency_of(&engaged.target)
        });
        engaged.kind == OverrideKind::ForceOpen && dependency == call.edge.dependency
    })?;
    (call.attempts().rejected_by_breaker > 0).then(|| forced.control())
}

/// Returns the overrides that can have shaped figures which begin at `time`, even if they have been
/// released since.
fn overrides_since(service: &ServiceFacts, time: Time) -> impl Iterator<Item = &Override> {
    let released = service.changes.released.iter().rev();
    let released = released.filter(move |released| released.at + BLUR > time);
    let active = service.overrides.iter().map(|active| &active.engaged);
    active.chain(released.map(|released| &released.ended))
}

/// Returns the control whose override refuses or degrades the requests that are complained of.
pub fn blamed_override(
    service: &ServiceFacts,
    complaint: Complaint,
    failures: &Failures,
) -> Option<Control> {
    let requests = service.requests();
    let episode = service.troubled_requests().and_then(|own| own.episode);
    // If a caller's breakers are open, few requests arrive, and the figures can rule nothing out.
    let has_few_figures = requests.is_none_or(|requests| requests.total < MIN_SAMPLE_SIZE);
    let is_to_blame = |engaged: &&Override| {
        // Nor can they if the override has only just begun or ended.
        let mut active = service.overrides.iter();
        let is_settled = active.any(|active| active.engaged.id == engaged.id)
            && engaged.engaged_at + BLUR < complaint.evidence_from;
        let fails = complaint.fails
            && (failures.are_partly_unexplained()
                || has_few_figures
                || (!is_settled && episode.is_none()));
        let began_much_later = episode.is_some_and(|episode| {
            !episode.may_be_older && episode.first_seen > engaged.engaged_at + MAX_DELAY
        });
        let refusals = match engaged.kind {
            OverrideKind::Kill if fails => refusals_by(service, engaged),
            OverrideKind::Shed if fails => requests.map(|own| own.span.rate(own.shed)),
            OverrideKind::Brownout => return complaint.is_too_degraded,
            _ => return false,
        };
        !began_much_later
            && refusals.is_none_or(|rate| rate > 0.0 && rate >= failures.unexplained / 2.0)
    };
    let mut candidates = overrides_since(service, complaint.evidence_from);
    candidates.find(is_to_blame).map(Override::control)
}

/// Returns how many checks a kill switch refuses in a second, if that has been measured.
fn refusals_by(service: &ServiceFacts, engaged: &Override) -> Option<f64> {
    let mut switches = service.switches.iter();
    let switch = switches.find(|switch| switch.name == engaged.target)?;
    let traffic = switch.traffic.filter(|_| !switch.overrides.is_empty())?;
    Some(traffic.affected as f64 * 1000.0 / traffic.window_ms as f64)
}

/// Returns the service's latest change of policy, if `episode` began with it.
fn suspect_policy(
    service: &ServiceFacts,
    episode: Option<Episode>,
    evidence_from: Time,
) -> Option<&PolicyChange> {
    let change = service.changes.policy.as_ref()?;
    let (episode, steps) = (episode?, change.steps);
    let latest_start = steps.last_at + MAX_DELAY;
    // If the start lies in a gap in the figures, they must have been calm up to the change.
    let may_have_begun_then = episode
        .last_calm
        .is_some_and(|calm| calm + CALM_BLUR >= steps.first_at && calm <= latest_start);
    let began_soon_after = episode.first_seen <= latest_start || may_have_begun_then;
    let began_with_it = began_soon_after && episode.first_seen + BLUR >= steps.first_at;
    let was_in_force = steps
        .rolled_back_at
        .is_none_or(|at| at + BLUR > evidence_from);
    (began_with_it && was_in_force).then_some(change)
}

pub fn has_bad_inbound_policy(service: &ServiceFacts, complaint: Complaint) -> bool {
    let episode = service.requests().and_then(|requests| requests.episode);
    suspect_policy(service, episode, complaint.evidence_from).is_some_and(|change| {
        let (before, after) = (&change.from.written.policy, &change.to.written.policy);
        before.inbound != after.inbound || before.slos != after.slos
    })
}

/// Whether these calls began to go wrong when their settings were changed.
pub fn has_bad_policy(call: Call<'_>) -> bool {
    // A policy can make calls time out or be rejected, but cannot make a dependency send errors.
    let mode = call.symptoms.last_sent.failure_mode();
    if matches!(mode, Some(FailureMode::Errors | FailureMode::Unreachable)) {
        return false;
    }
    let name = &*call.edge.dependency;
    let episode = call.symptoms.episode.filter(|episode| episode.is_active);
    let episode = episode.or_else(|| call.caller.requests()?.episode);
    suspect_policy(call.caller, episode, call.evidence_from()).is_some_and(|change| {
        let (before, after) = (&change.from.written.policy, &change.to.written.policy);
        before.dependencies.get(name) != after.dependencies.get(name)
    })
}

/// Finds the services whose requests fail only because a caller's new policy gives up on them too
/// soon. Returns the index of each, with the index of the service that has that policy.
pub fn cut_short_by_policy(graph: &Graph<'_>) -> BTreeMap<usize, usize> {
    let mut given_up = Vec::new();
    for (owner, service) in graph.services.iter().enumerate() {
        if service.changes.policy.is_some() {
            for call in service.calls().filter(|call| has_bad_policy(*call)) {
                given_up.push((owner, call, call.attempts().timeouts));
            }
        }
    }
    let mut found = BTreeMap::new();
    while let Some((owner, call, number)) = given_up.pop() {
        if let Some(index) = graph.index_of(&call.edge.callee)
            && let callee = &graph.services[index]
            && let Some(requests) = callee.troubled_requests()
            && requests.is_failing
            && call.rate(number) >= requests.span.rate(requests.failed) / 2.0
            && found.insert(index, owner).is_none()
        {
            // The callee abandons its own calls in turn.
            let calls = callee.calls();
            given_up.extend(calls.map(|call| (owner, call, call.attempts().abandoned)));
        }
    }
    found
}
