//! Carries out one HTTP call under a dependency's policy.
//!
//! The call driver decides when to make each attempt, but it knows nothing about HTTP. This module
//! prepares the request, and turns the driver's result into a response: the dependency's own, a
//! last good answer, or the layer's fallback.

use std::sync::{Arc, atomic::AtomicU32};

use bytes::Bytes;
use fusebox_client::system_random;
use fusebox_engine::Outcome;
use fusebox_shared::policy::Idempotent;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::Body as _;
use tower::{BoxError, Service, ServiceExt};

use super::{
    Body, ClientError, DEGRADED, HttpLayer,
    attempt::PreparedRequest,
    classify::HttpAttemptError,
    routing::RoutedCall,
    shared_reads, stale_cache,
    streamed::{Exchange, StreamingBody, TimeLimit, UpgradedAttempt, is_event_stream},
    upload::Upload,
};
use crate::{
    call::{
        Answer, Attempt, CallError, Cause,
        driver::{CallDriver, Failure, Success},
    },
    scope::{self, Deadline},
};

/// The header that lets a service recognise a write that it has seen before.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub type CallResult = Result<Response<Body>, CallError<ClientError>>;

/// The HTTP client that the layer wraps.
pub trait Client: Clone + Send + 'static {
    fn send(
        &mut self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, BoxError>> + Send;
}

impl<S, R> Client for S
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    async fn send(&mut self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let client = self.ready().await.map_err(Into::<BoxError>::into)?;
        let response = client.call(request).await.map_err(Into::<BoxError>::into)?;
        Ok(response.map(Body::new))
    }
}

/// Answers a request, from a call of its own or from one that it shares.
pub async fn run(layer: Arc<HttpLayer>, client: impl Client, request: Request<Body>) -> CallResult {
    let (head, body) = request.into_parts();
    let call = RoutedCall::new(&layer.dependency, &head);
    let settings = &call.settings;
    let is_shared_read = (settings.coalesce || settings.cache.is_some())
        && head.method == Method::GET
        && body.is_end_stream()
        && !settings.stream
        && !call.is_switched_off
        && !head.headers.contains_key(header::UPGRADE);
    if is_shared_read {
        // The box keeps this future's size out of every other call's.
        return Box::pin(shared_reads::run(layer, client, call, head)).await;
    }
    send(&layer, client, call, Request::from_parts(head, body)).await
}

/// Makes the whole call, including its retries, hedges and fallback.
pub async fn send(
    layer: &HttpLayer,
    client: impl Client,
    call: RoutedCall,
    request: Request<Body>,
) -> CallResult {
    let (mut head, body) = request.into_parts();
    let settings = &call.settings;
    let keyed = settings.idempotent == Idempotent::Keyed;
    let is_upgrade = head.headers.contains_key(header::UPGRADE);
    let mut driver = CallDriver::new(&layer.dependency, call.deadline, keyed);
    driver.options.assignment = call.assignment;
    driver.options.is_switched_off = call.is_switched_off;
    driver.options.idempotent = head.method.is_idempotent()
        || (settings.declares_writes_idempotent && !call.assignment.is_ambiguous);

    // An error here means that the caller's own body broke, so it does not count against the
    // dependency.
    let upload = Upload::prepare(layer, &call, &mut driver, &mut head, body)
        .await
        .map_err(|error| CallError::Failed {
            error: ClientError(error.into()),
            cause: Cause::Unknown,
        })?;
    let max_staleness = settings
        .fallback
        .as_ref()
        .and_then(|fallback| fallback.max_staleness);
    let keeps_answers = max_staleness.is_some() || settings.cache.is_some();
    let lookup = if keeps_answers && upload.is_empty() && !is_upgrade {
        stale_cache::Lookup::new(&head, &layer.state.resources)
    } else {
        None
    };
    if keyed {
        head.headers
            .entry(IDEMPOTENCY_KEY)
            .or_insert_with(new_idempotency_key);
    }

    let prepared = &PreparedRequest {
        call: &call,
        state: &layer.state,
        may_resend: driver.options.idempotent || keyed,
        is_repeatable_read: head.method.is_safe() && settings.idempotent != Idempotent::No,
        head,
        upload,
        attempts_not_run: AtomicU32::new(0),
    };
    let send = move |attempt: Attempt| prepared.make_attempt(client.clone(), attempt);
    let failure = match driver.run(send, HttpAttemptError::class).await {
        Ok(success) => return Ok(deliver(layer, prepared, success, lookup)),
        Err(failure) => failure,
    };
    match apply_fallback(layer, &call, &mut driver, &failure, lookup) {
        Some(response) => Ok(response),
        None => into_result(failure.into_error()),
    }
}

/// Converts a failed call to what the caller gets. A response with an error status is still `Ok`.
fn into_result(error: CallError<HttpAttemptError>) -> CallResult {
    match error {
        CallError::Failed {
            error:
                HttpAttemptError::Status {
                    response,
                    body_timeout,
                    ..
                },
            ..
        } => {
            if response.body().as_buffered().is_some() {
                return Ok(*response);
            }
            let limit = TimeLimit::Deadline(Deadline::after(body_timeout));
            Ok(response.map(|body| StreamingBody::wrap(body, limit, Exchange::default())))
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

/// Hands a successful response to the caller. If its body is still arriving, the attempt goes on
/// until the body ends.
fn deliver(
    layer: &HttpLayer,
    request: &PreparedRequest<'_>,
    success: Success<'_, Response<Body>>,
    lookup: Option<stale_cache::Lookup>,
) -> Response<Body> {
    let Success {
        value: mut response,
        mut attempt,
    } = success;
    let RoutedCall {
        settings, is_grpc, ..
    } = request.call;
    if response.headers().contains_key(DEGRADED) {
        scope::mark_degraded();
    }
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        attempt.begin_stream();
        let (attempt, _) = attempt.detach();
        response
            .extensions_mut()
            .insert(UpgradedAttempt::new(attempt, settings.idle_timeout));
        return response;
    }
    let is_stream = settings.stream || is_event_stream(response.headers());
    // Events that have been delivered once must not be delivered again.
    let recorder = lookup
        .filter(|_| !is_stream)
        .and_then(|lookup| stale_cache::Recorder::begin(layer, lookup, &response));
    if let Some(bytes) = response.body().as_buffered() {
        attempt.finish(Outcome::Success);
        if let Some(mut recorder) = recorder {
            recorder.append(bytes);
            recorder.store();
        }
        return response;
    }
    if is_stream {
        attempt.begin_stream();
    }
    let (attempt, deadline) = attempt.detach();
    let limit = if is_stream {
        TimeLimit::Idle(settings.idle_timeout)
    } else {
        TimeLimit::Deadline(deadline)
    };
    let exchange = Exchange {
        guard: Some(attempt),
        recorder,
        upload: request.upload.progress(),
        is_grpc: *is_grpc,
        caller_deadline: request.call.deadline,
    };
    response.map(|body| StreamingBody::wrap(body, limit, exchange))
}

/// Returns a last good answer or the layer's fallback response, if the policy allows one.
fn apply_fallback(
    layer: &HttpLayer,
    call: &RoutedCall,
    driver: &mut CallDriver<'_>,
    failure: &Failure<HttpAttemptError>,
    lookup: Option<stale_cache::Lookup>,
) -> Option<Response<Body>> {
    let entry = lookup.map(|lookup| stale_cache::Entry {
        layer,
        lookup,
        may_answer: !call.is_refresh,
    });
    let fallback = layer.fallback.as_deref().filter(|_| !call.is_refresh);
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
