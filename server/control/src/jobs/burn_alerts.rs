//! Records when each burn alert starts and ends, and sends a notice of both.
//!
//! The periods are stored, so that a restart repeats no notice and a handoff can list them.

use std::{sync::Arc, time::Duration};

use fusebox_api::Notice;
use fusebox_domain::{
    Result,
    audit::fusebox,
    notifications::{
        about,
        burn::{Alarms, Episode, turns},
    },
};
use fusebox_host::clock::now;
use fusebox_shared::{Time, time::spoken};

use super::{Context, Job, Runtime};
use crate::writer::Writer;

pub struct BurnAlerts {
    writer: Arc<Writer>,
    quiet_since: Alarms,
}

impl Job for BurnAlerts {
    const NAME: &'static str = "burn_alerts";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const LEADER_ONLY: bool = true;
    const NEEDS_STORE: bool = true;
    const TIMEOUT: Option<Duration> = Some(Duration::from_secs(20));

    fn new(context: &Context) -> Self {
        Self { writer: context.writer.clone(), quiet_since: Alarms::default() }
    }

    async fn run(&mut self) -> Result<()> {
        let Self { writer, quiet_since } = self;
        // Only a period that has not ended reaches the end of time.
        let open =
            fusebox_store::alert_periods::since(&mut *writer.store.reader().await?, Time(i64::MAX)).await?;
        quiet_since.retain(|id, _| open.iter().any(|period| period.id == *id));
        for service in writer.registry.all() {
            // Until its history is loaded, a service's alerts say nothing about its SLOs.
            if !service.watch.is_loaded() {
                continue;
            }
            let own: Vec<_> = open.iter().filter(|period| period.service == service.id).collect();
            let finding =
                async { turns(&service.id, &service.watch.assessment().slos, &own, quiet_since, now()) };
            let changed = writer.readiness.jobs.for_service(Self::NAME, &service.id, finding).await;
            for period in changed.unwrap_or_default() {
                let mut change = writer.begin(fusebox()).await?;
                fusebox_store::alert_periods::save(change.db(), &period).await?;
                change.notify(notice_of(&period, change.now));
                change.commit(()).await?;
            }
        }
        Ok(())
    }
}

/// Returns the notice of the period's end if it has one, or else of its start.
fn notice_of(period: &Episode, now: Time) -> Notice {
    let Episode { service, slo, why, from, until, .. } = period;
    let alert = period.alert();
    if let Some(until) = until {
        let text = format!("the {alert} of SLO {slo} has cleared, after {}.", spoken(until.since(*from)));
        about(service, "burn.end", now, &text)
    } else {
        let text = format!("SLO {slo} burns at {why}, and its {alert} fires.");
        about(service, "burn.start", now, &text)
    }
}
