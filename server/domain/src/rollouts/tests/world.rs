//! Runs the real rollout rules on simulated instances and a simulated clock.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{Figure, Plan, RolloutState};
use fusebox_shared::{
    Name, Time, counters::Counter, histogram, labels::Labels, policy, policy::PolicyFile,
};
use fusebox_telemetry::{Column, MetricValues, traffic_totals::TrafficTotals};

use crate::{
    audit::system_source,
    ids::ServiceId,
    model::{
        rollout_record::{ActiveRollout, RolloutPlan},
        service_revision::{PolicyVersion, ServiceRevision},
        stage_observation::StageObservation,
    },
    rollouts::{
        decide::{Evaluation, NextAction},
        instances::{InstanceStatus, Instances},
        transition::RolloutTransition,
    },
};

pub const TICK_MS: u64 = 5000;

pub struct World {
    pub current: ServiceRevision,
    pub observation: StageObservation,
    pub instances: Instances,
    pub now: Time,
    /// Why the gates last paused it or rolled it back.
    pub why: String,
}

pub fn name(text: impl ToString) -> Name {
    text.to_string().parse().unwrap()
}

fn policy_version(version: u64, db: &str) -> Arc<PolicyVersion> {
    let text = format!("service: a\ndependencies:\n  db: {{ {db}, retry: {{}}, fallback: {{}} }}");
    let written = policy::parse_files(&[PolicyFile {
        name: String::new(),
        text,
    }])
    .unwrap()
    .remove(0);
    Arc::new(PolicyVersion { version, written })
}

/// Returns requests that each make one call to `db`. Those that are not slow take 20 ms.
pub fn traffic(all: u64, failed: u64, slow: u64) -> TrafficTotals {
    let bucket = |micros| Column::bucket(histogram::bucket(micros));
    let timed = MetricValues::default()
        .with(bucket(200_000), slow)
        .with(bucket(20_000), all - slow);
    let calls = timed
        .clone()
        .with(Counter::Calls, all)
        .with(Counter::Attempts, all);
    TrafficTotals {
        requests: timed
            .with(Figure::Full, all - failed)
            .with(Figure::Failed, failed),
        calls: [("db".into(), calls.with(Counter::ServerErrors, failed))].into(),
        slices: [].into(),
    }
}

impl World {
    /// Starts a rollout of version 2 over version 1, with the default plan.
    pub fn new(instances: u32, before: &TrafficTotals) -> Self {
        Self::with_candidate(instances, before, "timeout: 2s")
    }

    /// `db` is what version 2 has in place of version 1's `timeout: 1s`.
    pub fn with_candidate(instances: u32, before: &TrafficTotals, db: &str) -> Self {
        let current = ServiceRevision::empty(ServiceId {
            environment: Name::production(),
            name: name("a"),
        });
        let mut world = Self {
            current,
            observation: StageObservation::default(),
            instances: Instances::default(),
            why: String::new(),
            now: Time(0),
        };
        for number in 0..instances {
            world.join(name(format!("i{number}")));
        }
        world.act(|transition| transition.apply(policy_version(1, "timeout: 1s")));
        world.act(|transition| {
            transition.propose(
                policy_version(2, db),
                RolloutPlan::new(Plan::default()).ok(),
                false,
            );
            transition.begin(before);
        });
        world
    }

    pub fn join(&mut self, name: Name) {
        self.instances.0.insert(
            name,
            InstanceStatus {
                last_seen: self.now,
                is_live: true,
                runs: None,
                labels: Labels::default(),
                rejection: None,
            },
        );
    }

    pub fn act(&mut self, act: impl FnOnce(&mut RolloutTransition)) {
        let mut transition = RolloutTransition::new(
            self.current.clone(),
            self.observation.clone(),
            self.instances.clone(),
            system_source(),
            self.now,
        );
        act(&mut transition);
        self.current = transition.outcome();
        self.observation = self
            .open()
            .map(|open| open.record.observation.clone())
            .unwrap_or_default();
    }

    pub fn open(&self) -> Option<&ActiveRollout> {
        self.current.rollout.as_deref()
    }

    pub fn canaries(&self) -> BTreeSet<Name> {
        self.open()
            .map(|open| open.record.canaries.clone())
            .unwrap_or_default()
    }

    pub fn state(&self) -> RolloutState {
        match self.open() {
            Some(open) => open.record.state,
            None if self.current.policy_version() == Some(2) => RolloutState::Complete,
            None => RolloutState::RolledBack,
        }
    }

    /// Each live instance reports what `report` gives for its position and its cohort. Then what is
    /// due is done.
    pub fn tick(&mut self, mut report: impl FnMut(usize, bool) -> TrafficTotals) {
        self.now.0 += TICK_MS.cast_signed();
        let Some(open) = self.current.rollout.clone() else {
            return;
        };
        for (number, (name, status)) in self
            .instances
            .0
            .iter_mut()
            .enumerate()
            .filter(|(_, (_, status))| status.is_live)
        {
            let is_canary = open.record.canaries.contains(name);
            status.last_seen = self.now;
            status.runs = Some(1 + u64::from(is_canary));
            self.observation
                .count(is_canary, &report(number, is_canary));
        }
        self.observation
            .tick(&self.current, &open, &self.instances, TICK_MS, self.now);
        let evaluation = Evaluation {
            current: &self.current,
            open: &open,
            observation: &self.observation,
            instances: &self.instances,
            now: self.now,
        };
        let Some(due) = evaluation.due() else { return };
        if let NextAction::Pause(why) | NextAction::RollBack(why) = &due {
            self.why = why.clone();
        }
        self.act(|transition| transition.take(due));
    }

    /// Ticks until the rollout is no longer running, and returns how many stages passed.
    pub fn run(&mut self, mut report: impl FnMut(usize, bool) -> TrafficTotals) -> usize {
        let mut passed = 0;
        while self.state() == RolloutState::Running {
            passed = self.open().unwrap().record.passed.len();
            self.tick(&mut report);
        }
        passed
    }
}
