//! The state of one service at one revision, and the snapshots that agents get of it.
//!
//! A value is never changed once it is shared. A change builds the next one, so that readers need
//! no lock.

use fusebox_shared::{policy::RateLimit, quota::QuotaId};
use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{
    Asset, AtExpiry, Override, Stepping, Subject, SwitchUse, relay::RelayedService, strongest,
    strongest_for,
};
use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::{Control, ControlState},
    policy,
    policy::{ParsedPolicy, Policy, Switch},
    protocol::{Expiry, FORMAT, Revision, Snapshot, SnapshotOverride, SnapshotPolicy},
};
use serde_json::{Value, json};

use super::{
    carried::CarriedOverride, diverged_state::DivergedState, known_revisions::KnownRevisions,
    ramp_down::RampDown, rollout_record::ActiveRollout,
};
use crate::{ids::ServiceId, model::lifecycle::Lifecycle, secret};

/// One version of a policy.
pub struct PolicyVersion {
    pub version: u64,
    pub written: ParsedPolicy,
}

/// A service's policy, rollout and overrides at one revision.
#[derive(Clone)]
pub struct ServiceRevision {
    pub id: ServiceId,
    pub revision: Revision,
    pub issued_at: Time,
    /// The team whose members may change the service. A new policy moves it, but a rollback does
    /// not, since that needs no right in the other team.
    pub team: Option<Name>,
    pub lifecycle: Arc<Lifecycle>,
    /// The stable version.
    pub policy: Option<Arc<PolicyVersion>>,
    pub rollout: Option<Arc<ActiveRollout>>,
    /// The active overrides, oldest first.
    pub overrides: Vec<Override>,
    /// Overrides that this release cannot read. They go into every snapshot, until someone releases
    /// them.
    pub carried: Vec<CarriedOverride>,
    /// The policy versions of which this release could read only a part.
    pub partly_read: BTreeSet<u64>,
    /// The last use of each switch, and any use whose effect is still being measured, oldest first.
    pub uses: Vec<SwitchUse>,
    /// The stepped releases that are in progress.
    pub ramp_downs: Vec<RampDown>,
    pub known_revisions: KnownRevisions,
    /// The recovery baseline. Diverged agents accept only overrides that were written after this
    /// revision.
    pub recovery_baseline: u64,
    /// What diverged agents run, if any have reported a conflict.
    pub conflict: Option<Arc<DivergedState>>,
}

impl PolicyVersion {
    /// Whether applying `written` over this version would change nothing, not even a comment.
    pub fn is(&self, written: &ParsedPolicy) -> bool {
        self.written.document == written.document
            && policy::same_text(&self.written.text, &written.text)
    }
}

impl ServiceRevision {
    /// Returns the empty state that precedes a service's first revision. It is never sent to an
    /// agent.
    pub fn empty(id: ServiceId) -> Self {
        Self {
            id,
            revision: Revision {
                number: 0,
                id: String::new(),
            },
            issued_at: Time(0),
            team: None,
            lifecycle: Arc::default(),
            policy: None,
            rollout: None,
            overrides: Vec::new(),
            carried: Vec::new(),
            partly_read: BTreeSet::new(),
            uses: Vec::new(),
            ramp_downs: Vec::new(),
            known_revisions: KnownRevisions::default(),
            recovery_baseline: 0,
            conflict: None,
        }
    }

    /// Returns the service as something that rights can extend to.
    pub fn asset(&self) -> Asset<'_> {
        Asset {
            environment: &self.id.environment,
            team: self.team.as_deref(),
            service: Some(&self.id.name),
        }
    }

    pub fn is_retired(&self) -> bool {
        self.lifecycle.retired.is_some()
    }

    /// See [`Lifecycle::drift`].
    pub fn drift(&self) -> Option<String> {
        self.lifecycle
            .drift(self.latest().map(|latest| latest.version))
    }

    pub fn lifecycle_mut(&mut self) -> &mut Lifecycle {
        Arc::make_mut(&mut self.lifecycle)
    }

    pub fn next_number(&self) -> u64 {
        self.revision.number + 1
    }

    /// Returns the next revision, which is this one with `edit` applied.
    pub fn next(&self, now: Time, edit: impl FnOnce(&mut Self)) -> Self {
        let revision = Revision {
            number: self.next_number(),
            id: secret::id(),
        };
        let mut next = Self {
            revision,
            issued_at: now,
            ..self.without_new_revision(edit)
        };
        next.known_revisions.extend([&next.revision.id]);
        next
    }

    /// Applies an `edit` that agents need not know of, and so keeps the revision.
    pub fn without_new_revision(&self, edit: impl FnOnce(&mut Self)) -> Self {
        let mut copy = self.clone();
        edit(&mut copy);
        copy
    }

    /// Returns the same revision with another recovery baseline.
    pub fn with_recovery_baseline(&self, recovery_baseline: u64) -> Self {
        Self {
            recovery_baseline,
            ..self.clone()
        }
    }

    pub fn is_canary(&self, instance: &Name) -> bool {
        self.rollout
            .as_ref()
            .is_some_and(|open| open.record.canaries.contains(instance))
    }

    /// Returns what the canaries should run. They get the same revision and overrides as other
    /// instances.
    pub fn canary_snapshot(&self) -> Snapshot {
        self.snapshot_of(self.latest().map(Arc::as_ref), u64::MAX)
    }

    /// Returns the snapshot for an agent whose revision the store does not have. It has no policy,
    /// and marks the overrides that the agent may accept as fresh.
    pub fn conflict_snapshot(&self) -> Snapshot {
        self.snapshot_of(None, self.recovery_baseline)
    }

    /// Returns what a relay needs to give each of those three kinds of snapshot.
    pub fn for_relay(&self) -> RelayedService {
        let canaries: Vec<Name> = self
            .rollout
            .iter()
            .flat_map(|open| &open.record.canaries)
            .cloned()
            .collect();
        RelayedService {
            snapshot: self.snapshot(),
            team: self.team.clone(),
            candidate: if canaries.is_empty() {
                Value::Null
            } else {
                self.canary_snapshot().policy
            },
            canaries,
            conflict_overrides: self.conflict_snapshot().overrides,
            known_revisions: self.known_revisions.sorted(),
        }
    }

    /// Returns the candidate, or else the stable version.
    pub fn latest(&self) -> Option<&Arc<PolicyVersion>> {
        self.rollout
            .as_ref()
            .map(|open| &open.candidate)
            .or(self.policy.as_ref())
    }

    /// Returns the stable version or the candidate, if either has this number.
    pub fn find_version(&self, version: u64) -> Option<&Arc<PolicyVersion>> {
        self.policy
            .iter()
            .chain(self.latest())
            .find(|policy_version| policy_version.version == version)
    }

    /// Returns what the instances on the stable version should run.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_of(self.policy.as_deref(), u64::MAX)
    }

    fn snapshot_of(&self, policy_version: Option<&PolicyVersion>, fresh_after: u64) -> Snapshot {
        let policy = policy_version.map(|PolicyVersion { version, written }| SnapshotPolicy {
            version: *version,
            document: written.document.clone(),
        });
        let overrides = self.overrides.iter().map(|active| SnapshotOverride {
            id: active.id.clone(),
            kind: active.kind,
            audience: active.audience.clone(),
            target: active.target.clone(),
            percent: active.percent,
            until: active.kind.is_permissive().then_some(active.until),
            expiry: (!active.kind.is_permissive()).then_some(Expiry {
                at: active.until,
                release: active.at_expiry == AtExpiry::Release,
            }),
            fresh: active.revision > fresh_after,
        });
        let mut overrides: Vec<Value> = overrides.map(|active| json!(active)).collect();
        overrides.extend(
            self.carried
                .iter()
                .map(|carried| carried.for_snapshot(fresh_after)),
        );
        Snapshot {
            format: FORMAT,
            environment: self.id.environment.clone(),
            service: self.id.name.clone(),
            revision: self.revision.clone(),
            issued_at: self.issued_at,
            policy: json!(policy),
            overrides: Value::Array(overrides),
        }
    }

    pub fn policy_version(&self) -> Option<u64> {
        self.policy.as_ref().map(|stable| stable.version)
    }

    pub fn info(&self) -> fusebox_telemetry::health::ServiceInfo<'_> {
        fusebox_telemetry::health::ServiceInfo {
            name: &self.id.name,
            policy: self.stable_policy(),
        }
    }

    /// Returns the stable version's policy.
    pub fn stable_policy(&self) -> Option<&Policy> {
        self.policy.as_ref().map(|stable| &stable.written.policy)
    }

    /// Looks a quota up in the stable version, and then in the candidate.
    pub fn quota(&self, quota: &QuotaId) -> Option<&RateLimit> {
        let candidate = self
            .rollout
            .iter()
            .map(|open| &open.candidate.written.policy);
        self.stable_policy()
            .into_iter()
            .chain(candidate)
            .find_map(|policy| {
                let limit = match &quota.dependency {
                    Some(name) => &policy.call_settings(name)?.rate_limit,
                    None => &policy.inbound.rate_limit,
                };
                limit
                    .as_ref()
                    .filter(|limit| limit.is_quota() && (limit.per_key || quota.key.is_none()))
            })
    }

    /// Returns the full names of the routes in the stable version and in the candidate.
    pub fn route_names(&self) -> BTreeSet<&Name> {
        let candidate = self
            .rollout
            .iter()
            .map(|open| &open.candidate.written.policy);
        let policies = self.stable_policy().into_iter().chain(candidate);
        policies
            .flat_map(|policy| policy.routes())
            .map(|route| &route.full_name)
            .collect()
    }

    /// Whether `policy` behaves differently from the stable version. This is false for a first
    /// policy, and for a change of only its comments, team or guards.
    pub fn changes_behavior(&self, policy: &Policy) -> bool {
        self.stable_policy()
            .is_some_and(|stable| !stable.behaves_like(policy))
    }

    /// Returns the stable version, and then the candidate if it has canaries.
    pub fn running_policies(&self) -> impl Iterator<Item = &Policy> {
        let tried = self
            .rollout
            .iter()
            .filter(|open| !open.record.canaries.is_empty());
        self.stable_policy()
            .into_iter()
            .chain(tried.map(|open| &open.candidate.written.policy))
    }

    /// Returns a switch as the first running policy that has it declares it.
    pub fn declared(&self, switch: &str) -> Option<&Switch> {
        self.running_policies()
            .find_map(|policy| policy.switches.get(switch))
    }

    pub fn overrides_on<'a>(&'a self, control: &'a Control) -> impl Iterator<Item = &'a Override> {
        self.overrides
            .iter()
            .filter(move |active| active.is_on(control))
    }

    /// Returns the progress of the stepped release of `control`, if one is under way.
    pub fn stepping(&self, control: &Control) -> Option<Stepping> {
        self.ramp_downs
            .iter()
            .find(|release| release.last_good.is_on(control))
            .map(|release| release.stepping.clone())
    }

    /// Returns the strongest state that overrides give `control` for anyone.
    pub fn position(&self, control: &Control) -> ControlState {
        strongest(&self.overrides, control)
    }

    /// Returns the state that overrides give `control` for everyone in `audience`.
    pub fn position_for(&self, control: &Control, audience: &Audience) -> ControlState {
        strongest_for(&self.overrides, control, audience)
    }

    /// Describes the present state of `control` for `audience`, as the subject of a receipt.
    pub fn subject(&self, control: &Control, audience: Audience) -> Subject {
        let position = self.position_for(control, &audience);
        let strongest = self
            .overrides_on(control)
            .filter(|active| active.position() == position && active.audience.covers(&audience));
        Subject::Override {
            control: control.clone(),
            position,
            overrides: strongest.map(|active| active.id.clone()).collect(),
            audience,
        }
    }
}
