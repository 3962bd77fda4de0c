//! Works out what a service looks like after some of its overrides are engaged, changed or ended.
//!
//! Operators, bulk changes, alert rules, handoffs and expiry all describe what they want as
//! [`OverrideEdit`]s. That gives every one of them the same side effects and the same audit events.

use std::collections::{BTreeMap, HashSet};

use fusebox_api::{Action, Override, Source};
use fusebox_shared::{Time, audience::Audience, control::Control, switch::Percent};

use super::impact;
use crate::{audit::AuditEvent, model::service_revision::ServiceRevision};

/// What happens to the overrides on one control.
pub struct OverrideEdit {
    pub action: Action,
    pub control: Control,
    /// The overrides that end. If `engaged` is set, it replaces the last of these.
    pub ended: Vec<Override>,
    pub engaged: Option<Override>,
    /// What the person who engages it may override.
    pub waivers: Waivers,
}

/// The refusals that a person has chosen to pass. Each one that they do pass is audited.
#[derive(Clone, Copy, Default)]
pub struct Waivers {
    pub passes_guards: bool,
    /// They hold no role for the service.
    pub breaks_glass: bool,
}

impl OverrideEdit {
    /// Engages an override. It replaces the last of `ended`, and the others are released.
    pub fn engage(engaged: Override, ended: Vec<Override>) -> Self {
        Self {
            action: Action::Engage,
            control: engaged.control(),
            ended,
            engaged: Some(engaged),
            waivers: Waivers::default(),
        }
    }

    pub fn release(control: Control, ended: Vec<Override>) -> Self {
        Self {
            action: Action::Release,
            control,
            ended,
            engaged: None,
            waivers: Waivers::default(),
        }
    }

    /// Replaces `active` with `engaged`, or ends it if there is no replacement.
    pub fn replace(action: Action, active: &Override, engaged: Option<Override>) -> Self {
        Self {
            action,
            control: active.control(),
            ended: vec![active.clone()],
            engaged,
            waivers: Waivers::default(),
        }
    }

    /// Whether the edit neither engages nor ends an override.
    pub fn is_empty(&self) -> bool {
        self.engaged.is_none() && self.ended.is_empty()
    }

    /// Returns the override that `engaged` replaces.
    pub fn replaced(&self) -> Option<&Override> {
        self.engaged.as_ref().and(self.ended.last())
    }

    /// Returns the overrides that end with no replacement.
    pub fn released(&self) -> &[Override] {
        let count = self.ended.len() - usize::from(self.replaced().is_some());
        &self.ended[..count]
    }

    /// Returns an audit event for each override that is released, and then one for `engaged`.
    pub fn audit_events(&self) -> Vec<AuditEvent> {
        let ending = if self.engaged.is_some() {
            Action::Release
        } else {
            self.action
        };
        let mut events = Vec::new();
        for released in self.released() {
            events.push(AuditEvent::new(ending, released, ()).on(&self.control.name));
        }
        if let Some(engaged) = &self.engaged {
            events.push(
                AuditEvent::new(self.action, self.replaced(), engaged).on(&self.control.name),
            );
        }
        events
    }
}

/// Returns the narrowest audience that includes everyone whom the edits affect.
pub fn audience_of<'a>(edits: impl IntoIterator<Item = &'a OverrideEdit>) -> Audience {
    let overrides = edits
        .into_iter()
        .flat_map(|edit| edit.ended.iter().chain(&edit.engaged));
    let audiences = overrides.map(|active| active.audience.clone());
    audiences
        .reduce(|all, other| all.widened_to(&other))
        .unwrap_or_default()
}

/// The result of [`apply`].
pub struct Edited {
    /// The service after the edits. It still has its old revision.
    pub next: ServiceRevision,
    /// An audit event for each stepped release that the edits cut short.
    pub stopped_ramp_downs: Vec<AuditEvent>,
}

/// Applies the edits that `source` makes to one service.
pub fn apply(
    current: &ServiceRevision,
    edits: &[OverrideEdit],
    source: &Source,
    now: Time,
) -> Edited {
    let ended_ids: HashSet<_> = edits
        .iter()
        .flat_map(|edit| &edit.ended)
        .map(|ended| &ended.id)
        .collect();
    let mut next = current.clone();
    next.overrides
        .retain(|active| !ended_ids.contains(&active.id));
    next.overrides
        .extend(edits.iter().filter_map(|edit| edit.engaged.clone()));
    next.overrides
        .sort_by(|a, b| (a.engaged_at, &a.id).cmp(&(b.engaged_at, &b.id)));

    let mut by_control = BTreeMap::<_, Vec<_>>::new();
    for edit in edits {
        by_control.entry(&edit.control).or_default().push(edit);
    }
    for (control, edits) in by_control {
        impact::record_use(current, &mut next, control, audience_of(edits), source, now);
    }

    let mut stopped_ramp_downs = Vec::new();
    for edit in edits {
        if let Some(event) = end_ramp_down(current, &mut next, edit) {
            stopped_ramp_downs.push(event);
        }
    }
    Edited {
        next,
        stopped_ramp_downs,
    }
}

/// Removes the control's stepped release from `next` if the edit is a release, or if it changes
/// which overrides the control has or their percentages. Returns an audit event if the stepped
/// release was still running and the edit is not one of its own steps.
fn end_ramp_down(
    current: &ServiceRevision,
    next: &mut ServiceRevision,
    edit: &OverrideEdit,
) -> Option<AuditEvent> {
    let control = &edit.control;
    let stepping = next.stepping(control)?;
    if edit.action != Action::Release && percentages(current, control) == percentages(next, control)
    {
        return None;
    }
    next.ramp_downs
        .retain(|ramp_down| !ramp_down.last_good.is_on(control));
    if stepping.gone_back || matches!(edit.action, Action::Step | Action::StepBack) {
        return None;
    }
    Some(AuditEvent::new(Action::StopSteps, stepping, ()).on(&control.name))
}

/// Returns the id and the percentage of each override on the control.
fn percentages(service: &ServiceRevision, control: &Control) -> Vec<(String, Percent)> {
    service
        .overrides_on(control)
        .map(|active| (active.id.clone(), active.percent))
        .collect()
}

#[cfg(test)]
mod tests {
    use fusebox_api::{SourceKind, Stepping};
    use fusebox_shared::{Name, control::OverrideKind};
    use serde_json::json;

    use super::*;
    use crate::{ids::ServiceId, model::ramp_down::RampDown, overrides::rules};

    fn operator() -> Source {
        Source {
            kind: SourceKind::User,
            id: "ana".into(),
            name: "ana".into(),
        }
    }

    fn empty_service() -> ServiceRevision {
        ServiceRevision::empty(ServiceId {
            environment: Name::production(),
            name: "checkout".parse().unwrap(),
        })
    }

    fn brownout(percent: u8) -> Override {
        let wanted =
            serde_json::from_value(json!({ "percent": percent, "for": "30m", "reason": "slow" }))
                .unwrap();
        let switch = "reviews".parse().unwrap();
        rules::engage(
            &empty_service(),
            OverrideKind::Brownout,
            &switch,
            &operator(),
            &wanted,
            Time(0),
        )
        .unwrap()
        .0
    }

    #[test]
    fn engaging_replaces_the_last_ended_override_and_releases_the_rest() {
        let [other, released, replaced, engaged] = [10, 20, 30, 40].map(brownout);
        let mut current = empty_service();
        current.overrides = vec![other.clone(), released.clone(), replaced.clone()];
        let edit = OverrideEdit::engage(engaged.clone(), vec![released.clone(), replaced.clone()]);

        let events: Vec<_> = edit
            .audit_events()
            .into_iter()
            .map(|event| (event.action, event.before))
            .collect();
        assert_eq!(
            events,
            [
                (Action::Release, json!(released)),
                (Action::Engage, json!(replaced))
            ]
        );

        let Edited { mut next, .. } = apply(&current, &[edit], &operator(), Time(0));
        next.overrides.sort_by_key(Override::position);
        assert_eq!(next.overrides, [other, engaged]);
        assert_eq!(next.uses.len(), 1);
    }

    #[test]
    fn a_new_percentage_ends_a_stepped_release_but_more_time_does_not() {
        let active = brownout(75);
        let stepping = Stepping {
            by: "ana".into(),
            every_ms: 15_000,
            percent: 75,
            since: Time(0),
            gone_back: false,
            why: None,
        };
        let mut current = empty_service();
        current.overrides = vec![active.clone()];
        current.ramp_downs = vec![RampDown {
            stepping,
            last_good: active.clone(),
        }];
        let change_to = |engaged| {
            let edit = OverrideEdit::replace(Action::Change, &active, Some(engaged));
            apply(&current, &[edit], &operator(), Time(0))
        };

        let extended = change_to(Override {
            until: Time(i64::from(u32::MAX)),
            ..active.clone()
        });
        assert_eq!(extended.next.ramp_downs.len(), 1);
        assert!(extended.stopped_ramp_downs.is_empty());

        let raised = change_to(Override {
            percent: Percent::ALL,
            ..active.clone()
        });
        assert!(raised.next.ramp_downs.is_empty());
        assert_eq!(raised.stopped_ramp_downs[0].action, Action::StopSteps);
    }
}
