//! What the server knows of one agent.

use std::{collections::BTreeMap, time::Instant};

use fusebox_api::{InstanceState, Override, Subject};
use fusebox_shared::{
    lever::{Control, Lever, Position},
    protocol::{Ack, Revision, SILENCE, Status},
};

use super::{traffic, traffic::Samples};

pub struct Member {
    /// When it last spoke or, if it is only remembered from before, when the server started.
    pub quiet_since: Instant,
    pub heard: bool,
    /// Whether it was in the stored roster when this server started.
    pub is_remembered: bool,
    /// Going by the uptime that it last reported.
    pub started_at: Option<Instant>,
    /// The first revision whose receipt counts it.
    pub counted_from: u64,
    /// Its open streams on this server. One that is open proves nothing, since it may lead nowhere.
    pub streams: u32,
    /// When another replica last heard from it or saw its stream open, unless that stream has closed since.
    pub connected_elsewhere_at: Option<Instant>,
    pub status: Option<Status>,
    /// The revision that it last answered, if that is in this store's history.
    pub answered: Option<u64>,
    pub samples: BTreeMap<Control, Samples>,
}

impl Member {
    pub fn remembered(now: Instant) -> Self {
        Self { is_remembered: true, ..Self::joined(0, now) }
    }

    pub fn joined(counted_from: u64, now: Instant) -> Self {
        Self {
            quiet_since: now,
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

    /// A brief status keeps the totals before it. It stays marked as brief if those are not of its policy version.
    pub fn take(&mut self, mut status: Status) {
        if !status.brief {
            let mut earlier = std::mem::take(&mut self.samples);
            for (control, reading) in traffic::readings(&status) {
                let samples = earlier.remove(&control).unwrap_or_default();
                self.samples.entry(control).or_insert(samples).add(status.uptime_ms, reading);
            }
        } else if let Some(Status { brief, policy_version, switches, dependencies, inbound, .. }) =
            self.status.take()
        {
            let brief = brief || policy_version != status.policy_version;
            status = Status { brief, switches, dependencies, inbound, ..status };
        }
        self.status = Some(status);
    }

    /// Returns `None` for an agent that has not reported since this server started.
    pub fn last_heard(&self) -> Option<Instant> {
        self.heard.then_some(self.quiet_since)
    }

    /// Whether it has had its 15 s. A remembered agent is not live, but gets that long to reconnect.
    pub fn is_silent(&self, now: Instant) -> bool {
        now.duration_since(self.quiet_since) >= SILENCE
    }

    pub fn is_live(&self, now: Instant) -> bool {
        self.heard && !self.is_silent(now)
    }

    pub fn ack(&self) -> Option<&Ack> {
        self.status.as_ref()?.ack.as_ref()
    }

    pub fn is_in_conflict(&self) -> bool {
        self.ack().is_some_and(|ack| ack.conflict.is_some())
    }

    /// Where it keeps a control from another history.
    fn kept(&self, control: &Control) -> Option<Position> {
        let kept = self.ack()?.conflict.iter().flatten();
        kept.filter(|held| held.control() == *control).map(|held| held.position()).max()
    }

    /// Where its emergency file holds a switch.
    pub fn pin(&self, control: &Control) -> Option<Position> {
        self.status.as_ref().filter(|_| control.lever == Lever::Switch)?.emergency.get(&control.name).copied()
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

    pub fn rejections(&self) -> Vec<String> {
        let Some(ack) = self.ack() else { return Vec::new() };
        let overrides = ack.overrides_rejected.iter().map(|rejection| &rejection.reason);
        let mut reasons: Vec<_> = ack.policy_rejected.iter().chain(overrides).cloned().collect();
        reasons.dedup();
        reasons
    }

    /// Why it rejected every one of these overrides, or all overrides.
    fn rejection_of(&self, ids: &[String]) -> Option<&str> {
        let rejected = &self.ack()?.overrides_rejected;
        let why = |id: Option<&String>| rejected.iter().find(|it| it.id.as_ref() == id).map(|it| &*it.reason);
        why(None).or_else(|| ids.iter().map(|id| why(Some(id))).min()?)
    }

    pub fn obeys(&self, held: &Override) -> bool {
        self.answered >= Some(held.revision)
            && self.rejection_of(std::slice::from_ref(&held.id)).is_none()
            && self.pin(&held.control()).is_none_or(|pin| pin.percent >= held.percent.get())
    }

    /// Why, going by its last answer, a change is not in force on it.
    pub fn objection(&self, subject: &Subject) -> Option<String> {
        match subject {
            Subject::Service => self.rejection_of(&[]).map(Into::into),
            Subject::Policy { .. } | Subject::Rollout { .. } => self.ack()?.policy_rejected.clone(),
            Subject::Override { control, position, overrides } => match self.pin(control) {
                Some(pin) if pin.percent != position.percent => {
                    Some(format!("its emergency file holds {control} at {pin}"))
                }
                _ if self.kept(control) > Some(*position) => {
                    Some(format!("it keeps {control} engaged, from a revision that the store does not have"))
                }
                _ => self.rejection_of(overrides).map(Into::into),
            },
        }
    }
}
