//! The agent's thread: follows the server's stream, saves the disk copy, acknowledges and reports.
//!
//! Whatever goes wrong here, a refusal included, the values in force stay and the agent tries again.

use std::{
    cell::Cell,
    error::Error,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_shared::{
    limits::SNAPSHOT_BYTES,
    problem::BasicProblem,
    protocol::{
        BEAT, CONFLICT_EVENT, HEARTBEAT_EVENT, Heartbeat, LOST_EVENT, Origin, SILENCE, SNAPSHOT_EVENT,
        SignOff, Snapshot,
    },
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use reqwest::{Method, Response};
use serde::Serialize;
use sse_stream::SseByteStream;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    bootstrap::BootstrapFile,
    emergency::EmergencyFile,
    saved::DiskCopy,
    servers::Servers,
    state::{State, Topic},
};

/// Under the second that is promised, to leave time for starting the thread.
const START_WAIT: Duration = Duration::from_millis(900);
const SAVE_WAIT: Duration = Duration::from_secs(1);
const SIGN_OFF_WAIT: Duration = Duration::from_secs(1);
/// How long one try at signing off has before the next begins beside it.
const SIGN_OFF_STAGGER: Duration = Duration::from_millis(250);
/// How soon a report follows an acknowledgement, so that a receipt shows traffic without waiting for the beat.
const FIRST_FIGURES: Duration = Duration::from_secs(1);
const FILE_POLL: Duration = Duration::from_secs(1);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub struct Link {
    pub state: Arc<State>,
    pub servers: Servers,
    pub disk_copy: Option<Arc<DiskCopy>>,
}

/// What the loops of one thread tell each other.
#[derive(Default)]
struct Signals {
    /// The server has answered, or the first try has failed.
    settled: Notify,
    acknowledge: Notify,
    report_soon: Notify,
    /// The server has yet to be told what the agent holds.
    conflict: Cell<bool>,
    /// The server says that it cannot reach its store.
    cut_off: Notify,
    /// The agent has taken a revision from the bootstrap file. A new stream tells the server which.
    reconnect: Notify,
    ack_delay: Cell<Duration>,
    brief_acks: Cell<bool>,
    /// The server of this stream has had the totals.
    has_totals: Cell<bool>,
}

impl Link {
    pub async fn run(
        self,
        bootstrap: Option<BootstrapFile>,
        emergency: Option<EmergencyFile>,
        started: oneshot::Sender<()>,
        mut stop: watch::Receiver<bool>,
    ) {
        let signals = Signals::default();
        let (to_save, unsaved) = watch::channel(None);
        let (was_saved, saved) = watch::channel(None);
        let disk = Disk { to_save, saved };
        if self.state.origin() == Origin::Bootstrap {
            disk.to_save.send_replace(self.state.snapshot());
        }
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
                self.poll_file(bootstrap, BootstrapFile::load, || {
                    disk.to_save.send_replace(self.state.snapshot());
                    signals.reconnect.notify_one();
                }),
                self.poll_file(emergency, EmergencyFile::load, || signals.acknowledge.notify_one()),
            )
        };
        tokio::select! {
            _ = work => {}
            _ = stop.wait_for(|stop| *stop) => {}
        }
        let _ = timeout(SIGN_OFF_WAIT, self.sign_off()).await;
        // Whoever waits for the sign-off may start another agent on this disk copy, so unlock it first.
        drop(self);
    }

    /// Tries the servers in turn until one has taken the sign-off. The tries overlap, so that a frozen server does not
    /// use up the time. A lone address is tried twice, because it may lead to several replicas.
    async fn sign_off(&self) {
        let mut tries = FuturesUnordered::new();
        for number in 0..self.servers.len().max(2) as u32 {
            tries.push(async move {
                if number > 0 {
                    sleep(SIGN_OFF_STAGGER * number).await;
                    self.servers.move_on();
                }
                // Without it, what was counted since the last report would be lost.
                self.post("reports", &self.state.status()).await;
                self.post("sign-off", &SignOff { boot: self.state.boot.clone() }).await
            });
        }
        while tries.next().await == Some(false) {}
    }

    /// Calls `load` every second, on a thread that may block, and `on_change` whenever that returns true.
    async fn poll_file<F: Send + 'static>(
        &self,
        file: Option<F>,
        load: fn(&mut F, &State) -> bool,
        on_change: impl Fn(),
    ) {
        let Some(mut file) = file else { return };
        loop {
            sleep(FILE_POLL).await;
            let state = self.state.clone();
            let loading = tokio::task::spawn_blocking(move || (load(&mut file, &state), file));
            let Ok((has_changed, same_file)) = loading.await else { return };
            file = same_file;
            if has_changed {
                on_change();
            }
        }
    }

    async fn stay_connected(&self, signals: &Signals, disk: &Disk) {
        let (mut backoff, mut last_failure, mut failures) = (SHORTEST_BACKOFF, String::new(), 0);
        loop {
            let began = Instant::now();
            let why = tokio::select! {
                Err(why) = self.follow(signals, disk) => why,
                () = self.servers.move_on_when(&signals.cut_off) => continue,
                () = signals.reconnect.notified() => continue,
            };
            self.servers.move_on();
            failures += 1;
            if began.elapsed() > BEAT {
                (backoff, failures) = (SHORTEST_BACKOFF, 1);
                last_failure.clear();
            }
            if failures % self.servers.len() != 0 {
                tracing::debug!(why, "no stream from one Fusebox server: trying the next");
                sleep(SHORTEST_BACKOFF.mul_f64(fastrand::f64())).await;
                continue;
            }
            signals.settled.notify_one();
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
        let request = self
            .servers
            .request(Method::GET, "stream")
            .query(&[("boot", &self.state.boot)])
            .query(&self.state.holdings());
        let response = accepted(request.send().await).await?;
        signals.has_totals.set(false);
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
                Some(name @ (SNAPSHOT_EVENT | CONFLICT_EVENT)) => {
                    self.take(&data, name == CONFLICT_EVENT, signals, disk).await
                }
                Some(LOST_EVENT) => self.state.keep_fresh(),
                Some(HEARTBEAT_EVENT) => {
                    if let Ok(beat) = serde_json::from_str::<Heartbeat>(&data) {
                        signals.ack_delay.set(beat.ack_delay(fastrand::f64()));
                        signals.brief_acks.set(beat.brief_acks);
                        self.state.hear_beat(beat.now);
                        if beat.cut_off {
                            signals.cut_off.notify_one();
                        }
                    }
                }
                _ => {}
            }
        }
    }

    async fn take(&self, data: &str, in_conflict: bool, signals: &Signals, disk: &Disk) {
        let snapshot = serde_json::from_str::<Snapshot>(data);
        let warning = snapshot.as_ref().err().map(|error| format!("A snapshot could not be read: {error}"));
        self.state.warn(Topic::Snapshot, warning);
        if let Ok(snapshot) = snapshot {
            let (ack, in_force) = self.state.apply(&snapshot, in_conflict);
            signals.conflict.set(in_conflict);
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
    async fn save(
        &self,
        mut unsaved: watch::Receiver<Option<Snapshot>>,
        saved: watch::Sender<Option<Snapshot>>,
    ) {
        let Some(disk_copy) = &self.disk_copy else { return };
        let mut failed = false;
        loop {
            if timeout(BEAT, unsaved.changed()).await.is_err() && !failed {
                continue;
            }
            let Some(snapshot) = unsaved.borrow_and_update().clone() else { continue };
            let contents = snapshot.clone();
            let target = disk_copy.clone();
            let written = tokio::task::spawn_blocking(move || target.write(contents)).await;
            let error = written.unwrap_or_else(|panic| Err(panic.into())).err();
            failed = error.is_some();
            let warning = error.map(|error| {
                format!(
                    "The disk copy {} cannot be written, so a restart loses changes: {error}",
                    disk_copy.path.display()
                )
            });
            self.state.warn(Topic::Saving, warning);
            saved.send_replace(Some(snapshot));
        }
    }

    async fn acknowledge(&self, signals: &Signals) {
        loop {
            signals.acknowledge.notified().await;
            let delay = signals.ack_delay.get();
            sleep(delay).await;
            // Reports carry the same answer, so one of them makes up for a lost acknowledgement.
            if signals.brief_acks.get() && signals.has_totals.get() {
                self.post("acks", &self.state.brief_status()).await;
            } else {
                signals.has_totals.set(self.post("acks", &self.state.status()).await);
            }
            self.tell_of_conflict(signals).await;
            if delay.is_zero() {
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
            self.tell_of_conflict(signals).await;
        }
    }

    async fn tell_of_conflict(&self, signals: &Signals) {
        if signals.conflict.take() && !self.post("conflict", &self.state.snapshot()).await {
            signals.conflict.set(true);
        }
    }

    /// Whether the server took it.
    async fn post(&self, route: &str, body: &impl Serialize) -> bool {
        let request = self.servers.request(Method::POST, route).json(body).timeout(BEAT);
        match accepted(request.send().await).await {
            // A connection is used again only once its answer has been read.
            Ok(response) => response.bytes().await.is_ok(),
            Err(why) => {
                tracing::debug!(route, why, "Fusebox did not take a message");
                false
            }
        }
    }
}

/// The way to the loop that writes the disk copy.
struct Disk {
    to_save: watch::Sender<Option<Snapshot>>,
    /// The last that was written, or that failed to be.
    saved: watch::Receiver<Option<Snapshot>>,
}

impl Disk {
    async fn save(&self, snapshot: Snapshot) {
        let wanted = Some(snapshot);
        self.to_save.send_replace(wanted.clone());
        let _ = self.saved.clone().wait_for(|saved| *saved == wanted).await;
    }
}

async fn accepted(response: reqwest::Result<Response>) -> Result<Response, String> {
    let mut response = response.map_err(|error| causes(&error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let detail = serde_json::from_slice(&body).map_or(String::new(), |problem: BasicProblem| problem.detail);
    Err(format!("the server answered {status}. {detail}"))
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
