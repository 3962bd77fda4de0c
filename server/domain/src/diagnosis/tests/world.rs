//! An environment whose agents' reports go through the real telemetry, on a clock that the test
//! moves.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_api::{AtExpiry, Incident, Override};
use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::OverrideKind,
    policy::{self, ParsedPolicy, PolicyFile},
};
use fusebox_telemetry::{
    DAY, service_telemetry::ServiceTelemetry, sources::agent, window::RollingWindows,
};
use serde_json::{Value, json};

use crate::{
    access::user_source,
    diagnosis::{RecentChanges, ServiceFacts, Switches, diagnose},
    fleet::{Fleet, clock::WallClock},
    ids::{AgentId, ServiceId},
    model::service_revision::{PolicyVersion, ServiceRevision},
    views::View,
};

/// The seconds between an agent's reports.
pub const INTERVAL: u64 = 5;

pub struct World {
    pub services: BTreeMap<Name, Service>,
    pub seconds: u64,
    /// While the server is down, no report arrives.
    pub is_down: bool,
    clock: WallClock,
}

pub struct Service {
    pub current: ServiceRevision,
    fleet: Fleet,
    telemetry: ServiceTelemetry,
    /// What a server would load from the store.
    history: RollingWindows,
    changes: RecentChanges,
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn parse(text: &str) -> Vec<ParsedPolicy> {
    let file = PolicyFile {
        name: String::new(),
        text: text.into(),
    };
    policy::parse_files(&[file]).unwrap()
}

impl World {
    pub fn new(policies: &str) -> Self {
        let mut world = Self {
            services: BTreeMap::new(),
            seconds: 0,
            is_down: false,
            clock: WallClock {
                instant: Instant::now(),
                time: Time(20_000 * DAY + 300),
            },
        };
        for written in parse(policies) {
            let name = written.policy.service.clone();
            let mut current = ServiceRevision::empty(ServiceId {
                environment: Name::production(),
                name: name.clone(),
            });
            let version = 1;
            current.policy = Some(Arc::new(PolicyVersion { version, written }));
            let service = Service {
                current,
                fleet: Fleet::default(),
                telemetry: ServiceTelemetry::default(),
                history: RollingWindows::default(),
                changes: RecentChanges::default(),
            };
            world.services.insert(name, service);
        }
        world
    }

    fn instant(&self) -> Instant {
        self.clock.instant + Duration::from_secs(self.seconds)
    }

    pub fn now(&self) -> Time {
        self.clock.time_of(self.instant())
    }

    /// Takes one agent's report, which needs only the fields about its traffic.
    pub fn report(&mut self, service: &Name, instance: usize, mut status: Value) {
        let (now, instant) = (self.now(), self.instant());
        status["boot"] = json!("b");
        status["sequence"] = json!(self.seconds);
        status["uptime_ms"] = json!(self.seconds * 1000);
        status["agent_version"] = json!("1");
        status["origin"] = json!("server");
        let status = serde_json::from_value(status).unwrap();
        let id = AgentId {
            name: name(&format!("instance-{instance}")),
            boot: name("b"),
        };
        if !self.is_down
            && let Some(service) = self.services.get_mut(service)
        {
            let reading = agent::reading((&id).into(), &status, now);
            service
                .history
                .enter([Arc::new(reading.clone())].iter(), &[], now.0);
            service.telemetry.ingest(reading);
            service.fleet.record_status(&id, status, instant);
        }
    }

    pub fn aggregate(&self) {
        for service in self.services.values() {
            service
                .telemetry
                .aggregate(service.current.info(), self.now());
        }
    }

    /// Forgets the episodes, as a server does when it restarts. It keeps the changes, which a server
    /// reads from the store.
    pub fn restart(&mut self) {
        self.is_down = false;
        for service in self.services.values_mut() {
            let history = std::mem::take(&mut service.history);
            service.telemetry = ServiceTelemetry::default();
            service.telemetry.load(Some(history));
        }
    }

    pub fn change(&mut self, service: &str, edit: impl FnOnce(&mut ServiceRevision)) {
        let now = self.now();
        let service = self.services.get_mut(service).unwrap();
        let next = service.current.next(now, edit);
        service.changes.record(&service.current, &next);
        service.current = next;
    }

    /// Engages an override as the user ana, in place of any on the same control.
    pub fn engage(&mut self, service: &str, kind: OverrideKind, target: &str, percent: &str) {
        let engaged = Override {
            id: format!("{kind} {target}"),
            version: 1,
            environment: Name::production(),
            service: name(service),
            kind,
            target: name(target),
            percent: percent.parse().unwrap(),
            audience: Audience::default(),
            source: user_source(&name("ana")),
            reason: "A test".into(),
            engaged_at: self.now(),
            until: self.now() + Duration::from_secs(3600),
            at_expiry: AtExpiry::Release,
            overdue: false,
            release_at: None,
            revision: 1,
        };
        self.change(service, |next| {
            next.overrides.retain(|active| active.id != engaged.id);
            next.overrides.push(engaged);
        });
    }

    pub fn release_all(&mut self, service: &str) {
        self.change(service, |next| next.overrides.clear());
    }

    fn facts_of(&self, service: &Service, switches: Switches) -> ServiceFacts {
        let view = View {
            current: &service.current,
            fleet: &service.fleet,
            telemetry: &service.telemetry,
            now: self.now(),
            instant: self.instant(),
            clock: self.clock,
        };
        ServiceFacts::new(&view, Arc::new(service.changes.clone()), switches)
    }

    pub fn facts(&self) -> Vec<ServiceFacts> {
        let facts = |service| self.facts_of(service, Switches::IfInTrouble);
        self.services.values().map(facts).collect()
    }

    pub fn incidents(&self) -> Vec<Incident> {
        let services: Vec<_> = self.services.values().collect();
        diagnose(
            &services,
            |service, switches| self.facts_of(service, switches),
            self.now(),
        )
    }
}
