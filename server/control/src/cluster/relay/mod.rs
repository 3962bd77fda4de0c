//! Passes on what one replica has heard from agents and targets.
//!
//! Agents and targets say all of it again within seconds, and [`departures`] repeats the rest, so what is lost here does
//! no lasting harm. Batches are gzipped JSON lines. In a line that a newer release wrote, an item that this one cannot
//! read is passed over, and so is a line of an unknown kind.

mod departures;
mod progress;
mod streams;

use std::{
    io::{BufRead, BufReader, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use fusebox_domain::{
    fleet::{FORGOTTEN_AFTER, unknown},
    ids::ServiceId,
};
use fusebox_host::clock::now;
use fusebox_shared::{Time, limits::MIB};
use fusebox_store as store;
use fusebox_store::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};

pub use self::progress::hear_from_peers;
use super::{LONGEST_LOOK, PAUSE, message::Word};
use crate::{app::App, registry::Live};

const GATHER: Duration = Duration::from_millis(50);
const MOST_WAITING: usize = 32 * MIB;
/// How long a line may have waited on its replica before it was stored.
const SENDING_DELAY: Duration = Duration::from_secs(1);
/// How long [`tell_durably`] waits for the database.
const STORING_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Outbox {
    batch: Mutex<Batch>,
    filled: Notify,
    /// Another replica has relayed something.
    pub(super) arrived: Notify,
    departures: departures::Departures,
    progress: progress::Progress,
}

/// What goes out next, as one row.
#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    /// Each is told when the row is stored, and dropped if it is not.
    waiting: Vec<oneshot::Sender<()>>,
}

#[derive(Serialize, Deserialize)]
struct Line<S, W> {
    service: S,
    at: Time,
    word: W,
}

/// How far this replica has read what the others relayed.
#[derive(Default)]
struct ReadPosition {
    last_row: i64,
    /// When it last found nothing new. Every row that it reads now was stored since.
    caught_up_at: Option<Instant>,
}

impl Outbox {
    fn push(&self, line: &impl Serialize, on_stored: Option<oneshot::Sender<()>>) {
        let Ok(line) = serde_json::to_vec(line) else { return };
        let mut batch = self.batch.lock();
        if batch.lines.len() < MOST_WAITING {
            batch.lines.extend(line);
            batch.lines.push(b'\n');
            batch.waiting.extend(on_stored);
        }
        self.filled.notify_one();
    }
}

/// Takes in `word` here and on every other replica.
pub fn tell(app: &App, live: &Live, word: Word) {
    pass_on(app, &live.id, &word);
    take_in_own(app, live, word);
}

/// The same, for a word that its speaker will not say again. Tells whether it is in the database, so that the other
/// replicas get it even if this one dies. It is stored even with no other replica, for the one that starts next.
pub async fn tell_durably(app: &App, live: &Live, word: Word) -> bool {
    if !app.cluster.is_shared {
        take_in_own(app, live, word);
        return true;
    }
    let (on_stored, stored) = oneshot::channel();
    app.cluster.outbox.push(&Line { service: &live.id, at: now(), word: &word }, Some(on_stored));
    take_in_own(app, live, word);
    matches!(timeout(STORING_WAIT, stored).await, Ok(Ok(())))
}

/// Takes in a word that this replica is the first to hear.
fn take_in_own(app: &App, live: &Live, word: Word) {
    if app.cluster.is_shared {
        app.cluster.outbox.departures.note(&live.id, &word);
    }
    word.take_in(app, live, now(), Instant::now());
}

/// Queues `word` for the other replicas.
fn pass_on(app: &App, service: &ServiceId, word: &Word) {
    if app.cluster.has_peers() {
        app.cluster.outbox.push(&Line { service, at: now(), word }, None);
    }
}

pub(super) async fn send(app: &App) -> Result<()> {
    let Batch { lines, waiting } = std::mem::take(&mut *app.cluster.outbox.batch.lock());
    if lines.is_empty() {
        return Ok(());
    }
    let mut packing = GzEncoder::new(Vec::new(), Compression::fast());
    packing.write_all(&lines)?;
    store::replicas::relay(&mut *app.store.urgent().await?, &app.cluster.id, &packing.finish()?).await?;
    for on_stored in waiting {
        let _ = on_stored.send(());
    }
    Ok(())
}

async fn receive(app: &Arc<App>, position: &mut ReadPosition) -> Result<()> {
    let asked_at = Instant::now();
    let rows =
        store::replicas::relayed(&mut *app.store.urgent().await?, &app.cluster.id, position.last_row).await?;
    if rows.is_empty() {
        position.caught_up_at = Some(asked_at);
        return Ok(());
    }
    // They may answer a revision that this replica has not read yet.
    app.writer.catch_up_briefly().await;
    for (row, packed) in rows {
        position.last_row = row;
        for text in BufReader::new(GzDecoder::new(&packed[..])).split(b'\n') {
            let text = text?;
            if let Some(line) = parse_line(&text) {
                take_in(app, line, position.caught_up_at);
            } else if let Ok(announcement) = serde_json::from_slice(&text) {
                app.cluster.outbox.progress.hear(announcement);
            }
        }
    }
    app.cluster.outbox.arrived.notify_one();
    Ok(())
}

fn parse_line(text: &[u8]) -> Option<Line<ServiceId, Word>> {
    if let Ok(line) = serde_json::from_slice(text) {
        return Some(line);
    }
    let mut line: Value = serde_json::from_slice(text).ok()?;
    unknown::strip_relayed(line.get_mut("word")?);
    serde_json::from_value(line).ok()
}

fn take_in(app: &App, Line { service, at, word }: Line<ServiceId, Word>, caught_up_at: Option<Instant>) {
    let Some(live) = app.registry.find(&service.environment, &service.name) else { return };
    // The sender's clock may differ from ours, or either may have been set. Our own reading bounds the line's age.
    let max_age = caught_up_at.map_or(FORGOTTEN_AFTER, |instant| instant.elapsed() + SENDING_DELAY);
    let now = now();
    let age = now.since(at).min(max_age);
    let Some(instant) = Instant::now().checked_sub(age) else { return };
    let connected_agent = word.connected_agent().cloned();
    word.take_in(app, &live, Time(now.0 - age.as_millis() as i64), instant);
    if let Some(agent) = connected_agent {
        live.fleet.lock().heard_elsewhere(&agent, instant);
    }
}

pub async fn run(app: Arc<App>) {
    if !app.cluster.is_shared {
        return;
    }
    let failed = |error| tracing::debug!(%error, "the relay between replicas failed");
    let sending = async {
        loop {
            app.cluster.outbox.filled.notified().await;
            sleep(GATHER).await;
            store::within(LONGEST_LOOK, send(&app)).await.unwrap_or_else(failed);
        }
    };
    let receiving = async {
        let mut position = ReadPosition::default();
        loop {
            store::within(LONGEST_LOOK, receive(&app, &mut position)).await.unwrap_or_else(failed);
            let _ = timeout(PAUSE, app.cluster.outbox.arrived.notified()).await;
        }
    };
    let relaying = async {
        tokio::join!(
            sending,
            receiving,
            departures::keep_repeating(&app),
            progress::keep_announcing(&app),
            streams::keep_listing(&app)
        )
    };
    app.shutdown.run_until_cancelled(relaying).await;
    // These go out with the last batch, as the server leaves.
    departures::repeat(&app, FORGOTTEN_AFTER);
}
