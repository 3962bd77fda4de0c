//! What follows from the traffic and the clock: relief, stepped releases, burn episodes and warnings of expiry.
//!
//! It reads history, which may hang, so it runs apart from the upkeep.

use std::{sync::Arc, time::Duration};

use fusebox_domain::{Error, Result};
use tokio::time::{sleep, timeout};

use crate::{
    app::App,
    commands::ramp_down,
    jobs::{burn_alerts, expiry_warnings, impact},
};

pub const JOB: &str = "steward";
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_TASK: Duration = Duration::from_secs(20);

async fn attempt(what: &str, task: impl Future<Output = Result<()>>) {
    if let Err(error) = timeout(LONGEST_TASK, task).await.unwrap_or_else(|_| Err(Error::store_unavailable()))
    {
        tracing::warn!(%error, "{what} could not be brought up to date");
    }
}

pub async fn run(app: Arc<App>) {
    let (mut alarms, mut warned) = Default::default();
    let is_due = async || {
        while app.shutdown.run_until_cancelled(sleep(PAUSE)).await.is_some() {
            if app.readiness.is_store_available() && app.cluster.leads() {
                return true;
            }
        }
        false
    };
    let warning = async {
        while is_due().await {
            attempt("burn episodes", burn_alerts::follow(&app, &mut alarms)).await;
            attempt("warnings of expiry", expiry_warnings::warn(&app, &mut warned)).await;
        }
    };
    let measuring = async {
        while is_due().await {
            attempt("stepped releases", ramp_down::advance(&app)).await;
            attempt("measured relief", impact::measure(&app)).await;
        }
    };
    tokio::join!(warning, measuring);
}
