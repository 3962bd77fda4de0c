//! Judges each stepped release by the traffic of its present step, and moves it on or back.

use std::{sync::Arc, time::Duration};

use fusebox_domain::{
    Result,
    fleet::agent_state::AgentState,
    model::ramp_down::RampDown,
    overrides::step_verdict::{StepEvaluation, StepVerdict},
};
use fusebox_host::clock::now;
use fusebox_telemetry::{HOUR, window_totals::clear_of};

use super::{Context, Job, Runtime};
use crate::{
    commands,
    registry::ServiceHandle,
    telemetry::{Telemetry, stored_window},
    writer::Writer,
};

/// This much of the latest traffic is also judged alone, because a long step would dilute new
/// trouble.
const LATEST_WINDOW_MS: i64 = 30_000;

pub struct RampDowns {
    writer: Arc<Writer>,
    telemetry: Arc<Telemetry>,
}

impl Job for RampDowns {
    const NAME: &'static str = "ramp_down";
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

    /// A stepped release that fails does not stop the others. The last failure is returned.
    async fn run(&mut self) -> Result<()> {
        let health = &self.writer.readiness.jobs;
        let mut outcome = Ok(());
        for service in self.writer.registry.all() {
            let current = service.current();
            for ramp_down in &current.ramp_downs {
                if ramp_down.stepping.gone_back {
                    continue;
                }
                let advancing = self.advance(&service, ramp_down);
                if let Some(Err(error)) =
                    health.for_service(Self::NAME, &service.id, advancing).await
                {
                    outcome = Err(error);
                }
            }
        }
        outcome
    }
}

impl RampDowns {
    async fn advance(&self, service: &Arc<ServiceHandle>, ramp_down: &RampDown) -> Result<()> {
        let verdict = self.judge(service, ramp_down).await;
        // There is nothing to save while it waits for the same reason as before.
        if verdict == StepVerdict::Wait(ramp_down.stepping.why.clone()) {
            return Ok(());
        }
        commands::ramp_down::advance(&self.writer, service, ramp_down, verdict).await
    }

    async fn judge(&self, service: &ServiceHandle, ramp_down: &RampDown) -> StepVerdict {
        // An agent in conflict would take a step for a new override, and so bring back one that it
        // may have released long ago.
        if service.current().conflict.is_some()
            || service
                .fleet
                .lock()
                .agents()
                .values()
                .any(AgentState::is_in_conflict)
        {
            return StepVerdict::Wait(Some(
                "Agents hold a revision that the store does not have.".into(),
            ));
        }
        let stepping = &ramp_down.stepping;
        let switch = &ramp_down.last_good.target;
        let (id, figures) = service.history_of(&ramp_down.last_good.audience.selector);
        let saved = figures.saved_until().map_or(0, |time| time.0);
        let step_start = clear_of(stepping.since).max(saved - HOUR);
        let latest_start = step_start.max(saved - LATEST_WINDOW_MS);
        // History that cannot be read counts as no data, and a step never passes on that.
        let whole = stored_window::read(&self.telemetry, &id, step_start..saved)
            .await
            .unwrap_or_default();
        let latest = stored_window::read(&self.telemetry, &id, latest_start..saved)
            .await
            .unwrap_or_default();

        let current = service.current();
        let (agents, pinned) = service.view(|view| (view.counts(), view.switch(switch).pinned_on));
        let evaluation = StepEvaluation {
            whole: &whole,
            latest: &latest,
            policy: current.stable_policy(),
            relieves: current
                .declared(switch)
                .map_or(&[], |declared| &declared.relieves),
            agents,
            pinned,
            ends: stepping.since.0 + stepping.every_ms as i64,
            saved,
            now: now().0,
        };
        evaluation.verdict()
    }
}
