//! Holds what the server knows of one agent, and answers whether a change is in force on it.

use std::{collections::BTreeMap, time::Instant};

use fusebox_api::{InstanceState, Override, Subject};
use fusebox_shared::{
    control::{Control, ControlKind, ControlState},
    labels::Labels,
    protocol::{Ack, Revision, STALE_AFTER, Status},
};

use super::{traffic, traffic::Samples};

/// The state of one agent, from its latest report.
pub struct AgentState {
    /// When the agent last reported. For one that is known only from the stored list of agents,
    /// this is when the server started.
    pub last_seen: Instant,
    /// Whether the agent has been in touch since this server started.
    pub heard: bool,
    /// Whether the agent was in the stored list of agents when this server started.
    pub is_remembered: bool,
    /// When its process started, going by the uptime that it last reported.
    pub started_at: Option<Instant>,
    /// The first revision whose receipt counts this agent.
    pub counted_from: u64,
    /// How many streams it has open on this server. An open stream does not prove that the agent is
    /// alive.
    pub streams: u32,
    /// When another replica last heard from it or saw its stream open, unless that stream has
    /// closed since.
    pub connected_elsewhere_at: Option<Instant>,
    pub status: Option<Status>,
    /// The revision that it last acknowledged, if that is in this store's history.
    pub answered: Option<u64>,
    /// Its recent traffic through each control.
    pub samples: BTreeMap<Control, Samples>,
}

impl AgentState {
    /// Returns an agent that is known only from the stored list.
    pub fn remembered(now: Instant) -> Self {
        Self {
            is_remembered: true,
            ..Self::joined(0, now)
        }
    }

    pub fn joined(counted_from: u64, now: Instant) -> Self {
        Self {
            last_seen: now,
            heard: false,
            is_remembered: false,
            started_at: None,
            counted_from,
            streams: 0,
            connected_elsewhere_at: None,
            status: None,
            answered: None,
            samples: BTreeMap::new(),
        }
    }

    /// Records a new status. A brief status has no totals, so it keeps the earlier ones. It stays
    /// marked as brief if those belong to another policy version.
    pub(super) fn set_status(&mut self, mut status: Status) {
        if !status.brief {
            let mut earlier = std::mem::take(&mut self.samples);
            for (control, reading) in traffic::readings(&status) {
                let samples = earlier.remove(&control).unwrap_or_default();
                self.samples
                    .entry(control)
                    .or_insert(samples)
                    .add(status.uptime_ms, reading);
            }
        } else if let Some(Status {
            brief,
            policy_version,
            switches,
            dependencies,
            slices,
            inbound,
            ..
        }) = self.status.take()
        {
            let brief = brief || policy_version != status.policy_version;
            status = Status {
                brief,
                switches,
                dependencies,
                slices,
                inbound,
                ..status
            };
        }
        self.status = Some(status);
    }

    /// Returns `None` for an agent that has not reported since this server started.
    pub fn last_heard(&self) -> Option<Instant> {
        self.heard.then_some(self.last_seen)
    }

    /// Whether the agent has been silent for long enough to be stale. An agent from the stored list
    /// is not live, but it gets this long to reconnect.
    pub fn is_silent(&self, now: Instant) -> bool {
        now.duration_since(self.last_seen) >= STALE_AFTER
    }

    pub fn is_live(&self, now: Instant) -> bool {
        self.heard && !self.is_silent(now)
    }

    /// Returns `None` until the agent has reported to this server.
    pub fn labels(&self) -> Option<&Labels> {
        self.status.as_ref().map(|status| &status.labels)
    }

    /// Whether the agent is known to have the labels of `selector`.
    pub fn matches(&self, selector: &Labels) -> bool {
        selector.is_empty() || self.labels().is_some_and(|labels| selector.matches(labels))
    }

    /// Whether the agent has those labels, or has yet to say. It is counted until it has, so that a
    /// receipt never leaves out an agent that it should wait for.
    pub fn may_match(&self, selector: &Labels) -> bool {
        self.labels().is_none_or(|labels| selector.matches(labels))
    }

    pub fn ack(&self) -> Option<&Ack> {
        self.status.as_ref()?.ack.as_ref()
    }

    /// Whether the agent runs a revision that the store does not have.
    pub fn is_in_conflict(&self) -> bool {
        self.ack().is_some_and(|ack| ack.conflict.is_some())
    }

    /// Returns the state in which a diverged agent keeps `control`.
    fn kept(&self, control: &Control) -> Option<ControlState> {
        let kept = self.ack()?.conflict.iter().flatten();
        let labels = self.labels()?;
        kept.filter(|active| active.control() == *control && active.audience.covers_agent(labels))
            .map(|active| active.position())
            .max()
    }

    /// Returns the state that the agent's emergency file gives a switch.
    pub fn pin(&self, control: &Control) -> Option<ControlState> {
        self.status
            .as_ref()
            .filter(|_| control.lever == ControlKind::Switch)?
            .emergency
            .get(&control.name)
            .copied()
    }

    pub fn state(&self, current: &Revision, now: Instant) -> InstanceState {
        match self.ack() {
            _ if !self.is_live(now) => InstanceState::Stale,
            Some(ack) if ack.policy_rejected.is_some() || !ack.overrides_rejected.is_empty() => {
                InstanceState::Rejecting
            }
            Some(ack) if ack.revision == *current => InstanceState::Current,
            _ => InstanceState::Behind,
        }
    }

    /// Returns the agent's reasons for rejecting parts of its snapshot.
    pub fn rejections(&self) -> Vec<String> {
        let Some(ack) = self.ack() else {
            return Vec::new();
        };
        let overrides = ack
            .overrides_rejected
            .iter()
            .map(|rejection| &rejection.reason);
        let mut reasons: Vec<_> = ack
            .policy_rejected
            .iter()
            .chain(overrides)
            .cloned()
            .collect();
        reasons.dedup();
        reasons
    }

    /// Returns the agent's reason if it rejected every one of these overrides, or the overrides as
    /// a whole.
    fn rejection_of(&self, ids: &[String]) -> Option<&str> {
        let rejected = &self.ack()?.overrides_rejected;
        let why = |id: Option<&String>| {
            rejected
                .iter()
                .find(|rejection| rejection.id.as_ref() == id)
                .map(|rejection| &*rejection.reason)
        };
        why(None).or_else(|| ids.iter().map(|id| why(Some(id))).min()?)
    }

    /// Whether an override is in force on this agent.
    pub fn obeys(&self, active: &Override) -> bool {
        self.answered >= Some(active.revision)
            && self.matches(&active.audience.selector)
            && self
                .rejection_of(std::slice::from_ref(&active.id))
                .is_none()
            && self
                .pin(&active.control())
                .is_none_or(|pin| pin.percent >= active.percent.get())
    }

    /// Returns the reason why a change is not in force on this agent, going by its last
    /// acknowledgement.
    pub fn objection(&self, subject: &Subject) -> Option<String> {
        match subject {
            Subject::Service => self.rejection_of(&[]).map(Into::into),
            Subject::Policy { .. } | Subject::Rollout { .. } => self.ack()?.policy_rejected.clone(),
            Subject::Override {
                control,
                position,
                overrides,
                ..
            } => match self.pin(control) {
                Some(pin) if pin.percent != position.percent => {
                    Some(format!("its emergency file holds {control} at {pin}"))
                }
                _ if self.kept(control) > Some(*position) => Some(format!(
                    "it keeps {control} engaged, from a revision that the store does not have"
                )),
                _ => self.rejection_of(overrides).map(Into::into),
            },
        }
    }
}
