//! Sends one attempt of an HTTP call, and reads as much of its response as is needed to judge it.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use fusebox_engine::Outcome;
use futures_util::FutureExt;
use http::{Request, Response, header, request::Parts};
use http_body::Body as _;
use tower::BoxError;

use super::{
    Body, DEADLINE, HttpState, REJECTED,
    classify::{
        AfterSending, HttpAttemptError, StillRunning, classify_client_error, was_not_processed,
    },
    exchange::Client,
    keep_alive::NewConnection,
    recording::Lease,
    retry_after,
    routing::RoutedCall,
    upload::Upload,
};
use crate::{call::Attempt, deadline_header, grpc, scope::Deadline};

/// How much of a response is read within its attempt, where a break can still be retried.
const MAX_BUFFERED_RESPONSE: usize = 64 * 1024;

/// The caller's request, from which each attempt makes its own copy.
pub struct PreparedRequest<'a> {
    pub call: &'a RoutedCall,
    pub state: &'a HttpState,
    pub head: Parts,
    pub upload: Upload,
    /// Whether it may be sent again if the server closes the reused connection that it was sent on.
    pub may_resend: bool,
    /// Whether it is a read that the policy allows to be repeated. It then does not matter whether
    /// an earlier copy arrived.
    pub is_repeatable_read: bool,
    /// How many attempts the dependency has refused because its store of keys was down.
    pub attempts_not_run: AtomicU32,
}

impl PreparedRequest<'_> {
    fn request(&self, attempt: u32, time_left: Duration) -> (Request<Body>, Option<Lease>) {
        let (body, lease) = self.upload.body(attempt);
        let mut request = Request::from_parts(self.head.clone(), body);
        // A stream outlasts its attempt's timeout, so only its caller's deadline is passed on.
        let time_left = if self.call.settings.stream {
            self.call.deadline.map(Deadline::time_left)
        } else {
            Some(time_left)
        };
        if let Some(time_left) = time_left {
            let headers = request.headers_mut();
            headers.insert(DEADLINE, deadline_header::header_for(time_left));
            if self.call.is_grpc {
                headers.insert(grpc::TIMEOUT, grpc::timeout_header(time_left));
            }
        }
        (request, lease)
    }

    fn should_resend(&self, error: &BoxError) -> bool {
        let is_safe = was_not_processed(&**error)
            || (self.may_resend && self.state.connections.closed_on_reuse(&**error));
        is_safe && self.upload.is_replayable()
    }

    /// Wraps a client's error. A failure to connect normally means that nothing was sent, but that
    /// is not so after a redirect or a resend.
    fn attempt_error(&self, error: BoxError, was_resent: bool) -> HttpAttemptError {
        // In HTTP/2, the client's own error does not say that the caller broke its body off.
        if let Upload::Recorded(recording) = &self.upload
            && let Some(error) = recording.error()
        {
            return HttpAttemptError::Client(error.into());
        }
        let (error, may_have_arrived) = match error.downcast::<AfterSending>() {
            Ok(wrapped) => (wrapped.0, true),
            Err(error) => (error, was_resent),
        };
        if may_have_arrived
            && !self.is_repeatable_read
            && classify_client_error(&*error).outcome == Outcome::Connect
        {
            if !self.head.method.is_safe() {
                self.state
                    .resources
                    .invalidate(self.head.uri.host(), self.head.uri.path());
            }
            return HttpAttemptError::NotReconnected(error);
        }
        HttpAttemptError::Client(error)
    }

    pub async fn make_attempt(
        &self,
        client: impl Client,
        attempt: Attempt,
    ) -> Result<Response<Body>, HttpAttemptError> {
        let deadline = Deadline::after(attempt.time_left);
        let result = self.exchange(client, attempt, deadline).await;
        // A gRPC server ends a call at its deadline with any of several errors. The agent's own
        // timer is about to fire, and calls it what it is.
        if self.call.is_grpc
            && !self.call.settings.stream
            && result.is_err()
            && deadline.time_left().is_zero()
        {
            std::future::pending::<()>().await;
        }
        result
    }

    async fn exchange(
        &self,
        mut client: impl Client,
        attempt: Attempt,
        deadline: Deadline,
    ) -> Result<Response<Body>, HttpAttemptError> {
        let (request, mut lease) = self.request(attempt.number, attempt.time_left);
        let mut sent = client.send(request).await;
        let mut may_have_arrived = false;
        if let Err(error) = &sent
            && self.should_resend(error)
        {
            may_have_arrived = !was_not_processed(&**error);
            let mut request;
            (request, lease) = self.request(attempt.number, deadline.time_left());
            request.extensions_mut().insert(NewConnection);
            sent = client.send(request).await;
        }
        let mut response = sent.map_err(|error| self.attempt_error(error, may_have_arrived))?;
        self.state.connections.remember(response.extensions());
        self.state.resources.invalidate_after(&self.head, &response);

        let status = self
            .judge(&mut response)
            .await
            .map_err(HttpAttemptError::Client)?;
        if status < 400 {
            if let Some(lease) = lease {
                lease.win();
            }
            return Ok(response);
        }
        let refusal = response
            .headers()
            .get(REJECTED)
            .map(|cause| cause.as_bytes());
        let is_outcome_unknown = match refusal {
            Some(b"in_flight") => attempt.number > 1 || may_have_arrived,
            // This says that the write was not run, but an earlier attempt may have been.
            Some(b"dedup_store") => {
                let not_run = self.attempts_not_run.fetch_add(1, Relaxed) + 1;
                attempt.number > not_run || may_have_arrived
            }
            _ => false,
        };
        if is_outcome_unknown {
            let retry_after = retry_after::wait(response.headers());
            return Err(HttpAttemptError::Client(
                StillRunning { retry_after }.into(),
            ));
        }
        if let Some(lease) = lease {
            lease.keep();
        }
        Err(HttpAttemptError::Status {
            status,
            response: Box::new(response),
            body_timeout: attempt.time_left,
        })
    }

    /// Returns the response's status, or for gRPC the HTTP status that stands for its code so far.
    async fn judge(&self, response: &mut Response<Body>) -> Result<u16, BoxError> {
        let status = response.status().as_u16();
        if status >= 400 {
            read_error_body(response).await;
            return Ok(status);
        }
        if self.call.is_grpc {
            if let Some(status) = grpc::status_in(response.headers()) {
                return Ok(status);
            }
            // Most unary answers arrive whole. Waiting for any other could deadlock a stream.
            let body = response.body_mut();
            body.buffer_up_to(MAX_BUFFERED_RESPONSE)
                .now_or_never()
                .transpose()?;
            let has_ended = body.as_buffered().is_some();
            return Ok(if has_ended {
                grpc::final_status(body.trailers())
            } else {
                status
            });
        }
        if !self.call.settings.stream && response.body().size_hint().exact().is_some() {
            response
                .body_mut()
                .buffer_up_to(MAX_BUFFERED_RESPONSE)
                .await?;
        }
        Ok(status)
    }
}

/// Buffers the start of an error response's body. The status stands even if the body breaks,
/// because a server that refuses an upload often resets the connection just after it has answered.
pub async fn read_error_body(response: &mut Response<Body>) {
    if response
        .body_mut()
        .buffer_up_to(MAX_BUFFERED_RESPONSE)
        .await
        .is_ok()
    {
        return;
    }
    let headers = response.headers_mut();
    if headers.contains_key(header::CONTENT_LENGTH)
        || headers.contains_key(header::TRANSFER_ENCODING)
    {
        // The body is known to be incomplete, so none of it is passed on.
        for name in [
            header::CONTENT_LENGTH,
            header::TRANSFER_ENCODING,
            header::CONTENT_TYPE,
            header::CONTENT_ENCODING,
        ] {
            headers.remove(name);
        }
        *response.body_mut() = Body::default();
    } else {
        // Only the end of the connection marks the end of this body, so what has arrived may be all
        // of it.
        *response.body_mut() = response.body().clone_buffered();
    }
}
