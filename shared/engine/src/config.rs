//! An agent must keep running on its last good configuration, whatever the server sends. This
//! module decides which parts of a snapshot replace that configuration.
//!
//! The policy and each override are checked separately. A bad one leaves its last good version in
//! force and blocks nothing else. A snapshot that would go back in history is rejected whole.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_shared::{
    Name, Time,
    control::{ControlKind, ControlState, OverrideKind},
    labels::Labels,
    policy::{Dependency, Policy},
    priority::Priority,
    protocol::{Ack, FORMAT, Rejection, Revision, Snapshot, SnapshotOverride, SnapshotPolicy},
    switch::Percent,
    text::truncate,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    dependency::Overrides,
    switches::{KeyedPositions, Positions},
    tick::Tick,
};

/// The last good policy and overrides.
pub struct AppliedConfig {
    environment: Name,
    service: Name,
    /// An override for other labels is kept, because the disk copy may outlive them. It is not applied.
    pub labels: Labels,
    /// The revision in force, and when the server issued it.
    revision: Option<(Revision, Time)>,
    /// The policy as the server sent it.
    policy_document: Option<SnapshotPolicy>,
    /// The same policy, parsed and with its defaults filled in.
    policy: Option<Arc<Policy>>,
    /// The fields of the policy that this release does not know.
    ignored_fields: Vec<String>,
    overrides: Vec<SnapshotOverride>,
    /// In a conflict, this is the id of the last revision that the server sent.
    diverged_revision: Option<String>,
    pub has_dedup_store: bool,
}

/// What the policy and the overrides together say about calls and inbound requests.
#[derive(Default)]
pub struct EffectiveConfig {
    pub policy: Option<Arc<Policy>>,
    /// An override sheds this priority and the less important ones.
    pub shed_from: Option<Priority>,
    overrides: BTreeMap<Name, Overrides>,
}

impl EffectiveConfig {
    fn declared(&self, dependency: &str) -> Option<&Dependency> {
        self.policy.as_ref()?.dependencies.get(dependency)
    }

    pub fn declares(&self, dependency: &str) -> bool {
        self.declared(dependency).is_some()
    }

    pub fn settings(&self, dependency: &str) -> Arc<Dependency> {
        Arc::new(
            self.declared(dependency)
                .cloned()
                .unwrap_or_else(Dependency::undeclared),
        )
    }

    pub fn overrides(&self, dependency: &str) -> Overrides {
        self.overrides.get(dependency).copied().unwrap_or_default()
    }
}

fn parse_override(value: &Value) -> Result<SnapshotOverride, String> {
    let parsed = SnapshotOverride::deserialize(value).map_err(|error| error.to_string())?;
    if !parsed.audience.keys.is_empty()
        && (parsed.kind.control_kind() != ControlKind::Switch || parsed.percent != Percent::ALL)
    {
        return Err("it has keys, but does not degrade a switch wholly for them".into());
    }
    if parsed.kind.control_kind() == ControlKind::Priority {
        parsed.target.parse::<Priority>()?;
    } else if parsed.kind.is_permissive() && parsed.until.is_none() {
        return Err("it is permissive and has no end".into());
    }
    Ok(parsed)
}

impl AppliedConfig {
    pub fn new(environment: Name, service: Name) -> Self {
        Self {
            environment,
            service,
            labels: Labels::default(),
            revision: None,
            policy_document: None,
            policy: None,
            ignored_fields: Vec::new(),
            overrides: Vec::new(),
            diverged_revision: None,
            has_dedup_store: false,
        }
    }

    /// Checks that this agent can read the snapshot, and is the one that it was meant for.
    fn check_header(&self, snapshot: &Snapshot) -> Result<(), String> {
        let Snapshot {
            format,
            environment,
            service,
            ..
        } = snapshot;
        if *format != FORMAT {
            return Err(format!(
                "it is in format {format}, and this agent reads format {FORMAT}: upgrade the agent"
            ));
        }
        if *environment != self.environment || *service != self.service {
            return Err(format!(
                "it is for {service} in {environment}, not {} in {}",
                self.service, self.environment
            ));
        }
        Ok(())
    }

    /// Returns whether a snapshot from a file is newer than the one in force. In a conflict the
    /// numbers belong to two histories and cannot be compared, so the agent keeps what it has.
    pub fn is_older_than(&self, snapshot: &Snapshot) -> Result<bool, String> {
        self.check_header(snapshot)?;
        let is_newer = self
            .revision
            .as_ref()
            .is_none_or(|(current, _)| current.number < snapshot.revision.number);
        Ok(is_newer && self.diverged_revision.is_none())
    }

    /// Applies the good parts of a snapshot. The error says why none of it can be applied.
    pub fn apply(&mut self, snapshot: &Snapshot) -> Result<Ack, String> {
        self.check_header(snapshot)?;
        let revision = &snapshot.revision;
        if let Some((current, _)) = &self.revision
            && current != revision
            && current.number >= revision.number
        {
            return Err(format!(
                "the agent holds revision {}, and does not go back to {} of this or another history",
                current.number, revision.number
            ));
        }
        self.revision = Some((revision.clone(), snapshot.issued_at));
        self.diverged_revision = None;
        Ok(Ack {
            revision: revision.clone(),
            policy_rejected: self
                .apply_policy(&snapshot.policy)
                .err()
                .map(|why| truncate(&why, 500)),
            overrides_rejected: self.apply_overrides(&snapshot.overrides),
            conflict: None,
        })
    }

    /// Handles a snapshot from a database that does not have this agent's revision, as after a
    /// restore from a backup.
    ///
    /// The agent keeps its revision, its policy and its protective overrides. It adds the overrides
    /// that were written after the restore, which the server marks as `fresh`, for as long as the
    /// server keeps sending them.
    pub fn merge_diverged(&mut self, snapshot: &Snapshot) -> Result<Ack, String> {
        self.check_header(snapshot)?;
        self.diverged_revision = Some(snapshot.revision.id.clone());
        let (post_restore, mut own): (Vec<_>, Vec<_>) = self
            .overrides
            .iter()
            .cloned()
            .partition(|active| active.fresh);
        own.retain(|active| !active.kind.is_permissive());
        self.overrides.clone_from(&post_restore);
        let mut overrides_rejected = self.apply_overrides(&snapshot.overrides);

        for mut offered in std::mem::take(&mut self.overrides) {
            // A server that has restarted no longer marks what it wrote before the restart.
            offered.fresh |= post_restore.iter().any(|known| known.id == offered.id);
            if offered.fresh {
                self.overrides.push(offered);
            } else if !own.contains(&offered) {
                let reason = "the store had this override before it went backwards".into();
                overrides_rejected.push(Rejection {
                    id: Some(offered.id),
                    reason,
                });
            }
        }
        self.overrides.extend(own.iter().cloned());
        Ok(Ack {
            revision: snapshot.revision.clone(),
            policy_rejected: Some(
                "it keeps its policy, from a revision that the store does not have".into(),
            ),
            overrides_rejected,
            conflict: Some(own),
        })
    }

    /// Handles a second restore of the database. The overrides received since the first restore are
    /// kept, because they were lost and not released.
    pub fn keep_post_restore_overrides(&mut self) {
        for active in &mut self.overrides {
            active.fresh = false;
        }
    }

    /// Returns the revision ids to send as query parameters when connecting.
    pub fn resume_params(&self) -> [(&'static str, Option<String>); 2] {
        [
            (
                "holds",
                self.revision
                    .as_ref()
                    .map(|(revision, _)| revision.id.clone()),
            ),
            ("beside", self.diverged_revision.clone()),
        ]
    }

    fn apply_policy(&mut self, offered: &Value) -> Result<(), String> {
        let offered =
            Option::<SnapshotPolicy>::deserialize(offered).map_err(|error| error.to_string())?;
        if let Some(offered) = &offered {
            let (policy, ignored_fields) = Policy::from_document(&offered.document)?;
            if policy.inbound.idempotency_keep.is_some() && !self.has_dedup_store {
                return Err(
                    "inbound.idempotency needs a sidecar that has --inbound and --dedup-store"
                        .into(),
                );
            }
            self.policy = Some(Arc::new(policy));
            self.ignored_fields = ignored_fields;
        } else {
            self.policy = None;
            self.ignored_fields.clear();
        }
        self.policy_document = offered;
        Ok(())
    }

    fn apply_overrides(&mut self, offered: &Value) -> Vec<Rejection> {
        let Some(offered) = offered.as_array() else {
            return vec![Rejection {
                id: None,
                reason: "the overrides are not a list".into(),
            }];
        };
        let mut accepted = Vec::new();
        let mut rejected = Vec::new();
        for value in offered {
            match parse_override(value) {
                Ok(parsed) => accepted.push(parsed),
                Err(why) => {
                    let id = value["id"].as_str().map(Into::into);
                    rejected.push(Rejection {
                        id,
                        reason: truncate(&why, 200),
                    });
                }
            }
        }
        // A rejected override keeps its last good version. One with no id could be any active one.
        for active in &self.overrides {
            let may_be_rejected = rejected
                .iter()
                .any(|rejection| rejection.id.as_ref().is_none_or(|id| *id == active.id));
            if may_be_rejected && !accepted.iter().any(|parsed| parsed.id == active.id) {
                accepted.push(active.clone());
            }
        }
        self.overrides = accepted;
        rejected
    }

    /// Returns the overrides whose selectors match this agent.
    fn matching(&self) -> impl Iterator<Item = &SnapshotOverride> {
        let all = self.overrides.iter();
        all.filter(|active| active.audience.selector.matches(&self.labels))
    }

    /// Returns where the overrides put each switch for all keys, or `None` before the first snapshot.
    pub fn positions(&self) -> Option<Positions> {
        self.revision.as_ref()?;
        let declared = self.policy.iter().flat_map(|policy| policy.switches.keys());
        let mut positions: Positions = declared
            .map(|name| (name.clone(), ControlState::NORMAL))
            .collect();
        for active in self.matching() {
            if active.kind.control_kind() != ControlKind::Switch {
                continue;
            }
            let strongest = positions
                .entry(active.target.clone())
                .or_insert(ControlState::NORMAL);
            if active.audience.keys.is_empty() {
                *strongest = active.position().max(*strongest);
            }
        }
        Some(positions)
    }

    /// Returns where the overrides put each switch for the keys that they name.
    pub fn keyed_positions(&self) -> KeyedPositions {
        let mut keyed = KeyedPositions::new();
        for active in self.matching() {
            for key in active.audience.keys.iter() {
                let states = Arc::make_mut(keyed.entry(active.target.clone()).or_default());
                let strongest = states
                    .entry(key.as_bytes().into())
                    .or_insert(ControlState::NORMAL);
                *strongest = active.position().max(*strongest);
            }
        }
        keyed
    }

    /// `local_time` converts a time on the server's clock to one on the host's.
    pub fn effective(&self, local_time: impl Fn(Time) -> Tick) -> EffectiveConfig {
        let mut overrides = BTreeMap::<Name, Overrides>::new();
        let mut shed_priorities = Vec::new();
        for active in self.matching() {
            let target = overrides.entry(active.target.clone()).or_default();
            match active.kind {
                OverrideKind::ForceOpen => target.forced_open = true,
                OverrideKind::ForceClosed => {
                    let until = active.until.map_or(Tick::START, &local_time);
                    target.forced_closed_until = target.forced_closed_until.max(until);
                }
                OverrideKind::StopRetries => target.retries_stopped = true,
                OverrideKind::Shed => shed_priorities.extend(active.target.parse::<Priority>()),
                OverrideKind::Brownout | OverrideKind::Kill => {}
            }
        }
        EffectiveConfig {
            policy: self.policy.clone(),
            shed_from: shed_priorities.into_iter().min(),
            overrides,
        }
    }

    /// Drops the permissive overrides, because after a restart nothing says how long they have
    /// left.
    pub fn drop_permissive(&mut self) {
        self.overrides.retain(|active| !active.kind.is_permissive());
    }

    pub fn policy_version(&self) -> Option<u64> {
        self.policy_document.as_ref().map(|policy| policy.version)
    }

    pub fn warning(&self) -> Option<String> {
        let fields = truncate(&self.ignored_fields.join(", "), 300);
        (!fields.is_empty())
            .then(|| format!("This agent does not know these policy fields: {fields}"))
    }

    /// Returns what is in force, in the form that the disk copy holds.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let (revision, issued_at) = self.revision.clone()?;
        Some(Snapshot {
            format: FORMAT,
            environment: self.environment.clone(),
            service: self.service.clone(),
            revision,
            issued_at,
            policy: json!(self.policy_document),
            overrides: json!(self.overrides),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn config() -> AppliedConfig {
        AppliedConfig::new(Name::production(), "checkout".parse().unwrap())
    }

    fn snapshot(number: u64, policy: Value, overrides: Value) -> Snapshot {
        let AppliedConfig {
            environment,
            service,
            ..
        } = config();
        let revision = Revision {
            number,
            id: format!("r{number}"),
        };
        Snapshot {
            format: FORMAT,
            environment,
            service,
            revision,
            issued_at: Time(0),
            policy,
            overrides,
        }
    }

    fn policy(version: u64, timeout: &str) -> Value {
        json!({"version": version, "document": {"service": "checkout", "dependencies": {"db": {"timeout": timeout}}}})
    }

    fn engaged(id: &str, kind: &str, percent: u64) -> Value {
        json!({"id": id, "kind": kind, "target": "s", "percent": percent})
    }

    fn shown(config: &AppliedConfig) -> String {
        config
            .positions()
            .unwrap()
            .get("s")
            .unwrap_or(&ControlState::NORMAL)
            .to_string()
    }

    #[test]
    fn a_rejected_policy_blocks_no_override() {
        let mut config = config();
        config
            .apply(&snapshot(1, policy(1, "1s"), json!([])))
            .unwrap();
        let ack = config
            .apply(&snapshot(
                2,
                policy(2, "soon"),
                json!([engaged("a", "kill", 100)]),
            ))
            .unwrap();
        assert!(
            ack.policy_rejected
                .unwrap()
                .starts_with("dependencies.db.timeout")
        );
        assert_eq!(
            (config.policy_version(), shown(&config).as_str()),
            (Some(1), "KILLED")
        );
    }

    #[test]
    fn an_override_of_an_unknown_kind_is_rejected_alone() {
        let mut config = config();
        let offered = json!([
            engaged("a", "quarantine", 100),
            engaged("b", "brownout", 25)
        ]);
        let ack = config.apply(&snapshot(1, Value::Null, offered)).unwrap();
        assert_eq!(
            ack.overrides_rejected
                .iter()
                .map(|rejection| rejection.id.as_deref())
                .collect::<Vec<_>>(),
            [Some("a")]
        );
        assert_eq!(shown(&config), "DEGRADED 25%");
    }

    #[test]
    fn an_item_that_is_no_override_at_all_blocks_no_kill_switch() {
        let mut config = config();
        let offered = json!([{ "group": [] }, engaged("a", "kill", 100)]);
        config.apply(&snapshot(1, Value::Null, offered)).unwrap();
        assert_eq!(shown(&config), "KILLED");
    }

    #[test]
    fn damaged_overrides_release_nothing() {
        for damaged in [Value::Null, json!([engaged("a", "kill", 0)]), json!([7])] {
            let mut config = config();
            config
                .apply(&snapshot(
                    1,
                    Value::Null,
                    json!([engaged("a", "kill", 100)]),
                ))
                .unwrap();
            let ack = config
                .apply(&snapshot(2, policy(1, "1s"), damaged))
                .unwrap();
            assert_eq!(
                (ack.overrides_rejected.len(), shown(&config).as_str()),
                (1, "KILLED")
            );
            assert_eq!(config.policy_version(), Some(1));
        }
    }

    #[test]
    fn the_same_number_from_another_history_is_rejected() {
        let mut config = config();
        config
            .apply(&snapshot(
                2,
                Value::Null,
                json!([engaged("a", "kill", 100)]),
            ))
            .unwrap();
        let other = Snapshot {
            revision: Revision {
                number: 2,
                id: "other".into(),
            },
            ..snapshot(2, Value::Null, json!([]))
        };
        assert!(
            config
                .apply(&other)
                .unwrap_err()
                .contains("another history")
        );
        assert_eq!(shown(&config), "KILLED");
    }

    #[test]
    fn a_conflict_adds_only_fresh_overrides_even_across_restarts() {
        let mut before = config();
        before
            .apply(&snapshot(
                9,
                policy(4, "1s"),
                json!([engaged("own", "brownout", 10)]),
            ))
            .unwrap();
        let old = engaged("old", "kill", 100);
        let new = engaged("new", "brownout", 50);
        let mut fresh = new.clone();
        fresh["fresh"] = true.into();

        let ack = before
            .merge_diverged(&snapshot(2, Value::Null, json!([old, fresh])))
            .unwrap();

        assert_eq!(
            (
                shown(&before).as_str(),
                ack.overrides_rejected[0].id.as_deref()
            ),
            ("DEGRADED 50%", Some("old"))
        );
        let mut after = config();
        after.apply(&before.snapshot().unwrap()).unwrap();
        after
            .merge_diverged(&snapshot(2, Value::Null, json!([old, new])))
            .unwrap();
        assert_eq!(shown(&after), "DEGRADED 50%");
        after
            .merge_diverged(&snapshot(30, Value::Null, json!([old])))
            .unwrap();
        assert_eq!(
            (shown(&after).as_str(), after.policy_version()),
            ("DEGRADED 10%", Some(4))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn in_any_order_the_highest_revision_runs_and_survives_the_disk(
            numbers in prop::collection::vec(1..=99u64, 1..20),
        ) {
            let mut live = config();
            for &n in &numbers {
                let overrides = json!([engaged("a", "brownout", n), engaged("b", "brownout", 1)]);
                let _ = live.apply(&snapshot(n, policy(n, "1s"), overrides));
            }
            let mut restarted = config();
            restarted.apply(&live.snapshot().unwrap()).unwrap();
            let highest = numbers.into_iter().max();
            prop_assert_eq!(shown(&restarted), format!("DEGRADED {}%", highest.unwrap()));
            prop_assert_eq!(restarted.policy_version(), highest);
        }
    }
}
