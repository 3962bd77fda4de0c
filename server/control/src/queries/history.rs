//! Builds a service's charts from its stored history, with its breakers' states and its changes.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use fusebox_api::{Action, AuditEntry, Figure, ForcedSpan, History};
use fusebox_domain::{Error, Result, ids::ServiceId, overrides::forced_spans::forced_spans};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name, Time,
    labels::{Label, Labels},
    quantity, slice,
};
use fusebox_store as store;
use fusebox_store::{Store, history};
use fusebox_telemetry::{
    ALWAYS, BreakerInterval, DAY, MINUTE, Part, STEP, SeriesSet, Subject,
    breaker_timeline::lanes,
    charts::Axis,
    floor,
    peaks::{PeakSet, Scope},
    row::Row,
    service_telemetry::ServiceTelemetry,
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
    /// The dependency or slice whose calls and breakers are wanted, or an empty string for all of them.
    pub dependency: String,
    /// Whether to leave out the time before the service's first data.
    pub fit: bool,
    /// If set, the figures are those of the instances that have this label.
    pub label: Option<Label>,
}

struct StoredHistory {
    axis: Axis,
    first_data: Option<i64>,
    own: Vec<Row>,
    calls: Vec<Row>,
    peaks: Vec<Row>,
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
        fit,
        label,
    }: HistoryQuery,
) -> Result<History> {
    let length = parse_length(last.as_deref().unwrap_or("15m"))?;
    if dependency.contains(char::is_control) {
        return Err(Error::invalid(
            "dependency",
            "a name holds no control characters",
        ));
    }
    let (id, figures) = match &label {
        Some(label) => (service.id.of_group(label), find_group(&service, label)?),
        None => (service.id.clone(), service.telemetry.clone()),
    };
    let labels = label.map(Labels::from).unwrap_or_default();
    let saved_until = service
        .telemetry
        .saved_until()
        .map_or(floor(now().0, STEP), |saved| saved.0);
    let end = until.map_or(saved_until, |until| until.0.clamp(0, saved_until));
    let asked = Axis::covering(length, end, now().0);
    let permit = timeout(PERMIT_TIMEOUT, CHART_PERMITS.acquire())
        .await
        .map_err(|_| Error::unavailable("busy", "Too many charts are being drawn. Try again."))?;

    let stored = read(telemetry, &id, asked, fit, &dependency)
        .await
        .map_err(|error| {
            tracing::error!(%error, "history cannot be read");
            Error::unavailable(
                "history_unavailable",
                "History cannot be read. The figures of the last minute are live.",
            )
        })?;
    // A change is shown at once, although its step has no figures yet.
    let axis = stored.axis;
    let shown = axis.from..until.map_or(i64::MAX, |_| axis.until);
    let changes = read_changes(registry, store, &service, &dependency, shown.clone()).await?;
    let forced = read_forced_breakers(store, &service, &dependency, &labels, shown).await?;
    let building = spawn_blocking(move || {
        let _permit = permit;
        build(
            &service,
            &figures,
            stored,
            &dependency,
            saved_until,
            changes,
            forced,
        )
    });
    building.await.map_err(Error::internal)
}

/// Finds the figures of the instances that have `label`. The error suggests the nearest label.
fn find_group(service: &ServiceHandle, label: &Label) -> Result<Arc<ServiceTelemetry>> {
    service.telemetry.group(label).ok_or_else(|| {
        let known: Vec<String> = service
            .telemetry
            .groups()
            .iter()
            .map(|(label, _)| label.to_string())
            .collect();
        let place = format!("The history of {}", service.id.name);
        Error::unknown(
            "label",
            &label.to_string(),
            &place,
            known.iter().map(String::as_str),
        )
    })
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
    asked: Axis,
    fit: bool,
    dependency: &str,
) -> store::Result<StoredHistory> {
    let db = &mut *telemetry.history.snapshot().await?;
    let first_data = history::first_data(db, id).await?;
    let axis = match first_data {
        Some(first_data) if fit => asked.fitted(first_data, now().0),
        _ => asked,
    };
    let mut spans = history::spans(db, id, dependency, axis.range(), MAX_SPANS).await?;
    let spans_left_out = spans.len() as i64 == MAX_SPANS;
    for span in history::cursors(db, id).await?.open_intervals() {
        if selects(dependency, &span.dependency) && span.until > axis.from && span.from < axis.until
        {
            spans.push(span.clone());
        }
    }
    Ok(StoredHistory {
        axis,
        first_data,
        // These rows go up to now, to find the error budget that was spent after the range.
        own: history::rows(db, id, Part::Own, axis.from..i64::MAX).await?,
        calls: history::rows(db, id, Part::Dependencies, axis.range()).await?,
        peaks: history::rows(db, id, Part::Peaks, axis.range()).await?,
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
    let edges = service.view(|view| [view.edges(), view.slices()].concat());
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
    // A note is shown at the time that it is about, and one for the whole environment on every chart.
    changes.retain(|change| change.action != Action::Annotate);
    let is_shown = |name: &Name| services.iter().any(|id| id.name == *name);
    changes.extend(
        store::audit::notes(db, &service.id.environment, range, is_shown, MAX_CHANGES).await?,
    );
    changes.sort_by_key(|change| (change.at, change.id));
    Ok(changes.split_off(changes.len().saturating_sub(MAX_CHANGES)))
}

async fn read_forced_breakers(
    store: &Store,
    service: &ServiceHandle,
    dependency: &str,
    labels: &Labels,
    range: Range<i64>,
) -> Result<Vec<ForcedSpan>> {
    let current = service.current();
    // An entry from before the range may tell when a span within it began.
    let since = Time(range.start - history::BREAKER_INTERVAL_RETENTION);
    let db = &mut *store.reader().await?;
    let mut entries = store::audit::of_forced_breakers(db, &service.id, since, MAX_CHANGES).await?;
    entries.reverse();
    let mut spans = forced_spans(&entries, &current.overrides, labels);
    // An override on a dependency or a route also forces the breakers of its slices.
    let owner = current
        .stable_policy()
        .map_or(dependency, |policy| policy.dependency_of(dependency));
    spans.retain(|span| {
        (selects(slice::without_partition(dependency), &span.dependency)
            || span.dependency == owner)
            && span.from.0 < range.end
            && span.until.is_none_or(|until| until.0 > range.start)
    });
    Ok(spans)
}

/// Sums the service's own series and the `selected` calls into the steps of the axis, and finds
/// the peaks of those steps.
fn steps_and_peaks(stored: &StoredHistory, selected: Scope<'_>) -> (SeriesSet, PeakSet) {
    let axis = stored.axis;
    let is_wanted = |subject: &Subject| subject.called().is_none() || selected.includes(subject);
    let mut steps = SeriesSet::new(axis.width);
    let mut finest = SeriesSet::new(STEP);
    for row in stored.own.iter().chain(&stored.calls) {
        if row.width() == STEP {
            row.add_to(&mut finest, is_wanted, axis.range());
        } else {
            row.add_to(&mut steps, is_wanted, axis.range());
        }
    }
    steps.absorb(&finest, ALWAYS);

    // Peaks are stored only for steps that have been rolled up.
    let mut peaks = PeakSet::new(axis.width);
    peaks.add_steps(&finest);
    for row in &stored.peaks {
        row.add_peaks_to(&mut peaks, axis.range());
    }
    (steps, peaks)
}

fn build(
    service: &ServiceHandle,
    figures: &ServiceTelemetry,
    stored: StoredHistory,
    dependency: &str,
    saved_until: i64,
    changes: Vec<AuditEntry>,
    forced_breakers: Vec<ForcedSpan>,
) -> History {
    let axis = stored.axis;
    let selected = match dependency {
        "" => Scope::AllDependencies,
        name => Scope::Dependency(name),
    };
    let (in_range, peaks) = steps_and_peaks(&stored, selected);
    let mut after_range = SeriesSet::new(DAY);
    if axis.until < saved_until {
        for row in &stored.own {
            row.add_to(
                &mut after_range,
                |subject| matches!(subject, Subject::Slo(_)),
                axis.until..saved_until,
            );
        }
    }

    let current = service.current();
    let assessment = figures.assessment();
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
        slos.push(axis.slo(
            &in_range,
            &peaks,
            (name, slo),
            status,
            spent_since,
            saved_until,
        ));
    }
    let declared = current
        .stable_policy()
        .and_then(|policy| policy.call_settings(dependency));
    let (breakers, breakers_left_out) = lanes(stored.spans);
    History {
        from: Time(axis.from),
        until: Time(axis.until),
        step_ms: axis.width.unsigned_abs(),
        steps: axis.steps() as u32,
        first_data: stored.first_data.map(Time),
        instances: axis.instances(&in_range),
        requests: axis.chart(&in_range, &peaks, Scope::Requests),
        calls: axis.chart(&in_range, &peaks, selected),
        timeout_ms: declared.map(|dependency| dependency.timeout.as_secs_f64() * 1000.0),
        slos,
        breakers,
        breakers_left_out,
        spans_left_out: stored.spans_left_out,
        forced_breakers,
        changes,
    }
}
