//! Carries out one HTTP call under a dependency's policy.
//!
//! The call driver decides when to make each attempt, but it knows nothing about HTTP. This module
//! prepares the request, sends each attempt, and turns the driver's result into a response: the
//! dependency's own, a last good answer, or the layer's fallback.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use fusebox_client::system_random;
use fusebox_engine::Outcome;
use fusebox_shared::policy::Idempotent;
use http::{HeaderName, HeaderValue, Request, Response, header, request::Parts};
use http_body::Body as _;
use tower::{BoxError, Service, ServiceExt};

use super::{
    Body, ClientError, DEADLINE, DEGRADED, HttpLayer, HttpState,
    classify::{AfterSending, HttpAttemptError, classify_client_error},
    keep_alive::NewConnection,
    stale_cache,
    streamed::StreamingBody,
    upload::Upload,
};
use crate::{
    call::{
        Answer, Attempt, CallError, Cause,
        driver::{CallDriver, Failure, Success},
    },
    deadline_header,
    scope::{self, Deadline},
};

/// How much of a response is read within its attempt, where a break can still be retried.
const MAX_BUFFERED_RESPONSE: usize = 64 * 1024;
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The caller's request, from which each attempt makes its own copy.
struct PreparedRequest {
    head: Parts,
    upload: Upload,
    /// Whether it may be sent again if the server closes the reused connection that it was sent on.
    may_resend: bool,
    /// Whether it is a read that the policy allows to be repeated. It then does not matter whether
    /// an earlier copy arrived.
    is_repeatable_read: bool,
}

impl PreparedRequest {
    fn request(&self, time_left: Duration) -> Request<Body> {
        let mut request = Request::from_parts(self.head.clone(), self.upload.body());
        request
            .headers_mut()
            .insert(DEADLINE, deadline_header::header_for(time_left));
        request
    }

    /// Wraps a client's error. A failure to connect normally means that nothing was sent, but that
    /// is not so after a redirect or a resend.
    fn attempt_error(&self, error: BoxError, was_resent: bool) -> HttpAttemptError {
        let (error, may_have_arrived) = match error.downcast::<AfterSending>() {
            Ok(wrapped) => (wrapped.0, true),
            Err(error) => (error, was_resent),
        };
        if may_have_arrived
            && !self.is_repeatable_read
            && classify_client_error(&*error).outcome == Outcome::Connect
        {
            return HttpAttemptError::NotReconnected(error);
        }
        HttpAttemptError::Client(error)
    }
}

/// Makes the whole call, including its retries, hedges and fallback.
pub async fn run<S, R>(
    layer: Arc<HttpLayer>,
    client: S,
    request: Request<Body>,
) -> Result<Response<Body>, CallError<ClientError>>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>> + Clone,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let (mut head, body) = request.into_parts();
    let deadline = Deadline::sooner(
        Deadline::current(),
        deadline_header::time_allowed(&head.headers).map(Deadline::after),
    );
    let (idempotent, uses_stale_cache) = layer.dependency.with(|state| {
        let settings = state.settings();
        let max_staleness = settings
            .fallback
            .as_ref()
            .and_then(|fallback| fallback.max_staleness);
        (settings.idempotent, max_staleness.is_some())
    });
    let keyed = idempotent == Idempotent::Keyed;
    let mut driver = CallDriver::new(&layer.dependency, deadline, keyed);
    driver.options.idempotent = head.method.is_idempotent();

    // An error here means that the caller's own body broke, so it does not count against the
    // dependency.
    let upload = Upload::prepare(&layer, &mut driver, &mut head, body)
        .await
        .map_err(|error| CallError::Failed {
            error: ClientError(error.into()),
            cause: Cause::Unknown,
        })?;
    let lookup = if uses_stale_cache && upload.is_empty() {
        stale_cache::Lookup::new(&head, &layer.state.resources)
    } else {
        None
    };
    if keyed {
        head.headers
            .entry(IDEMPOTENCY_KEY)
            .or_insert_with(new_idempotency_key);
    }

    let may_resend = driver.options.replayable && (driver.options.idempotent || keyed);
    let is_repeatable_read = head.method.is_safe() && idempotent != Idempotent::No;
    let prepared = &PreparedRequest {
        head,
        upload,
        may_resend,
        is_repeatable_read,
    };
    let state = &*layer.state;
    let send = move |attempt: Attempt| make_attempt(client.clone(), prepared, state, attempt);
    let failure = match driver.run(send, HttpAttemptError::class).await {
        Ok(success) => return Ok(deliver(&layer, success, lookup)),
        Err(failure) => failure,
    };
    match apply_fallback(&layer, &mut driver, &failure, lookup) {
        Some(response) => Ok(response),
        None => into_result(failure.into_error()),
    }
}

/// Converts a failed call to what the caller gets. A response with an error status is still `Ok`.
fn into_result(
    error: CallError<HttpAttemptError>,
) -> Result<Response<Body>, CallError<ClientError>> {
    match error {
        CallError::Failed {
            error:
                HttpAttemptError::Status {
                    response,
                    body_timeout,
                },
            ..
        } => {
            if response.body().as_buffered().is_some() {
                return Ok(*response);
            }
            Ok(response
                .map(|body| StreamingBody::wrap(body, Deadline::after(body_timeout), None, None)))
        }
        CallError::Failed {
            error: HttpAttemptError::Client(error) | HttpAttemptError::NotReconnected(error),
            cause,
        } => Err(CallError::Failed {
            error: ClientError(error),
            cause,
        }),
        CallError::Rejected { by, retry_after } => Err(CallError::Rejected { by, retry_after }),
        CallError::TimedOut => Err(CallError::TimedOut),
    }
}

fn new_idempotency_key() -> HeaderValue {
    HeaderValue::try_from(format!("{:016x}{:016x}", system_random(), system_random()))
        .expect("hex digits are valid in a header")
}

/// Sends one attempt, and reads as much of the response as is needed to judge it.
async fn make_attempt<S, R>(
    mut client: S,
    prepared: &PreparedRequest,
    state: &HttpState,
    attempt: Attempt,
) -> Result<Response<Body>, HttpAttemptError>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>>,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let deadline = Deadline::after(attempt.time_left);
    let mut sent = send(&mut client, prepared.request(attempt.time_left)).await;
    let should_resend = prepared.may_resend
        && sent
            .as_ref()
            .is_err_and(|error| state.connections.closed_on_reuse(&**error));
    if should_resend {
        let mut request = prepared.request(deadline.time_left());
        request.extensions_mut().insert(NewConnection);
        sent = send(&mut client, request).await;
    }
    let sent = sent.map_err(|error| prepared.attempt_error(error, should_resend));
    if matches!(sent, Err(HttpAttemptError::NotReconnected(_))) && !prepared.head.method.is_safe() {
        state
            .resources
            .invalidate(prepared.head.uri.host(), prepared.head.uri.path());
    }
    let mut response = sent?;
    state.connections.remember(response.extensions());
    state.resources.invalidate_after(&prepared.head, &response);

    if response.status().as_u16() >= 400 {
        read_error_body(&mut response).await;
        return Err(HttpAttemptError::Status {
            response: Box::new(response),
            body_timeout: attempt.time_left,
        });
    }
    if response.body().size_hint().exact().is_some() {
        response
            .body_mut()
            .buffer_up_to(MAX_BUFFERED_RESPONSE)
            .await
            .map_err(HttpAttemptError::Client)?;
    }
    Ok(response)
}

async fn send<S, R>(client: &mut S, request: Request<Body>) -> Result<Response<Body>, BoxError>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>>,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let client = client.ready().await.map_err(Into::<BoxError>::into)?;
    let response = client.call(request).await.map_err(Into::<BoxError>::into)?;
    Ok(response.map(Body::new))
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

/// Hands a successful response to the caller. If its body is still arriving, the attempt goes on
/// until the body ends.
fn deliver(
    layer: &HttpLayer,
    success: Success<'_, Response<Body>>,
    lookup: Option<stale_cache::Lookup>,
) -> Response<Body> {
    let Success {
        value: response,
        mut attempt,
    } = success;
    if response.headers().contains_key(DEGRADED) {
        scope::mark_degraded();
    }
    let recorder = lookup.and_then(|lookup| stale_cache::Recorder::begin(layer, lookup, &response));
    if let Some(bytes) = response.body().as_buffered() {
        attempt.finish(Outcome::Success);
        if let Some(mut recorder) = recorder {
            recorder.append(bytes);
            recorder.store();
        }
        return response;
    }
    let (attempt, deadline) = attempt.detach();
    response.map(|body| StreamingBody::wrap(body, deadline, Some(attempt), recorder))
}

/// Returns a last good answer or the layer's fallback response, if the policy allows one.
fn apply_fallback(
    layer: &HttpLayer,
    driver: &mut CallDriver<'_>,
    failure: &Failure<HttpAttemptError>,
    lookup: Option<stale_cache::Lookup>,
) -> Option<Response<Body>> {
    let entry = lookup.map(|lookup| stale_cache::Entry { layer, lookup });
    let fallback = layer.fallback.as_deref();
    let Answer { value, degraded } = match (entry, fallback) {
        (Some(entry), Some(fallback)) => driver.apply_fallback(failure, (entry, fallback)),
        (Some(entry), None) => driver.apply_fallback(failure, entry),
        (None, Some(fallback)) => driver.apply_fallback(failure, fallback),
        (None, None) => None,
    }?;
    let degraded = degraded?;
    let mut response = value.map(Body::from);
    let age = degraded
        .age
        .map(|age| format!("; age={}", age.as_secs()))
        .unwrap_or_default();
    response.headers_mut().insert(
        DEGRADED,
        format!("{}{age}", degraded.cause).try_into().ok()?,
    );
    response.extensions_mut().insert(degraded);
    Some(response)
}
