//! The query API.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use axum::extract::State;
use fusebox_api::{AuditEntry, Edge, Figure, History, Page};
use fusebox_domain::{Error, Result, ids::ServiceId};
use fusebox_host::clock::now;
use fusebox_shared::{Time, quantity};
use fusebox_store as store;
use fusebox_store::history;
use fusebox_telemetry::{
    ALWAYS, DAY, MINUTE, Part, STEP, Sheet, Span, Subject, charts::Axis, floor, lanes::lanes,
};
use serde::Deserialize;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};
use utoipa::IntoParams;

use crate::{
    app::App,
    http::{Json, Query, Segments},
    paging::Paging,
    registry::Live,
    services::InService,
};

const MOST_CHANGES: usize = 200;
const MOST_CALLEES: usize = 20;
const MOST_SPANS: i64 = 2000;
const TURN_WAIT: Duration = Duration::from_secs(5);

/// Charts take turns, so that a room full of dashboards leaves the processor to writes and delivery.
static DRAWING: Semaphore = Semaphore::const_new(2);

/// Every service's calls to each of its dependencies, over the last minute.
#[utoipa::path(get, path = "/api/v1/envs/{env}/calls", params(Paging), responses((status = 200, body = Page<Edge>)))]
pub async fn list_calls(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Edge>>> {
    let services = app.registry.services(&app.registry.environment(path.get("env"))?);
    let edges = services.iter().filter(|live| live.is_listed()).flat_map(|it| it.view(|view| view.edges()));
    paging.of(edges, |edge| format!("{} {}", edge.service, edge.dependency)).map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// The length of the range, from `1m` to `90d`. The default is `15m`.
    last: Option<String>,
    /// The end of the range. The default is now.
    #[param(inline)]
    until: Option<Time>,
    /// The dependency whose calls and breakers are wanted. The default is all of them together.
    dependency: Option<String>,
}

impl Wanted {
    fn length(&self) -> Result<i64> {
        let last = quantity::duration(self.last.as_deref().unwrap_or("15m"));
        let last = last.map_err(|why| Error::invalid("last", why))?.as_millis() as i64;
        let is_kept = (MINUTE..=90 * DAY).contains(&last);
        is_kept.then_some(last).ok_or_else(|| Error::invalid("last", "a range lasts from 1m to 90d"))
    }
}

struct Stored {
    own: Vec<fusebox_telemetry::row::Row>,
    calls: Vec<fusebox_telemetry::row::Row>,
    spans: Vec<Span>,
    spans_left_out: bool,
}

/// A service's figures over time, with its breakers' states and its changes.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/history",
    params(Wanted),
    responses((status = 200, body = History))
)]
pub async fn get_history(
    State(app): State<Arc<App>>,
    InService(live): InService,
    Query(wanted): Query<Wanted>,
) -> Result<Json<History>> {
    let (length, dependency) = (wanted.length()?, wanted.dependency.unwrap_or_default());
    if dependency.contains(char::is_control) {
        return Err(Error::invalid("dependency", "a name holds no control characters"));
    }
    let saved = live.watch.saved_until().map_or(floor(now().0, STEP), |saved| saved.0);
    let axis = Axis::covering(length, wanted.until.map_or(saved, |until| until.0.clamp(0, saved)), now().0);
    let busy = |_| Error::unavailable("busy", "Too many charts are being drawn. Try again.");
    let turn = timeout(TURN_WAIT, DRAWING.acquire()).await.map_err(busy)?;

    let stored = read(&app, &live, axis, &dependency).await.map_err(|error| {
        tracing::error!(%error, "history cannot be read");
        Error::unavailable(
            "history_unavailable",
            "History cannot be read. The figures of the last minute are live.",
        )
    })?;
    // A change is shown at once, though its step has no figures yet.
    let changed = axis.from..wanted.until.map_or(i64::MAX, |_| axis.until);
    let changes = changes(&app, &live, &dependency, changed).await?;
    let drawn = spawn_blocking(move || {
        let _turn = turn;
        draw(&live, stored, axis, &dependency, saved, changes)
    });
    drawn.await.map(Json).map_err(Error::internal)
}

async fn read(app: &App, live: &Live, axis: Axis, dependency: &str) -> store::Result<Stored> {
    let (db, id) = (&mut *app.telemetry.history.snapshot().await?, &live.id);
    let mut spans = history::spans(db, id, dependency, axis.range(), MOST_SPANS).await?;
    let spans_left_out = spans.len() as i64 == MOST_SPANS;
    let is_wanted = |span: &&Span| {
        (dependency.is_empty() || span.dependency == dependency)
            && span.until > axis.from
            && span.from < axis.until
    };
    spans.extend(history::cursors(db, id).await?.open_spans().filter(is_wanted).cloned());
    Ok(Stored {
        // Up to now, for the budget that has been spent since.
        own: history::rows(db, id, Part::Own, axis.from..i64::MAX).await?,
        calls: history::rows(db, id, Part::Dependencies, axis.range()).await?,
        spans,
        spans_left_out,
    })
}

/// The service's own, and those of the services that the chosen calls go to: a cause is often next door.
async fn changes(app: &App, live: &Live, dependency: &str, range: Range<i64>) -> Result<Vec<AuditEntry>> {
    let edges = live.view(|view| view.edges());
    let chosen = edges.iter().filter(|edge| dependency.is_empty() || edge.dependency == dependency);
    let callees = chosen.filter_map(|edge| app.registry.find(&live.id.environment, &edge.callee));
    let names = callees.take(MOST_CALLEES).map(|callee| callee.id.name.clone()).chain([live.id.name.clone()]);
    let (db, mut changes) = (&mut *app.store.reader().await?, Vec::new());
    for name in BTreeSet::from_iter(names) {
        let id = ServiceId { name, environment: live.id.environment.clone() };
        changes.extend(store::audit::of_service(db, &id, range.clone(), MOST_CHANGES).await?);
    }
    changes.sort_by_key(|change| change.id);
    Ok(changes.split_off(changes.len().saturating_sub(MOST_CHANGES)))
}

fn draw(
    live: &Live,
    Stored { own, calls, spans, spans_left_out }: Stored,
    axis: Axis,
    dependency: &str,
    saved: i64,
    changes: Vec<AuditEntry>,
) -> History {
    let is_called =
        |it: &Subject| it.dependency().is_some_and(|it| dependency.is_empty() || it == dependency);
    let (mut sheet, mut since) = (Sheet::new(axis.width), Sheet::new(DAY));
    for row in &own {
        row.add_to(&mut sheet, |_| true, axis.range());
        if axis.until < saved {
            row.add_to(&mut since, |it| matches!(it, Subject::Slo(_)), axis.until..saved);
        }
    }
    calls.iter().for_each(|row| row.add_to(&mut sheet, is_called, axis.range()));

    let (current, assessment) = (live.current(), live.watch.assessment());
    let slos = current.rules().into_iter().flat_map(|policy| &policy.slos).map(|(name, slo)| {
        let steps = since.read(|it| *it == Subject::Slo(name.to_string()), ALWAYS);
        let spent = steps.iter().map(|(.., cells)| cells.or_zero(Figure::Bad)).fold(0, u64::saturating_add);
        axis.slo(&sheet, (name, slo), assessment.slos.iter().find(|it| it.name == *name), spent, saved)
    });
    let declared = current.rules().and_then(|policy| policy.dependencies.get(dependency));
    let (breakers, breakers_left_out) = lanes(spans);
    History {
        from: Time(axis.from),
        until: Time(axis.until),
        step_ms: axis.width.unsigned_abs(),
        steps: axis.steps() as u32,
        instances: axis.instances(&sheet),
        requests: axis.chart(&sheet, |it| *it == Subject::Requests),
        calls: axis.chart(&sheet, is_called),
        timeout_ms: declared.map(|dependency| dependency.timeout.as_secs_f64() * 1000.0),
        slos: slos.collect(),
        breakers,
        breakers_left_out,
        spans_left_out,
        changes,
    }
}
