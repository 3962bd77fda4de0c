//! A small shop whose traffic a test describes line by line.
//!
//! Each line gives a subject and its counts for one second. `cart` is that service's requests,
//! `cart>price` its calls to a dependency, and `cart#extras` its checks of a switch. Besides the
//! agent's own counters, `ms` is the mean latency, and `slow` the requests that miss the latency SLO.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{Incident, Remedy};
use fusebox_shared::{Name, control::ControlKind};
use serde_json::{Value, json};

use super::world::{INTERVAL, World, name, parse};
use crate::model::service_revision::PolicyVersion;

const POLICIES: &str = "
service: web
dependencies: { cart: { timeout: 2s } }
slos: { up: { target: 99.9% } }
---
service: cart
inbound: { max_concurrent: 100 }
dependencies:
  price: { timeout: 500ms }
  model: { timeout: 600ms, required: false, fallback: {} }
  bank: { timeout: 1s }
switches:
  extras: { kind: brownout, tier: 1, users_lose: Suggestions., relieves: [model] }
  orders: { kind: kill, tier: 3, users_lose: Ordering., relieves: [bank] }
slos: { up: { target: 99.9% }, fast: { target: 99%, under: 200ms } }
---
service: price
owner: team-price
dependencies: { db: { timeout: 200ms } }
switches: { discounts: { kind: brownout, tier: 2 } }
";

const HEALTHY: &str = "
    web full=40 ms=60
    web>cart calls=40 successes=40 ms=55
    cart full=40 ms=50
    cart>price calls=40 successes=40 ms=10
    cart>model calls=20 successes=20 ms=30
    cart>bank calls=10 successes=10 ms=40
    cart#extras evaluations=20
    cart#orders evaluations=10
    price full=40 ms=8
    price>db calls=40 successes=40 ms=5
    price#discounts evaluations=40
";

type Counts = BTreeMap<String, u64>;

pub struct Shop {
    pub world: World,
    healthy: BTreeMap<String, Counts>,
    totals: BTreeMap<String, Counts>,
}

fn read(lines: &str) -> BTreeMap<String, Counts> {
    let mut subjects = BTreeMap::new();
    for line in lines.lines() {
        let mut words = line.split_whitespace();
        let Some(subject) = words.next() else {
            continue;
        };
        let pairs = words.map(|word| word.split_once('=').unwrap());
        let counts = pairs.map(|(key, count)| (key.into(), count.parse().unwrap()));
        subjects.insert(subject.into(), counts.collect());
    }
    subjects
}

impl Shop {
    /// Returns the shop after two healthy minutes.
    pub fn new() -> Self {
        Self::of(POLICIES, HEALTHY, 120)
    }

    pub fn of(policies: &str, healthy: &str, seconds: u64) -> Self {
        let mut shop = Self {
            world: World::new(policies),
            healthy: read(healthy),
            totals: BTreeMap::new(),
        };
        shop.run(seconds, "");
        shop
    }

    /// Runs healthy traffic, except for the subjects that `lines` describes.
    pub fn run(&mut self, seconds: u64, lines: &str) {
        let mut traffic = self.healthy.clone();
        traffic.extend(read(lines));
        for _ in 0..seconds / INTERVAL {
            self.world.seconds += INTERVAL;
            let mut statuses = BTreeMap::<Name, Value>::new();
            for (subject, counts) in &traffic {
                self.count(subject, counts);
                let service = name(subject.split(['>', '#']).next().unwrap());
                let status = statuses.entry(service.clone()).or_insert(json!({}));
                self.describe(subject, &service, status);
            }
            for (service, status) in statuses {
                self.world.report(&service, 1, status);
            }
            self.world.aggregate();
        }
    }

    fn count(&mut self, subject: &str, counts: &Counts) {
        const TIMED: [&str; 6] = [
            "full",
            "degraded",
            "failed",
            "successes",
            "server_errors",
            "timeouts",
        ];
        let totals = self.totals.entry(subject.into()).or_default();
        let timed: u64 = TIMED.iter().filter_map(|key| counts.get(*key)).sum();
        for (key, count) in counts {
            let each = if key == "ms" { timed } else { 1 };
            *totals.entry(key.clone()).or_default() += count * each * INTERVAL;
        }
    }

    /// Adds one subject's totals to its service's report.
    fn describe(&self, subject: &str, service: &Name, status: &mut Value) {
        let totals = &self.totals[subject];
        let total = |key: &str| totals.get(key).copied().unwrap_or(0);
        let latency = json!({ "total_us": total("ms") * 1000, "buckets": {} });
        let current = &self.world.services[service].current;
        if let Some((_, dependency)) = subject.split_once('>') {
            status["dependencies"][dependency] = json!({ "counts": totals, "latency": latency });
        } else if let Some((_, switch)) = subject.split_once('#') {
            status["switches"][switch] = json!({
                "percent": current.position(&ControlKind::Switch.on(&name(switch))).percent,
                "evaluations": total("evaluations"),
                "degraded": total("degraded"),
            });
        } else {
            let failed = total("failed") + total("shed");
            let all = failed + total("full") + total("degraded");
            let mut slos = json!({});
            for (name, slo) in &current.stable_policy().unwrap().slos {
                let slow = slo.under.map_or(0, |_| total("slow"));
                slos[name.as_str()] = json!({ "all": all, "part": failed + slow });
            }
            status["inbound"] = json!({
                "keyed": false, "served": totals, "shed": {}, "slos": slos, "latency": latency,
            });
        }
    }

    /// Makes cart's policy, with `old` replaced by `new`, its stable version with this number.
    pub fn apply_to_cart(&mut self, version: u64, old: &str, new: &str) {
        let written = parse(&POLICIES.replace(old, new)).remove(1);
        let policy = Arc::new(PolicyVersion { version, written });
        self.world.change("cart", |next| next.policy = Some(policy));
    }

    /// Returns a line for each incident: its cause, its headline and its next step.
    pub fn diagnosis(&self) -> Vec<String> {
        self.world.incidents().iter().map(summarise).collect()
    }
}

pub fn summarise(incident: &Incident) -> String {
    let step = match &incident.next.action {
        Remedy::Engage {
            override_kind,
            target,
            ..
        } => format!("{override_kind} {target} in"),
        Remedy::Release { control } => format!("release {control} in"),
        Remedy::ReleaseInSteps { switch } => format!("step down {switch} in"),
        Remedy::RollBack { from, to } => format!("roll back from {from} to {to} in"),
        Remedy::Wait => "wait for".into(),
        Remedy::Investigate => "look at".into(),
    };
    let Incident {
        cause,
        headline,
        next,
        ..
    } = incident;
    format!("{cause} | {headline} | {step} {}", next.service)
}
