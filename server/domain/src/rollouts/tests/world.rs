//! Runs the real rollout rules on simulated instances and a simulated clock.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{Figure, Plan, RolloutState};
use fusebox_shared::{Name, Time, counters::Counter, histogram, policy, policy::PolicyFile};
use fusebox_telemetry::{Cells, Column, figures::Figures};

use crate::{
    audit::fusebox,
    ids::ServiceId,
    model::{
        rollout_record::{Open, Terms},
        service_revision::{Current, Edition},
        stage_observation::Trial,
    },
    rollouts::{
        decide::{Due, Scene},
        instances::{Roster, Standing},
        transition::Steps,
    },
};

pub const TICK_MS: u64 = 5000;

pub struct World {
    pub current: Current,
    pub trial: Trial,
    pub roster: Roster,
    pub now: Time,
    /// Why the gates last paused it or rolled it back.
    pub why: String,
}

pub fn name(text: impl ToString) -> Name {
    text.to_string().parse().unwrap()
}

fn edition(version: u64, db: &str) -> Arc<Edition> {
    let text = format!("service: a\ndependencies:\n  db: {{ {db}, retry: {{}}, fallback: {{}} }}");
    let written = policy::parse_files(&[PolicyFile { name: String::new(), text }]).unwrap().remove(0);
    Arc::new(Edition { version, written })
}

/// Returns requests that each make one call to `db`. Those that are not slow take 20 ms.
pub fn traffic(all: u64, failed: u64, slow: u64) -> Figures {
    let bucket = |micros| Column::bucket(histogram::bucket(micros));
    let timed = Cells::default().with(bucket(200_000), slow).with(bucket(20_000), all - slow);
    let calls = timed.clone().with(Counter::Calls, all).with(Counter::Attempts, all);
    Figures {
        requests: timed.with(Figure::Full, all - failed).with(Figure::Failed, failed),
        calls: [("db".into(), calls.with(Counter::ServerErrors, failed))].into(),
    }
}

impl World {
    /// Starts a rollout of version 2 over version 1, with the default plan.
    pub fn new(instances: u32, before: &Figures) -> Self {
        Self::with_candidate(instances, before, "timeout: 2s")
    }

    /// `db` is what version 2 has in place of version 1's `timeout: 1s`.
    pub fn with_candidate(instances: u32, before: &Figures, db: &str) -> Self {
        let current =
            Current::before_the_first(ServiceId { environment: Name::production(), name: name("a") });
        let mut world = Self {
            current,
            trial: Trial::default(),
            roster: Roster::default(),
            why: String::new(),
            now: Time(0),
        };
        for number in 0..instances {
            world.join(name(format!("i{number}")));
        }
        world.act(|steps| steps.apply(edition(1, "timeout: 1s")));
        world.act(|steps| {
            steps.propose(edition(2, db), Terms::new(Plan::default()).ok(), false);
            steps.begin(before);
        });
        world
    }

    pub fn join(&mut self, name: Name) {
        self.roster
            .0
            .insert(name, Standing { quiet_since: self.now, is_live: true, runs: None, rejection: None });
    }

    pub fn act(&mut self, act: impl FnOnce(&mut Steps)) {
        let mut steps =
            Steps::new(self.current.clone(), self.trial.clone(), self.roster.clone(), fusebox(), self.now);
        act(&mut steps);
        self.current = steps.outcome();
        self.trial = self.open().map(|open| open.course.trial.clone()).unwrap_or_default();
    }

    pub fn open(&self) -> Option<&Open> {
        self.current.rollout.as_deref()
    }

    pub fn canaries(&self) -> BTreeSet<Name> {
        self.open().map(|open| open.course.canaries.clone()).unwrap_or_default()
    }

    pub fn state(&self) -> RolloutState {
        match self.open() {
            Some(open) => open.course.state,
            None if self.current.policy_version() == Some(2) => RolloutState::Complete,
            None => RolloutState::RolledBack,
        }
    }

    /// Each live instance reports what `report` gives for its position and its cohort. Then what is
    /// due is done.
    pub fn tick(&mut self, mut report: impl FnMut(usize, bool) -> Figures) {
        self.now.0 += TICK_MS.cast_signed();
        let Some(open) = self.current.rollout.clone() else { return };
        for (number, (name, status)) in
            self.roster.0.iter_mut().enumerate().filter(|(_, (_, status))| status.is_live)
        {
            let is_canary = open.course.canaries.contains(name);
            status.quiet_since = self.now;
            status.runs = Some(1 + u64::from(is_canary));
            self.trial.count(is_canary, &report(number, is_canary));
        }
        self.trial.tick(&self.current, &open, &self.roster, TICK_MS, self.now);
        let scene = Scene {
            current: &self.current,
            open: &open,
            trial: &self.trial,
            roster: &self.roster,
            now: self.now,
        };
        let Some(due) = scene.due() else { return };
        if let Due::Pause(why) | Due::RollBack(why) = &due {
            self.why = why.clone();
        }
        self.act(|steps| steps.take(due));
    }

    /// Ticks until the rollout is no longer running, and returns how many stages passed.
    pub fn run(&mut self, mut report: impl FnMut(usize, bool) -> Figures) -> usize {
        let mut passed = 0;
        while self.state() == RolloutState::Running {
            passed = self.open().unwrap().course.passed.len();
            self.tick(&mut report);
        }
        passed
    }
}
