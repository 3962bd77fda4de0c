//! Stepped release: a brownout comes off through 75, 50, 25 and 0%, and goes back a step if the trouble returns.
//!
//! The last step really releases the override, and engages it again if it must go back. Any other change to the
//! switch's shares ends the steps. The steps change only the share: the override keeps its time, and what its owner
//! chose to happen when that is up.

use std::{sync::Arc, time::Duration};

use fusebox_api::{Action, AtExpiry, Done, Flip, Override, StepDown, Stepping, Why};
use fusebox_domain::{
    Error, Result,
    audit::{Deed, fusebox},
    fleet::member::Member,
    model::{current::Current, descent::Descent},
    overrides::{judge, judge::Verdict, rules},
};
use fusebox_host::clock::now;
use fusebox_shared::{
    Time,
    lever::{Control, Lever, OverrideKind},
    switch::Percent,
    text::Reason,
    time::spoken,
};
use fusebox_telemetry::HOUR;

use super::overrides::{Move, moved_on, save};
use crate::{
    app::App,
    http::{Json, Segments, Writer, routes::overrides::find},
    registry::Live,
    services::InService,
    steward,
    telemetry::stretch,
    writer::Change,
};

const SHARES: [u8; 4] = [75, 50, 25, 0];
const PACES: std::ops::RangeInclusive<Duration> = Duration::from_secs(15)..=Duration::from_secs(1800);
/// Trouble is also looked for in this much of the latest traffic alone, where a long step would dilute it.
const LATEST: i64 = 30_000;

/// Ends the steps in `next` at a release, or if the switch's overrides or their shares differ from those in `current`.
/// Gives the audit entry if that cut them short.
pub fn follow(current: &Current, next: &mut Current, Move { action, control, .. }: &Move) -> Option<Deed> {
    let stepping = next.stepping(control)?;
    let shares =
        |it: &Current| Vec::from_iter(it.overrides_on(control).map(|held| (held.id.clone(), held.percent)));
    if *action != Action::Release && shares(current) == shares(next) {
        return None;
    }
    next.descents.retain(|it| !it.held.is_on(control));
    let is_cut_short = !stepping.gone_back && !matches!(action, Action::Step | Action::StepBack);
    is_cut_short.then(|| Deed::new(Action::StopSteps, stepping, ()).on(&control.name))
}

/// Takes a stepped release that is under way back to its last good step, because of `what`.
pub async fn go_back(change: &mut Change, live: &Arc<Live>, control: &Control, what: &str) -> Result<()> {
    let current = change.current(live);
    let Some(Descent { stepping, held }) =
        current.descents.iter().find(|it| it.held.is_on(control) && !it.stepping.gone_back)
    else {
        return Ok(());
    };
    let why = format!("At {}%, {what}.", stepping.percent);
    let (reason, percent, since) = (why.parse().ok(), held.percent.get(), change.now);
    let stepping = Stepping { gone_back: true, why: Some(why), percent, since, ..stepping.clone() };
    let standing = current.overrides_on(control).next();
    // The last step has released the override, and it must not come back after the time at which it was to end.
    if standing.is_none() && release_time(held).is_some_and(|time| time <= change.now) {
        let reason = format!("At 0%, {what}. The override's time is up, so it stays released.").parse().ok();
        return end(change, live, control, Action::StopSteps, reason.as_ref()).await;
    }
    let from = standing.unwrap_or(held).clone();
    step(change, live, Action::StepBack, from, stepping, reason.as_ref()).await.map(drop)
}

/// When the override is due for release. None if it is to be held.
fn release_time(held: &Override) -> Option<Time> {
    (held.at_expiry == AtExpiry::Release).then(|| held.release_at.unwrap_or(held.until))
}

/// A warning, if the override's time will be up before the step that releases it.
fn outlasting_warning(held: &Override, every: Duration, now: Time) -> Option<String> {
    let left = release_time(held)?.since(now);
    let steps = SHARES.into_iter().filter(|share| (1..held.percent.get()).contains(share)).count();
    (left < every * steps as u32).then(|| {
        format!(
            "Its time is up in {}, before the last step, and then it ends at once. Extend it to finish the steps.",
            spoken(left)
        )
    })
}

async fn set(
    change: &mut Change,
    live: &Arc<Live>,
    control: &Control,
    descent: Option<Descent>,
) -> Result<()> {
    let next = change.current(live).annotated(|next| {
        next.descents.retain(|it| !it.held.is_on(control));
        next.descents.extend(descent);
    });
    change.annotate(live, next).await
}

/// Moves the switch to `stepping.percent`. `held` gives the override's other terms.
async fn step(
    change: &mut Change,
    live: &Arc<Live>,
    action: Action,
    held: Override,
    stepping: Stepping,
    reason: Option<&Reason>,
) -> Result<Flip> {
    let (current, control) = (change.current(live), held.control());
    let standing: Vec<_> = current.overrides_on(&control).cloned().collect();
    let moved = Percent::try_from(u64::from(stepping.percent)).ok().map(|percent| Override {
        percent,
        version: held.version + 1,
        revision: current.next_number(),
        ..held.clone()
    });
    let flip = save(change, live, action, &control, standing, moved, reason).await?;
    set(change, live, &control, Some(Descent { stepping, held })).await?;
    Ok(flip)
}

fn below(percent: u8) -> Option<u8> {
    SHARES.into_iter().find(|share| *share < percent)
}

/// Begins to release a brownout in steps. Its strongest override is stepped down, and the others end at once.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/switches/{switch}/steps", responses((status = 200, body = Flip)))]
pub async fn start_steps(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(StepDown { every, reason, seen }): Json<StepDown>,
) -> Result<Json<Flip>> {
    if !PACES.contains(&every.0) {
        return Err(Error::invalid("every", "a step is watched for 15s to 30m"));
    }
    let mut change = writer.begin().await?;
    let (control, current) = (find(&live, Lever::Switch, path.get("switch"))?, live.current());
    let mut others: Vec<_> = current.overrides_on(&control).cloned().collect();
    if seen.is_some_and(|seen| !rules::as_seen(&others, &seen)) {
        return Err(moved_on(&mut change, &live, &control).await?);
    }
    if let Some(running) = current.stepping(&control).filter(|it| !it.gone_back) {
        let detail =
            format!("{} is already releasing {control} in steps, at {}%.", running.by, running.percent);
        return Err(Error::conflict("already_stepping", detail));
    }
    others.sort_by_key(Override::position);
    let held = others.pop().filter(|held| held.kind == OverrideKind::Brownout).ok_or_else(|| {
        let position = current.position(&control);
        Error::conflict(
            "not_degraded",
            format!("Only a degraded brownout has steps, and {control} is {position}."),
        )
    })?;
    let released = match others.is_empty() {
        true => others,
        false => {
            save(&mut change, &live, Action::Release, &control, others, None, reason.as_ref()).await?.released
        }
    };
    let stepping = Stepping {
        by: change.source.name.clone(),
        every_ms: every.0.as_millis() as u64,
        percent: below(held.percent.get()).unwrap_or(0),
        since: change.now,
        gone_back: false,
        why: None,
    };
    let warning = outlasting_warning(&held, every.0, change.now);
    let mut flip = step(&mut change, &live, Action::StartSteps, held, stepping, reason.as_ref()).await?;
    flip.released.extend(released);
    flip.warnings = Vec::from_iter(warning);
    change.commit(flip).await.map(Json)
}

/// Stops a stepped release where it is.
#[utoipa::path(delete, path = "/api/v1/envs/{env}/services/{service}/switches/{switch}/steps", responses((status = 200, body = Done)))]
pub async fn stop_steps(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(why): Json<Why>,
) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let control = find(&live, Lever::Switch, path.get("switch"))?;
    if live.current().stepping(&control).is_some() {
        end(&mut change, &live, &control, Action::StopSteps, why.reason.as_ref()).await?;
    }
    change.commit(Done {}).await.map(Json)
}

async fn end(
    change: &mut Change,
    live: &Arc<Live>,
    control: &Control,
    action: Action,
    reason: Option<&Reason>,
) -> Result<()> {
    let deed = Deed::new(action, live.current().stepping(control), ());
    change.audit(deed.in_service(&live.id, None).on(&control.name).because(reason));
    set(change, live, control, None).await
}

async fn verdict(app: &App, live: &Live, Descent { stepping, held }: &Descent) -> Verdict {
    // A step would count as a new override, and bring back what the agents may long have released.
    if live.current().conflict.is_some() || live.fleet.lock().members().values().any(Member::is_in_conflict) {
        return Verdict::Wait(Some("Agents hold a revision that the store does not have.".into()));
    }
    let saved = live.watch.saved_until().map_or(0, |it| it.0);
    let from = fusebox_telemetry::stretch::clear_of(stepping.since).max(saved - HOUR);
    let read = async |from| stretch::read(app, &live.id, from..saved).await.unwrap_or_default();
    let (whole, latest) = (read(from).await, read(from.max(saved - LATEST)).await);
    let (current, (agents, pinned)) =
        (live.current(), live.view(|it| (it.counts(), it.switch(&held.target).pinned_on)));
    let relieves = current.declared(&held.target).map_or(&[][..], |it| &it.relieves);
    let ends = stepping.since.0 + stepping.every_ms as i64;
    judge::Scene {
        whole: &whole,
        latest: &latest,
        policy: current.rules(),
        relieves,
        agents,
        pinned,
        ends,
        saved,
        now: now().0,
    }
    .verdict()
}

/// One that fails does not stop the others. The last failure is returned.
pub async fn advance(app: &Arc<App>) -> Result<()> {
    let mut outcome = Ok(());
    for live in app.registry.all() {
        for descent in live.current().descents.iter().filter(|it| !it.stepping.gone_back) {
            let stepping = async {
                let verdict = verdict(app, &live, descent).await;
                if verdict == Verdict::Wait(descent.stepping.why.clone()) {
                    return Ok(());
                }
                act(app, &live, descent, verdict).await
            };
            if let Some(Err(error)) = app.readiness.jobs.for_service(steward::JOB, &live.id, stepping).await {
                outcome = Err(error);
            }
        }
    }
    outcome
}

async fn act(app: &Arc<App>, live: &Arc<Live>, descent: &Descent, verdict: Verdict) -> Result<()> {
    let mut change = app.writer.begin(fusebox()).await?;
    let (current, control) = (live.current(), descent.held.control());
    // Someone may have acted while this waited for its turn.
    if !current.descents.contains(descent) {
        return Ok(());
    }
    let held = current.overrides_on(&control).next().unwrap_or(&descent.held).clone();
    let at = |percent| Stepping { percent, since: change.now, why: None, ..descent.stepping.clone() };
    match (verdict, below(descent.stepping.percent)) {
        (Verdict::Wait(why), _) => {
            let stepping = Stepping { why, ..descent.stepping.clone() };
            set(&mut change, live, &control, Some(Descent { stepping, ..descent.clone() })).await?;
        }
        (Verdict::Passed, None) => end(&mut change, live, &control, Action::FinishSteps, None).await?,
        (Verdict::Passed, Some(percent)) => {
            let stepping = at(percent);
            step(&mut change, live, Action::Step, held, stepping, None).await?;
        }
        (Verdict::Trouble(what), _) => go_back(&mut change, live, &control, &what).await?,
    }
    change.commit(()).await.map(drop)
}
