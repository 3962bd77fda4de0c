//! One HTTP request and its answer, under a dependency's policy.

use std::{error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use fusebox_client::system_random;
use fusebox_engine::Outcome;
use fusebox_shared::policy::Idempotent;
use http::{HeaderName, HeaderValue, Request, Response, header, request::Parts};
use http_body::Body as _;
use tower::{BoxError, Service, ServiceExt};

use super::{
    Body, ClientError, DEADLINE, DEGRADED, HttpLayer, HttpState,
    connect::NotConnected,
    keep_alive::NewConnection,
    retry_after, stale_cache,
    streamed::Streamed,
    upload::{Unsent, Upload},
};
use crate::{
    call::{
        Answer, Attempt, CallError, Cause, Class,
        driver::{CallDriver, Failure, Success},
    },
    deadline_header,
    scope::{self, Deadline},
};

const READ_WITHIN_ATTEMPT: usize = 64 * 1024;
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The client's error, when the request may have been delivered before it.
#[derive(Debug, thiserror::Error)]
#[error("the request failed after it was sent")]
pub struct AfterSending(#[source] pub BoxError);

enum Trouble {
    /// An answer with a status from 400, and the time that the rest of its body may take once it is delivered.
    Status(Box<Response<Body>>, Duration),
    Client(BoxError),
    /// The client could not connect, but the request may have been delivered on an earlier connection.
    NotReconnected(BoxError),
}

/// The request from which each attempt makes its own.
struct Outgoing {
    head: Parts,
    upload: Upload,
    /// Whether it may go again if it meets a kept-alive connection as that closes.
    may_resend: bool,
    /// Whether it is a read that the policy lets be repeated, so that it does not matter whether it has arrived.
    is_harmless: bool,
}

impl Outgoing {
    fn request(&self, time_left: Duration) -> Request<Body> {
        let mut request = Request::from_parts(self.head.clone(), self.upload.body());
        request.headers_mut().insert(DEADLINE, deadline_header::header_for(time_left));
        request
    }

    /// A failure to connect means that nothing was sent, unless it came after a redirect or a resend.
    fn trouble(&self, error: BoxError, was_resent: bool) -> Trouble {
        let (error, may_have_arrived) = match error.downcast::<AfterSending>() {
            Ok(wrapped) => (wrapped.0, true),
            Err(error) => (error, was_resent),
        };
        if may_have_arrived && !self.is_harmless && classify_error(&*error).outcome == Outcome::Connect {
            return Trouble::NotReconnected(error);
        }
        Trouble::Client(error)
    }
}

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
    let (idempotent, keeps) = layer.dependency.with(|state| {
        let settings = state.settings();
        (
            settings.idempotent,
            settings.fallback.as_ref().is_some_and(|fallback| fallback.max_staleness.is_some()),
        )
    });
    let keyed = idempotent == Idempotent::Keyed;
    let mut driver = CallDriver::new(&layer.dependency, deadline, keyed);
    driver.options.idempotent = head.method.is_idempotent();

    // An error here means that the caller's own body broke, which is no fault of the dependency's.
    let upload = Upload::prepare(&layer, &mut driver, &mut head, body)
        .await
        .map_err(|error| CallError::Failed { error: ClientError(error.into()), cause: Cause::Unknown })?;
    let key =
        if keeps && upload.is_empty() { stale_cache::Key::of(&head, &layer.state.resources) } else { None };
    if keyed {
        head.headers.entry(IDEMPOTENCY_KEY).or_insert_with(new_key);
    }

    let may_resend = driver.options.replayable && (driver.options.idempotent || keyed);
    let is_harmless = head.method.is_safe() && idempotent != Idempotent::No;
    let outgoing = &Outgoing { head, upload, may_resend, is_harmless };
    let state = &*layer.state;
    let send = move |attempt: Attempt| exchange(client.clone(), outgoing, state, attempt);
    let failure = match driver.run(send, classify).await {
        Ok(success) => return Ok(deliver(&layer, success, key)),
        Err(failure) => failure,
    };
    match apply_fallback(&layer, &mut driver, &failure, key) {
        Some(answer) => Ok(answer),
        None => match failure.into_error() {
            CallError::Failed { error: Trouble::Status(answer, time), .. } => {
                Ok(answer.map(|body| match body.whole() {
                    Some(_) => body,
                    None => Streamed::wrap(body, Deadline::after(time), None, None),
                }))
            }
            CallError::Failed { error: Trouble::Client(error) | Trouble::NotReconnected(error), cause } => {
                Err(CallError::Failed { error: ClientError(error), cause })
            }
            CallError::Rejected { by, retry_after } => Err(CallError::Rejected { by, retry_after }),
            CallError::TimedOut => Err(CallError::TimedOut),
        },
    }
}

fn new_key() -> HeaderValue {
    HeaderValue::try_from(format!("{:016x}{:016x}", system_random(), system_random()))
        .expect("hex digits are valid in a header")
}

async fn exchange<S, R>(
    mut client: S,
    outgoing: &Outgoing,
    state: &HttpState,
    attempt: Attempt,
) -> Result<Response<Body>, Trouble>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>>,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let until = Deadline::after(attempt.time_left);
    let mut sent = send(&mut client, outgoing.request(attempt.time_left)).await;
    let resends =
        outgoing.may_resend && sent.as_ref().is_err_and(|error| state.connections.closed_on_reuse(&**error));
    if resends {
        let mut request = outgoing.request(until.time_left());
        request.extensions_mut().insert(NewConnection);
        sent = send(&mut client, request).await;
    }
    let sent = sent.map_err(|error| outgoing.trouble(error, resends));
    if matches!(sent, Err(Trouble::NotReconnected(_))) && !outgoing.head.method.is_safe() {
        state.resources.invalidate(outgoing.head.uri.host(), outgoing.head.uri.path());
    }
    let mut answer = sent?;
    state.connections.remember(answer.extensions());
    state.resources.invalidate_after(&outgoing.head, &answer);

    if answer.status().as_u16() >= 400 {
        read_error_body(&mut answer).await;
        return Err(Trouble::Status(Box::new(answer), attempt.time_left));
    }
    if answer.body().size_hint().exact().is_some() {
        answer.body_mut().read_up_to(READ_WITHIN_ATTEMPT).await.map_err(Trouble::Client)?;
    }
    Ok(answer)
}

async fn send<S, R>(client: &mut S, request: Request<Body>) -> Result<Response<Body>, BoxError>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>>,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let client = client.ready().await.map_err(Into::<BoxError>::into)?;
    let answer = client.call(request).await.map_err(Into::<BoxError>::into)?;
    Ok(answer.map(Body::new))
}

/// Reads the start of an error's body. The status stands even if the body breaks, because a server that refuses an
/// upload often resets the connection straight after it has answered.
pub async fn read_error_body(answer: &mut Response<Body>) {
    if answer.body_mut().read_up_to(READ_WITHIN_ATTEMPT).await.is_ok() {
        return;
    }
    let headers = answer.headers_mut();
    if headers.contains_key(header::CONTENT_LENGTH) || headers.contains_key(header::TRANSFER_ENCODING) {
        // The body is known to be incomplete, so none of it is passed on.
        for name in [
            header::CONTENT_LENGTH,
            header::TRANSFER_ENCODING,
            header::CONTENT_TYPE,
            header::CONTENT_ENCODING,
        ] {
            headers.remove(name);
        }
        *answer.body_mut() = Body::default();
    } else {
        // Only the end of the connection marks the end of this body.
        *answer.body_mut() = answer.body().copy_read();
    }
}

fn classify(trouble: &Trouble) -> Class {
    match trouble {
        Trouble::Client(error) => classify_error(&**error),
        Trouble::NotReconnected(_) => Class::TRANSIENT,
        Trouble::Status(answer, _) => {
            Class::status(answer.status().as_u16()).retry_after(retry_after::wait(answer.headers()))
        }
    }
}

fn classify_error(error: &(dyn Error + 'static)) -> Class {
    let class = |error: &(dyn Error + 'static)| {
        #[cfg(feature = "reqwest")]
        if let Some(error) = error.downcast_ref() {
            return super::reqwest::classify(error);
        }
        if error.is::<Unsent>() {
            return Some(Class::of(Outcome::Cancelled));
        }
        let from_hyper = error.downcast_ref::<hyper_util::client::legacy::Error>();
        (error.is::<NotConnected>() || from_hyper?.is_connect()).then_some(Class::CONNECT)
    };
    std::iter::successors(Some(error), |error| (*error).source()).find_map(class).unwrap_or(Class::TRANSIENT)
}

fn deliver(
    layer: &HttpLayer,
    success: Success<'_, Response<Body>>,
    key: Option<stale_cache::Key>,
) -> Response<Body> {
    let Success { value: answer, mut attempt } = success;
    if answer.headers().contains_key(DEGRADED) {
        scope::mark_degraded();
    }
    let mut copy = key.and_then(|key| stale_cache::Copy::begin(layer, key, &answer));
    match answer.body().whole() {
        Some(whole) => {
            attempt.finish(Outcome::Success);
            copy.iter_mut().for_each(|copy| copy.extend(whole));
            copy.into_iter().for_each(stale_cache::Copy::keep);
            answer
        }
        None => {
            let (attempt, until) = attempt.detach();
            answer.map(|body| Streamed::wrap(body, until, Some(attempt), copy))
        }
    }
}

fn apply_fallback(
    layer: &HttpLayer,
    driver: &mut CallDriver<'_>,
    failure: &Failure<Trouble>,
    key: Option<stale_cache::Key>,
) -> Option<Response<Body>> {
    let (slot, substitute) = (key.map(|key| stale_cache::Slot { layer, key }), layer.substitute.as_deref());
    let Answer { value, degraded } = match (slot, substitute) {
        (Some(slot), Some(substitute)) => driver.apply_fallback(failure, (slot, substitute)),
        (Some(slot), None) => driver.apply_fallback(failure, slot),
        (None, Some(substitute)) => driver.apply_fallback(failure, substitute),
        (None, None) => None,
    }?;
    let (mut answer, degraded) = (value.map(Body::from), degraded?);
    let age = degraded.age.map(|age| format!("; age={}", age.as_secs())).unwrap_or_default();
    answer.headers_mut().insert(DEGRADED, format!("{}{age}", degraded.cause).try_into().ok()?);
    answer.extensions_mut().insert(degraded);
    Some(answer)
}
