//! The tests share an agent that has no server, and a dependency that follows a script.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use fusebox_engine::{AgentState, Identity};
use fusebox_shared::{
    Name, Time,
    counters::{Counter, Counts},
    policy,
    policy::PolicyFile,
    protocol::{BreakerState, FORMAT, Revision, Snapshot},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{Agent, Attempt, CallError, Cause, Class, Dependency, Rejection, clock::Clock};

/// How long one request takes, in milliseconds, and the error that it then gives.
pub type Step = (u64, Option<Class>);
pub type Ended = Result<(), Cause>;

pub const OK: Step = (0, None);
pub const BUSY: Step = (0, Some(Class::status(503)));
pub const HANG: Step = (3_600_000, None);
pub const OPEN: Ended = Err(Cause::Rejected(Rejection::Breaker));
pub const FULL: Ended = Err(Cause::Rejected(Rejection::Bulkhead));
pub const LATE: Ended = Err(Cause::Rejected(Rejection::Deadline));
pub const UNAVAILABLE: Ended = Err(Cause::Status(503));

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub async fn pass(millis: u64) {
    sleep(ms(millis)).await;
}

/// Cancels `work` after a while.
pub async fn cancel_after(millis: u64, work: impl Future) {
    assert!(
        tokio::time::timeout(ms(millis), work).await.is_err(),
        "it ended by itself"
    );
}

pub struct Rig {
    pub agent: Agent,
    pub db: Dependency,
    pub snapshot: RefCell<Snapshot>,
    began: Instant,
    /// When each request was sent.
    sent: RefCell<Vec<u64>>,
}

pub fn lone_agent() -> Agent {
    fastrand::seed(1);
    let identity = Identity {
        environment: Name::production(),
        service: "checkout".parse().unwrap(),
        boot: "boot".parse().unwrap(),
    };
    Agent {
        state: Arc::new(AgentState::new(identity, [].into())),
        clock: Clock::start(),
        client: None,
    }
}

impl Rig {
    /// `fields` are those of the dependency `db`. Its timeout is 1 s unless they begin with
    /// another.
    pub fn with(fields: &str) -> Self {
        let agent = lone_agent();
        let snapshot = Snapshot {
            format: FORMAT,
            environment: Name::production(),
            service: "checkout".parse().unwrap(),
            revision: Revision {
                number: 0,
                id: "r".into(),
            },
            issued_at: Time(0),
            policy: Value::Null,
            overrides: json!([]),
        };
        let rig = Self {
            db: agent.dependency("db"),
            agent,
            snapshot: snapshot.into(),
            began: Instant::now(),
            sent: RefCell::default(),
        };
        rig.push(fields);
        rig
    }

    pub fn push(&self, fields: &str) {
        let timeout = if fields.starts_with("timeout") {
            ""
        } else {
            "timeout: 1s, "
        };
        self.push_policy(&format!("dependencies: {{ db: {{ {timeout}{fields} }} }}"));
    }

    pub fn push_policy(&self, blocks: &str) {
        let file = PolicyFile {
            name: "policy.yaml".into(),
            text: format!("service: checkout\n{blocks}"),
        };
        let document = policy::parse_files(&[file]).unwrap().remove(0).document;
        self.deliver(|snapshot| snapshot.policy = json!({ "version": 1, "document": document }));
    }

    /// Sets the overrides, each given as a kind and a target. Permissive ones last a minute.
    pub fn engage(&self, overrides: &[(&str, &str)]) {
        let each = |(kind, target): &(&str, &str)| json!({ "id": kind, "kind": kind, "target": target, "percent": 100, "until": Time(60_000) });
        self.agent
            .state
            .record_heartbeat(Time(0), self.agent.clock.now());
        self.deliver(|snapshot| snapshot.overrides = overrides.iter().map(each).collect());
    }

    fn deliver(&self, edit: impl FnOnce(&mut Snapshot)) {
        let snapshot = &mut *self.snapshot.borrow_mut();
        snapshot.revision.number += 1;
        edit(snapshot);
        let (ack, _) = self
            .agent
            .state
            .apply(snapshot, false, self.agent.clock.now());
        assert_eq!(
            (ack.policy_rejected, ack.overrides_rejected),
            (None, vec![])
        );
    }

    /// Returns an operation whose requests follow `script` in order. The last step repeats.
    pub fn upstream<'a>(
        &'a self,
        script: &'a [Step],
    ) -> impl Fn(Attempt) -> futures_util::future::LocalBoxFuture<'a, Result<(), Class>> {
        let requests = Cell::new(0);
        move |_| {
            let (takes, error) = script[requests.replace(requests.get() + 1).min(script.len() - 1)];
            self.sent.borrow_mut().push(self.now());
            Box::pin(async move {
                if takes > 0 {
                    pass(takes).await;
                }
                error.map_or(Ok(()), Err)
            })
        }
    }

    pub async fn try_call(&self, script: &[Step]) -> Result<(), CallError<Class>> {
        self.db
            .call(self.upstream(script))
            .classify(|class| *class)
            .run()
            .await
    }

    pub async fn call(&self, script: &[Step]) -> Ended {
        self.try_call(script).await.map_err(|error| error.cause())
    }

    pub async fn repeat(&self, calls: usize, step: Step) {
        for _ in 0..calls {
            let _ = self.call(&[step]).await;
        }
    }

    /// Makes several calls at the same moment.
    pub async fn together(&self, calls: usize, step: Step) -> Vec<Ended> {
        let script = [step];
        futures_util::future::join_all((0..calls).map(|_| self.call(&script))).await
    }

    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    /// Returns when each request was sent, since this was last called.
    pub fn sent(&self) -> Vec<u64> {
        self.sent.take()
    }

    pub fn counts<const N: usize>(&self, counters: [Counter; N]) -> [u64; N] {
        let counts = Counts::default().plus(&self.agent.status().dependencies["db"].counts);
        counters.map(|counter| counts[counter])
    }

    pub fn breaker(&self) -> BreakerState {
        self.agent.status().dependencies["db"].breaker.unwrap()
    }

    pub fn why(&self) -> String {
        self.agent.status().dependencies["db"]
            .transitions
            .last()
            .unwrap()
            .why
            .clone()
    }
}
