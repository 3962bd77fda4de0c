//! Reads a group of alerts from a request, within a limit on the memory that all groups take.
//!
//! A wide outage sends the largest groups, and many at once, just when they matter most. So alerts
//! do not share the capacity of other writes. A group waits for its share of a memory budget, and
//! gets a 503 response if that takes too long.

use std::time::Duration;

use axum::{body::HttpBody, extract::Request};
use fusebox_api::Alerts;
use fusebox_control::commands::alerts::AlertGroup;
use fusebox_domain::{Error, ErrorKind, Result};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::{Json, bytes};

const MIB: usize = 1 << 20;
pub const MAX_GROUP_BYTES: usize = 64 * MIB;
const MEMORY_TIMEOUT: Duration = Duration::from_secs(5);

/// Has one permit for each MiB of alerts that may be read or acted on at a time.
static MEMORY_BUDGET: Semaphore = Semaphore::const_new(128);

pub async fn read(request: Request) -> Result<AlertGroup> {
    // A body that does not state its length may have the largest size that is allowed.
    let stated_size = request.body().size_hint().upper().unwrap_or(u64::MAX);
    let size = usize::try_from(stated_size)
        .unwrap_or(usize::MAX)
        .clamp(1, MAX_GROUP_BYTES);
    let acquiring = MEMORY_BUDGET.acquire_many(size.div_ceil(MIB) as u32);
    let Ok(Ok(mut memory)) = timeout(MEMORY_TIMEOUT, acquiring).await else {
        return Err(Error::unavailable(
            "overloaded",
            "Fusebox has no room for more alerts now. Try again.",
        ));
    };
    let body = bytes(request).await.map_err(explain_size_limit)?;
    let unused = memory
        .num_permits()
        .saturating_sub(body.len().div_ceil(MIB).max(1));
    drop(memory.split(unused));
    let parsing = spawn_blocking(move || {
        let Alerts { alerts } = Json::<Alerts>::parse(&body)?;
        Ok(AlertGroup::new(alerts, memory))
    });
    parsing.await.map_err(Error::internal)?
}

fn explain_size_limit(error: Error) -> Error {
    if error.kind != ErrorKind::TooLarge {
        return error;
    }
    let detail = "A group of alerts is at most 64 MiB. Split it with Alertmanager's group_by.";
    tracing::error!("a group of alerts was refused for its size, so no rule has seen it");
    Error::new(ErrorKind::TooLarge, "too_large", detail)
}
