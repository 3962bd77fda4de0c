//! Carries a WebSocket. Once both sides have agreed to the upgrade, the sidecar copies bytes between
//! the two connections, until they close or have been silent for too long.

use std::{mem, time::Duration};

use axum::{body::Body, response::Response};
use fusebox_agent::http::proxy::UpgradedAttempt;
use fusebox_engine::Outcome;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional_with_sizes,
    time::{Instant, sleep_until},
};
use tokio_util::io::InspectReader;

/// Each direction has a buffer of this size for as long as the WebSocket is open.
const BUFFER_BYTES: usize = 4096;

/// A response extension that says how long an inbound WebSocket may be silent.
#[derive(Clone, Copy)]
pub struct IdleTimeout(pub Duration);

pub struct Tunnel {
    caller: OnUpgrade,
    upstream: OnUpgrade,
    idle_timeout: Duration,
    /// This is set for a call to a dependency, and holds its bulkhead permit.
    attempt: Option<UpgradedAttempt>,
    /// The response's body is empty, but it holds the permit to forward.
    _body: Body,
}

impl Tunnel {
    /// Takes what the tunnel needs out of the upstream's 101 response.
    pub fn new(caller: OnUpgrade, response: &mut Response) -> Option<Self> {
        let extensions = response.extensions_mut();
        let attempt = extensions.remove::<UpgradedAttempt>();
        let idle_timeout = match &attempt {
            Some(attempt) => attempt.idle_timeout,
            None => extensions.remove::<IdleTimeout>()?.0,
        };
        Some(Self {
            caller,
            upstream: extensions.remove()?,
            idle_timeout,
            attempt,
            _body: mem::take(response.body_mut()),
        })
    }

    pub async fn run(self) {
        let Ok((caller, upstream)) = tokio::try_join!(self.caller, self.upstream) else {
            return;
        };
        let last_active = Mutex::new(Instant::now());
        let watched =
            |side| InspectReader::new(TokioIo::new(side), |_| *last_active.lock() = Instant::now());
        let (mut caller, mut upstream) = (watched(caller), watched(upstream));
        let until_idle = async {
            loop {
                let idle_at = *last_active.lock() + self.idle_timeout;
                if idle_at <= Instant::now() {
                    return;
                }
                sleep_until(idle_at).await;
            }
        };
        tokio::select! {
            _ = copy_bidirectional_with_sizes(&mut caller, &mut upstream, BUFFER_BYTES, BUFFER_BYTES) => {}
            () = until_idle => {
                if let Some(attempt) = &self.attempt {
                    attempt.finish(Outcome::Cancelled);
                }
            }
        }
    }
}
