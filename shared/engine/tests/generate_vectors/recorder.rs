//! Plays a case against the engine as a host would, with scripted dependencies and a simulated
//! clock, and writes down every input and every answer.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    task::{Wake, Waker},
    time::Duration,
};

use fusebox_engine::{
    AdmissionPermit, AdmissionRequest, AgentState, Assignment, AttemptPermit, CallOptions,
    DependencyState, Execution, Host, Identity, Leg, Outcome, Step, Tick,
};
use fusebox_shared::{
    Name, Time,
    counters::Served,
    protocol::{FORMAT, Revision, Snapshot},
    switch::Bucketer,
};
use serde_json::{Value, json};

use crate::{
    case::{Action, CallPlan, Case, Reply},
    encoding::{exact_ms, extend, outcome_json, rounded_ms, step_json, tick, word},
};

enum Scheduled {
    Action(Action),
    Timer(usize),
    Reply {
        call: usize,
        leg: Leg,
        request: usize,
        reply: Reply,
    },
    BodyRead(usize),
    BodyEnded(usize, AttemptPermit, Outcome),
    Cancel(usize),
    Served(usize, AdmissionPermit, Served),
}

struct Call {
    plan: CallPlan,
    execution: Execution,
    assignment: Assignment,
    began_at: u64,
    timer: Option<u64>,
    requests_sent: usize,
    /// The number of the request that each leg has in flight.
    in_flight: [Option<usize>; 2],
}

struct CallWaker(usize, mpsc::SyncSender<usize>);

impl Wake for CallWaker {
    fn wake(self: Arc<Self>) {
        self.1.send(self.0).unwrap();
    }
}

struct CaseHost(Waker, f64);

impl Host for CaseHost {
    type Waker = Waker;

    fn waker(&mut self) -> Waker {
        self.0.clone()
    }

    fn random(&mut self) -> f64 {
        self.1
    }
}

struct Recorder {
    agent: AgentState,
    random: f64,
    now: u64,
    /// What is to come, by its time and then by the order in which it was scheduled.
    queue: BTreeMap<(u64, usize), Scheduled>,
    scheduled: usize,
    calls: BTreeMap<usize, Call>,
    last_id: usize,
    wake: mpsc::SyncSender<usize>,
    woken: mpsc::Receiver<usize>,
    events: Vec<Value>,
}

impl Case {
    pub fn record(self) -> Vec<Value> {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let identity = Identity {
            environment: Name::production(),
            service: name("shop"),
            boot: name("boot"),
        };
        let (wake, woken) = mpsc::sync_channel(100);
        let mut recorder = Recorder {
            agent: AgentState::new(identity, BTreeMap::new()),
            random: self.random,
            now: 0,
            queue: BTreeMap::new(),
            scheduled: 0,
            calls: BTreeMap::new(),
            last_id: 0,
            wake,
            woken,
            events: Vec::new(),
        };
        recorder
            .agent
            .set_labels("region=eu,zone=a".parse().unwrap());
        for (at, action) in self.actions {
            recorder.schedule(at, Scheduled::Action(action));
        }
        while let Some(((at, _), due)) = recorder.queue.pop_first() {
            recorder.now = at;
            recorder.handle(due);
        }
        recorder.report();
        recorder.events
    }
}

impl Recorder {
    fn schedule(&mut self, at: u64, due: Scheduled) {
        self.scheduled += 1;
        self.queue.insert((at, self.scheduled), due);
    }

    fn with_state<T>(&self, step: impl FnOnce(&mut DependencyState<Waker>) -> T) -> T {
        self.agent.dependency("db", tick(self.now)).with(step, drop)
    }

    fn host(&self, id: usize) -> CaseHost {
        CaseHost(
            Arc::new(CallWaker(id, self.wake.clone())).into(),
            self.random,
        )
    }

    /// Writes down one event, and schedules a poll of each call that it has woken.
    fn write(&mut self, input: Value, output: Value) {
        let mut event = json!({ "at": self.now });
        extend(&mut event, input);
        let mut expect = json!({});
        extend(&mut expect, output);
        if event.get("call").is_some() && self.random != 0.5 {
            event["random"] = self.random.into();
        }
        let woken: Vec<usize> = self.woken.try_iter().collect();
        for id in &woken {
            self.set_timer(*id, self.now);
        }
        extend(
            &mut expect,
            json!({ "woken": (!woken.is_empty()).then_some(woken) }),
        );
        event["expect"] = expect;
        self.events.push(event);
    }

    fn set_timer(&mut self, id: usize, at: u64) {
        self.calls.get_mut(&id).unwrap().timer = Some(at);
        self.schedule(at, Scheduled::Timer(id));
    }

    fn handle(&mut self, due: Scheduled) {
        let now = tick(self.now);
        match due {
            Scheduled::Action(action) => self.perform(action),
            Scheduled::Timer(id)
                if self
                    .calls
                    .get(&id)
                    .is_some_and(|call| call.timer == Some(self.now)) =>
            {
                self.poll(id)
            }
            Scheduled::Reply {
                call,
                leg,
                request,
                reply,
            } if self
                .calls
                .get(&call)
                .is_some_and(|call| call.in_flight[leg as usize] == Some(request)) =>
            {
                self.reply(call, leg, reply);
            }
            Scheduled::BodyRead(id) => {
                let input = json!({ "do": "body_read", "call": id, "replayable": true });
                self.drive(id, input, |execution, state, _| {
                    execution.finish_upload(true, state, now)
                });
            }
            Scheduled::BodyEnded(id, permit, outcome) => {
                self.with_state(|state| state.finish(permit, outcome, now, || self.random));
                self.write(
                    json!({ "do": "body_ended", "call": id, "outcome": outcome_json(outcome) }),
                    json!({}),
                );
            }
            Scheduled::Cancel(id) if self.calls.contains_key(&id) => self.close(id),
            Scheduled::Served(id, permit, served) => {
                self.agent.admission.lock().finish(permit, served, now);
                self.write(
                    json!({ "do": "served", "request": id, "as": served.as_str() }),
                    json!({}),
                );
            }
            Scheduled::Timer(_) | Scheduled::Reply { .. } | Scheduled::Cancel(_) => {}
        }
    }

    fn perform(&mut self, action: Action) {
        let now = tick(self.now);
        match action {
            Action::Snapshot {
                revision,
                policy,
                overrides,
            } => {
                let snapshot = Snapshot {
                    format: FORMAT,
                    environment: Name::production(),
                    service: "shop".parse().unwrap(),
                    revision: Revision {
                        number: revision,
                        id: revision.to_string(),
                    },
                    issued_at: Time(0),
                    policy: json!({ "version": revision, "document": policy }),
                    overrides: overrides.clone(),
                };
                self.agent.record_heartbeat(Time(0), Tick::START);
                let (ack, _) = self.agent.apply(&snapshot, false, now);
                let rejected: Vec<_> = ack
                    .overrides_rejected
                    .into_iter()
                    .map(|rejection| rejection.id)
                    .collect();
                self.write(
                    json!({ "do": "snapshot", "revision": revision, "policy": policy, "overrides": overrides }),
                    json!({ "policy_rejected": ack.policy_rejected.is_some(), "overrides_rejected": rejected }),
                );
            }
            Action::Call(plan) => self.begin(plan),
            Action::Shares(answer) => {
                let report = self.agent.quota_report(now).unwrap();
                if !answer.is_null() {
                    self.agent
                        .set_quota_shares(&serde_json::from_value(answer.clone()).unwrap(), now);
                }
                let rounded = |rate: f64| (rate * 1000.0).round() / 1000.0;
                let mut quotas = report.quotas;
                quotas.sort_by(|a, b| a.quota.cmp(&b.quota));
                let quotas: Vec<_> = quotas
                    .iter()
                    .map(|own| {
                        json!([
                            own.quota
                                .dependency
                                .as_deref()
                                .or(own.quota.key.as_deref())
                                .unwrap_or("inbound"),
                            own.share,
                            rounded(own.demand),
                            rounded(own.used)
                        ])
                    })
                    .collect();
                self.write(
                    json!({ "do": "shares", "answer": answer }),
                    json!({ "quotas": quotas }),
                );
            }
            Action::Request {
                priority,
                cost,
                key,
                allowed,
                takes,
                served,
            } => {
                self.last_id += 1;
                self.agent.admission.mark_in_use(true);
                let request = AdmissionRequest {
                    priority,
                    cost,
                    key,
                    allowed: allowed.map(Duration::from_millis),
                };
                let result = self.agent.admission.lock().admit(request, now);
                let (mut output, level) = match result {
                    Ok(permit) => {
                        let deadline =
                            (permit.deadline != Tick::NEVER).then(|| exact_ms(permit.deadline));
                        let level = permit.level;
                        self.schedule(
                            self.now + takes,
                            Scheduled::Served(self.last_id, permit, served),
                        );
                        (json!({ "admitted": true, "deadline": deadline }), level)
                    }
                    Err(rejected) => {
                        let retry_after = rejected.retry_after.map(rounded_ms);
                        let by = rejected.why.as_str();
                        (
                            json!({ "admitted": false, "by": by, "retry_after": retry_after }),
                            rejected.level,
                        )
                    }
                };
                if let Some(level) = level {
                    extend(
                        &mut output,
                        json!({ "remaining": level.remaining, "reset": rounded_ms(level.reset) }),
                    );
                }
                let input = json!({
                    "do": "admit", "request": self.last_id, "priority": priority, "cost": cost, "key": key,
                    "allowed": allowed,
                });
                self.write(input, output);
            }
            Action::Check {
                switch,
                key,
                random,
            } => {
                let bytes = key.as_ref().map(String::as_bytes);
                let allowed = self.agent.switches.check(switch, bytes, || random);
                let bucket = bytes.map(|bytes| Bucketer::of(switch).bucket(bytes));
                let input = json!({ "do": "check", "switch": switch, "key": key, "random": key.is_none().then_some(random) });
                self.write(input, json!({ "allowed": allowed, "bucket": bucket }));
            }
        }
    }

    fn begin(&mut self, plan: CallPlan) {
        let now = tick(self.now);
        self.last_id += 1;
        let id = self.last_id;
        let request = plan.options["request"]
            .as_str()
            .and_then(|request| request.split_once(' '));
        let assignment =
            self.with_state(|state| state.assign(request, plan.options["partition"].as_str()));
        let settings = self.with_state(|state| state.settings_for(assignment).clone());
        let options = CallOptions {
            assignment,
            is_switched_off: settings
                .switches()
                .any(|name| !self.agent.switches.check(name, None, || self.random)),
            deadline: now.within(plan.options["allowed"].as_u64().map(Duration::from_millis)),
            replayable: plan.options["replayable"] != false,
            idempotent: plan.options["idempotent"] != false,
            keyed: plan.options["keyed"] == true,
            needs_upload: plan.upload.is_some(),
        };
        let mut input = json!({ "do": "begin", "call": id, "upload": plan.upload.map(|_| true) });
        extend(&mut input, plan.options.clone());
        if let Some(after) = plan.cancel_after {
            self.schedule(self.now + after, Scheduled::Cancel(id));
        }
        let execution = self.with_state(|state| Execution::begin(state, options, now));
        self.calls.insert(
            id,
            Call {
                plan,
                execution,
                assignment,
                began_at: self.now,
                timer: None,
                requests_sent: 0,
                in_flight: [None; 2],
            },
        );
        self.drive(id, input, |execution, state, host| {
            execution.poll(state, now, host)
        });
    }

    fn poll(&mut self, id: usize) {
        let now = tick(self.now);
        let Call { plan, began_at, .. } = &self.calls[&id];
        let upload_ends_at = plan.sends_for.map(|time| began_at + time);
        let is_waiting = plan.waits_for_caller || upload_ends_at > Some(self.now);
        let last_upload_at = upload_ends_at.map(|end| if is_waiting { *began_at } else { end });
        let input = json!({
            "do": "poll", "call": id, "waiting_for_caller": is_waiting.then_some(true), "last_upload_at": last_upload_at,
        });
        self.drive(id, input, |execution, state, host| {
            execution.set_waiting_for_caller(is_waiting);
            if let Some(at) = last_upload_at {
                execution.set_last_upload(tick(at));
            }
            execution.poll(state, now, host)
        });
    }

    fn reply(&mut self, id: usize, leg: Leg, reply: Reply) {
        let now = tick(self.now);
        let call = self.calls.get_mut(&id).unwrap();
        call.in_flight[leg as usize] = None;
        if let (Some((takes, outcome)), Outcome::Success) = (call.plan.stream, reply.outcome) {
            let mut permit = call.execution.accept(leg);
            let is_stream = call.plan.is_event_stream;
            if is_stream {
                self.with_state(|state| state.begin_stream(&mut permit, now));
            }
            self.schedule(self.now + takes, Scheduled::BodyEnded(id, permit, outcome));
            return self.drive(
                id,
                json!({ "do": "accept", "call": id, "leg": word(leg), "stream": is_stream.then_some(true) }),
                |_, _, _| Step::Succeeded,
            );
        }
        let input = json!({
            "do": "complete", "call": id, "leg": word(leg), "outcome": outcome_json(reply.outcome),
            "retry_after": (reply.retry_after > 0).then_some(reply.retry_after),
        });
        self.drive(id, input, |execution, state, host| {
            execution.complete(
                leg,
                reply.outcome,
                Duration::from_millis(reply.retry_after),
                state,
                now,
                host,
            )
        });
    }

    /// Gives a call one input, writes down the step that it returns, and does what that step says.
    fn drive(
        &mut self,
        id: usize,
        input: Value,
        apply: impl FnOnce(&mut Execution, &mut DependencyState<Waker>, &mut CaseHost) -> Step,
    ) {
        let mut call = self.calls.remove(&id).unwrap();
        let step = self.with_state(|state| apply(&mut call.execution, state, &mut self.host(id)));
        let mut output = step_json(step, &call.execution);
        let has_new_error = (input["do"] == "complete" && step != Step::Succeeded)
            || matches!(
                step,
                Step::Cancel {
                    timed_out: true,
                    ..
                }
            );
        output["keep_error"] = json!(has_new_error.then(|| call.execution.keeps_last_error()));
        output["breaker"] = json!(self.with_state(|state| state.breaker_state(call.assignment)));
        if output["fallback"] == true
            && let Step::Failed(cause) = step
        {
            self.with_state(|state| state.record_fallback(call.assignment, cause));
        }
        call.timer = None;
        self.calls.insert(id, call);
        self.write(input, output);

        let call = self.calls.get_mut(&id).unwrap();
        match step {
            Step::Send { leg, wake_at, .. } => {
                let request = call.requests_sent;
                let reply = call.plan.replies[request.min(call.plan.replies.len() - 1)];
                call.requests_sent += 1;
                call.in_flight[leg as usize] = Some(request);
                self.schedule(
                    self.now + reply.after,
                    Scheduled::Reply {
                        call: id,
                        leg,
                        request,
                        reply,
                    },
                );
                self.set_timer(id, exact_ms(wake_at));
            }
            Step::Cancel { leg, .. } => {
                call.in_flight[leg as usize] = None;
                self.poll(id);
            }
            Step::Wait { until } => self.set_timer(id, exact_ms(until)),
            Step::ReadBody { until } => {
                let read_at = self.now + call.plan.upload.unwrap();
                self.schedule(read_at.min(exact_ms(until)), Scheduled::BodyRead(id));
            }
            Step::Succeeded | Step::Failed(_) if call.execution.holds_permits() => self.close(id),
            Step::Succeeded | Step::Failed(_) => _ = self.calls.remove(&id),
        }
    }

    fn close(&mut self, id: usize) {
        let mut call = self.calls.remove(&id).unwrap();
        self.with_state(|state| {
            call.execution
                .close(state, tick(self.now), &mut self.host(id))
        });
        self.write(json!({ "do": "close", "call": id }), json!({}));
    }

    fn report(&mut self) {
        // The agenda may have run on through replies that nobody waited for.
        self.now = self.events.last().unwrap()["at"].as_u64().unwrap();
        let status = self.agent.status(|| tick(self.now));
        let mut output =
            json!({ "switches": (!status.switches.is_empty()).then_some(&status.switches) });
        if let Some(db) = status.dependencies.get("db") {
            extend(
                &mut output,
                json!({ "counts": db.counts, "busy_ms": db.busy_ms, "waited_ms": db.waited_ms }),
            );
        }
        if !status.slices.is_empty() {
            let counts = status
                .slices
                .iter()
                .map(|(name, slice)| (name, json!(slice.counts)));
            output["slices"] = counts.collect();
        }
        if let Some(inbound) = status.inbound {
            output["served"] = json!(inbound.served);
        }
        self.write(json!({ "do": "report" }), output);
    }
}
