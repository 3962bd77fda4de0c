//! Measures the traffic before and after each use of a switch, to show what relief it gave.

use std::{sync::Arc, time::Duration};

use fusebox_api::SwitchUse;
use fusebox_domain::{
    Result,
    audit::system_source,
    overrides::impact::{window_after, window_before},
};
use fusebox_host::clock::now;
use fusebox_telemetry::{MINUTE, STEP};

use super::{Context, Job, Runtime};
use crate::{
    registry::ServiceHandle,
    telemetry::{Telemetry, stored_window},
    writer::Writer,
};

/// Early figures are shown once history covers this much of the window after a use.
const MIN_EARLY_WINDOW_MS: i64 = 2 * STEP;
/// Older history has steps of a minute, which would mix the time before a use with the time after.
const MAX_AGE_MS: i64 = 15 * MINUTE;
/// A round starts no more measurements after this long, and saves those that it has.
const MAX_MEASURING_MS: i64 = STEP;
/// Transactions are kept small, so that an operator's write never waits long for the write lock.
const MAX_USES_PER_TRANSACTION: usize = 16;

pub struct Impact {
    writer: Arc<Writer>,
    telemetry: Arc<Telemetry>,
}

struct Measurement {
    service: Arc<ServiceHandle>,
    stored: SwitchUse,
    measured: SwitchUse,
}

impl Job for Impact {
    const NAME: &'static str = "impact";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const LEADER_ONLY: bool = true;
    const NEEDS_STORE: bool = true;
    const TIMEOUT: Option<Duration> = Some(Duration::from_secs(20));

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
            telemetry: context.telemetry.clone(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        let measurements = self.measure_all().await?;
        for batch in measurements.chunks(MAX_USES_PER_TRANSACTION) {
            self.save(batch).await?;
        }
        Ok(())
    }
}

impl Impact {
    async fn measure_all(&self) -> Result<Vec<Measurement>> {
        let health = &self.writer.readiness.jobs;
        let deadline = now().0 + MAX_MEASURING_MS;
        let mut measurements = Vec::new();
        for service in self.writer.registry.all() {
            let current = service.current();
            for stored in &current.uses {
                if stored.complete || now().0 >= deadline {
                    continue;
                }
                let measuring = self.measure(&service, stored);
                if let Some(outcome) = health.for_service(Self::NAME, &service.id, measuring).await
                    && let Some(measured) = outcome?
                {
                    measurements.push(Measurement {
                        service: service.clone(),
                        stored: stored.clone(),
                        measured,
                    });
                }
            }
        }
        Ok(measurements)
    }

    /// Returns the use with new figures, if there are any. A use is measured once early, and once
    /// more when history covers its whole window.
    async fn measure(
        &self,
        service: &ServiceHandle,
        stored: &SwitchUse,
    ) -> Result<Option<SwitchUse>> {
        if now().0 - stored.at.0 > MAX_AGE_MS {
            return Ok(Some(SwitchUse {
                complete: true,
                ..stored.clone()
            }));
        }
        let (id, figures) = service.history_of(&stored.audience.selector);
        let saved = figures.saved_until().map_or(0, |time| time.0);
        let window = window_after(stored);
        let complete = saved >= window.end;
        let needs_early_figures =
            stored.after.is_none() && saved >= window.start + MIN_EARLY_WINDOW_MS;
        if !complete && !needs_early_figures {
            return Ok(None);
        }
        let current = service.current();
        let before = stored_window::read(&self.telemetry, &id, window_before(stored)).await?;
        let after =
            stored_window::read(&self.telemetry, &id, window.start..window.end.min(saved)).await?;
        let measured = SwitchUse {
            before: before.measured(current.stable_policy(), &stored.relieves),
            after: after.measured(current.stable_policy(), &stored.relieves),
            complete,
            ..stored.clone()
        };
        Ok((measured != *stored).then_some(measured))
    }

    /// Saves the measurements. A use that has changed meanwhile is left for the next round.
    async fn save(&self, measurements: &[Measurement]) -> Result<()> {
        let mut change = self.writer.begin(system_source()).await?;
        for Measurement {
            service,
            stored,
            measured,
        } in measurements
        {
            let mut next = (*change.current(service)).clone();
            for switch_use in &mut next.uses {
                if switch_use == stored {
                    switch_use.clone_from(measured);
                }
            }
            change.update_without_revision(service, next).await?;
        }
        change.commit(()).await
    }
}
