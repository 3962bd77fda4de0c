//! Builds what the API shows of a service, by combining its stored state with what its agents
//! report.

mod adaptive;
mod calls;
pub mod health;
mod quotas;
mod unenforced;

use std::{collections::BTreeSet, time::Instant};

use fusebox_api::{
    ActiveOverride, AgentCounts, Conflict, Engaged, Instance, InstanceState, Override, Service,
    ServiceState, ServiceSummary, Switch,
};
use fusebox_shared::{
    Name, Time,
    control::{ControlKind, ControlMode},
    switch::SwitchKind,
};
use fusebox_telemetry::service_telemetry::ServiceTelemetry;

use self::health::is_failing;
use crate::{
    fleet::{Fleet, agent_state::AgentState, clock::WallClock, traffic},
    model::service_revision::ServiceRevision,
};

/// Everything that is known about one service at one moment.
pub struct View<'a> {
    pub current: &'a ServiceRevision,
    pub fleet: &'a Fleet,
    pub telemetry: &'a ServiceTelemetry,
    pub now: Time,
    /// The same moment as `now` on the monotonic clock, which the ages of agents are measured on.
    pub instant: Instant,
    /// Converts the instants in `fleet` to times of day.
    pub clock: WallClock,
}

impl View<'_> {
    pub fn live_agents(&self) -> impl Iterator<Item = &AgentState> {
        self.fleet
            .agents()
            .values()
            .filter(|agent| agent.is_live(self.instant))
    }

    pub fn counts(&self) -> AgentCounts {
        let mut counts = AgentCounts::default();
        for agent in self.fleet.agents().values() {
            counts.total += 1;
            match agent.state(&self.current.revision, self.instant) {
                InstanceState::Current => counts.current += 1,
                InstanceState::Behind => counts.behind += 1,
                InstanceState::Stale => counts.stale += 1,
                InstanceState::Rejecting => counts.rejecting += 1,
            }
        }
        counts
    }

    /// Returns the service's line in a list. Its state is the worst of all that apply.
    pub fn summary(&self) -> ServiceSummary {
        let current = self.current;
        let agents = self.counts();
        let health = self.health();
        let has_override_in = |state| {
            current
                .overrides
                .iter()
                .any(|active| active.position().state == state)
        };
        let mut statuses = self
            .fleet
            .agents()
            .values()
            .filter_map(|agent| agent.status.as_ref());
        let states = [
            (
                ServiceState::Overdue,
                current.overrides.iter().any(|active| active.overdue),
            ),
            (ServiceState::Conflict, current.conflict.is_some()),
            (ServiceState::Killed, has_override_in(ControlMode::Killed)),
            (ServiceState::Rejecting, agents.rejecting > 0),
            (
                ServiceState::Degraded,
                has_override_in(ControlMode::Degraded),
            ),
            (
                ServiceState::Overridden,
                !current.overrides.is_empty() || !current.carried.is_empty(),
            ),
            (
                ServiceState::Emergency,
                statuses.any(|status| !status.emergency.is_empty()),
            ),
            (
                ServiceState::Stale,
                agents.stale > 0 || self.telemetry.targets().iter().any(is_failing),
            ),
            (ServiceState::Behind, agents.behind > 0),
        ];
        let mut worst = health.condition;
        for (state, applies) in states {
            if applies {
                worst = worst.min(state);
            }
        }
        let controls: BTreeSet<_> = current
            .overrides
            .iter()
            .map(|active| (active.control(), &active.audience))
            .collect();
        ServiceSummary {
            name: current.id.name.clone(),
            state: worst,
            team: current.team.clone(),
            labels: self.label_counts(),
            depends_on: self.callees(),
            drift: current.drift().filter(|_| !current.is_retired()),
            retired: current
                .lifecycle
                .retired
                .as_ref()
                .map(|retired| retired.sentence()),
            health,
            owner: current
                .stable_policy()
                .and_then(|policy| policy.owner.clone()),
            policy_version: current.policy_version(),
            rollout: current.rollout.as_ref().map(|open| open.summary()),
            revision: current.revision.clone(),
            unknown_overrides: current
                .unknown_overrides()
                .into_iter()
                .map(|cause| cause.sentence)
                .collect(),
            releasing: current
                .ramp_downs
                .iter()
                .filter(|ramp_down| ramp_down.stepping.percent == 0)
                .map(|ramp_down| ramp_down.last_good.target.clone())
                .collect(),
            agents,
            engaged: controls
                .into_iter()
                .map(|(control, audience)| Engaged {
                    position: current.position_for(&control, audience),
                    control,
                    audience: audience.clone(),
                })
                .collect(),
        }
    }

    /// Returns every switch, least harmful first.
    pub fn switches(&self) -> Vec<Switch> {
        let names = self.switch_names().into_iter();
        let mut switches: Vec<_> = names.map(|name| self.switch(name)).collect();
        switches.sort_by_key(|switch| (switch.tier.unwrap_or(u32::MAX), switch.kind));
        switches
    }

    pub fn service(&self) -> Service {
        let runbook = self
            .current
            .stable_policy()
            .and_then(|policy| policy.runbook.clone());
        let dependencies = self
            .dependency_names()
            .into_iter()
            .map(|name| self.dependency(name))
            .collect();
        let assessment = self.telemetry.assessment();
        let losses = self.telemetry.losses();
        Service {
            provenance: self.current.lifecycle.provenance(),
            renamed_from: self.current.lifecycle.renamed_from.clone(),
            summary: self.summary(),
            conflict: self.conflict(),
            calls: self.edges(),
            slices: self.slices(),
            routes: self
                .current
                .route_names()
                .into_iter()
                .map(|name| self.dependency(name))
                .collect(),
            slos: assessment.slos.clone(),
            groups: self.label_groups(),
            outliers: assessment.outliers.clone(),
            targets: self.telemetry.targets(),
            refused_reports: losses.refused_reports,
            dropped_names: losses.dropped_names,
            unreadable: self.current.unreadable(),
            runbook,
            switches: self.switches(),
            dependencies,
            inbound: self.inbound(),
            adaptive_limits: self.adaptive_limits(),
            quotas: self.quotas(),
            unenforced: self.unenforced(),
        }
    }

    pub fn conflict(&self) -> Option<Conflict> {
        let diverged = self.current.conflict.as_ref()?;
        let agents = self
            .live_agents()
            .filter(|agent| agent.is_in_conflict())
            .count() as u32;
        Some(diverged.to_conflict(self.current, agents))
    }

    /// Returns the switches that the policy declares, that are overridden, that agents have
    /// evaluated, or that an emergency file sets.
    pub fn switch_names(&self) -> BTreeSet<&Name> {
        let declared = self
            .current
            .stable_policy()
            .into_iter()
            .flat_map(|policy| policy.switches.keys());
        let overrides = self
            .current
            .overrides
            .iter()
            .filter(|active| active.kind.control_kind() == ControlKind::Switch);
        let statuses = self
            .fleet
            .agents()
            .values()
            .filter_map(|agent| agent.status.as_ref());
        let reported =
            statuses.flat_map(|status| status.switches.keys().chain(status.emergency.keys()));
        declared
            .chain(overrides.map(|active| &active.target))
            .chain(reported)
            .collect()
    }

    pub fn switch(&self, name: &Name) -> Switch {
        let control = &ControlKind::Switch.on(name);
        let declared = self.current.declared(name);
        let position = self.current.position(control);
        let checks = self
            .live_agents()
            .filter_map(|agent| agent.status.as_ref()?.switches.get(name));
        let (evaluated_by, keyed_by) = checks.fold((0, 0), |(all, keyed), counts| {
            (all + 1, keyed + u32::from(counts.keyed))
        });
        Switch {
            name: name.clone(),
            kind: declared.map_or(SwitchKind::Brownout, |switch| switch.kind),
            declared: declared.is_some(),
            tier: declared.map(|switch| switch.tier),
            users_lose: declared.and_then(|switch| switch.users_lose.clone()),
            keeps: declared.and_then(|switch| switch.keeps.clone()),
            relieves: declared
                .map(|switch| switch.relieves.clone())
                .unwrap_or_default(),
            runbook: declared.and_then(|switch| switch.runbook.clone()),
            position,
            overrides: self
                .current
                .overrides_on(control)
                .map(|active| self.active(active))
                .collect(),
            evaluated_by,
            keyed_by,
            pinned_on: self
                .fleet
                .agents()
                .values()
                .filter(|agent| agent.pin(control).is_some())
                .count() as u32,
            traffic: traffic::through(self.live_agents(), control, &self.current.overrides),
            last_use: self
                .current
                .uses
                .iter()
                .rfind(|used| used.switch == *name)
                .cloned(),
            stepping: self.current.stepping(control),
        }
    }

    /// Returns an override with the number of agents that apply it.
    pub fn active(&self, active: &Override) -> ActiveOverride {
        let applied = self
            .live_agents()
            .filter(|agent| agent.obeys(active))
            .count() as u32;
        let all = self.fleet.agents().values();
        let agents = all
            .filter(|agent| agent.may_match(&active.audience.selector))
            .count() as u32;
        let stepping = self.current.stepping(&active.control());
        ActiveOverride {
            engaged: active.clone(),
            applied,
            agents,
            stepping,
        }
    }

    pub fn instances(&self) -> Vec<Instance> {
        let agents = self.fleet.agents().iter();
        let described = agents.map(|(id, agent)| {
            let status = agent.status.as_ref();
            Instance {
                name: id.name.clone(),
                boot: id.boot.clone(),
                state: agent.state(&self.current.revision, self.instant),
                last_heard: agent
                    .last_heard()
                    .map(|instant| self.clock.time_of(instant)),
                agent_version: status.map(|status| status.agent_version.clone()),
                labels: agent.labels().cloned().unwrap_or_default(),
                relay: status.and_then(|status| status.relay.clone()),
                origin: status.and_then(|status| status.origin),
                revision: agent.ack().map(|ack| ack.revision.number),
                policy_version: status.and_then(|status| status.policy_version),
                canary: self.current.is_canary(&id.name),
                rejections: agent.rejections(),
                warnings: status
                    .map(|status| status.warnings.clone())
                    .unwrap_or_default(),
                emergency: status
                    .map(|status| status.emergency.clone())
                    .unwrap_or_default(),
            }
        });
        described.collect()
    }
}
