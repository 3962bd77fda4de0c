//! Receipts, on a clock that the test moves.

use std::time::{Duration, Instant};

use fusebox_api::{Action, Receipt, ReceiptState, StragglerState};
use fusebox_shared::{
    Name, Time,
    lever::{Lever, Position},
    protocol::{Ack, Origin, Rejection, Revision, Status},
};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    Fleet,
    tally::{Seats, Tally},
};
use crate::{
    audit::fusebox,
    ids::{AgentId, ServiceId},
    model::current::Current,
};

struct Rig {
    fleet: Fleet,
    current: Current,
    began: Instant,
    now: Instant,
    sequence: u64,
}

/// "a" is instance a in its first boot, and "a2" the same instance in its second.
fn id(agent: &str) -> AgentId {
    AgentId { name: agent[..1].parse().unwrap(), boot: agent.parse().unwrap() }
}

impl Rig {
    fn with(agents: &[&str]) -> Self {
        let service = ServiceId { environment: Name::production(), name: "checkout".parse().unwrap() };
        let began = Instant::now();
        let mut rig = Self {
            fleet: Fleet::default(),
            current: Current::before_the_first(service),
            began,
            now: began,
            sequence: 0,
        };
        rig.flip();
        agents.iter().for_each(|agent| rig.fleet.stream_opened(&id(agent), rig.now));
        rig
    }

    fn flip(&mut self) -> u64 {
        self.current = self.current.next(Time(0), |_| {});
        let tally = Tally {
            revision: self.current.revision.clone(),
            saved_at: Time(0),
            source: fusebox(),
            action: Action::Release,
            subject: self.current.subject(&Lever::Switch.on(&"s".parse().unwrap())),
            applied: 0,
            seats: self.fleet.seats(self.now),
        };
        self.fleet.open(&self.current.revision, [tally], self.now);
        self.current.revision.number
    }

    fn say(&mut self, agent: &str, edit: impl FnOnce(&mut Status, &mut Ack)) {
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
        self.fleet.hear(&id(agent), Status { ack: Some(ack), ..status }, self.now);
    }

    fn ack(&mut self, agent: &str) {
        self.say(agent, |_, _| {});
    }

    /// An acknowledgement from a process that has only just started.
    fn start(&mut self, agent: &str) {
        self.say(agent, |status, _| status.uptime_ms = 100);
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.fleet.tidy(self.now);
    }

    fn receipt(&self, revision: u64) -> Receipt {
        self.fleet.receipt(self.fleet.tally(revision).unwrap(), &self.current, self.now)
    }

    fn stragglers(&self, revision: u64) -> Vec<StragglerState> {
        self.receipt(revision).stragglers.iter().map(|straggler| straggler.state).collect()
    }
}

#[test]
fn a_silent_agent_is_awaited_then_stale_then_never_confirmed() {
    let mut rig = Rig::with(&["a", "b"]);
    let flip = rig.flip();
    rig.ack("a");
    rig.wait(14);
    assert_eq!(rig.stragglers(flip), [StragglerState::Waiting]);
    rig.wait(1);
    assert_eq!(rig.stragglers(flip), [StragglerState::Stale]);
    rig.wait(584);
    assert_eq!(rig.receipt(flip).headline(), "1 of 2 agents applied");
    rig.wait(1);
    assert_eq!(rig.receipt(flip).headline(), "1 applied, 1 never confirmed");
}

#[test]
fn signing_off_does_not_complete_a_receipt_and_a_late_report_does_not_undo_it() {
    let mut rig = Rig::with(&["a", "b"]);
    let flip = rig.flip();
    rig.ack("a");
    rig.fleet.sign_off(&id("b"), rig.now);
    rig.ack("b");
    assert_eq!((rig.receipt(flip).state, rig.fleet.members().len()), (ReceiptState::Incomplete, 1));
}

#[test]
fn a_later_revision_confirms_an_earlier_one_but_another_history_does_not() {
    let mut rig = Rig::with(&["a"]);
    let (first, _) = (rig.flip(), rig.flip());
    rig.say("a", |_, ack| ack.revision.id = "other".into());
    rig.say("a", |_, ack| ack.revision = Revision { number: 99, id: "other".into() });
    assert_eq!(rig.receipt(first).applied, 0);
    rig.ack("a");
    assert_eq!(rig.receipt(first).state, ReceiptState::Complete);
}

#[test]
fn a_rejected_policy_does_not_count_against_a_flip_but_rejected_overrides_do() {
    let mut rig = Rig::with(&["a", "b"]);
    let flip = rig.flip();
    rig.say("a", |_, ack| ack.policy_rejected = Some("bad".into()));
    rig.say("b", |_, ack| ack.overrides_rejected = vec![Rejection { id: None, reason: "bad".into() }]);
    assert_eq!(rig.receipt(flip).headline(), "1 applied, 1 rejected");
}

#[test]
fn an_emergency_file_that_contradicts_a_flip_is_named_until_it_goes() {
    let mut rig = Rig::with(&["a"]);
    let flip = rig.flip();
    rig.say("a", |status, _| status.emergency = [("s".parse().unwrap(), Position::KILLED)].into());
    assert_eq!(
        rig.receipt(flip).stragglers[0].explanation(),
        "rejected it: its emergency file holds s at KILLED"
    );
    rig.ack("a");
    assert_eq!(rig.receipt(flip).state, ReceiptState::Complete);
}

#[test]
fn a_restarted_instance_answers_for_its_last_boot_but_a_twin_does_not() {
    for (crashed, state, agents) in [(true, ReceiptState::Complete, 1), (false, ReceiptState::Delivering, 2)]
    {
        let mut rig = Rig::with(&["a"]);
        let flip = rig.flip();
        if crashed {
            rig.fleet.stream_closed(&id("a"));
        }
        rig.wait(2);
        rig.say("a2", |status, _| status.uptime_ms = 100);
        assert_eq!((rig.receipt(flip).state, rig.fleet.members().len()), (state, agents));
    }
}

#[test]
fn a_silent_namesake_stays_for_a_minute_while_another_replica_says_that_its_stream_is_open() {
    for (is_replica_alive, stays_for) in [(true, 60), (false, 15)] {
        let mut rig = Rig::with(&[]);
        rig.ack("a");
        rig.fleet.heard_elsewhere(&id("a"), rig.now);
        let flip = rig.flip();
        for second in 1..=stays_for {
            rig.wait(1);
            if is_replica_alive && second % 5 == 0 {
                rig.fleet.heard_elsewhere(&id("a"), rig.now);
            }
            rig.say("a2", |status, _| status.uptime_ms = second * 1000 - 900);
            assert_eq!(rig.fleet.members().contains_key(&id("a")), second < stays_for, "at {second} s");
        }
        assert_eq!(rig.stragglers(flip), [StragglerState::NeverConfirmed], "nobody answers for it");
    }
}

#[test]
fn two_boots_that_a_receipt_counts_become_one_when_the_old_stream_closes() {
    let mut rig = Rig::with(&["a"]);
    rig.wait(1);
    rig.start("a2");
    let flip = rig.flip();
    rig.start("a2");
    assert_eq!(rig.receipt(flip).headline(), "1 of 2 agents applied");
    assert!(rig.fleet.stream_closed(&id("a")));
    rig.fleet.disconnected(&id("a"), rig.now);
    assert_eq!(rig.receipt(flip).headline(), "Applied on 1 of 1 agent");
}

#[test]
fn an_old_boot_that_overlapped_its_replacement_leaves_the_count_once_it_is_stale() {
    let mut rig = Rig::with(&[]);
    rig.start("a2");
    rig.wait(5);
    rig.ack("a");
    rig.ack("a2");
    assert_eq!(rig.fleet.members().len(), 2);
    rig.wait(15);
    rig.ack("a2");
    assert_eq!(Vec::from_iter(rig.fleet.members().keys()), [&id("a2")]);
}

#[test]
fn an_agent_that_joined_another_replica_before_a_flip_is_counted_once_however_late_word_of_it_comes() {
    let mut rig = Rig::with(&["a"]);
    let flip = rig.flip();
    rig.ack("a");
    rig.fleet.connected(&id("b"), flip - 1, rig.now);
    rig.fleet.connected(&id("c"), flip, rig.now);
    assert_eq!(rig.receipt(flip).headline(), "1 of 2 agents applied");
    rig.ack("b");
    rig.fleet.connected(&id("b"), flip - 1, rig.now);
    assert_eq!(rig.receipt(flip).headline(), "Applied on 2 of 2 agents");
}

#[test]
fn stale_agents_that_were_only_counted_can_still_complete_a_receipt() {
    let names = Vec::from_iter(('a'..='z').map(String::from));
    let mut rig = Rig::with(&Vec::from_iter(names.iter().map(String::as_str)));
    rig.wait(15);
    let flip = rig.flip();
    assert_eq!((rig.receipt(flip).agents, rig.stragglers(flip).len()), (26, 10));

    for name in &names {
        assert_eq!(rig.receipt(flip).state, ReceiptState::Delivering);
        rig.ack(name);
        rig.ack(name);
    }
    assert_eq!(rig.receipt(flip).headline(), "Applied on 26 of 26 agents");
}

#[test]
fn stale_agents_that_were_only_counted_are_stored_as_one_seat_and_end_as_never_confirmed() {
    let names = Vec::from_iter(('a'..='z').map(String::from));
    let mut rig = Rig::with(&Vec::from_iter(names.iter().map(String::as_str)));
    rig.wait(15);
    let flip = rig.flip();

    let stored = serde_json::to_value(&rig.fleet.tally(flip).unwrap().seats).unwrap();
    let last = serde_json::json!([{ "name": "16-more", "boot": "stale-before" }, { "stale_before": true, "answer": "awaited" }]);
    assert_eq!(stored[10], last);
    assert_eq!(serde_json::from_value::<Seats>(stored).unwrap().count(), 26);
    rig.wait(585);
    assert_eq!(rig.receipt(flip).headline(), "0 applied, 26 never confirmed");
}

#[test]
fn a_message_that_arrives_late_changes_nothing() {
    let mut rig = Rig::with(&["a"]);
    let old = rig.current.revision.clone();
    let flip = rig.flip();
    rig.ack("a");
    rig.say("a", |status, ack| (status.sequence, ack.revision) = (0, old));
    assert_eq!(rig.fleet.members()[&id("a")].answered, Some(flip));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_receipt_keeps_its_audience_and_counts_only_those_who_answered(
        steps in prop::collection::vec((0..6u8, prop::sample::select(&["a", "b", "c", "d"][..])), 0..30),
    ) {
        let mut rig = Rig::with(&["a", "b", "c"]);
        let flip = rig.flip();
        let mut answered = std::collections::BTreeSet::new();
        for (step, agent) in steps {
            match step {
                0 => {
                    rig.ack(agent);
                    answered.extend((agent != "d").then_some(agent));
                }
                1 => _ = rig.fleet.sign_off(&id(agent), rig.now),
                2 => _ = rig.fleet.retire(&id(agent), rig.now),
                3 => rig.fleet.stream_opened(&id(agent), rig.now),
                4 => rig.wait(200),
                _ => drop(rig.flip()),
            }
            let receipt = rig.receipt(flip);
            prop_assert_eq!(receipt.agents, 3);
            prop_assert!(receipt.applied as usize <= answered.len());
            prop_assert_eq!(receipt.state == ReceiptState::Complete, receipt.applied == 3);
        }
    }
}
