//! Records when each burn alert starts and ends, and sends a notice of both.
//!
//! The periods are stored, so that a restart repeats no notice and a handoff can list them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_api::{Incident, Notice, incident_of, links};
use fusebox_domain::{
    Result,
    audit::system_source,
    notifications::{
        about,
        burn::{AlertPeriod, QuietSince, transitions},
    },
};
use fusebox_host::clock::now;
use fusebox_shared::{Time, time::humanize};

use super::{Context, Job, Runtime};
use crate::{queries::incidents::diagnose, writer::Writer};

pub struct BurnAlerts {
    writer: Arc<Writer>,
    last_seen: QuietSince,
}

impl Job for BurnAlerts {
    const NAME: &'static str = "burn_alerts";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const LEADER_ONLY: bool = true;
    const NEEDS_STORE: bool = true;
    const TIMEOUT: Option<Duration> = Some(Duration::from_secs(20));

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
            last_seen: QuietSince::default(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        let Self { writer, last_seen } = self;
        // Only a period that has not ended reaches the end of time.
        let open =
            fusebox_store::alert_periods::since(&mut *writer.store.reader().await?, Time(i64::MAX))
                .await?;
        last_seen.retain(|id, _| open.iter().any(|period| period.id == *id));
        // One outage starts many alerts, so each environment is diagnosed at most once a round.
        let mut incidents = BTreeMap::new();
        for service in writer.registry.all() {
            // Until its history is loaded, a service's alerts say nothing about its SLOs.
            if !service.telemetry.is_loaded() {
                continue;
            }
            let own: Vec<_> = open
                .iter()
                .filter(|period| period.service == service.id)
                .collect();
            let finding = async {
                let mut assessments = vec![(None, service.telemetry.assessment())];
                for (label, group) in service.telemetry.groups() {
                    assessments.push((Some(label), group.assessment()));
                }
                let mut slos = Vec::new();
                for (label, assessment) in &assessments {
                    slos.extend(assessment.slos.iter().map(|slo| (label.as_ref(), slo)));
                }
                transitions(&service.id, &slos, &own, last_seen, now())
            };
            let changed = writer
                .readiness
                .jobs
                .for_service(Self::NAME, &service.id, finding)
                .await;
            for period in changed.unwrap_or_default() {
                let environment = &service.id.environment;
                let mut incident = None;
                if period.until.is_none() {
                    let incidents = incidents
                        .entry(environment.clone())
                        .or_insert_with(|| diagnose(&writer.registry, environment));
                    incident = incident_of(incidents, &service.id.name);
                }
                let mut change = writer.begin(system_source()).await?;
                fusebox_store::alert_periods::save(change.db(), &period).await?;
                let teams = service.current().team.iter().cloned().collect();
                change.notify(notice_of(&period, incident, change.now), teams);
                change.commit(()).await?;
            }
        }
        Ok(())
    }
}

/// Returns the notice of the period's end if it has one, or else of its start.
fn notice_of(period: &AlertPeriod, incident: Option<&Incident>, now: Time) -> Notice {
    let AlertPeriod {
        service,
        slo,
        why,
        from,
        until,
        ..
    } = period;
    let alert = period.alert();
    if let Some(until) = until {
        let text = format!(
            "the {alert} of SLO {slo} has cleared, after {}.",
            humanize(until.since(*from))
        );
        about(service, "burn.end", now, &text)
    } else {
        let text = format!(
            "The {alert} of SLO {slo} fires: its error budget burns at {why}, where 1× is sustainable."
        );
        match incident.filter(|incident| incident.is_active()) {
            Some(incident) => Notice {
                link: links::incident(&service.environment, &service.name, &incident.id),
                ..about(
                    service,
                    "burn.start",
                    now,
                    &format!("{} {text}", incident.headline),
                )
            },
            None => about(service, "burn.start", now, &text),
        }
    }
}
