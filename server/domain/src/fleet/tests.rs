//! Tests receipts on a clock that the test moves.

use std::time::{Duration, Instant};

use fusebox_api::{Action, Receipt, ReceiptState, StragglerState};
use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::{ControlKind, ControlState},
    labels::Labels,
    protocol::{Ack, Origin, Rejection, Revision, Status},
};
use proptest::{prelude::*, test_runner::RngSeed};

use super::Fleet;
use crate::{
    audit::system_source,
    ids::{AgentId, ServiceId},
    model::{
        ack_tracker::{AckTracker, PendingAcks},
        service_revision::ServiceRevision,
    },
};

struct Fixture {
    fleet: Fleet,
    current: ServiceRevision,
    began: Instant,
    now: Instant,
    sequence: u64,
}

/// "a" is instance a in its first boot, and "a2" the same instance in its second.
fn id(agent: &str) -> AgentId {
    AgentId {
        name: agent[..1].parse().unwrap(),
        boot: agent.parse().unwrap(),
    }
}

impl Fixture {
    fn with(agents: &[&str]) -> Self {
        let service = ServiceId {
            environment: Name::production(),
            name: "checkout".parse().unwrap(),
        };
        let began = Instant::now();
        let mut fixture = Self {
            fleet: Fleet::default(),
            current: ServiceRevision::empty(service),
            began,
            now: began,
            sequence: 0,
        };
        fixture.save_change();
        for agent in agents {
            fixture.fleet.stream_opened(&id(agent), fixture.now);
        }
        fixture
    }

    fn save_change(&mut self) -> u64 {
        self.current = self.current.next(Time(0), |_| {});
        let tracker = AckTracker {
            revision: self.current.revision.clone(),
            saved_at: Time(0),
            source: system_source(),
            action: Action::Release,
            subject: self.current.subject(
                &ControlKind::Switch.on(&"s".parse().unwrap()),
                Audience::default(),
            ),
            applied: 0,
            pending: self.fleet.pending(&Labels::default(), self.now),
        };
        self.fleet.open(&self.current.revision, [tracker], self.now);
        self.current.revision.number
    }

    fn report(&mut self, agent: &str, edit: impl FnOnce(&mut Status, &mut Ack)) {
        self.sequence += 1;
        let mut ack = Ack {
            conflict: None,
            revision: self.current.revision.clone(),
            policy_rejected: None,
            overrides_rejected: vec![],
        };
        let mut status = Status {
            boot: id(agent).boot,
            sequence: self.sequence,
            uptime_ms: self.now.duration_since(self.began).as_millis() as u64 + 1,
            agent_version: String::new(),
            policy_level: 0,
            relay: None,
            labels: Labels::default(),
            slices: [].into(),
            origin: Some(Origin::Server),
            no_snapshot_ms: 0,
            policy_version: None,
            ack: None,
            brief: false,
            switches: [].into(),
            dependencies: [].into(),
            inbound: None,
            emergency: [].into(),
            warnings: vec![],
        };
        edit(&mut status, &mut ack);
        self.fleet.record_status(
            &id(agent),
            Status {
                ack: Some(ack),
                ..status
            },
            self.now,
        );
    }

    fn ack(&mut self, agent: &str) {
        self.report(agent, |_, _| {});
    }

    /// Acknowledges from a process that has only just started.
    fn start(&mut self, agent: &str) {
        self.report(agent, |status, _| status.uptime_ms = 100);
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.fleet.expire(self.now);
    }

    fn receipt(&self, revision: u64) -> Receipt {
        self.fleet.receipt(
            self.fleet.tracker(revision).unwrap(),
            &self.current,
            self.now,
        )
    }

    fn stragglers(&self, revision: u64) -> Vec<StragglerState> {
        self.receipt(revision)
            .stragglers
            .iter()
            .map(|straggler| straggler.state)
            .collect()
    }
}

#[test]
fn a_silent_agent_is_awaited_then_stale_then_never_confirmed() {
    let mut fixture = Fixture::with(&["a", "b"]);
    let change = fixture.save_change();
    fixture.ack("a");
    fixture.wait(14);
    assert_eq!(fixture.stragglers(change), [StragglerState::Waiting]);
    fixture.wait(1);
    assert_eq!(fixture.stragglers(change), [StragglerState::Stale]);
    fixture.wait(584);
    assert_eq!(fixture.receipt(change).headline(), "1 of 2 agents applied");
    fixture.wait(1);
    assert_eq!(
        fixture.receipt(change).headline(),
        "1 applied, 1 never confirmed"
    );
}

#[test]
fn signing_off_is_final_and_does_not_complete_a_receipt() {
    let mut fixture = Fixture::with(&["a", "b"]);
    let change = fixture.save_change();
    fixture.ack("a");
    fixture.fleet.sign_off(&id("b"), fixture.now);
    fixture.ack("b");
    assert_eq!(
        (fixture.receipt(change).state, fixture.fleet.agents().len()),
        (ReceiptState::Incomplete, 1)
    );
}

#[test]
fn a_later_revision_of_the_same_history_confirms_an_earlier_one() {
    let mut fixture = Fixture::with(&["a"]);
    let first = fixture.save_change();
    fixture.save_change();
    fixture.report("a", |_, ack| ack.revision.id = "other".into());
    fixture.report("a", |_, ack| {
        ack.revision = Revision {
            number: 99,
            id: "other".into(),
        }
    });
    assert_eq!(fixture.receipt(first).applied, 0);
    fixture.ack("a");
    assert_eq!(fixture.receipt(first).state, ReceiptState::Complete);
}

#[test]
fn only_rejected_overrides_count_against_an_override_change() {
    let mut fixture = Fixture::with(&["a", "b"]);
    let change = fixture.save_change();
    fixture.report("a", |_, ack| ack.policy_rejected = Some("bad".into()));
    fixture.report("b", |_, ack| {
        ack.overrides_rejected = vec![Rejection {
            id: None,
            reason: "bad".into(),
        }]
    });
    assert_eq!(fixture.receipt(change).headline(), "1 applied, 1 rejected");
}

#[test]
fn a_contradicting_emergency_file_is_named_until_it_goes() {
    let mut fixture = Fixture::with(&["a"]);
    let change = fixture.save_change();
    fixture.report("a", |status, _| {
        status.emergency = [("s".parse().unwrap(), ControlState::KILLED)].into()
    });
    assert_eq!(
        fixture.receipt(change).stragglers[0].explanation(),
        "rejected it: its emergency file holds s at KILLED"
    );
    fixture.ack("a");
    assert_eq!(fixture.receipt(change).state, ReceiptState::Complete);
}

#[test]
fn a_restart_answers_for_its_last_boot_but_a_second_process_does_not() {
    for (crashed, state, agents) in [
        (true, ReceiptState::Complete, 1),
        (false, ReceiptState::Delivering, 2),
    ] {
        let mut fixture = Fixture::with(&["a"]);
        let change = fixture.save_change();
        if crashed {
            fixture.fleet.stream_closed(&id("a"));
        }
        fixture.wait(2);
        fixture.report("a2", |status, _| status.uptime_ms = 100);
        assert_eq!(
            (fixture.receipt(change).state, fixture.fleet.agents().len()),
            (state, agents)
        );
    }
}

#[test]
fn a_silent_agent_stays_a_minute_if_its_stream_is_open_elsewhere() {
    for (is_replica_alive, stays_for) in [(true, 60), (false, 15)] {
        let mut fixture = Fixture::with(&[]);
        fixture.ack("a");
        fixture
            .fleet
            .record_connected_elsewhere(&id("a"), fixture.now);
        let change = fixture.save_change();
        for second in 1..=stays_for {
            fixture.wait(1);
            if is_replica_alive && second % 5 == 0 {
                fixture
                    .fleet
                    .record_connected_elsewhere(&id("a"), fixture.now);
            }
            fixture.report("a2", |status, _| status.uptime_ms = second * 1000 - 900);
            assert_eq!(
                fixture.fleet.agents().contains_key(&id("a")),
                second < stays_for,
                "at {second} s"
            );
        }
        assert_eq!(
            fixture.stragglers(change),
            [StragglerState::NeverConfirmed],
            "nobody answers for it"
        );
    }
}

#[test]
fn two_counted_boots_become_one_when_the_old_stream_closes() {
    let mut fixture = Fixture::with(&["a"]);
    fixture.wait(1);
    fixture.start("a2");
    let change = fixture.save_change();
    fixture.start("a2");
    assert_eq!(fixture.receipt(change).headline(), "1 of 2 agents applied");
    assert!(fixture.fleet.stream_closed(&id("a")));
    fixture.fleet.disconnected(&id("a"), fixture.now);
    assert_eq!(
        fixture.receipt(change).headline(),
        "Applied on 1 of 1 agent"
    );
}

#[test]
fn an_old_boot_that_overlapped_the_new_one_leaves_once_stale() {
    let mut fixture = Fixture::with(&[]);
    fixture.start("a2");
    fixture.wait(5);
    fixture.ack("a");
    fixture.ack("a2");
    assert_eq!(fixture.fleet.agents().len(), 2);
    fixture.wait(15);
    fixture.ack("a2");
    assert_eq!(Vec::from_iter(fixture.fleet.agents().keys()), [&id("a2")]);
}

#[test]
fn an_agent_that_joined_another_replica_first_is_counted_once() {
    let mut fixture = Fixture::with(&["a"]);
    let change = fixture.save_change();
    fixture.ack("a");
    fixture.fleet.connected(&id("b"), change - 1, fixture.now);
    fixture.fleet.connected(&id("c"), change, fixture.now);
    assert_eq!(fixture.receipt(change).headline(), "1 of 2 agents applied");
    fixture.ack("b");
    fixture.fleet.connected(&id("b"), change - 1, fixture.now);
    assert_eq!(
        fixture.receipt(change).headline(),
        "Applied on 2 of 2 agents"
    );
}

#[test]
fn stale_agents_that_were_only_counted_can_still_complete_a_receipt() {
    let names = Vec::from_iter(('a'..='z').map(String::from));
    let mut fixture = Fixture::with(&Vec::from_iter(names.iter().map(String::as_str)));
    fixture.wait(15);
    let change = fixture.save_change();
    assert_eq!(
        (
            fixture.receipt(change).agents,
            fixture.stragglers(change).len()
        ),
        (26, 10)
    );

    for name in &names {
        assert_eq!(fixture.receipt(change).state, ReceiptState::Delivering);
        fixture.ack(name);
        fixture.ack(name);
    }
    assert_eq!(
        fixture.receipt(change).headline(),
        "Applied on 26 of 26 agents"
    );
}

#[test]
fn unnamed_stale_agents_are_stored_as_one_and_end_unconfirmed() {
    let names = Vec::from_iter(('a'..='z').map(String::from));
    let mut fixture = Fixture::with(&Vec::from_iter(names.iter().map(String::as_str)));
    fixture.wait(15);
    let change = fixture.save_change();

    let stored = serde_json::to_value(&fixture.fleet.tracker(change).unwrap().pending).unwrap();
    let last = serde_json::json!([{ "name": "16-more", "boot": "stale-before" }, { "stale_before": true, "answer": "awaited" }]);
    assert_eq!(stored[10], last);
    assert_eq!(
        serde_json::from_value::<PendingAcks>(stored)
            .unwrap()
            .count(),
        26
    );
    fixture.wait(585);
    assert_eq!(
        fixture.receipt(change).headline(),
        "0 applied, 26 never confirmed"
    );
}

#[test]
fn a_message_that_arrives_late_changes_nothing() {
    let mut fixture = Fixture::with(&["a"]);
    let old = fixture.current.revision.clone();
    let change = fixture.save_change();
    fixture.ack("a");
    fixture.report("a", |status, ack| {
        (status.sequence, ack.revision) = (0, old)
    });
    assert_eq!(fixture.fleet.agents()[&id("a")].answered, Some(change));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
fn a_receipt_keeps_its_agents_and_counts_only_those_that_answered(
        steps in prop::collection::vec((0..6u8, prop::sample::select(&["a", "b", "c", "d"][..])), 0..30),
    ) {
        let mut fixture = Fixture::with(&["a", "b", "c"]);
        let change = fixture.save_change();
        let mut answered = std::collections::BTreeSet::new();
        for (step, agent) in steps {
            match step {
                0 => {
                    fixture.ack(agent);
if agent != "d" { answered.insert(agent); }
                }
                1 => _ = fixture.fleet.sign_off(&id(agent), fixture.now),
                2 => _ = fixture.fleet.retire(&id(agent), fixture.now),
                3 => fixture.fleet.stream_opened(&id(agent), fixture.now),
                4 => fixture.wait(200),
                _ => drop(fixture.save_change()),
            }
            let receipt = fixture.receipt(change);
            prop_assert_eq!(receipt.agents, 3);
            prop_assert!(receipt.applied as usize <= answered.len());
            prop_assert_eq!(receipt.state == ReceiptState::Complete, receipt.applied == 3);
        }
    }
}
