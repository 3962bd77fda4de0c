//! Replays the vectors in `tests/conformance`, using only what `docs/conformance.md` says. It
//! shares no code with their generator, so it shows that the files are enough to test an agent. It
//! is also a model for a runner in another language.
#![cfg(test)]

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::{Arc, Mutex},
    task::{Wake, Waker},
    time::Duration,
};

use fusebox_engine::*;
use fusebox_shared::{Name, Time, protocol::FORMAT, switch::Bucketer};
use serde_json::{Value, from_value, json};

type WokenCalls = Arc<Mutex<Vec<u64>>>;

/// The host for one event.
#[derive(Clone)]
struct EventHost {
    call: u64,
    random: f64,
    woken: WokenCalls,
}

impl Wake for EventHost {
    fn wake(self: Arc<Self>) {
        self.woken.lock().unwrap().push(self.call);
    }
}

impl Host for EventHost {
    type Waker = Waker;

    fn waker(&mut self) -> Waker {
        Arc::new(self.clone()).into()
    }

    fn random(&mut self) -> f64 {
        self.random
    }
}

struct Runner {
    agent: AgentState,
    calls: BTreeMap<u64, (Execution, Assignment)>,
    streams: BTreeMap<u64, AttemptPermit>,
    requests: BTreeMap<u64, AdmissionPermit>,
    woken: WokenCalls,
}

const OUTCOMES: [(&str, Outcome); 7] = [
    ("success", Outcome::Success),
    ("business", Outcome::Business),
    ("connect", Outcome::Connect),
    ("timeout", Outcome::Timeout),
    ("transient", Outcome::Transient),
    ("unclassified", Outcome::Unclassified),
    ("cancelled", Outcome::Cancelled),
];
const LEGS: [&str; 2] = ["primary", "hedge"];

fn outcome(value: &Value) -> Outcome {
    match OUTCOMES.iter().find(|(name, _)| value == name) {
        Some((_, outcome)) => *outcome,
        None => Outcome::Status(from_value(value.clone()).unwrap()),
    }
}

fn duration(value: &Value) -> Option<Duration> {
    value.as_u64().map(Duration::from_millis)
}

fn millis(time: Duration) -> u128 {
    (time.as_micros() + 500) / 1000
}

fn describe(step: Step) -> Value {
    match step {
        Step::Send {
            leg,
            attempt,
            timeout_at,
            wake_at,
        } => json!({
            "step": "send", "leg": LEGS[leg as usize], "attempt": attempt, "timeout_at": timeout_at.uptime_ms(),
            "wake_at": (wake_at < timeout_at).then_some(wake_at.uptime_ms()),
        }),
        Step::Cancel { leg, timed_out } => {
            json!({ "step": "cancel", "leg": LEGS[leg as usize], "timed_out": timed_out })
        }
        Step::Wait { until } => json!({ "step": "wait", "until": until.uptime_ms() }),
        Step::ReadBody { until } => json!({ "step": "read_body", "until": until.uptime_ms() }),
        Step::Succeeded => json!({ "step": "succeeded" }),
        Step::Failed(FailureCause::Failed(Outcome::Status(status))) => {
            json!({ "step": "failed", "outcome": status })
        }
        Step::Failed(FailureCause::Failed(outcome)) => {
            let (name, _) = OUTCOMES
                .iter()
                .find(|(_, listed)| *listed == outcome)
                .unwrap();
            json!({ "step": "failed", "outcome": name })
        }
        Step::Failed(FailureCause::Refused(Refusal { by, retry_after })) => {
            json!({ "step": "rejected", "by": by.as_str(), "retry_after": retry_after.map(millis) })
        }
    }
}

impl Runner {
    fn new() -> Self {
        let identity = Identity {
            environment: Name::production(),
            service: "shop".parse().unwrap(),
            boot: "boot".parse().unwrap(),
        };
        let agent = AgentState::new(identity, Positions::new());
        agent.set_labels("region=eu,zone=a".parse().unwrap());
        agent.record_heartbeat(Time(0), Tick::START);
        Self {
            agent,
            calls: BTreeMap::new(),
            streams: BTreeMap::new(),
            requests: BTreeMap::new(),
            woken: Arc::default(),
        }
    }

    /// Applies one event, and returns what should equal its `expect`.
    fn run(&mut self, event: &Value) -> Value {
        let now = Tick::START + duration(&event["at"]).unwrap();
        let mut result = match event["do"].as_str().unwrap() {
            "snapshot" => self.snapshot(event, now),
            "admit" => self.admit(event, now),
            "shares" => self.shares(event, now),
            "served" => {
                let permit = self
                    .requests
                    .remove(&event["request"].as_u64().unwrap())
                    .unwrap();
                self.agent.admission.lock().finish(
                    permit,
                    from_value(event["as"].clone()).unwrap(),
                    now,
                );
                json!({})
            }
            "check" => {
                let switch = event["switch"].as_str().unwrap();
                let key = event["key"].as_str().map(str::as_bytes);
                json!({
                    "allowed": self.agent.switches.check(switch, key, || event["random"].as_f64().unwrap()),
                    "bucket": key.map(|key| Bucketer::of(switch).bucket(key)),
                })
            }
            "report" => {
                let status = json!(self.agent.status(|| now));
                let db = &status["dependencies"]["db"];
                json!({
                    "counts": db["counts"], "busy_ms": db["busy_ms"], "waited_ms": db["waited_ms"],
                    "slices": status["slices"].as_object().map(|slices| {
                        Value::from_iter(slices.iter().map(|(name, slice)| (name, slice["counts"].clone())))
                    }),
                    "served": status["inbound"]["served"],
                    "switches": (status["switches"] != json!({})).then_some(&status["switches"]),
                })
            }
            _ => self
                .agent
                .dependency("db", now)
                .with(|state| self.call(event, state, now), drop),
        };
        let woken = std::mem::take(&mut *self.woken.lock().unwrap());
        result["woken"] = json!((!woken.is_empty()).then_some(woken));
        result
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        result
    }

    fn snapshot(&self, event: &Value, now: Tick) -> Value {
        let snapshot = json!({
            "format": FORMAT, "environment": "production", "service": "shop", "issued_at": Time(0),
            "revision": { "number": event["revision"], "id": event["revision"].to_string() },
            "policy": { "version": event["revision"], "document": event["policy"] },
            "overrides": event["overrides"],
        });
        let (ack, _) = self.agent.apply(&from_value(snapshot).unwrap(), false, now);
        let rejected: Vec<_> = ack
            .overrides_rejected
            .iter()
            .map(|rejection| &rejection.id)
            .collect();
        json!({ "policy_rejected": ack.policy_rejected.is_some(), "overrides_rejected": rejected })
    }

    fn shares(&self, event: &Value, now: Tick) -> Value {
        let mut uses = self.agent.quota_report(now).unwrap().quotas;
        uses.sort_by_key(|own| own.quota.clone());
        let mut quotas = Vec::new();
        for own in uses {
            let name = own
                .quota
                .dependency
                .map(|name| name.to_string())
                .or(own.quota.key);
            let [demand, used] =
                [own.demand, own.used].map(|rate| (rate * 1000.0).round() / 1000.0);
            quotas.push(json!([
                name.unwrap_or("inbound".into()),
                own.share,
                demand,
                used
            ]));
        }
        if let Some(answer) = event.get("answer") {
            self.agent
                .set_quota_shares(&from_value(answer.clone()).unwrap(), now);
        }
        json!({ "quotas": quotas })
    }

    fn admit(&mut self, event: &Value, now: Tick) -> Value {
        self.agent.admission.mark_in_use(true);
        let request = AdmissionRequest {
            priority: from_value(event["priority"].clone()).unwrap(),
            cost: from_value(event["cost"].clone()).unwrap(),
            key: event["key"].as_u64(),
            allowed: duration(&event["allowed"]),
        };
        let result = self.agent.admission.lock().admit(request, now);
        let level = result
            .as_ref()
            .map_or_else(|rejected| rejected.level, |permit| permit.level);
        let mut answer = json!({
            "admitted": result.is_ok(),
            "remaining": level.map(|level| level.remaining),
            "reset": level.map(|level| millis(level.reset)),
        });
        match result {
            Ok(permit) => {
                answer["deadline"] =
                    json!((permit.deadline < Tick::NEVER).then_some(permit.deadline.uptime_ms()));
                self.requests
                    .insert(event["request"].as_u64().unwrap(), permit);
            }
            Err(rejected) => {
                answer["by"] = rejected.why.as_str().into();
                answer["retry_after"] = json!(rejected.retry_after.map(millis));
            }
        }
        answer
    }

    fn call(&mut self, event: &Value, state: &mut DependencyState<Waker>, now: Tick) -> Value {
        let id = event["call"].as_u64().unwrap();
        let random = event["random"].as_f64().unwrap_or(0.5);
        let host = &mut EventHost {
            call: id,
            random,
            woken: self.woken.clone(),
        };
        let flag = |name: &str, default| event[name].as_bool().unwrap_or(default);
        let leg = if event["leg"] == "hedge" {
            Leg::Hedge
        } else {
            Leg::Primary
        };
        if event["do"] == "begin" {
            let request = event["request"]
                .as_str()
                .and_then(|request| request.split_once(' '));
            let assignment = state.assign(request, event["partition"].as_str());
            let settings = state.settings_for(assignment).clone();
            let options = CallOptions {
                assignment,
                is_switched_off: settings
                    .switches()
                    .any(|name| !self.agent.switches.check(name, None, || random)),
                deadline: now.within(duration(&event["allowed"])),
                replayable: flag("replayable", true),
                idempotent: flag("idempotent", true),
                keyed: flag("keyed", false),
                needs_upload: flag("upload", false),
            };
            self.calls
                .insert(id, (Execution::begin(state, options, now), assignment));
        }
        let (call, assignment) = self.calls.get_mut(&id).unwrap();
        let step = match event["do"].as_str().unwrap() {
            "begin" | "poll" => {
                call.set_waiting_for_caller(flag("waiting_for_caller", false));
                if let Some(at) = duration(&event["last_upload_at"]) {
                    call.set_last_upload(Tick::START + at);
                }
                call.poll(state, now, host)
            }
            "complete" => {
                let retry_after = duration(&event["retry_after"]).unwrap_or_default();
                call.complete(
                    leg,
                    outcome(&event["outcome"]),
                    retry_after,
                    state,
                    now,
                    host,
                )
            }
            "body_read" => call.finish_upload(flag("replayable", true), state, now),
            "accept" => {
                let mut permit = call.accept(leg);
                if flag("stream", false) {
                    state.begin_stream(&mut permit, now);
                }
                self.streams.insert(id, permit);
                Step::Succeeded
            }
            "body_ended" => {
                state.finish(
                    self.streams.remove(&id).unwrap(),
                    outcome(&event["outcome"]),
                    now,
                    || random,
                );
                return json!({});
            }
            "close" => {
                call.close(state, now, host);
                return json!({});
            }
            other => panic!("unknown event {other}"),
        };
        let mut result = describe(step);
        result["breaker"] = json!(state.breaker_state(*assignment));
        if (event["do"] == "complete" && event["outcome"] != "success")
            || result["timed_out"] == true
        {
            result["keep_error"] = call.keeps_last_error().into();
        }
        if let Step::Failed(cause) = step {
            result["fallback"] = call.may_fall_back(cause).into();
            if call.may_fall_back(cause) {
                state.record_fallback(*assignment, cause);
            }
        }
        result
    }
}

#[test]
fn the_engine_passes_every_vector() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance");
    let mut cases_run = 0;
    for file in fs::read_dir(folder).unwrap() {
        let vectors: Value =
            serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        assert_eq!(vectors["format"], 1);
        for case in vectors["cases"].as_array().unwrap() {
            let mut runner = Runner::new();
            for event in case["events"].as_array().unwrap() {
                assert_eq!(
                    runner.run(event),
                    event["expect"],
                    "in {}, at {event}",
                    case["name"]
                );
            }
            cases_run += 1;
        }
    }
    assert!(cases_run > 0, "no vectors were found");
}
