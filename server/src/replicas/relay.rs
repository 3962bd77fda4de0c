//! Passes on what one replica has heard from agents and targets.
//!
//! All of it is said again within seconds, so what is lost here does no lasting harm. Batches are gzipped JSON lines,
//! and a line that a newer release wrote and this one cannot read is passed over.

use std::{
    io::{BufRead, BufReader, Write},
    sync::Arc,
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use fusebox_shared::{Time, limits::MIB};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{LONGEST_LOOK, PAUSE};
use crate::{
    app::{App, now},
    delivery::Word,
    mirror,
    services::{Live, ServiceId},
    store::{self, Result},
};

const GATHER: Duration = Duration::from_millis(50);
const MOST_WAITING: usize = 32 * MIB;

#[derive(Default)]
pub struct Outbox {
    lines: Mutex<Vec<u8>>,
    filled: Notify,
    /// Another replica has relayed something.
    pub(super) arrived: Notify,
}

#[derive(Serialize, Deserialize)]
struct Line<S, W> {
    service: S,
    at: Time,
    word: W,
}

/// Takes in `word` here and on every other replica.
pub fn tell(app: &App, live: &Live, word: Word) {
    let (at, outbox) = (now(), &app.replicas.outbox);
    if app.replicas.has_peers()
        && let Ok(line) = serde_json::to_vec(&Line { service: &live.id, at, word: &word })
    {
        let mut lines = outbox.lines.lock();
        if lines.len() < MOST_WAITING {
            lines.extend(line);
            lines.push(b'\n');
        }
        outbox.filled.notify_one();
    }
    word.take_in(app, live, at);
}

pub(super) async fn send(app: &App) -> Result<()> {
    let lines = std::mem::take(&mut *app.replicas.outbox.lines.lock());
    if lines.is_empty() {
        return Ok(());
    }
    let mut packing = GzEncoder::new(Vec::new(), Compression::fast());
    packing.write_all(&lines)?;
    store::replicas::relay(&mut *app.store.urgent().await?, &app.replicas.id, &packing.finish()?).await
}

async fn receive(app: &Arc<App>, after: &mut i64) -> Result<()> {
    let rows = store::replicas::relayed(&mut *app.store.urgent().await?, &app.replicas.id, *after).await?;
    if rows.is_empty() {
        return Ok(());
    }
    // They may answer a revision that this replica has not read yet.
    mirror::catch_up_briefly(app).await;
    for (at, packed) in rows {
        *after = at;
        for line in BufReader::new(GzDecoder::new(&packed[..])).split(b'\n') {
            let Ok(Line::<ServiceId, Word> { service, at, word }) = serde_json::from_slice(&line?) else {
                continue;
            };
            if let Some(live) = app.registry.find(&service.environment, &service.name) {
                word.take_in(app, &live, at.min(now()));
            }
        }
    }
    app.replicas.outbox.arrived.notify_one();
    Ok(())
}

pub async fn run(app: Arc<App>) {
    if !app.replicas.is_shared {
        return;
    }
    let failed = |error| tracing::debug!(%error, "the relay between replicas failed");
    let sending = async {
        loop {
            app.replicas.outbox.filled.notified().await;
            sleep(GATHER).await;
            store::within(LONGEST_LOOK, send(&app)).await.unwrap_or_else(failed);
        }
    };
    let receiving = async {
        let mut after = 0;
        loop {
            store::within(LONGEST_LOOK, receive(&app, &mut after)).await.unwrap_or_else(failed);
            let _ = timeout(PAUSE, app.replicas.outbox.arrived.notified()).await;
        }
    };
    app.shutdown.run_until_cancelled(async { tokio::join!(sending, receiving) }).await;
}
