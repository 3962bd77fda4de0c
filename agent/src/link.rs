//! The agent's thread: follows the server's stream, saves the disk copy, acknowledges and reports.
//!
//! Whatever goes wrong here, a refusal included, the values in force stay and the agent tries again.

use std::{
    cell::Cell,
    error::Error,
    path::PathBuf,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_shared::{
    api::Problem,
    limits::SNAPSHOT_BYTES,
    protocol::{BEAT, HEARTBEAT_EVENT, Heartbeat, SILENCE, SNAPSHOT_EVENT, SignOff, Snapshot},
};
use futures_util::StreamExt;
use reqwest::{Client, Response};
use serde::Serialize;
use sse_stream::SseByteStream;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    emergency, saved,
    state::{State, Topic},
};

/// Under the second that is promised, to leave time for starting the thread.
const START_WAIT: Duration = Duration::from_millis(900);
const SAVE_WAIT: Duration = Duration::from_secs(1);
const SIGN_OFF_WAIT: Duration = Duration::from_secs(1);
/// How soon a report follows an acknowledgement, so that a receipt shows traffic without waiting for the beat.
const FIRST_FIGURES: Duration = Duration::from_secs(1);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub struct Link {
    pub state: Arc<State>,
    pub client: Client,
    /// This instance's address in the API.
    pub url: String,
    pub disk_copy: Option<PathBuf>,
    pub emergency: Option<PathBuf>,
}

/// What the loops of one thread tell each other.
#[derive(Default)]
struct Signals {
    /// The server has answered, or the first try has failed.
    settled: Notify,
    acknowledge: Notify,
    report_soon: Notify,
    spread: Cell<Duration>,
}

impl Link {
    pub async fn run(self, started: oneshot::Sender<()>, mut stop: watch::Receiver<bool>) {
        let signals = Signals::default();
        let (to_save, unsaved) = watch::channel(None);
        let (was_saved, saved) = watch::channel(0);
        let disk = Disk { to_save, saved };
        let work = async {
            tokio::join!(
                async {
                    let _ = timeout(START_WAIT, signals.settled.notified()).await;
                    let _ = started.send(());
                },
                self.stay_connected(&signals, &disk),
                self.save(unsaved, was_saved),
                self.acknowledge(&signals),
                self.report(&signals),
                emergency::follow(&self.state, self.emergency.clone(), || signals.acknowledge.notify_one()),
            )
        };
        tokio::select! {
            _ = work => {}
            _ = stop.wait_for(|stop| *stop) => {}
        }
        let farewell = async {
            // Without it, what was counted since the last report would be lost.
            self.post("reports", &self.state.status()).await;
            self.post("sign-off", &SignOff { boot: self.state.boot.clone() }).await;
        };
        let _ = timeout(SIGN_OFF_WAIT, farewell).await;
    }

    async fn stay_connected(&self, signals: &Signals, disk: &Disk) {
        let (mut backoff, mut last_failure) = (SHORTEST_BACKOFF, String::new());
        loop {
            let began = Instant::now();
            let Err(why) = self.follow(signals, disk).await;
            signals.settled.notify_one();
            if began.elapsed() > BEAT {
                backoff = SHORTEST_BACKOFF;
                last_failure.clear();
            }
            if why != last_failure {
                tracing::warn!(
                    why,
                    "no stream from Fusebox: switches keep their values while the agent retries"
                );
                last_failure = why;
            }
            sleep(backoff.mul_f64(fastrand::f64())).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    /// Follows one stream until it fails, and says why it did.
    async fn follow(&self, signals: &Signals, disk: &Disk) -> Result<std::convert::Infallible, String> {
        let request = self.client.get(format!("{}/stream?boot={}", self.url, self.state.boot));
        let response = accepted(request.send().await).await?;
        let unparsed = Cell::new(0);
        let bytes = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| std::io::Error::other(causes(&error)))?;
            unparsed.set(unparsed.get() + chunk.len());
            match unparsed.get() {
                ..=SNAPSHOT_BYTES => Ok(chunk),
                _ => {
                    self.state
                        .warn(Topic::Snapshot, Some("A snapshot over the limit of 8 MiB was dropped".into()));
                    Err(std::io::Error::other("an event is over the limit of 8 MiB"))
                }
            }
        });
        let mut events = pin!(SseByteStream::new(bytes));
        loop {
            let event = timeout(SILENCE, events.next()).await.map_err(|_| "the server went silent")?;
            let event = event.ok_or("the server closed the stream")?.map_err(|error| error.to_string())?;
            unparsed.set(0);
            let data = event.data.unwrap_or_default();
            match event.event.as_deref() {
                Some(SNAPSHOT_EVENT) => self.take(&data, signals, disk).await,
                Some(HEARTBEAT_EVENT) => {
                    if let Ok(Heartbeat { ack_within_ms, now }) = serde_json::from_str(&data) {
                        signals.spread.set(BEAT.min(Duration::from_millis(ack_within_ms)));
                        self.state.hear_beat(now);
                    }
                }
                _ => {}
            }
        }
    }

    async fn take(&self, data: &str, signals: &Signals, disk: &Disk) {
        let snapshot = serde_json::from_str::<Snapshot>(data);
        let warning = snapshot.as_ref().err().map(|error| format!("A snapshot could not be read: {error}"));
        self.state.warn(Topic::Snapshot, warning);
        if let Ok(snapshot) = snapshot {
            let (ack, in_force) = self.state.apply(&snapshot);
            signals.settled.notify_one();
            match ack.overrides_rejected.first().map(|first| &first.reason).or(ack.policy_rejected.as_ref()) {
                Some(why) => {
                    tracing::warn!(revision = ack.revision.number, why, "rejected part of a snapshot")
                }
                None => tracing::info!(revision = ack.revision.number, "applied a snapshot"),
            }
            // "Applied" should mean that it survives a restart, but a stuck disk must not hide that it is in force.
            if let Some(in_force) = in_force {
                let _ = timeout(SAVE_WAIT, disk.save(in_force)).await;
            }
            self.state.answer(ack);
        }
        signals.acknowledge.notify_one();
    }

    /// Writes one snapshot at a time, so that an older one never lands on a newer.
    async fn save(&self, mut unsaved: watch::Receiver<Option<Snapshot>>, saved: watch::Sender<u64>) {
        let Some(path) = &self.disk_copy else { return };
        let mut failed = false;
        loop {
            if timeout(BEAT, unsaved.changed()).await.is_err() && !failed {
                continue;
            }
            let Some(snapshot) = unsaved.borrow_and_update().clone() else { continue };
            let (number, target) = (snapshot.revision.number, path.clone());
            let written = tokio::task::spawn_blocking(move || saved::write(&target, &snapshot)).await;
            let error = written.unwrap_or_else(|panic| Err(panic.into())).err();
            failed = error.is_some();
            let warning = error.map(|error| {
                format!(
                    "The disk copy {} cannot be written, so a restart loses changes: {error}",
                    path.display()
                )
            });
            self.state.warn(Topic::Saving, warning);
            saved.send_replace(number);
        }
    }

    async fn acknowledge(&self, signals: &Signals) {
        loop {
            signals.acknowledge.notified().await;
            let spread = signals.spread.get();
            sleep(spread.mul_f64(fastrand::f64())).await;
            // Reports carry the same answer, so one of them makes up for a lost acknowledgement.
            self.post("acks", &self.state.status()).await;
            if spread.is_zero() {
                signals.report_soon.notify_one();
            }
        }
    }

    async fn report(&self, signals: &Signals) {
        let mut due = tokio::time::Instant::now() + BEAT;
        loop {
            if tokio::time::timeout_at(due, signals.report_soon.notified()).await.is_ok() {
                sleep(FIRST_FIGURES).await;
            }
            due = tokio::time::Instant::now() + BEAT;
            self.post("reports", &self.state.status()).await;
        }
    }

    async fn post(&self, route: &str, body: &impl Serialize) {
        let request = self.client.post(format!("{}/{route}", self.url)).json(body).timeout(BEAT);
        match accepted(request.send().await).await {
            // A connection is used again only once its answer has been read.
            Ok(response) => drop(response.bytes().await),
            Err(why) => tracing::debug!(route, why, "Fusebox did not take a message"),
        }
    }
}

/// The way to the loop that writes the disk copy.
struct Disk {
    to_save: watch::Sender<Option<Snapshot>>,
    /// The last revision that was written, or that failed to be.
    saved: watch::Receiver<u64>,
}

impl Disk {
    async fn save(&self, snapshot: Snapshot) {
        let number = snapshot.revision.number;
        self.to_save.send_replace(Some(snapshot));
        let _ = self.saved.clone().wait_for(|saved| *saved >= number).await;
    }
}

async fn accepted(response: reqwest::Result<Response>) -> Result<Response, String> {
    let mut response = response.map_err(|error| causes(&error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let detail = serde_json::from_slice(&body).map_or(String::new(), |problem: Problem| problem.detail);
    Err(format!("the server answered {status}. {detail}"))
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
