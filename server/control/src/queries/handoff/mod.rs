//! The handoff: the report of the time since the last one was accepted.

mod shift;

use std::{sync::Arc, time::Duration};

use axum::{extract::State, http::header, response::IntoResponse};
use fusebox_api::{Acceptance, Handoff, Item, Matter, Page, handoff_markdown};
use fusebox_domain::{
    Error, Result,
    handoff::{
        bare, standing,
        standing::{Standing, abnormal, ahead, handed},
        timeline,
    },
    notifications::Webhook,
    secret,
};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name, Time,
    text::{count, grouped},
    time::Lifetime,
};
use fusebox_store as store;
use fusebox_telemetry::{DAY, HOUR, floor};
use serde::Deserialize;
use utoipa::IntoParams;

pub use self::shift::Shifts;
use crate::{
    app::App,
    http::{Json, Query, Segments},
    paging::Paging,
    registry::Live,
};

const SHIFT: Duration = Duration::from_secs(12 * 3600);
const MOST_CHANGES: usize = 20_000;
const MOST_ITEMS: usize = 300;
const PATIENCE: Duration = Duration::from_secs(3);

/// The report, and the id of the newest audit entry that it knows of. History is waited for with `patience`.
pub async fn report(
    app: &Arc<App>,
    environment: &Name,
    shift: Option<Lifetime>,
    patience: Duration,
) -> Result<(Handoff, Option<u64>)> {
    let last = store::handoffs::list(&mut *app.store.reader().await?, environment, i64::MAX, 1).await?.pop();
    let day_ago = Time(floor(now().0 - DAY, HOUR)).max(app.registry.described(environment)?.created_at);
    let from = last.as_ref().map_or(day_ago, |last| last.at);
    let read = app.shifts.read(app, environment, from, patience).await;

    let db = &mut *app.store.reader().await?;
    let changes = store::audit::of_environment(db, environment, from, MOST_CHANGES).await?;
    let mut burns = store::episodes::since(db, from).await?;
    burns.retain(|it| it.service.environment == *environment);
    let (webhooks, notes) =
        (store::outbox::webhooks(db, environment).await?, store::handoffs::notes(db, environment).await?);

    let (until, newest) = (now(), changes.first().map(|it| it.id));
    let horizon = until + shift.map_or(SHIFT, Lifetime::duration);
    let standing::Standing { overrides, mut abnormal, mut ahead } =
        of(&app.registry.services(environment), &webhooks, until, horizon);
    let mut gaps = Vec::from_iter(
        (changes.len() == MOST_CHANGES)
            .then(|| format!("Only the newest {} changes were read.", grouped(MOST_CHANGES as u64))),
    );
    let (mut timeline, mut quiet) = (timeline::changes(changes), Vec::new());
    timeline.extend(burns.iter().map(|it| timeline::burn(it, until)));
    for live in app.registry.services(environment) {
        timeline.extend(timeline::unready(&live.id, &live.fleet.lock(), from, crate::clock::wall_clock()));
    }
    match read {
        None => gaps.push(
            "History is still being read, so breakers' episodes and what is quietly wrong are missing."
                .into(),
        ),
        Some(read) => {
            timeline.extend(read.breakers.iter().cloned());
            quiet.clone_from(&read.quiet);
            gaps.extend(read.gaps.iter().cloned());
        }
    }
    timeline.sort_by_key(|it| (it.matter, std::cmp::Reverse(it.at)));
    for (items, what) in [
        (&mut abnormal, "what is abnormal"),
        (&mut ahead, "the next shift"),
        (&mut timeline, "the timeline"),
        (&mut quiet, "what is quietly wrong"),
    ] {
        let more = items.len().saturating_sub(MOST_ITEMS) as u64;
        gaps.extend(
            (more > 0).then(|| format!("{} of least weight are left out of {what}.", count(more, "item"))),
        );
        items.truncate(MOST_ITEMS);
    }
    timeline.sort_by_key(|it| std::cmp::Reverse(it.at));

    let (environment, follows, mark, accepted) =
        (environment.clone(), last.map(|it| it.number), String::new(), None);
    let mut handoff = Handoff {
        environment,
        follows,
        from,
        until,
        horizon,
        mark,
        overrides,
        abnormal,
        ahead,
        timeline,
        quiet,
        notes,
        gaps,
        accepted,
    };
    let mut keys =
        Vec::from_iter(handoff.reviewed().map(|it| &*it.key).chain(handoff.notes.iter().map(|it| &*it.id)));
    keys.sort_unstable();
    handoff.mark = secret::hash(&format!("{follows:?} {keys:?}"))[..12].into();
    Ok((handoff, newest))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Next {
    /// The next shift's length. The default is `12h`.
    #[param(inline)]
    shift: Option<Lifetime>,
}

fn as_file(app: &App, handoff: &Handoff) -> impl IntoResponse + use<> {
    let ending = handoff.accepted.as_ref().map_or("draft".into(), |it| it.number.to_string());
    let name = format!("attachment; filename=\"handoff-{}-{ending}.md\"", handoff.environment);
    let headers = [
        (header::CONTENT_TYPE, "text/markdown; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, name),
    ];
    (headers, handoff_markdown::of(handoff, &app.url))
}

/// The report of the shift under way.
#[utoipa::path(get, path = "/api/v1/envs/{env}/handoff", params(Next), responses((status = 200, body = Handoff)))]
pub async fn get_handoff(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(next): Query<Next>,
) -> Result<Json<Handoff>> {
    Ok(Json(report(&app, &app.registry.environment(path.get("env"))?, next.shift, PATIENCE).await?.0))
}

/// The same as Markdown.
#[utoipa::path(get, path = "/api/v1/envs/{env}/handoff/markdown", params(Next), responses((status = 200, body = String, content_type = "text/markdown")))]
pub async fn export_handoff(
    app: State<Arc<App>>,
    path: Segments,
    next: Query<Next>,
) -> Result<impl IntoResponse> {
    Ok(as_file(&app, &get_handoff(app.clone(), path, next).await?.0))
}

/// Accepted handoffs, newest first.
#[utoipa::path(get, path = "/api/v1/envs/{env}/handoffs", params(Paging), responses((status = 200, body = Page<Acceptance>)))]
pub async fn list_handoffs(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Acceptance>>> {
    let (environment, (below, most)) = (app.registry.environment(path.get("env"))?, paging.descending()?);
    let all = store::handoffs::list(&mut *app.store.reader().await?, &environment, below, most).await?;
    paging.cut(all, |it| it.number.to_string()).map(Json)
}

/// An accepted handoff, as it was then.
#[utoipa::path(get, path = "/api/v1/envs/{env}/handoffs/{number}", responses((status = 200, body = Handoff)))]
pub async fn get_accepted_handoff(State(app): State<Arc<App>>, path: Segments) -> Result<Json<Handoff>> {
    let (environment, number) = (app.registry.environment(path.get("env"))?, path.parsed("number")?);
    let handoff = store::handoffs::find(&mut *app.store.reader().await?, &environment, number).await?;
    handoff
        .map(Json)
        .ok_or_else(|| Error::not_found("unknown_handoff", format!("{environment} has no handoff {number}.")))
}

/// The same as Markdown.
#[utoipa::path(get, path = "/api/v1/envs/{env}/handoffs/{number}/markdown", responses((status = 200, body = String, content_type = "text/markdown")))]
pub async fn export_accepted_handoff(app: State<Arc<App>>, path: Segments) -> Result<impl IntoResponse> {
    Ok(as_file(&app, &get_accepted_handoff(app.clone(), path).await?.0))
}

pub fn of(services: &[Arc<Live>], webhooks: &[Webhook], now: Time, horizon: Time) -> Standing {
    let mut standing = Standing::default();
    for live in services.iter().filter(|live| live.is_listed()) {
        live.view(|view| {
            standing
                .overrides
                .extend(view.current.overrides.iter().map(|held| handed(&view, view.active(held))));
            standing.abnormal.extend(abnormal(&view));
            standing.ahead.extend(ahead(&view).into_iter().filter(|it| it.at.is_none_or(|at| at <= horizon)));
        });
    }
    for Webhook { id, destination, .. } in webhooks.iter().filter(|it| it.destination.failing_since.is_some())
    {
        let words = format!("Notices do not reach {}. {}", destination.name, destination.sentence(now));
        let at = destination.failing_since;
        standing.abnormal.push(Item {
            key: format!("notices/{id}"),
            at,
            ..bare(Matter::Notices, words, "/admin/notices".into())
        });
    }
    standing.overrides.sort_by_key(|it| (it.item.matter, it.item.at));
    standing.abnormal.sort_by_key(|it| it.matter);
    standing.ahead.sort_by_key(|it| it.at);
    standing
}
