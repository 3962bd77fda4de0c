//! Builds a service's charts from its stored history, with its breakers' states and its changes.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use fusebox_api::{AuditEntry, Figure, History};
use fusebox_domain::{Error, Result, ids::ServiceId};
use fusebox_host::clock::now;
use fusebox_shared::{Time, quantity};
use fusebox_store as store;
use fusebox_store::{Store, history};
use fusebox_telemetry::{
    ALWAYS, BreakerInterval, DAY, MINUTE, Part, STEP, SeriesSet, Subject, breaker_timeline::lanes,
    charts::Axis, floor, row::Row,
};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::{
    registry::{Registry, ServiceHandle},
    telemetry::Telemetry,
};

const MAX_CHANGES: usize = 200;
const MAX_CALLEES: usize = 20;
const MAX_SPANS: i64 = 2000;
const PERMIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Few charts are built at once, so that many open dashboards leave the processor to writes and
/// delivery.
static CHART_PERMITS: Semaphore = Semaphore::const_new(2);

pub struct HistoryQuery {
    /// The length of the range, such as `15m`, which is the default.
    pub last: Option<String>,
    /// The end of the range. The default is now.
    pub until: Option<Time>,
    /// The dependency whose calls and breakers are wanted, or an empty string for all of them.
    pub dependency: String,
}

struct StoredHistory {
    own: Vec<Row>,
    calls: Vec<Row>,
    spans: Vec<BreakerInterval>,
    spans_left_out: bool,
}

pub async fn get(
    telemetry: &Telemetry,
    registry: &Registry,
    store: &Store,
    service: Arc<ServiceHandle>,
    HistoryQuery {
        last,
        until,
        dependency,
    }: HistoryQuery,
) -> Result<History> {
    let length = parse_length(last.as_deref().unwrap_or("15m"))?;
    if dependency.contains(char::is_control) {
        return Err(Error::invalid(
            "dependency",
            "a name holds no control characters",
        ));
    }
    let saved_until = service
        .telemetry
        .saved_until()
        .map_or(floor(now().0, STEP), |saved| saved.0);
    let end = until.map_or(saved_until, |until| until.0.clamp(0, saved_until));
    let axis = Axis::covering(length, end, now().0);
    let permit = timeout(PERMIT_TIMEOUT, CHART_PERMITS.acquire())
        .await
        .map_err(|_| Error::unavailable("busy", "Too many charts are being drawn. Try again."))?;

    let stored = read(telemetry, &service.id, axis, &dependency)
        .await
        .map_err(|error| {
            tracing::error!(%error, "history cannot be read");
            Error::unavailable(
                "history_unavailable",
                "History cannot be read. The figures of the last minute are live.",
            )
        })?;
    // A change is shown at once, although its step has no figures yet.
    let changes_until = if until.is_some() {
        axis.until
    } else {
        i64::MAX
    };
    let changes = read_changes(
        registry,
        store,
        &service,
        &dependency,
        axis.from..changes_until,
    )
    .await?;
    let building = spawn_blocking(move || {
        let _permit = permit;
        build(&service, stored, axis, &dependency, saved_until, changes)
    });
    building.await.map_err(Error::internal)
}

/// Returns the length in milliseconds.
fn parse_length(text: &str) -> Result<i64> {
    let length = quantity::duration(text)
        .map_err(|why| Error::invalid("last", why))?
        .as_millis() as i64;
    if !(MINUTE..=90 * DAY).contains(&length) {
        return Err(Error::invalid("last", "a range lasts from 1m to 90d"));
    }
    Ok(length)
}

/// Whether the query's `selection` includes the dependency `name`.
fn selects(selection: &str, name: &str) -> bool {
    selection.is_empty() || selection == name
}

async fn read(
    telemetry: &Telemetry,
    id: &ServiceId,
    axis: Axis,
    dependency: &str,
) -> store::Result<StoredHistory> {
    let db = &mut *telemetry.history.snapshot().await?;
    let mut spans = history::spans(db, id, dependency, axis.range(), MAX_SPANS).await?;
    let spans_left_out = spans.len() as i64 == MAX_SPANS;
    for span in history::cursors(db, id).await?.open_intervals() {
        if selects(dependency, &span.dependency) && span.until > axis.from && span.from < axis.until
        {
            spans.push(span.clone());
        }
    }
    Ok(StoredHistory {
        // These rows go up to now, to find the error budget that was spent after the range.
        own: history::rows(db, id, Part::Own, axis.from..i64::MAX).await?,
        calls: history::rows(db, id, Part::Dependencies, axis.range()).await?,
        spans,
        spans_left_out,
    })
}

/// Reads the service's own changes, and those of the services that the selected calls go to, since
/// the cause of trouble is often there.
async fn read_changes(
    registry: &Registry,
    store: &Store,
    service: &ServiceHandle,
    dependency: &str,
    range: Range<i64>,
) -> Result<Vec<AuditEntry>> {
    let edges = service.view(|view| view.edges());
    let mut services: BTreeSet<ServiceId> = edges
        .iter()
        .filter(|edge| selects(dependency, &edge.dependency))
        .filter_map(|edge| registry.find(&service.id.environment, &edge.callee))
        .take(MAX_CALLEES)
        .map(|callee| callee.id.clone())
        .collect();
    services.insert(service.id.clone());

    let db = &mut *store.reader().await?;
    let mut changes = Vec::new();
    for id in &services {
        changes.extend(store::audit::of_service(db, id, range.clone(), MAX_CHANGES).await?);
    }
    changes.sort_by_key(|change| change.id);
    Ok(changes.split_off(changes.len().saturating_sub(MAX_CHANGES)))
}

fn build(
    service: &ServiceHandle,
    StoredHistory {
        own,
        calls,
        spans,
        spans_left_out,
    }: StoredHistory,
    axis: Axis,
    dependency: &str,
    saved_until: i64,
    changes: Vec<AuditEntry>,
) -> History {
    let is_selected = |subject: &Subject| {
        subject
            .dependency()
            .is_some_and(|name| selects(dependency, name))
    };
    let mut in_range = SeriesSet::new(axis.width);
    let mut after_range = SeriesSet::new(DAY);
    for row in &own {
        row.add_to(&mut in_range, |_| true, axis.range());
        if axis.until < saved_until {
            row.add_to(
                &mut after_range,
                |subject| matches!(subject, Subject::Slo(_)),
                axis.until..saved_until,
            );
        }
    }
    for row in &calls {
        row.add_to(&mut in_range, is_selected, axis.range());
    }

    let current = service.current();
    let assessment = service.telemetry.assessment();
    let mut slos = Vec::new();
    for (name, slo) in current
        .stable_policy()
        .into_iter()
        .flat_map(|policy| &policy.slos)
    {
        let steps = after_range.read(|subject| *subject == Subject::Slo(name.to_string()), ALWAYS);
        let spent_since = steps
            .iter()
            .map(|(.., values)| values.or_zero(Figure::Bad))
            .fold(0, u64::saturating_add);
        let status = assessment.slos.iter().find(|status| status.name == *name);
        slos.push(axis.slo(&in_range, (name, slo), status, spent_since, saved_until));
    }
    let declared = current
        .stable_policy()
        .and_then(|policy| policy.dependencies.get(dependency));
    let (breakers, breakers_left_out) = lanes(spans);
    History {
        from: Time(axis.from),
        until: Time(axis.until),
        step_ms: axis.width.unsigned_abs(),
        steps: axis.steps() as u32,
        instances: axis.instances(&in_range),
        requests: axis.chart(&in_range, |subject| *subject == Subject::Requests),
        calls: axis.chart(&in_range, is_selected),
        timeout_ms: declared.map(|dependency| dependency.timeout.as_secs_f64() * 1000.0),
        slos,
        breakers,
        breakers_left_out,
        spans_left_out,
        changes,
    }
}
