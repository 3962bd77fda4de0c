//! Moves rollouts on, once a second. Every replica keeps the time, and the leader takes the steps.

use std::{sync::Arc, time::Duration};

use fusebox_domain::{
    Error, Result,
    audit::fusebox,
    rollouts::{
        decide::{Due, Scene},
        roster::Roster,
    },
};
use fusebox_host::clock::now;
use tokio::time::{Instant, sleep, timeout};

use crate::{app::App, policies::checks, registry::Live};

pub const JOB: &str = "rollouts";
const TICK: Duration = Duration::from_secs(1);
/// Time in which the server was held up is not time in which a stage was watched.
const LONGEST_TICK: Duration = Duration::from_secs(5);
const LONGEST_STEP: Duration = Duration::from_secs(10);

pub async fn run(app: Arc<App>) {
    let mut ticked = Instant::now();
    while app.shutdown.run_until_cancelled(sleep(TICK)).await.is_some() {
        let elapsed = std::mem::replace(&mut ticked, Instant::now()).elapsed().min(LONGEST_TICK);
        let mut due = Vec::new();
        for live in app.registry.all() {
            if app.readiness.jobs.for_service(JOB, &live.id, async { tick(&live, elapsed) }).await
                == Some(true)
            {
                due.push(live);
            }
        }
        for live in due.iter().filter(|_| app.readiness.is_store_available() && app.cluster.leads()) {
            let stepping = timeout(LONGEST_STEP, step(&app, live));
            let Some(outcome) = app.readiness.jobs.for_service(JOB, &live.id, stepping).await else {
                continue;
            };
            if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::store_unavailable())) {
                tracing::error!(%error, service = %live.id.name, "a rollout could not move on");
            }
        }
    }
}

/// Whether anything is due.
fn tick(live: &Live, elapsed: Duration) -> bool {
    let (current, now) = (live.current(), now());
    let Some(open) = current.rollout.as_deref().filter(|open| !open.is_proposal()) else { return false };
    let roster = Roster::of(&live.fleet.lock(), &current, now, crate::clock::wall_clock());
    let trial = &mut *live.trial.lock();
    if trial.since != open.course.trial.since {
        return false;
    }
    trial.tick(&current, open, &roster, elapsed.as_millis() as u64, now);
    Scene { current: &current, open, trial, roster: &roster, now }.due().is_some()
}

async fn step(app: &Arc<App>, live: &Arc<Live>) -> Result<()> {
    let mut change = app.writer.begin(fusebox()).await?;
    let mut lint = None;
    if crate::commands::transitions::steps_within(&change, live, None).scene().and_then(Scene::due)
        == Some(Due::Advance)
    {
        // Lint can take long, so the turn to write is given up meanwhile.
        drop(change);
        lint = Some(checks::lint_candidate(app, live));
        change = app.writer.begin(fusebox()).await?;
    }
    let mut steps = crate::commands::transitions::steps_within(&change, live, None);
    // Someone may have acted while this waited for its turn.
    let Some(mut due) = steps.scene().and_then(Scene::due) else { return Ok(()) };
    if due == Due::Advance
        && let Err(error) = checks::still_hold(app, live, lint)
    {
        let findings = error.findings.iter().take(1).map(|finding| format!(" {finding}"));
        due = Due::Pause(format!("{error}{}", String::from_iter(findings)));
    }
    steps.take(due);
    crate::commands::transitions::save_steps(steps, &mut change, live).await?;
    change.commit(()).await.map(drop)
}
