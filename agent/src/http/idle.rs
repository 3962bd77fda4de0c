//! Ends an inbound stream when nothing has passed in either direction for too long. The sidecar
//! uses this for the requests that it forwards to its service.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{
    Body,
    recording::Recording,
    streamed::{Exchange, StreamingBody, TimeLimit},
};
use crate::call::driver::UploadProgress;

/// Follows one request and its response.
pub struct IdleWatch {
    timeout: Duration,
    began: Instant,
    upload: Option<Arc<Mutex<UploadProgress>>>,
}

impl IdleWatch {
    /// Begins to watch a response whose request has been sent.
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            began: Instant::now(),
            upload: None,
        }
    }

    /// Returns the request's body, which from now on counts as activity.
    pub fn follow_request(&mut self, body: Body) -> Body {
        if http_body::Body::is_end_stream(&body) {
            return body;
        }
        let recording = Recording::new(body, None);
        let (body, lease) = recording.read(1);
        lease.keep();
        self.upload = Some(recording.progress);
        body
    }

    /// Waits until the request has been idle for too long.
    pub async fn until_idle(&self) {
        loop {
            let upload = self.upload.as_ref();
            let last_active = upload.map_or(self.began, |upload| upload.lock().last_supplied_at);
            if last_active.elapsed() >= self.timeout {
                return;
            }
            sleep_until(last_active + self.timeout).await;
        }
    }

    /// Returns the response's body, which fails if the stream is idle for too long.
    pub fn limit_response(self, body: Body, is_grpc: bool) -> Body {
        if http_body::Body::is_end_stream(&body) {
            return body;
        }
        let exchange = Exchange {
            upload: self.upload,
            is_grpc,
            ..Exchange::default()
        };
        StreamingBody::wrap(body, TimeLimit::Idle(self.timeout), exchange)
    }
}
