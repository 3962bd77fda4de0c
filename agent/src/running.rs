//! The last good policy and overrides, and how a snapshot changes them. No I/O.
//!
//! The policy and each override are judged apart: a bad one leaves its last good version running and blocks
//! nothing else. A snapshot that would go back in history is rejected whole.

use std::sync::Arc;

use fusebox_shared::{
    Name, Time,
    lever::{Lever, Position},
    policy::Policy,
    priority::Priority,
    protocol::{Ack, FORMAT, Rejection, Revision, Snapshot, SnapshotOverride, SnapshotPolicy},
    text::clipped,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::board::Positions;

pub struct Running {
    environment: Name,
    service: Name,
    revision: Option<(Revision, Time)>,
    policy: Option<SnapshotPolicy>,
    /// The same, with its defaults filled in.
    pub rules: Option<Arc<Policy>>,
    /// Fields of the policy that this release does not know.
    ignored: Vec<String>,
    pub overrides: Vec<SnapshotOverride>,
    /// In a conflict, the id of the store's last revision.
    beside: Option<String>,
}

fn readable(value: &Value) -> Result<SnapshotOverride, String> {
    let held = SnapshotOverride::deserialize(value).map_err(|error| error.to_string())?;
    match held.kind.lever() {
        Lever::Priority => held.target.parse::<Priority>().map(|_| held),
        _ if held.kind.is_permissive() && held.until.is_none() => {
            Err("it is permissive and has no end".into())
        }
        _ => Ok(held),
    }
}

impl Running {
    pub fn new(environment: Name, service: Name) -> Self {
        Self {
            environment,
            service,
            revision: None,
            policy: None,
            rules: None,
            ignored: Vec::new(),
            overrides: Vec::new(),
            beside: None,
        }
    }

    fn is_meant(&self, Snapshot { format, environment, service, .. }: &Snapshot) -> Result<(), String> {
        if *format != FORMAT {
            return Err(format!(
                "it is in format {format}, and this agent reads format {FORMAT}: upgrade the agent"
            ));
        }
        if (environment, service) != (&self.environment, &self.service) {
            return Err(format!(
                "it is for {service} in {environment}, not {} in {}",
                self.service, self.environment
            ));
        }
        Ok(())
    }

    /// Whether a snapshot from a file is newer than the one in force. In a conflict the numbers belong to two
    /// histories and cannot be compared, so the agent keeps what it has.
    pub fn is_older_than(&self, snapshot: &Snapshot) -> Result<bool, String> {
        self.is_meant(snapshot)?;
        let is_newer = self.revision.as_ref().is_none_or(|(held, _)| held.number < snapshot.revision.number);
        Ok(is_newer && self.beside.is_none())
    }

    /// Takes what is good in `snapshot`, or says why none of it can be taken.
    pub fn take(&mut self, snapshot: &Snapshot) -> Result<Ack, String> {
        self.is_meant(snapshot)?;
        let revision = &snapshot.revision;
        if let Some((held, _)) = &self.revision
            && held != revision
            && held.number >= revision.number
        {
            return Err(format!(
                "the agent holds revision {}, and does not go back to {} of this or another history",
                held.number, revision.number
            ));
        }
        (self.revision, self.beside) = (Some((revision.clone(), snapshot.issued_at)), None);
        Ok(Ack {
            revision: revision.clone(),
            policy_rejected: self.take_policy(&snapshot.policy).err().map(|why| clipped(&why, 500)),
            overrides_rejected: self.take_overrides(&snapshot.overrides),
            conflict: None,
        })
    }

    /// For a snapshot from a store that does not have this agent's revision. The revision, the policy and the protective
    /// overrides stay. Beside them run the store's fresh overrides, for as long as the store has them.
    pub fn take_beside(&mut self, snapshot: &Snapshot) -> Result<Ack, String> {
        self.is_meant(snapshot)?;
        self.beside = Some(snapshot.revision.id.clone());
        let (guests, mut kept): (Vec<_>, Vec<_>) =
            self.overrides.iter().cloned().partition(|held| held.fresh);
        kept.retain(|held| !held.kind.is_permissive());
        self.overrides.clone_from(&guests);
        let mut overrides_rejected = self.take_overrides(&snapshot.overrides);
        // A server that restarts no longer calls fresh what it wrote before.
        let is_old =
            |held: &mut SnapshotOverride| !held.fresh && !guests.iter().any(|guest| guest.id == held.id);
        for old in self.overrides.extract_if(.., is_old).filter(|old| !kept.contains(old)) {
            let reason = "the store had this override before it went backwards".into();
            overrides_rejected.push(Rejection { id: Some(old.id), reason });
        }
        self.overrides.iter_mut().for_each(|guest| guest.fresh = true);
        self.overrides.extend(kept.iter().cloned());
        let policy_rejected =
            Some("it keeps its policy, from a revision that the store does not have".into());
        Ok(Ack {
            revision: snapshot.revision.clone(),
            policy_rejected,
            overrides_rejected,
            conflict: Some(kept),
        })
    }

    /// The store has gone backwards again, so that it lacks a fresh override does not mean that anyone released it.
    pub fn keep_fresh(&mut self) {
        self.overrides.iter_mut().for_each(|held| held.fresh = false);
    }

    /// What a stream's request says of it.
    pub fn holdings(&self) -> [(&'static str, Option<String>); 2] {
        [
            ("holds", self.revision.as_ref().map(|(revision, _)| revision.id.clone())),
            ("beside", self.beside.clone()),
        ]
    }

    fn take_policy(&mut self, offered: &Value) -> Result<(), String> {
        let offered = Option::<SnapshotPolicy>::deserialize(offered).map_err(|error| error.to_string())?;
        let read = offered.as_ref().map(|policy| Policy::from_document(&policy.document)).transpose()?;
        (self.rules, self.ignored) =
            read.map(|(rules, ignored)| (Some(Arc::new(rules)), ignored)).unwrap_or_default();
        self.policy = offered;
        Ok(())
    }

    fn take_overrides(&mut self, offered: &Value) -> Vec<Rejection> {
        let Some(offered) = offered.as_array() else {
            return vec![Rejection { id: None, reason: "the overrides are not a list".into() }];
        };
        let (mut taken, mut rejected) = (Vec::new(), Vec::new());
        for value in offered {
            let error = match readable(value) {
                Ok(good) => {
                    taken.push(good);
                    continue;
                }
                Err(error) => clipped(&error, 200),
            };
            rejected.push(Rejection { id: value["id"].as_str().map(Into::into), reason: error });
        }
        // A rejected override keeps its last good version. One without an id could be any of those that are held.
        for held in &self.overrides {
            let may_be_it = |rejection: &Rejection| rejection.id.as_ref().is_none_or(|id| *id == held.id);
            if rejected.iter().any(may_be_it) && !taken.iter().any(|good| good.id == held.id) {
                taken.push(held.clone());
            }
        }
        self.overrides = taken;
        rejected
    }

    /// Where the overrides put each switch. None before the first snapshot.
    pub fn positions(&self) -> Option<Positions> {
        self.revision.as_ref()?;
        let declared = self.rules.iter().flat_map(|rules| rules.switches.keys());
        let mut positions: Positions = declared.map(|name| (name.clone(), Position::NORMAL)).collect();
        for held in self.overrides.iter().filter(|held| held.kind.lever() == Lever::Switch) {
            let strongest = positions.entry(held.target.clone()).or_insert(Position::NORMAL);
            *strongest = Position::engaged(held.kind, held.percent).max(*strongest);
        }
        Some(positions)
    }

    /// After a restart nothing says how long these have left.
    pub fn drop_permissive(&mut self) {
        self.overrides.retain(|held| !held.kind.is_permissive());
    }

    pub fn policy_version(&self) -> Option<u64> {
        self.policy.as_ref().map(|policy| policy.version)
    }

    pub fn warning(&self) -> Option<String> {
        let fields = clipped(&self.ignored.join(", "), 300);
        (!fields.is_empty()).then(|| format!("This agent does not know these policy fields: {fields}"))
    }

    /// What is in force, as the disk copy holds it.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let (revision, issued_at) = self.revision.clone()?;
        let (environment, service) = (self.environment.clone(), self.service.clone());
        let (policy, overrides) = (json!(self.policy), json!(self.overrides));
        Some(Snapshot { format: FORMAT, environment, service, revision, issued_at, policy, overrides })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn running() -> Running {
        Running::new(Name::production(), "checkout".parse().unwrap())
    }

    fn snapshot(number: u64, policy: Value, overrides: Value) -> Snapshot {
        let Running { environment, service, .. } = running();
        let revision = Revision { number, id: format!("r{number}") };
        Snapshot { format: FORMAT, environment, service, revision, issued_at: Time(0), policy, overrides }
    }

    fn policy(version: u64, timeout: &str) -> Value {
        json!({"version": version, "document": {"service": "checkout", "dependencies": {"db": {"timeout": timeout}}}})
    }

    fn engaged(id: &str, kind: &str, percent: u64) -> Value {
        json!({"id": id, "kind": kind, "target": "s", "percent": percent})
    }

    fn shown(running: &Running) -> String {
        running.positions().unwrap().get("s").unwrap_or(&Position::NORMAL).to_string()
    }

    #[test]
    fn a_rejected_policy_blocks_no_override() {
        let mut running = running();
        running.take(&snapshot(1, policy(1, "1s"), json!([]))).unwrap();
        let ack = running.take(&snapshot(2, policy(2, "soon"), json!([engaged("a", "kill", 100)]))).unwrap();
        assert!(ack.policy_rejected.unwrap().starts_with("dependencies.db.timeout"));
        assert_eq!((running.policy_version(), shown(&running).as_str()), (Some(1), "KILLED"));
    }

    #[test]
    fn an_override_of_an_unknown_kind_is_rejected_alone() {
        let mut running = running();
        let offered = json!([engaged("a", "quarantine", 100), engaged("b", "brownout", 25)]);
        let ack = running.take(&snapshot(1, Value::Null, offered)).unwrap();
        assert_eq!(ack.overrides_rejected.iter().map(|r| r.id.as_deref()).collect::<Vec<_>>(), [Some("a")]);
        assert_eq!(shown(&running), "DEGRADED 25%");
    }

    #[test]
    fn an_item_that_is_no_override_at_all_blocks_no_kill_switch() {
        let mut running = running();
        let offered = json!([{ "group": [] }, engaged("a", "kill", 100)]);
        running.take(&snapshot(1, Value::Null, offered)).unwrap();
        assert_eq!(shown(&running), "KILLED");
    }

    #[test]
    fn damaged_overrides_release_nothing() {
        for damaged in [Value::Null, json!([engaged("a", "kill", 0)]), json!([7])] {
            let mut running = running();
            running.take(&snapshot(1, Value::Null, json!([engaged("a", "kill", 100)]))).unwrap();
            let ack = running.take(&snapshot(2, policy(1, "1s"), damaged)).unwrap();
            assert_eq!((ack.overrides_rejected.len(), shown(&running).as_str()), (1, "KILLED"));
            assert_eq!(running.policy_version(), Some(1));
        }
    }

    #[test]
    fn the_same_number_from_another_history_is_rejected() {
        let mut running = running();
        running.take(&snapshot(2, Value::Null, json!([engaged("a", "kill", 100)]))).unwrap();
        let other = Snapshot {
            revision: Revision { number: 2, id: "other".into() },
            ..snapshot(2, Value::Null, json!([]))
        };
        assert!(running.take(&other).unwrap_err().contains("another history"));
        assert_eq!(shown(&running), "KILLED");
    }

    #[test]
    fn in_a_conflict_it_keeps_its_own_and_takes_only_fresh_overrides_even_across_restarts_of_either_side() {
        let mut before = running();
        before.take(&snapshot(9, policy(4, "1s"), json!([engaged("own", "brownout", 10)]))).unwrap();
        let (old, new) = (engaged("old", "kill", 100), engaged("new", "brownout", 50));
        let mut fresh = new.clone();
        fresh["fresh"] = true.into();

        let ack = before.take_beside(&snapshot(2, Value::Null, json!([old, fresh]))).unwrap();

        assert_eq!(
            (shown(&before).as_str(), ack.overrides_rejected[0].id.as_deref()),
            ("DEGRADED 50%", Some("old"))
        );
        let mut after = running();
        after.take(&before.snapshot().unwrap()).unwrap();
        after.take_beside(&snapshot(2, Value::Null, json!([old, new]))).unwrap();
        assert_eq!(shown(&after), "DEGRADED 50%");
        after.take_beside(&snapshot(30, Value::Null, json!([old]))).unwrap();
        assert_eq!((shown(&after).as_str(), after.policy_version()), ("DEGRADED 10%", Some(4)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn in_any_order_of_arrival_the_highest_revision_runs_and_survives_the_disk(
            numbers in prop::collection::vec(1..=99u64, 1..20),
        ) {
            let mut live = running();
            for &n in &numbers {
                let overrides = json!([engaged("a", "brownout", n), engaged("b", "brownout", 1)]);
                let _ = live.take(&snapshot(n, policy(n, "1s"), overrides));
            }
            let mut restarted = running();
            restarted.take(&live.snapshot().unwrap()).unwrap();
            let highest = numbers.into_iter().max();
            prop_assert_eq!(shown(&restarted), format!("DEGRADED {}%", highest.unwrap()));
            prop_assert_eq!(restarted.policy_version(), highest);
        }
    }
}
