//! An override acts on one control of one service. This module builds the confirmations and the
//! requests for that control.

use fusebox_api::{Override, Stepping, links};
use fusebox_shared::{
    Name,
    audience::Audience,
    control::{Control, ControlState, OverrideKind},
    switch::Percent,
    text::{Reason, count, listed},
};
use serde_json::json;

use super::{OverrideTerms, WriteRequest, ending, optional};
use crate::model::audience::{Instances, limited};

#[derive(Clone, Debug, PartialEq)]
pub struct ControlTarget {
    pub environment: Name,
    pub service: Name,
    /// The name of the switch, the dependency or the priority.
    pub name: Name,
    pub kind: OverrideKind,
    pub audience: Audience,
}

pub fn verb(kind: OverrideKind) -> &'static str {
    match kind {
        OverrideKind::Brownout => "Degrade",
        OverrideKind::Kill => "Kill",
        OverrideKind::ForceOpen => "Force open",
        OverrideKind::ForceClosed => "Force closed",
        OverrideKind::StopRetries => "Stop",
        OverrideKind::Shed => "Refuse",
    }
}

impl ControlTarget {
    /// Returns the target for all traffic on every instance.
    pub fn new(environment: Name, service: Name, name: Name, kind: OverrideKind) -> Self {
        Self {
            environment,
            service,
            name,
            kind,
            audience: Audience::default(),
        }
    }

    pub fn of(active: &Override) -> Self {
        let Override {
            environment,
            service,
            target,
            kind,
            audience,
            ..
        } = active.clone();
        Self {
            environment,
            service,
            name: target,
            kind,
            audience,
        }
    }

    pub fn control(&self) -> Control {
        self.kind.control_kind().on(&self.name)
    }

    pub fn service_path(&self) -> String {
        links::service(&self.environment, &self.service)
    }

    /// Names the action, such as "Degrade recommendations" or "Force open pricing breaker".
    pub fn act(&self) -> String {
        format!("{} {}", verb(self.kind), self.control())
    }

    pub(super) fn reach(&self, percent: Percent) -> String {
        let Self {
            environment,
            service,
            ..
        } = self;
        let keys = Audience {
            keys: self.audience.keys.clone(),
            ..Audience::default()
        };
        match self.kind {
            _ if !keys.is_everyone() => format!(
                "{} of {service} in {environment}",
                keys.with_keys_named().trim_start()
            ),
            OverrideKind::Brownout => {
                format!("for {}% of {service} in {environment}", percent.get())
            }
            _ if !self.audience.is_everyone() => format!("for {service} in {environment}"),
            _ => format!("for all of {service} in {environment}"),
        }
    }

    /// `clock` is the formatted time at which the override ends.
    pub fn engage_sentence(
        &self,
        terms: OverrideTerms,
        instances: &Instances,
        clock: &str,
    ) -> String {
        let summary = match self.kind {
            OverrideKind::Brownout | OverrideKind::Kill => self.act(),
            OverrideKind::ForceOpen => format!("Refuse every call to {}", self.name),
            OverrideKind::ForceClosed => format!("Let calls to {} past its breaker", self.name),
            OverrideKind::StopRetries => format!("Stop retries and hedges to {}", self.name),
            OverrideKind::Shed => format!(
                "Refuse requests of {} (p3 is the least important)",
                self.control()
            ),
        };
        let reach = self.reach(terms.percent);
        let ending = ending(terms.at_expiry, clock, terms.lasts);
        format!(
            "{summary} {reach}, {}, {ending}",
            instances.affected(&self.audience.selector)
        )
    }

    pub fn engage(&self, terms: OverrideTerms, reason: &Reason) -> WriteRequest {
        let OverrideTerms {
            percent,
            lasts,
            at_expiry,
        } = terms;
        let body =
            json!({ "percent": percent, "for": lasts, "at_expiry": at_expiry, "reason": reason });
        WriteRequest::new(
            "POST",
            self.service_path() + &self.kind.route(&self.name),
            limited(body, &self.audience),
        )
    }

    /// `stays` is the control's state under the overrides that are not being released.
    pub fn release_sentence(&self, agents: u32, stays: ControlState) -> String {
        let Self {
            environment,
            service,
            ..
        } = self;
        let control = self.control();
        let place = format!("{service} in {environment}, {}", count(agents, "instance"));
        match stays {
            ControlState::NORMAL if !self.audience.is_everyone() => format!(
                "Return {control} to NORMAL{} in {place}.",
                self.audience.with_keys_named()
            ),
            ControlState::NORMAL => format!("Return {control} to NORMAL for all of {place}."),
            _ => format!(
                "Release one override on {control} of {place}. Another keeps it at {stays}."
            ),
        }
    }

    /// Describes the stepped release of a brownout that is now at `percent`.
    pub fn steps_sentence(&self, percent: Percent, agents: u32, every: &str) -> String {
        let name = &self.name;
        let instances = format!("{}{}", count(agents, "instance"), self.audience);
        let place = format!("for {} in {}, {instances}", self.service, self.environment);
        let steps = Stepping::steps_below(percent.get()).filter(|step| *step > 0);
        let steps: Vec<_> = steps.map(|step| format!("{step}%")).collect();
        let plan = if steps.is_empty() {
            format!(
                "Release {name} fully, {place}. Fusebox then watches it for {every}, and degrades {}% again if the trouble returns.",
                percent.get()
            )
        } else {
            format!(
                "Lower {name} to {}, and then release it fully, {place}. Fusebox waits {every} at each step, and goes back a step if the trouble returns.",
                listed(&steps)
            )
        };
        format!("{plan} The override keeps its end time.")
    }

    pub fn steps_path(&self) -> String {
        self.service_path() + &self.control().route("steps")
    }

    pub fn steps(&self, seen: &[Override], every: &str, reason: &str) -> WriteRequest {
        let mut write = WriteRequest {
            path: self.steps_path(),
            ..self.release_all(seen, reason)
        };
        write.body["every"] = every.into();
        write
    }

    /// Builds the write that releases every override on the control. The server refuses it if they
    /// are no longer those in `seen`.
    pub fn release_all(&self, seen: &[Override], reason: &str) -> WriteRequest {
        let seen: Vec<_> = seen
            .iter()
            .map(|active| json!({ "id": active.id, "version": active.version }))
            .collect();
        let path = self.service_path() + &self.control().route("release");
        WriteRequest::new(
            "POST",
            path,
            json!({ "seen": seen, "reason": optional(reason) }),
        )
    }
}
