//! Tracks what one connection is doing.
//!
//! The listener needs to know which connection has been idle longest, and each connection needs to
//! know when its caller has stalled. hyper reports neither. So each request records its progress
//! here, and the time limits are checked against that record. This costs one timer for each
//! connection, and none for each request.

use std::{sync::Arc, time::Duration};

use axum::http::Version;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// How long a caller has to send the headers of its first request.
pub const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a caller has to send the headers of its next request. Proxies usually keep an idle
/// connection for 60 s. This is longer, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a caller may go without reading any of a response that is waiting for it.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long an HTTP/2 caller has, at least, to acknowledge that its connection is closing.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a closing HTTP/2 connection has to send the last buffered bytes of its last response.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// The state of one connection, which its requests and its listener share.
pub struct Activity(Mutex<State>);

struct State {
    /// The HTTP version of the latest request, or `None` before the first.
    version: Option<Version>,
    requests_in_progress: usize,
    /// When the latest request ended or, before that, when the connection opened.
    idle_since: Instant,

    /// HTTP/1 only: whether some of the latest request's body has not been read.
    has_unread_body: bool,
    /// HTTP/1 only: whether the latest response is an error that came before the request's body
    /// ended.
    refused_upload: bool,

    /// HTTP/2 only: how many responses have a chunk that hyper has not yet been able to send.
    blocked_responses: usize,
    /// HTTP/2 only: when any response last became blocked or unblocked.
    last_write: Instant,
}

impl State {
    fn idle_for(&self, now: Instant) -> Option<Duration> {
        (self.requests_in_progress == 0).then(|| now.saturating_duration_since(self.idle_since))
    }

    fn blocked_for(&self, now: Instant) -> Duration {
        if self.blocked_responses == 0 {
            return Duration::ZERO;
        }
        now.saturating_duration_since(self.last_write)
    }
}

impl Activity {
    pub fn new() -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            version: None,
            requests_in_progress: 0,
            idle_since: now,
            has_unread_body: false,
            refused_upload: false,
            blocked_responses: 0,
            last_write: now,
        }))
    }

    /// Records that a request's headers have arrived. The request is in progress until the result
    /// is dropped.
    pub fn begin_request(self: &Arc<Self>, version: Version, has_body: bool) -> ActiveRequest {
        let is_http2 = version == Version::HTTP_2;
        let mut state = self.0.lock();
        state.version = Some(version);
        state.requests_in_progress += 1;
        state.has_unread_body = has_body && !is_http2;
        ActiveRequest {
            activity: self.clone(),
            is_http2,
            is_blocked: false,
        }
    }

    /// Returns how long the connection has been idle, or `None` while a request is in progress.
    pub fn idle_for(&self, now: Instant) -> Option<Duration> {
        self.0.lock().idle_for(now)
    }

    pub fn has_had_request(&self) -> bool {
        self.0.lock().version.is_some()
    }

    /// Returns true if some of an HTTP/1 request's body is still unread. In HTTP/2 an unread body
    /// affects only its own stream, so this is always false.
    pub fn has_unread_body(&self) -> bool {
        self.0.lock().has_unread_body
    }

    pub fn record_end_of_body(&self) {
        self.0.lock().has_unread_body = false;
    }

    pub fn record_refused_upload(&self) {
        self.0.lock().refused_upload = true;
    }

    /// Returns true once hyper has taken all of an error response to an unfinished upload.
    pub fn has_sent_refusal(&self) -> bool {
        let state = self.0.lock();
        state.refused_upload && state.requests_in_progress == 0
    }

    /// Waits until the caller has taken too long to send a request's headers or, in HTTP/2, to read
    /// a response.
    pub async fn until_caller_stalls(&self) {
        sleep(FIRST_REQUEST_TIMEOUT).await;
        while self.has_had_request() {
            let time_left = self.time_until_stalled();
            if time_left.is_zero() {
                return;
            }
            sleep(time_left).await;
        }
    }

    fn time_until_stalled(&self) -> Duration {
        let now = Instant::now();
        let state = self.0.lock();
        let to_send = IDLE_TIMEOUT.saturating_sub(state.idle_for(now).unwrap_or_default());
        let to_read = WRITE_TIMEOUT.saturating_sub(state.blocked_for(now));
        to_send.min(to_read)
    }

    /// Waits until a closing HTTP/2 connection has nothing left to do. For HTTP/1 it never ends.
    ///
    /// hyper keeps a closing HTTP/2 connection open until the caller acknowledges that. Many
    /// clients do not read an idle connection, so they never do.
    pub async fn until_http2_is_drained(&self) {
        loop {
            sleep(GOAWAY_TIMEOUT).await;
            let now = Instant::now();
            let state = self.0.lock();
            let is_drained = state
                .idle_for(now)
                .is_some_and(|idle| idle >= FLUSH_TIMEOUT);
            // A request that still waits for its upstream must not be cut off with the others.
            let is_stalled = state.blocked_responses == state.requests_in_progress
                && state.blocked_for(now) >= WRITE_TIMEOUT;
            if state.version == Some(Version::HTTP_2) && (is_drained || is_stalled) {
                return;
            }
        }
    }
}

/// A request that is in progress. Dropping it records that the request has ended.
pub struct ActiveRequest {
    activity: Arc<Activity>,
    is_http2: bool,
    is_blocked: bool,
}

impl ActiveRequest {
    pub fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2
    }

    /// Records whether the response is waiting for the caller to read it.
    ///
    /// When an HTTP/1 caller stops reading, writes to the socket block, and the socket's own
    /// timeout notices. An HTTP/2 caller uses flow control instead, so no write ever blocks.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        if !self.is_http2 || (!is_blocked && !self.is_blocked) {
            return;
        }
        let mut state = self.activity.0.lock();
        state.blocked_responses += usize::from(is_blocked);
        state.blocked_responses -= usize::from(self.is_blocked);
        state.last_write = Instant::now();
        self.is_blocked = is_blocked;
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        self.set_blocked(false);
        let mut state = self.activity.0.lock();
        state.requests_in_progress -= 1;
        state.idle_since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Returns the seconds that `wait` takes, or `None` if it takes over an hour.
    async fn seconds_for(wait: impl Future<Output = ()>) -> Option<u64> {
        let began = Instant::now();
        timeout(HOUR, wait).await.ok()?;
        Some(began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_idle_only_once_all_of_its_streams_have_ended() {
        let activity = Arc::new(Activity::new());
        assert_eq!(seconds_for(activity.until_caller_stalls()).await, Some(10));

        let first = activity.begin_request(Version::HTTP_2, false);
        let second = activity.begin_request(Version::HTTP_2, false);
        drop(first);
        assert_eq!(seconds_for(activity.until_caller_stalls()).await, None);
        assert_eq!(seconds_for(activity.until_http2_is_drained()).await, None);

        drop(second);
        assert_eq!(seconds_for(activity.until_caller_stalls()).await, Some(75));
        assert_eq!(
            seconds_for(activity.until_http2_is_drained()).await,
            Some(1)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_http2_caller_that_stops_reading_is_dropped() {
        let activity = Arc::new(Activity::new());
        let mut request = activity.begin_request(Version::HTTP_2, false);
        request.set_blocked(true);
        request.set_blocked(false);
        assert_eq!(seconds_for(activity.until_caller_stalls()).await, None);

        request.set_blocked(true);
        assert_eq!(seconds_for(activity.until_caller_stalls()).await, Some(60));
        assert_eq!(
            seconds_for(activity.until_http2_is_drained()).await,
            Some(1)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_unread_response_does_not_cut_off_a_request_that_is_still_waiting() {
        let activity = Arc::new(Activity::new());
        let mut unread = activity.begin_request(Version::HTTP_2, false);
        let waiting = activity.begin_request(Version::HTTP_2, false);
        unread.set_blocked(true);
        assert_eq!(seconds_for(activity.until_http2_is_drained()).await, None);

        drop(waiting);
        assert_eq!(
            seconds_for(activity.until_http2_is_drained()).await,
            Some(1)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_closing_http1_connection_is_left_to_send_what_it_has_buffered() {
        let activity = Arc::new(Activity::new());
        drop(activity.begin_request(Version::HTTP_11, false));
        assert_eq!(seconds_for(activity.until_http2_is_drained()).await, None);
    }
}
