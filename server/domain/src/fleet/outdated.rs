//! Makes sure that an agent which is too old for a policy is never shown as having applied it.
//!
//! An agent ignores the fields that it does not know, and acknowledges the rest. That is harmless for
//! a field such as `cache`. But without `routes`, it would retry a charge that the policy says not
//! to retry, and without a route's `switch`, a kill switch would stop nothing. So the server turns
//! such an acknowledgement into a rejection that names the fields. It does the same for an override
//! on a route that is missing from the version of the policy that an agent runs.

use fusebox_shared::{
    control::ControlKind,
    policy::{Policy, RateLimit},
    protocol::{Ack, POLICY_LEVEL, Rejection, Status},
    text::truncate,
};

use crate::model::service_revision::ServiceRevision;

/// Returns the paths of the fields that an agent of level 0 cannot safely ignore.
pub fn safety_fields(policy: &Policy) -> Vec<String> {
    let inbound = &policy.inbound;
    let is_quota = |limit: &Option<RateLimit>| limit.as_ref().is_some_and(RateLimit::is_quota);
    let mut fields = Vec::new();
    if !inbound.routes.is_empty() {
        fields.push("inbound.routes".to_owned());
    }
    if inbound.adaptive {
        fields.push("inbound.adaptive".to_owned());
    }
    if is_quota(&inbound.rate_limit) {
        fields.push("inbound.rate_limit.scope".to_owned());
    }
    if inbound.idempotency_keep.is_some() {
        fields.push("inbound.idempotency".to_owned());
    }
    for (name, dependency) in &policy.dependencies {
        let has_partitions = dependency
            .breaker
            .as_ref()
            .is_some_and(|breaker| breaker.per_partition);
        let is_adaptive = dependency
            .bulkhead
            .as_ref()
            .is_some_and(|bulkhead| bulkhead.adaptive);
        for (field, is_used) in [
            ("routes", !dependency.routes.is_empty()),
            ("switch", dependency.switch.is_some()),
            ("stream", dependency.stream),
            ("breaker.per_partition", has_partitions),
            ("bulkhead.adaptive", is_adaptive),
            ("rate_limit.scope", is_quota(&dependency.rate_limit)),
        ] {
            if is_used {
                fields.push(format!("dependencies.{name}.{field}"));
            }
        }
    }
    fields
}

/// During a rollout, only one of the two versions may have the route that an override names.
fn reject_missing_routes(ack: &mut Ack, running: &Policy, current: &ServiceRevision) {
    let routes = current.route_names();
    for active in &current.overrides {
        let target = &active.target;
        if matches!(
            active.kind.control_kind(),
            ControlKind::Breaker | ControlKind::Retries
        ) && running.call_settings(target).is_none()
            && routes.contains(target)
        {
            ack.overrides_rejected.push(Rejection {
                id: Some(active.id.clone()),
                reason: format!("the version of the policy that it runs has no route {target}"),
            });
        }
    }
}

/// Rejects the overrides that work only through `policy`. `reason` is given each one's target.
fn reject_enforced_by(
    ack: &mut Ack,
    policy: &Policy,
    current: &ServiceRevision,
    reason: impl Fn(&str) -> String,
) {
    let switches = policy.enforced_switches();
    for active in &current.overrides {
        let target = &active.target;
        let needs_policy = match active.kind.control_kind() {
            ControlKind::Switch => switches.contains(target),
            ControlKind::Breaker | ControlKind::Retries => policy.route(target).is_some(),
            ControlKind::Priority => false,
        };
        if needs_policy {
            ack.overrides_rejected.push(Rejection {
                id: Some(active.id.clone()),
                reason: reason(target),
            });
        }
    }
}

/// An agent that is too old for scoped overrides rejects them all as being of an unknown kind. This
/// keeps only the rejections that matter, and gives them their real reason.
fn explain_scoped_rejections(status: &mut Status, current: &ServiceRevision) {
    let Some(ack) = &mut status.ack else { return };
    ack.overrides_rejected.retain_mut(|rejection| {
        let mut overrides = current.overrides.iter();
        let Some(active) = overrides.find(|active| rejection.id.as_ref() == Some(&active.id)) else {
            return true;
        };
        if !active.audience.keys.is_empty() && status.policy_level < POLICY_LEVEL {
            rejection.reason = "it is too old to apply an override to some keys, so it degrades none of them: upgrade it".into();
        }
        active.audience.selector.matches(&status.labels)
    });
}

/// Adds to an agent's acknowledgement whatever it has accepted and cannot enforce.
pub fn add_rejections(status: &mut Status, current: &ServiceRevision) {
    reject_unenforced(status, current);
    explain_scoped_rejections(status, current);
}

fn reject_unenforced(status: &mut Status, current: &ServiceRevision) {
    let Some(ack) = &mut status.ack else { return };
    let running = status
        .policy_version
        .and_then(|version| current.find_version(version));
    let Some(running) = running else {
        if let (Some(stable), Some(_)) = (current.stable_policy(), &ack.policy_rejected) {
            reject_enforced_by(ack, stable, current, |target| {
                format!("it has rejected the policy that enforces {target}")
            });
        }
        return;
    };
    let policy = &running.written.policy;
    reject_missing_routes(ack, policy, current);
    if status.policy_level >= POLICY_LEVEL {
        return;
    }
    let fields = safety_fields(policy);
    if fields.is_empty() {
        return;
    }
    ack.policy_rejected.get_or_insert_with(|| {
        let fields = truncate(&fields.join(", "), 300);
        format!("it is too old for {fields}, and runs the policy without that: upgrade it")
    });
    reject_enforced_by(ack, policy, current, |target| {
        format!("it is too old for the part of the policy that enforces {target}: upgrade it")
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fusebox_api::{AtExpiry, Override};
    use fusebox_shared::{
        Name, Time,
        control::OverrideKind,
        policy::{self, PolicyFile},
        switch::Percent,
    };
    use serde_json::json;

    use super::*;
    use crate::{
        audit::system_source,
        ids::ServiceId,
        model::{
            rollout_record::{ActiveRollout, RolloutRecord},
            service_revision::PolicyVersion,
        },
    };
    use fusebox_shared::audience::Audience;

    fn version(version: u64, more: &str) -> Arc<PolicyVersion> {
        let text = format!("service: a\ndependencies: {{ db: {{ timeout: 1s{more} }} }}");
        let files = [PolicyFile {
            name: String::new(),
            text,
        }];
        let written = policy::parse_files(&files).unwrap().remove(0);
        Arc::new(PolicyVersion { version, written })
    }

    #[test]
    fn an_override_on_a_route_is_rejected_by_an_agent_that_lacks_the_route() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let mut current = ServiceRevision::empty(ServiceId {
            environment: Name::production(),
            name: name("a"),
        });
        current.policy = Some(version(1, ""));
        current.rollout = Some(Arc::new(ActiveRollout {
            candidate: version(2, ", routes: [{ name: charge, match: /charge }]"),
            record: RolloutRecord::new(Some(1), None),
        }));
        current.overrides.push(Override {
            id: "o".into(),
            version: 1,
            environment: Name::production(),
            service: name("a"),
            kind: OverrideKind::ForceOpen,
            target: name("db.charge"),
            percent: Percent::ALL,
            audience: Audience::default(),
            source: system_source(),
            reason: "A test".into(),
            engaged_at: Time(0),
            until: Time(0),
            at_expiry: AtExpiry::Release,
            overdue: false,
            release_at: None,
            revision: 1,
        });
        let reasons = |version: u64, level: u32| {
            let mut status: Status = serde_json::from_value(json!({
                "boot": "b", "sequence": 1, "uptime_ms": 1, "agent_version": "1", "origin": "server",
                "policy_version": version, "policy_level": level, "ack": { "revision": current.revision },
            }))
            .unwrap();
            add_rejections(&mut status, &current);
            Vec::from_iter(
                status
                    .ack
                    .unwrap()
                    .overrides_rejected
                    .into_iter()
                    .map(|rejection| rejection.reason),
            )
        };

        assert_eq!(
            reasons(1, POLICY_LEVEL),
            ["the version of the policy that it runs has no route db.charge"]
        );
        assert_eq!(reasons(2, POLICY_LEVEL), [""; 0]);
        assert_eq!(
            reasons(2, 0),
            ["it is too old for the part of the policy that enforces db.charge: upgrade it"]
        );
    }
}
