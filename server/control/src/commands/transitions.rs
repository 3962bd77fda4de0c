//! The steps that change which version a service runs. They are taken on a copy, and saved as one revision.

use std::sync::Arc;

use fusebox_api::{Action, Override, Receipt, RolloutState, Subject};
use fusebox_domain::{
    Result,
    audit::Deed,
    model::course::Open,
    rollouts::{decide::Due, roster::Roster, steps::Steps},
};
use fusebox_shared::text::Reason;

use crate::{registry::Live, writer::Change};

/// An override changes what the gates would measure, and means that someone has an incident. Gives the rollout as
/// paused, with its audit entry, if it was running.
pub fn pause_for(engaged: &Override, change: &Change, live: &Live) -> Option<(Open, Deed)> {
    change.current(live).rollout.as_ref().filter(|open| open.course.state == RolloutState::Running)?;
    let mut steps = steps_within(change, live, None);
    let why = format!("{} set {} to {}.", engaged.source.name, engaged.control(), engaged.position());
    steps.take(Due::Pause(why));
    steps.open.zip(steps.deeds.pop())
}

pub fn steps_within(change: &Change, live: &Live, reason: Option<&Reason>) -> Steps {
    let current = live.current();
    let roster = Roster::of(&live.fleet.lock(), &current, change.now, crate::clock::wall_clock());
    let trial = live.trial.lock().clone();
    let steps = Steps::new((*current).clone(), trial, roster, change.source.clone(), change.now);
    Steps { reason: reason.map(Reason::to_string), ..steps }
}

/// Gives a receipt if agents are told anything.
pub async fn save_steps(mut steps: Steps, change: &mut Change, live: &Arc<Live>) -> Result<Option<Receipt>> {
    if steps.next.revision.number == 0 {
        steps.revises.get_or_insert((Action::RegisterService, Subject::Service));
    }
    if let Some(edition) = &steps.added {
        let reason = steps.reason.as_deref().unwrap_or_default();
        change.writes().add_policy(&live.id, edition, &steps.by, reason, steps.now)?;
    }
    let next = steps.outcome();
    for (version, fate, course) in &steps.fates {
        change.writes().set_fate(&next, *version, *fate, course.as_ref())?;
    }
    let receipt = match steps.revises {
        Some((action, subject)) => Some(change.revise(live, next, action, subject).await?),
        None => change.annotate(live, next).await.map(|()| None)?,
    };
    let revision = receipt.as_ref().map(|receipt| receipt.revision);
    steps.deeds.into_iter().for_each(|deed| change.audit(deed.in_service(&live.id, revision)));
    Ok(receipt)
}
