//! Builds a timeline from the audit log, the receipts, the burn alerts and stored history.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use fusebox_api::{Action, AuditEntry, Subject, Timeline, TimelineEvent};
use fusebox_domain::{Error, Result, notifications::burn::AlertPeriod, timeline};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name, Time,
    text::{grouped, listed},
};
use fusebox_store::{self as store, history};
use fusebox_telemetry::{
    DAY, HOUR, MINUTE,
    troubles::{self, Trouble},
};
use tokio::task::spawn_blocking;

use super::services;
use crate::{
    registry::ServiceHandle,
    telemetry::{Telemetry, stored_window},
    writer::Writer,
};

const MAX_LENGTH: i64 = 31 * DAY;
const MAX_SERVICES: usize = 50;
const MAX_CHANGES: usize = 1000;
const MAX_EVENTS: usize = 2000;
/// History has steps of 5 s for this long.
const FINE_HISTORY: i64 = 15 * MINUTE;

pub struct TimelineQuery {
    /// With none, the timeline is about the whole environment.
    pub services: Vec<Name>,
    /// The default is an hour before `until`.
    pub since: Option<Time>,
    /// The default is now.
    pub until: Option<Time>,
}

/// What has been found so far.
#[derive(Default)]
struct Findings {
    events: Vec<TimelineEvent>,
    troubles: Vec<Trouble>,
    gaps: Vec<String>,
}

pub async fn get(
    writer: &Writer,
    telemetry: &Telemetry,
    environment: &str,
    query: TimelineQuery,
) -> Result<Timeline> {
    let registry = &writer.registry;
    let environment = registry.environment(environment)?;
    let until = query.until.map_or(now(), |until| until.min(now()));
    let since = query.since.unwrap_or(Time(until.0 - HOUR));
    if !(1..=MAX_LENGTH).contains(&(until.0 - since.0)) {
        return Err(Error::invalid(
            "since",
            "it must be in the past and before until, by at most 31 days",
        ));
    }
    let asked: BTreeSet<&Name> = query.services.iter().collect();
    if asked.len() > MAX_SERVICES {
        return Err(Error::invalid("services", "name at most 50"));
    }
    let named = asked
        .iter()
        .map(|name| registry.service(&environment, name))
        .collect::<Result<Vec<_>>>()?;
    let range = since.0..until.0 + 1;

    let mut found = Findings::default();
    let changes =
        read_changes(writer, &environment, &named, range.clone(), &mut found.gaps).await?;
    let mut alerts = store::alert_periods::since(&mut *writer.store.reader().await?, since).await?;
    alerts.retain(|period| {
        period.service.environment == environment
            && period.from <= until
            && (asked.is_empty() || asked.contains(&period.service.name))
    });
    found.events.extend(alerts.iter().flat_map(timeline::alert));
    found.add_changes(writer, &environment, &changes).await?;
    let services = if named.is_empty() {
        most_involved(
            registry.services(&environment),
            &alerts,
            &changes,
            &mut found.gaps,
        )
    } else {
        named
    };
    found.add_history(telemetry, &services, range.clone()).await;

    let Findings {
        mut events,
        troubles,
        mut gaps,
    } = found;
    timeline::mark_uncertain_order(&mut events);
    events.retain(|event| range.contains(&event.at.0));
    events.sort_by_key(|event| event.at);
    if events.len() > MAX_EVENTS {
        gaps.push(format!(
            "Only the first 2,000 of {} events are listed.",
            grouped(events.len() as u64)
        ));
        events.truncate(MAX_EVENTS);
    }
    Ok(Timeline {
        milestones: timeline::milestones(&troubles, &alerts, &changes),
        services: asked.into_iter().cloned().collect(),
        environment,
        since,
        until,
        events,
        gaps,
    })
}

/// Returns the changes and the notes, oldest first.
async fn read_changes(
    writer: &Writer,
    environment: &Name,
    named: &[Arc<ServiceHandle>],
    range: Range<i64>,
    gaps: &mut Vec<String>,
) -> Result<Vec<AuditEntry>> {
    let db = &mut *writer.store.reader().await?;
    let mut lists = Vec::new();
    if named.is_empty() {
        lists.push(
            store::audit::of_environment_within(db, environment, range.clone(), MAX_CHANGES)
                .await?,
        );
    }
    for service in named {
        lists.push(store::audit::of_service(db, &service.id, range.clone(), MAX_CHANGES).await?);
    }
    if lists.iter().any(|list| list.len() == MAX_CHANGES) {
        gaps.push("There were over 1,000 changes, and only the newest are listed. Choose a shorter range.".into());
    }
    let mut changes = lists.concat();
    changes.retain(|entry| entry.action != Action::Annotate);
    let is_asked =
        |name: &Name| named.is_empty() || named.iter().any(|service| service.id.name == *name);
    let notes = store::audit::notes(db, environment, range, is_asked, MAX_CHANGES).await?;
    if notes.len() == MAX_CHANGES {
        gaps.push(
            "There were over 1,000 notes, and only the newest are listed. Choose a shorter range."
                .into(),
        );
    }
    changes.extend(notes);
    changes.sort_by_key(|entry| (entry.at, entry.id));
    Ok(changes)
}

/// Chooses the services whose history is read. Those with alerts come first, then those that were changed.
fn most_involved(
    mut services: Vec<Arc<ServiceHandle>>,
    alerts: &[AlertPeriod],
    changes: &[AuditEntry],
    gaps: &mut Vec<String>,
) -> Vec<Arc<ServiceHandle>> {
    let alerted: BTreeSet<&Name> = alerts.iter().map(|period| &period.service.name).collect();
    let changed: BTreeSet<&Name> = changes
        .iter()
        .filter_map(|entry| entry.service.as_ref())
        .collect();
    services.retain(|service| service.is_listed() || alerted.contains(&service.id.name));
    if services.len() > MAX_SERVICES {
        gaps.push(format!("The traffic and the breakers of only 50 of {} services were read. Name the services that you want.", grouped(services.len() as u64)));
        services.sort_by_key(|service| {
            (
                !alerted.contains(&service.id.name),
                !changed.contains(&service.id.name),
            )
        });
        services.truncate(MAX_SERVICES);
    }
    services
}

impl Findings {
    /// Adds each change with its receipt, and the relief of each switch that was engaged.
    async fn add_changes(
        &mut self,
        writer: &Writer,
        environment: &Name,
        changes: &[AuditEntry],
    ) -> Result<()> {
        for entry in changes {
            let service = entry
                .service
                .as_ref()
                .and_then(|name| writer.registry.find(environment, name));
            let Some((service, revision)) = service.zip(entry.revision) else {
                self.events.push(timeline::change(entry, None));
                continue;
            };
            let receipt = services::receipt(&writer.store, &service, revision).await?;
            let is_news = receipt.agents > 0 || matches!(receipt.subject, Subject::Override { .. });
            self.events
                .push(timeline::change(entry, Some(&receipt).filter(|_| is_news)));
            if let (Action::Engage | Action::Change, Some(switch)) = (entry.action, &entry.target) {
                let used = store::switches::use_at(
                    &mut *writer.store.reader().await?,
                    &service.id,
                    revision,
                    switch,
                )
                .await?;
                self.events
                    .extend(used.and_then(|used| timeline::relief(&service.id.name, &used)));
            }
        }
        Ok(())
    }

    async fn add_history(
        &mut self,
        telemetry: &Telemetry,
        services: &[Arc<ServiceHandle>],
        range: Range<i64>,
    ) {
        let mut silent = Vec::new();
        for service in services {
            match self.add_history_of(telemetry, service, range.clone()).await {
                Ok(true) => {}
                Ok(false) => silent.push(&service.id.name),
                Err(error) => {
                    tracing::error!(%error, "history cannot be read");
                    self.gaps.push(
                        "History cannot be read, so troubles and breakers may be missing.".into(),
                    );
                    break;
                }
            }
        }
        if !silent.is_empty() {
            self.gaps.push(format!(
                "There are no figures from {} in this range.",
                listed(silent)
            ));
        }
        if self.troubles.iter().any(|trouble| trouble.may_be_older) {
            self.gaps.push(
                "Some trouble was there from the first figures, so it may have begun earlier."
                    .into(),
            );
        }
        if self
            .troubles
            .iter()
            .any(|trouble| now().0 - trouble.from > FINE_HISTORY)
        {
            self.gaps.push("When a trouble began or ended is known to the minute after 15 minutes, and to the hour after 3 days.".into());
        }
        if now().0 - range.start > history::BREAKER_INTERVAL_RETENTION {
            self.gaps
                .push("Breakers' changes of state are kept for only 3 days.".into());
        }
    }

    /// Returns whether the service has any figures in the range.
    async fn add_history_of(
        &mut self,
        telemetry: &Telemetry,
        service: &ServiceHandle,
        range: Range<i64>,
    ) -> store::Result<bool> {
        let rows = stored_window::rows(telemetry, &service.id, range.clone()).await?;
        let db = &mut *telemetry.history.snapshot().await?;
        let mut spans = history::spans(
            db,
            &service.id,
            "",
            range.clone(),
            history::MAX_BREAKER_INTERVALS,
        )
        .await?;
        spans.extend(
            history::cursors(db, &service.id)
                .await?
                .open_intervals()
                .cloned(),
        );
        self.events
            .extend(timeline::breakers(&service.id.name, spans));

        let current = service.current();
        let finding = spawn_blocking(move || troubles::find(&rows, range, current.stable_policy()));
        let found = finding.await.map_err(std::io::Error::other)?;
        for trouble in &found.all {
            self.events
                .extend(timeline::trouble(&service.id.name, trouble));
        }
        self.troubles.extend(found.all);
        Ok(!found.steps.is_empty())
    }
}
