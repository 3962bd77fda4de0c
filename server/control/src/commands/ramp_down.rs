//! Releases a brownout in steps, so that the traffic that comes back does not cause a new outage.
//!
//! The brownout goes through 75, 50, 25 and 0%, and goes back one step if the trouble returns. The
//! step to 0% really releases the override, and going back from it engages the override again. A
//! step changes only the percentage: the override keeps its time, and what happens when that is up.
//! Any other change to the switch's percentages ends the stepped release.
//!
//! An operator starts and stops it. The job `ramp_down` judges each step and calls [`advance`].

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use fusebox_api::{Action, AtExpiry, Done, Override, OverrideResult, StepDown, Stepping};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::{AuditEvent, system_source},
    model::ramp_down::RampDown,
    overrides::{
        edit::{OverrideEdit, Waivers},
        step_verdict::StepVerdict,
    },
};
use fusebox_shared::{
    Time,
    control::{Control, ControlKind, OverrideKind},
    switch::Percent,
    text::Reason,
    time::humanize,
};

use super::overrides;
use crate::{
    queries::overrides::find_control,
    registry::ServiceHandle,
    writer::{Change, WriteRequest, Writer},
};

const STEP_DURATIONS: RangeInclusive<Duration> =
    Duration::from_secs(15)..=Duration::from_secs(1800);

/// Takes the first step with the switch's strongest override, and releases its others at once.
pub async fn start(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    switch: &str,
    wanted: &StepDown,
) -> Result<OverrideResult> {
    let step_duration = wanted.every.0;
    if !STEP_DURATIONS.contains(&step_duration) {
        return Err(Error::invalid("every", "a step is watched for 15s to 30m"));
    }
    let reason = wanted.reason.as_ref();
    let mut change = request.begin_on(service, Permission::Operate).await?;
    let control = find_control(service, ControlKind::Switch, switch)?;
    let current = service.current();
    let mut active =
        overrides::overrides_as_seen(&mut change, service, &control, wanted.seen.as_deref())
            .await?;
    if let Some(running) = current.stepping(&control)
        && !running.gone_back
    {
        let detail = format!(
            "{} is already releasing {control} in steps, at {}%.",
            running.by, running.percent
        );
        return Err(Error::conflict("already_stepping", detail));
    }
    active.sort_by_key(|active| (active.position(), active.audience.is_everyone()));
    let Some(strongest) = active
        .pop()
        .filter(|strongest| strongest.kind == OverrideKind::Brownout)
    else {
        let position = current.position(&control);
        let detail = format!("Only a degraded brownout has steps, and {control} is {position}.");
        return Err(Error::conflict("not_degraded", detail));
    };
    let weaker = active;
    if !strongest.audience.keys.is_empty() {
        let detail = format!(
            "{control} is degraded wholly for some keys, which has no steps. Release that override at once."
        );
        return Err(Error::conflict("not_degraded", detail));
    }
    if let Some(other) = weaker
        .iter()
        .find(|other| !strongest.audience.covers(&other.audience))
    {
        let detail = format!(
            "{control} is {}, and also {}. Steps would end the second at once. Release or change one of them first.",
            strongest.state(),
            other.state()
        );
        return Err(Error::conflict("several_audiences", detail));
    }
    if !weaker.is_empty() {
        overrides::save(
            &mut change,
            service,
            OverrideEdit::release(control, weaker.clone()),
            reason,
        )
        .await?;
    }

    let stepping = Stepping {
        by: change.source.name.clone(),
        every_ms: step_duration.as_millis() as u64,
        percent: next_percentage(strongest.percent.get()).unwrap_or(0),
        since: change.now,
        gone_back: false,
        why: None,
    };
    let warning = early_expiry_warning(&strongest, step_duration, change.now);
    let mut result = take_step(
        &mut change,
        service,
        Action::StartSteps,
        strongest,
        stepping,
        reason,
    )
    .await?;
    result.released.extend(weaker);
    result.warnings = warning.into_iter().collect();
    change.commit(result).await
}

/// Stops a stepped release at its present percentage.
pub async fn stop(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    switch: &str,
    reason: Option<&Reason>,
) -> Result<Done> {
    let mut change = request.begin_on(service, Permission::Operate).await?;
    let control = find_control(service, ControlKind::Switch, switch)?;
    if service.current().stepping(&control).is_some() {
        end(&mut change, service, &control, Action::StopSteps, reason).await?;
    }
    change.commit(Done {}).await
}

/// Acts on the verdict on a stepped release's present step.
pub async fn advance(
    writer: &Arc<Writer>,
    service: &Arc<ServiceHandle>,
    ramp_down: &RampDown,
    verdict: StepVerdict,
) -> Result<()> {
    let mut change = writer.begin(system_source()).await?;
    let current = service.current();
    // Someone may have changed the switch while this waited for the write lock.
    if !current.ramp_downs.contains(ramp_down) {
        return Ok(());
    }
    let control = ramp_down.last_good.control();
    match verdict {
        StepVerdict::Wait(why) => {
            let mut waiting = ramp_down.clone();
            waiting.stepping.why = why;
            save_progress(&mut change, service, &control, Some(waiting)).await?;
        }
        StepVerdict::Passed => match next_percentage(ramp_down.stepping.percent) {
            Some(percent) => {
                let from = current
                    .overrides_on(&control)
                    .next()
                    .unwrap_or(&ramp_down.last_good)
                    .clone();
                let stepping = Stepping {
                    percent,
                    since: change.now,
                    why: None,
                    ..ramp_down.stepping.clone()
                };
                take_step(&mut change, service, Action::Step, from, stepping, None).await?;
            }
            None => end(&mut change, service, &control, Action::FinishSteps, None).await?,
        },
        StepVerdict::Trouble(cause) => go_back(&mut change, service, &control, &cause).await?,
    }
    change.commit(()).await
}

/// Takes the control's stepped release back to its last good step, if one is running. `cause` is a
/// clause that says what went wrong.
pub async fn go_back(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    control: &Control,
    cause: &str,
) -> Result<()> {
    let current = change.current(service);
    let running = current
        .ramp_downs
        .iter()
        .find(|ramp_down| ramp_down.last_good.is_on(control) && !ramp_down.stepping.gone_back);
    let Some(RampDown {
        stepping,
        last_good,
    }) = running
    else {
        return Ok(());
    };

    let active = current.overrides_on(control).next();
    let why = format!("While it was {}, {cause}.", stepping.step());
    // The last step has released the override. It must not come back once its time is up.
    if active.is_none() && release_time(last_good).is_some_and(|time| time <= change.now) {
        let reason = format!("{why} The override's time is up, so it stays released.")
            .parse()
            .ok();
        return end(change, service, control, Action::StopSteps, reason.as_ref()).await;
    }

    let reason = why.parse().ok();
    let stepping = Stepping {
        gone_back: true,
        why: Some(why),
        percent: last_good.percent.get(),
        since: change.now,
        ..stepping.clone()
    };
    let from = active.unwrap_or(last_good).clone();
    take_step(
        change,
        service,
        Action::StepBack,
        from,
        stepping,
        reason.as_ref(),
    )
    .await?;
    Ok(())
}

/// Replaces the switch's overrides with a copy of `from` at `stepping.percent`, or with none at 0%.
async fn take_step(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    action: Action,
    from: Override,
    stepping: Stepping,
    reason: Option<&Reason>,
) -> Result<OverrideResult> {
    let current = change.current(service);
    let control = from.control();
    let engaged = Percent::try_from(u64::from(stepping.percent))
        .ok()
        .map(|percent| Override {
            percent,
            version: from.version + 1,
            revision: current.next_number(),
            ..from.clone()
        });
    let ended = current.overrides_on(&control).cloned().collect();
    let edit = OverrideEdit {
        action,
        control: control.clone(),
        ended,
        engaged,
        waivers: Waivers::default(),
    };
    let result = overrides::save(change, service, edit, reason).await?;
    save_progress(
        change,
        service,
        &control,
        Some(RampDown {
            stepping,
            last_good: from,
        }),
    )
    .await?;
    Ok(result)
}

/// Ends the stepped release, and leaves the switch as it is.
async fn end(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    control: &Control,
    action: Action,
    reason: Option<&Reason>,
) -> Result<()> {
    let event = AuditEvent::new(action, service.current().stepping(control), ());
    change.audit(
        event
            .in_service(&service.id, None)
            .on(&control.name)
            .because(reason),
    );
    save_progress(change, service, control, None).await
}

/// Replaces or removes the record of the control's stepped release.
async fn save_progress(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    control: &Control,
    ramp_down: Option<RampDown>,
) -> Result<()> {
    let next = change.current(service).without_new_revision(|next| {
        next.ramp_downs
            .retain(|other| !other.last_good.is_on(control));
        next.ramp_downs.extend(ramp_down);
    });
    change.update_without_revision(service, next).await
}

fn next_percentage(percent: u8) -> Option<u8> {
    Stepping::steps_below(percent).next()
}

/// Returns the time when expiry will release the override, unless it is to be held.
fn release_time(active: &Override) -> Option<Time> {
    (active.at_expiry == AtExpiry::Release).then(|| active.release_at.unwrap_or(active.until))
}

/// Returns a warning if the override will expire before the step that releases it.
fn early_expiry_warning(active: &Override, step_duration: Duration, now: Time) -> Option<String> {
    let time_left = release_time(active)?.since(now);
    let steps = Stepping::steps_below(active.percent.get())
        .filter(|step| *step > 0)
        .count();
    if time_left >= step_duration * steps as u32 {
        return None;
    }
    Some(format!(
        "Its time is up in {}, before the last step, and then it ends at once. Extend it to finish the steps.",
        humanize(time_left)
    ))
}
