//! Reading a rollout, and what people do to one. Each route names the version, so none can act on a later one.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Promote, Rollout, RolloutState, Why};
use fusebox_domain::{
    Error, Result,
    model::{course::Open, current::Current},
    rollouts::{decide::Scene, roster::Roster, steps::Steps},
};
use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_store::Connection;

use crate::{
    app::App,
    commands::rollouts::rollback,
    http::{Json, Segments, Writer},
    policies::{checks, versions},
    registry::Live,
    services::InService,
    telemetry::recent,
    writer::Change,
};

async fn describe(db: &mut Connection, live: &Live, current: &Current, version: u64) -> Result<Rollout> {
    let summary = versions::find(db, live, version).await?.summary;
    let open = match current.rollout.clone().filter(|open| open.candidate.version == version) {
        Some(open) => open,
        None => {
            let none = format!("Version {version} of {} went to every instance at once.", live.id.name);
            let course = store::fates::course(db, &live.id, version).await?;
            let course = course.ok_or_else(|| Error::not_found("unknown_rollout", none))?;
            Arc::new(Open { candidate: versions::edition(db, live, version).await?, course })
        }
    };
    let from = match open.course.from {
        Some(from) => Some(versions::edition(db, live, from).await?),
        None => None,
    };
    let roster = &Roster::of(&live.fleet.lock(), current, now(), crate::clock::wall_clock());
    let watched = Some(live.trial.lock().clone()).filter(|trial| trial.since == open.course.trial.since);
    let scene = Scene {
        current,
        open: &open,
        trial: watched.as_ref().unwrap_or(&open.course.trial),
        roster,
        now: now(),
    };
    Ok(scene.rollout(summary, from.as_ref().map(|from| &from.written.policy)))
}

/// A version's rollout, or its wait for approval: as it stands, or as it ended.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}", responses((status = 200, body = Rollout)))]
pub async fn get_rollout(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
) -> Result<Json<Rollout>> {
    describe(&mut *app.store.reader().await?, &live, &live.current(), path.parsed("version")?).await.map(Json)
}

/// Takes `step` if the rollout is in one of the states that it is `for`. If it is `already` in the state that the
/// step would give, nothing is done.
async fn act(
    (mut change, live, path): (Change, &Arc<Live>, Segments),
    why: &Why,
    (allowed, already): (&[RolloutState], Option<RolloutState>),
    step: impl FnOnce(&mut Steps, &Rollout) -> Result<()>,
) -> Result<Json<Rollout>> {
    let version = path.parsed("version")?;
    let seen = describe(change.db(), live, &live.current(), version).await?;
    if Some(seen.state) == already {
        return change.commit(seen).await.map(Json);
    }
    if !allowed.contains(&seen.state) {
        let state = seen.state.title().to_lowercase();
        let detail = format!("Version {version} of {} is {state}. {}", live.id.name, seen.why);
        return Err(Error::conflict("rollout_state", detail));
    }
    let mut steps = crate::commands::transitions::steps_within(&change, live, why.reason.as_ref());
    step(&mut steps, &seen)?;
    let next = steps.outcome();
    crate::commands::transitions::save_steps(steps, &mut change, live).await?;
    let rollout = describe(change.db(), live, &next, version).await?;
    change.commit(rollout).await.map(Json)
}

/// Holds a rollout where it is. The canaries keep the candidate, and the gates still roll it back if it does harm.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/pause", responses((status = 200, body = Rollout)))]
pub async fn pause_rollout(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(why): Json<Why>,
) -> Result<Json<Rollout>> {
    let states = (&[RolloutState::Running][..], Some(RolloutState::Paused));
    act((writer.begin().await?, &live, path), &why, states, |steps, _| {
        steps.pause();
        Ok(())
    })
    .await
}

/// Watches a paused rollout's stage again from its start.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/resume", responses((status = 200, body = Rollout)))]
pub async fn resume_rollout(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(why): Json<Why>,
) -> Result<Json<Rollout>> {
    let states = (&[RolloutState::Paused][..], Some(RolloutState::Running));
    let lint = checks::lint_candidate(&writer.app, &live);
    act((writer.begin().await?, &live, path), &why, states, |steps, _| {
        checks::still_hold(&writer.app, &live, Some(lint)).map(|()| steps.resume())
    })
    .await
}

/// Goes to the next stage, or to every instance, without waiting for the gates.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/promote", responses((status = 200, body = Rollout)))]
pub async fn promote_rollout(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(Promote { reason, all, passed }): Json<Promote>,
) -> Result<Json<Rollout>> {
    let states = (&[RolloutState::Running, RolloutState::Paused][..], Some(RolloutState::Complete));
    let lint = checks::lint_candidate(&writer.app, &live);
    act((writer.begin().await?, &live, path), &Why { reason }, states, |steps, seen| {
        if passed.is_some_and(|passed| passed != seen.passed) {
            let detail = format!("The rollout has moved on, to stage {}. Look again.", seen.passed + 1);
            return Err(Error::conflict("stale_version", detail));
        }
        checks::still_hold(&writer.app, &live, Some(lint)).map(|()| steps.promote(all))
    })
    .await
}

/// Lets a version go ahead as its author planned. Its author cannot.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/approve", responses((status = 200, body = Rollout)))]
pub async fn approve_rollout(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(why): Json<Why>,
) -> Result<Json<Rollout>> {
    let lint = checks::lint_candidate(&writer.app, &live);
    let before = recent::read(&writer.app, &live).await.baseline;
    let mut change = writer.begin().await?;
    rollback::refuse_if_overtaken(&mut change, &live, path.parsed("version")?).await?;
    let (by, states) = (change.source.clone(), (&[RolloutState::AwaitingApproval][..], None));
    act((change, &live, path), &why, states, |steps, seen| {
        let is_author = writer.app.registry.directory().is_same_person(&by, &seen.source);
        if is_author && writer.app.registry.needs_approval(&live.id.environment) {
            return Err(Error::conflict(
                "own_change",
                "You wrote this version, so someone else must approve it. A token counts as the person who made it.",
            ));
        }
        checks::still_hold(&writer.app, &live, Some(lint))?;
        steps.approve();
        steps.begin(&before);
        Ok(())
    })
    .await
}

/// Drops a version that awaits approval.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/withdraw", responses((status = 200, body = Rollout)))]
pub async fn withdraw_rollout(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(why): Json<Why>,
) -> Result<Json<Rollout>> {
    let states = (&[RolloutState::AwaitingApproval][..], Some(RolloutState::Withdrawn));
    act((writer.begin().await?, &live, path), &why, states, |steps, _| {
        steps.withdraw(None);
        Ok(())
    })
    .await
}
