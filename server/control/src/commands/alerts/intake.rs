//! Reads a group of alerts within a bound on memory.
//!
//! A wide outage sends the largest groups, and many at once, just when they matter most. So alerts do not share the
//! capacity of other writes. A group waits for room of its own, and is answered with 503 if none comes.

use std::time::Duration;

use axum::{body::HttpBody, extract::Request};
use fusebox_api::{Alerts, IncomingAlert};
use fusebox_domain::{Error, ErrorKind, Result};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::spawn_blocking,
    time::timeout,
};

use crate::http::{Json, bytes};

const MIB: usize = 1 << 20;
pub const MAX_GROUP_BYTES: usize = 64 * MIB;
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);

/// One permit for each MiB that is being read or acted on.
static ROOM: Semaphore = Semaphore::const_new(128);

pub struct Group {
    pub alerts: Vec<IncomingAlert>,
    _room: SemaphorePermit<'static>,
}

pub async fn read(request: Request) -> Result<Group> {
    // A body that does not state its length may be as large as any.
    let stated = request.body().size_hint().upper().unwrap_or(u64::MAX);
    let size = usize::try_from(stated).unwrap_or(usize::MAX).clamp(1, MAX_GROUP_BYTES);
    let Ok(Ok(mut room)) = timeout(ROOM_TIMEOUT, ROOM.acquire_many(size.div_ceil(MIB) as u32)).await else {
        return Err(Error::unavailable("overloaded", "Fusebox has no room for more alerts now. Try again."));
    };
    let body = bytes(request).await.map_err(explain_size)?;
    let unused = room.num_permits().saturating_sub(body.len().div_ceil(MIB).max(1));
    drop(room.split(unused));
    let parsing = spawn_blocking(move || {
        let Alerts { alerts } = Json::<Alerts>::parse(&body)?;
        Ok(Group { alerts, _room: room })
    });
    parsing.await.map_err(Error::internal)?
}

fn explain_size(error: Error) -> Error {
    if error.kind != ErrorKind::TooLarge {
        return error;
    }
    let detail = "A group of alerts is at most 64 MiB. Split it with Alertmanager's group_by.";
    tracing::error!("a group of alerts was refused for its size, so no rule has seen it");
    Error::new(ErrorKind::TooLarge, "too_large", detail)
}
