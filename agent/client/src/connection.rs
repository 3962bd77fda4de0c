//! The loops that run on the agent's thread. They follow the server's stream, write the disk copy,
//! acknowledge snapshots, send reports, ask for shares of quotas and watch the agent's files.
//!
//! Whatever goes wrong here, even a refusal by the server, the values in force stay as they are and
//! the agent tries again.

use std::{
    cell::Cell,
    convert::Infallible,
    error::Error,
    io,
    pin::pin,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use fusebox_engine::{AgentState, Tick, WarningTopic, backoff};
use fusebox_shared::{
    limits::SNAPSHOT_BYTES,
    policy::{Backoff, Jitter},
    problem::BasicProblem,
    protocol::{
        CONFLICT_EVENT, HEARTBEAT_EVENT, HEARTBEAT_INTERVAL, Heartbeat, LOST_EVENT, Origin,
        SNAPSHOT_EVENT, STALE_AFTER, SignOff, Snapshot,
    },
    quota::{QUOTA_INTERVAL, QuotaShares},
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use reqwest::{Method, Response};
use serde::Serialize;
use sse_stream::SseByteStream;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout, timeout_at},
};

use crate::{
    bootstrap::BootstrapFile, disk_cache::DiskCache, emergency::EmergencyFile, log::log_events,
    servers::Servers,
};

/// This is under the second that the docs promise, to leave time for starting the thread.
const START_TIMEOUT: Duration = Duration::from_millis(900);
const SAVE_TIMEOUT: Duration = Duration::from_secs(1);
const SIGN_OFF_TIMEOUT: Duration = Duration::from_secs(1);
/// Each try at signing off starts this long after the one before, even if that has not ended.
const SIGN_OFF_INTERVAL: Duration = Duration::from_millis(250);
/// An early report follows an acknowledgement, so that a receipt soon shows the change in traffic.
const EARLY_REPORT_DELAY: Duration = Duration::from_secs(1);
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_BACKOFF: Backoff = Backoff {
    base: Duration::from_millis(250),
    max: Duration::from_secs(5),
    multiplier: 2.0,
    jitter: Jitter::Full,
};

pub struct Connection {
    state: Arc<AgentState>,
    clock_start: Instant,
    servers: Servers,
    disk_cache: Option<Arc<DiskCache>>,
    /// The newest snapshot that the disk copy should hold.
    to_save: watch::Sender<Option<Snapshot>>,
    /// The last snapshot whose write has ended, whether or not it succeeded.
    saved: watch::Sender<Option<Snapshot>>,
    signals: Signals,
}

/// What the loops tell each other.
#[derive(Default)]
struct Signals {
    /// A snapshot has arrived, or every server has failed once, so start-up need wait no longer.
    first_result: Notify,
    acknowledge: Notify,
    report_early: Notify,
    /// A snapshot has been applied, so there may be a new quota.
    ask_for_shares: Notify,
    /// A request for shares has ended, whether or not it was answered.
    asked_for_shares: Notify,
    /// The server says that it cannot reach its database.
    server_cut_off: Notify,
    /// The agent has taken a revision from the bootstrap file. A new stream tells the server which.
    reconnect: Notify,
    /// There is a conflict, and the server has not been told yet what the agent holds.
    has_unreported_conflict: Cell<bool>,
    ack_delay: Cell<Duration>,
    wants_brief_acks: Cell<bool>,
    /// The server of the current stream has had a full status, so brief ones are enough for it.
    server_has_totals: Cell<bool>,
}

/// Sleeps before a new try at connecting. `round` counts from 1.
async fn back_off(round: u32) {
    sleep(backoff::wait(
        &RECONNECT_BACKOFF,
        round,
        Duration::ZERO,
        fastrand::f64(),
    ))
    .await;
}

impl Connection {
    pub fn new(
        state: Arc<AgentState>,
        clock_start: Instant,
        servers: Servers,
        disk_cache: Option<Arc<DiskCache>>,
    ) -> Self {
        Self {
            state,
            clock_start,
            servers,
            disk_cache,
            to_save: watch::Sender::new(None),
            saved: watch::Sender::new(None),
            signals: Signals::default(),
        }
    }

    /// Runs until `stop` is set or dropped, and then signs off.
    pub async fn run(
        self,
        bootstrap: Option<BootstrapFile>,
        emergency: Option<EmergencyFile>,
        started: mpsc::SyncSender<()>,
        mut stop: watch::Receiver<bool>,
    ) {
        let unsaved = self.to_save.subscribe();
        if self.state.origin() == Origin::Bootstrap {
            self.to_save.send_replace(self.state.snapshot());
        }
        let loops = async {
            tokio::join!(
                async {
                    let _ = timeout(START_TIMEOUT, self.until_started()).await;
                    let _ = started.send(());
                },
                self.stay_connected(),
                self.write_disk_copies(unsaved),
                self.send_acks(),
                self.send_reports(),
                self.ask_for_quota_shares(),
                self.watch_file(bootstrap, BootstrapFile::load, || {
                    self.to_save.send_replace(self.state.snapshot());
                    self.signals.reconnect.notify_one();
                }),
                self.watch_file(
                    emergency,
                    |file, state, _| file.load(state),
                    || self.signals.acknowledge.notify_one()
                ),
            )
        };
        tokio::select! {
            _ = loops => {}
            _ = stop.wait_for(|stop| *stop) => {}
        }
        let _ = timeout(SIGN_OFF_TIMEOUT, self.sign_off()).await;
    }

    /// A service's first calls would be refused if they came before its shares of the quotas.
    async fn until_started(&self) {
        self.signals.first_result.notified().await;
        if self.state.has_quotas() {
            self.signals.asked_for_shares.notified().await;
        }
    }

    fn now(&self) -> Tick {
        Tick::START + self.clock_start.elapsed()
    }

    fn set_warning(&self, topic: WarningTopic, warning: Option<String>) {
        self.state.set_warning(topic, warning);
        log_events(&self.state);
    }

    /// Tries the servers in turn until one accepts the sign-off. The tries overlap, so that a
    /// frozen server does not use up the time. A single address is tried twice, because it may lead
    /// to several replicas.
    async fn sign_off(&self) {
        let mut tries = FuturesUnordered::new();
        for number in 0..self.servers.len().max(2) as u32 {
            tries.push(async move {
                if number > 0 {
                    sleep(SIGN_OFF_INTERVAL * number).await;
                    self.servers.move_to_next();
                }
                // Without this report, whatever was counted since the last one would be lost.
                self.post("reports", &self.state.status(|| self.now()))
                    .await;
                self.post(
                    "sign-off",
                    &SignOff {
                        boot: self.state.boot.clone(),
                    },
                )
                .await
            });
        }
        while tries.next().await == Some(false) {}
    }

    /// Calls `load` every second on a thread that may block, and `on_change` when it returns true.
    async fn watch_file<F: Send + 'static>(
        &self,
        file: Option<F>,
        load: fn(&mut F, &AgentState, Tick) -> bool,
        on_change: impl Fn(),
    ) {
        let Some(mut file) = file else { return };
        loop {
            sleep(FILE_POLL_INTERVAL).await;
            let state = self.state.clone();
            let now = self.now();
            let loading = spawn_blocking(move || (load(&mut file, &state, now), file));
            let Ok((has_changed, same_file)) = loading.await else {
                return;
            };
            file = same_file;
            log_events(&self.state);
            if has_changed {
                on_change();
            }
        }
    }

    /// Follows one stream after another. The backoff grows each time that every server has failed.
    async fn stay_connected(&self) {
        let server_count = self.servers.len() as u32;
        let mut failures = 0u32;
        let mut last_logged = String::new();
        loop {
            let connected_at = Instant::now();
            let why = tokio::select! {
                Err(why) = self.follow_stream() => why,
                () = self.servers.move_to_ready_server(&self.signals.server_cut_off) => continue,
                () = self.signals.reconnect.notified() => continue,
            };
            self.servers.move_to_next();
            if connected_at.elapsed() > HEARTBEAT_INTERVAL {
                failures = 0;
                last_logged.clear();
            }
            failures += 1;
            if !failures.is_multiple_of(server_count) {
                tracing::debug!(why, "no stream from one Fusebox server: trying the next");
                back_off(1).await;
                continue;
            }
            self.signals.first_result.notify_one();
            if why != last_logged {
                tracing::warn!(
                    why,
                    "no stream from Fusebox: switches keep their values while the agent retries"
                );
                last_logged = why;
            }
            back_off(failures / server_count).await;
        }
    }

    /// Follows one stream until it fails, and returns the reason.
    async fn follow_stream(&self) -> Result<Infallible, String> {
        let request = self
            .servers
            .request(Method::GET, "stream")
            .query(&[("boot", &self.state.boot)])
            .query(&self.state.resume_params());
        let response = require_success(request.send().await).await?;
        self.signals.server_has_totals.set(false);

        let bytes_since_last_event = Cell::new(0);
        let bytes = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(describe_error(&error)))?;
            bytes_since_last_event.set(bytes_since_last_event.get() + chunk.len());
            if bytes_since_last_event.get() > SNAPSHOT_BYTES {
                let warning = "A snapshot over the limit of 8 MiB was dropped";
                self.set_warning(WarningTopic::Snapshot, Some(warning.into()));
                return Err(io::Error::other("an event is over the limit of 8 MiB"));
            }
            Ok(chunk)
        });
        let mut events = pin!(SseByteStream::new(bytes));
        loop {
            let event = timeout(STALE_AFTER, events.next())
                .await
                .map_err(|_| "the server went silent")?;
            let event = event
                .ok_or("the server closed the stream")?
                .map_err(|error| error.to_string())?;
            bytes_since_last_event.set(0);
            let data = event.data.unwrap_or_default();
            match event.event.as_deref() {
                Some(SNAPSHOT_EVENT) => self.on_snapshot(&data, false).await,
                Some(CONFLICT_EVENT) => self.on_snapshot(&data, true).await,
                Some(LOST_EVENT) => self.state.keep_post_restore_overrides(),
                Some(HEARTBEAT_EVENT) => self.on_heartbeat(&data),
                _ => {}
            }
        }
    }

    fn on_heartbeat(&self, data: &str) {
        let Ok(heartbeat) = serde_json::from_str::<Heartbeat>(data) else {
            return;
        };
        self.signals
            .ack_delay
            .set(heartbeat.ack_delay(fastrand::f64()));
        self.signals.wants_brief_acks.set(heartbeat.brief_acks);
        self.state.record_heartbeat(heartbeat.now, self.now());
        if heartbeat.cut_off {
            self.signals.server_cut_off.notify_one();
        }
    }

    async fn on_snapshot(&self, data: &str, in_conflict: bool) {
        match serde_json::from_str(data) {
            Ok(snapshot) => {
                self.set_warning(WarningTopic::Snapshot, None);
                self.apply(&snapshot, in_conflict).await;
            }
            Err(error) => {
                self.set_warning(
                    WarningTopic::Snapshot,
                    Some(format!("A snapshot could not be read: {error}")),
                );
            }
        }
        self.signals.acknowledge.notify_one();
    }

    async fn apply(&self, snapshot: &Snapshot, in_conflict: bool) {
        let (ack, in_force) = self.state.apply(snapshot, in_conflict, self.now());
        log_events(&self.state);
        self.signals.has_unreported_conflict.set(in_conflict);
        self.signals.ask_for_shares.notify_one();
        self.signals.first_result.notify_one();
        let revision = ack.revision.number;
        match ack
            .overrides_rejected
            .first()
            .map(|first| &first.reason)
            .or(ack.policy_rejected.as_ref())
        {
            Some(why) => tracing::warn!(revision, why, "rejected part of a snapshot"),
            None => tracing::info!(revision, "applied a snapshot"),
        }
        // An acknowledgement should mean that the snapshot survives a restart. But a disk that is
        // stuck must not hide that the snapshot is in force, so the wait is limited.
        if in_force.is_some() && self.disk_cache.is_some() {
            self.to_save.send_replace(in_force.clone());
            let _ = timeout(
                SAVE_TIMEOUT,
                self.saved.subscribe().wait_for(|saved| *saved == in_force),
            )
            .await;
        }
        self.state.set_ack(ack);
    }

    /// Writes one snapshot at a time, so that an older one never overwrites a newer one. A write
    /// that failed is tried again every few seconds.
    async fn write_disk_copies(&self, mut unsaved: watch::Receiver<Option<Snapshot>>) {
        let Some(disk_cache) = &self.disk_cache else {
            return;
        };
        let mut has_failed = false;
        loop {
            if timeout(HEARTBEAT_INTERVAL, unsaved.changed())
                .await
                .is_err()
                && !has_failed
            {
                continue;
            }
            let Some(snapshot) = unsaved.borrow_and_update().clone() else {
                continue;
            };
            let contents = snapshot.clone();
            let cache = disk_cache.clone();
            let written = spawn_blocking(move || cache.write(contents)).await;
            let error = written.unwrap_or_else(|panic| Err(panic.into())).err();
            has_failed = error.is_some();
            let warning = error.map(|error| {
                let path = disk_cache.path.display();
                format!(
                    "The disk copy {path} cannot be written, so a restart loses changes: {error}"
                )
            });
            self.set_warning(WarningTopic::Saving, warning);
            self.saved.send_replace(Some(snapshot));
        }
    }

    /// An acknowledgement that is lost is not sent again, because the next report carries it too.
    async fn send_acks(&self) {
        let signals = &self.signals;
        loop {
            signals.acknowledge.notified().await;
            let delay = signals.ack_delay.get();
            sleep(delay).await;
            if signals.wants_brief_acks.get() && signals.server_has_totals.get() {
                self.post("acks", &self.state.brief_status(|| self.now()))
                    .await;
            } else {
                let was_accepted = self.post("acks", &self.state.status(|| self.now())).await;
                signals.server_has_totals.set(was_accepted);
            }
            self.report_conflict().await;
            if delay.is_zero() {
                signals.report_early.notify_one();
            }
        }
    }

    async fn send_reports(&self) {
        let mut due = tokio::time::Instant::now() + HEARTBEAT_INTERVAL;
        loop {
            if timeout_at(due, self.signals.report_early.notified())
                .await
                .is_ok()
            {
                sleep(EARLY_REPORT_DELAY).await;
            }
            due = tokio::time::Instant::now() + HEARTBEAT_INTERVAL;
            self.post("reports", &self.state.status(|| self.now()))
                .await;
            self.report_conflict().await;
        }
    }

    /// While no server answers, the agent keeps the shares that it has.
    async fn ask_for_quota_shares(&self) {
        let mut interval = QUOTA_INTERVAL;
        loop {
            if let Some(report) = self.state.quota_report(self.now()) {
                if let Some(answer) = self.post_for_answer("quotas", &report).await
                    && let Ok(shares) = serde_json::from_slice::<QuotaShares>(&answer)
                {
                    self.state.set_quota_shares(&shares, self.now());
                    interval =
                        Duration::from_millis(shares.next_ms).clamp(QUOTA_INTERVAL, STALE_AFTER);
                }
                self.signals.asked_for_shares.notify_one();
            }
            let _ = timeout(interval, self.signals.ask_for_shares.notified()).await;
        }
    }

    async fn report_conflict(&self) {
        let is_unreported = &self.signals.has_unreported_conflict;
        if is_unreported.take() && !self.post("conflict", &self.state.snapshot()).await {
            is_unreported.set(true);
        }
    }

    /// Returns whether the server accepted the message.
    async fn post(&self, route: &str, body: &impl Serialize) -> bool {
        self.post_for_answer(route, body).await.is_some()
    }

    async fn post_for_answer(&self, route: &str, body: &impl Serialize) -> Option<Vec<u8>> {
        let request = self
            .servers
            .request(Method::POST, route)
            .json(body)
            .timeout(HEARTBEAT_INTERVAL);
        match require_success(request.send().await).await {
            // A connection can be used again only once its answer has been read.
            Ok(response) => response.bytes().await.ok().map(Vec::from),
            Err(why) => {
                tracing::debug!(route, why, "Fusebox did not take a message");
                None
            }
        }
    }
}

async fn require_success(response: reqwest::Result<Response>) -> Result<Response, String> {
    let mut response = response.map_err(|error| describe_error(&error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let detail =
        serde_json::from_slice(&body).map_or(String::new(), |problem: BasicProblem| problem.detail);
    Err(format!("the server answered {status}. {detail}"))
}

/// Joins the messages of an error and of all its causes.
fn describe_error(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
