//! One HTTP request and its answer, through a lane.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use fusebox_shared::{
    call::{Call, Outcome, Refusal, Rejection, Tick},
    limits::MIB,
    policy::Idempotent,
};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use http_body::Body as _;
use http_body_util::BodyExt;
use tower::{BoxError, Service, ServiceExt};

use super::{
    Body, ClientError, DEADLINE, DEGRADED, HttpLayer, connect::NotConnected, kept, streamed::Streamed,
};
use crate::{
    Answer, Attempt, CallError, Cause, Class, Deadline,
    call::{
        drive::{self, Ended, Lost, Won},
        fallback,
    },
    scope,
};

const KEPT_FOR_RETRY: usize = MIB;
const READ_WITHIN_ATTEMPT: usize = 64 * 1024;
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

enum Trouble {
    /// An answer with a status from 400, and the time that the rest of its body may take once it is delivered.
    Status(Box<Response<Body>>, Duration),
    Client(BoxError),
}

/// The request's own body broke while it was being sent.
#[derive(Debug, thiserror::Error)]
#[error("the request's body broke")]
struct Unsent(#[source] BoxError);

pub async fn run<S, R>(
    layer: Arc<HttpLayer>,
    client: S,
    request: Request<Body>,
) -> Result<Response<Body>, CallError<ClientError>>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>> + Clone,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let (lane, (mut head, mut body)) = (&*layer.lane, request.into_parts());
    let deadline =
        Deadline::sooner(Deadline::current(), scope::time_allowed(&head.headers).map(Deadline::after));
    if body.whole().is_none() {
        let total = lane.clock.now().within(lane.with(|machine| machine.settings().total_timeout));
        let until = total.min(deadline.map_or(Tick::NEVER, |deadline| lane.clock.tick(deadline.0)));
        let late = Lost::Refused(Refusal { by: Rejection::Deadline, retry_after: None });
        let read = lane.clock.by(until, std::pin::pin!(body.read_up_to(KEPT_FOR_RETRY))).await;
        // The caller's own body broke, which is no fault of the dependency's.
        let unread = |error| CallError::Failed { error: ClientError(error), cause: Cause::Unknown };
        read.ok_or_else(|| late.into_error())?.map_err(unread)?;
        if body.whole().is_none() {
            body = Body::new(body.map_err(Unsent));
        }
    }
    let (keyed, keeps) = lane.with(|machine| {
        let settings = machine.settings();
        (
            settings.idempotent == Idempotent::Keyed,
            settings.fallback.as_ref().is_some_and(|it| it.max_staleness.is_some()),
        )
    });
    let key = keeps.then(|| kept::key(&head, &body)).flatten();
    if keyed {
        head.headers.entry(IDEMPOTENCY_KEY).or_insert_with(new_key);
    }

    let request = drive::Request::new(lane, deadline, body.whole().is_some(), keyed);
    let send = move |attempt: Attempt| {
        let mut request = Request::from_parts(head.clone(), body.replay());
        request.headers_mut().insert(DEADLINE, scope::header_for(attempt.time_left));
        exchange(client.clone(), request, attempt)
    };
    let Ended { call, result } = drive::run(lane, &request, send, classify).await;
    let lost = match result {
        Ok(won) => return Ok(deliver(&layer, won, key)),
        Err(lost) => lost,
    };
    match stand_in(&layer, &request, &call, &lost, key) {
        Some(answer) => Ok(answer),
        None => match lost.into_error() {
            CallError::Failed { error: Trouble::Status(answer, time), .. } => {
                Ok(answer.map(|body| match body.whole() {
                    Some(_) => body,
                    None => Streamed::wrap(body, Deadline::after(time), None, None),
                }))
            }
            CallError::Failed { error: Trouble::Client(error), cause } => {
                Err(CallError::Failed { error: ClientError(error), cause })
            }
            CallError::Rejected { by, retry_after } => Err(CallError::Rejected { by, retry_after }),
            CallError::TimedOut => Err(CallError::TimedOut),
        },
    }
}

fn new_key() -> HeaderValue {
    HeaderValue::try_from(format!("{:016x}{:016x}", crate::builder::random(), crate::builder::random()))
        .expect("hex digits are valid in a header")
}

async fn exchange<S, R>(
    client: S,
    request: Request<Body>,
    attempt: Attempt,
) -> Result<Response<Body>, Trouble>
where
    S: Service<Request<Body>, Response = Response<R>, Error: Into<BoxError>>,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    let mut answer =
        client.oneshot(request).await.map_err(|error| Trouble::Client(error.into()))?.map(Body::new);
    let is_error = answer.status().as_u16() >= 400;
    if is_error || answer.body().size_hint().exact().is_some() {
        answer.body_mut().read_up_to(READ_WITHIN_ATTEMPT).await.map_err(Trouble::Client)?;
    }
    if is_error { Err(Trouble::Status(Box::new(answer), attempt.time_left)) } else { Ok(answer) }
}

fn classify(trouble: &Trouble) -> Class {
    let error: &(dyn Error + 'static) = match trouble {
        Trouble::Client(error) => &**error,
        Trouble::Status(answer, _) => {
            return Class::status(answer.status().as_u16())
                .retry_after(retry_after(answer.headers()).unwrap_or_default());
        }
    };
    let class = |error: &(dyn Error + 'static)| match error.downcast_ref::<reqwest::Error>() {
        Some(error) if error.is_connect() => Some(Class::CONNECT),
        Some(error) if error.is_timeout() => Some(Class::TIMEOUT),
        Some(error) if error.is_builder() || error.is_redirect() => Some(Class::UNKNOWN),
        _ if error.is::<Unsent>() => Some(Class::of(Outcome::Cancelled)),
        _ if error.is::<NotConnected>() => Some(Class::CONNECT),
        _ => {
            error.downcast_ref::<hyper_util::client::legacy::Error>()?.is_connect().then_some(Class::CONNECT)
        }
    };
    std::iter::successors(Some(error), |error| (*error).source()).find_map(class).unwrap_or(Class::TRANSIENT)
}

/// Seconds, or a date, which is measured from the answer's own so that the two clocks need not agree.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match text(header::RETRY_AFTER)? {
        digits if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some(digits.parse().map_or(Duration::MAX, Duration::from_secs))
        }
        _ => {
            date(header::RETRY_AFTER)?.duration_since(date(header::DATE).unwrap_or_else(SystemTime::now)).ok()
        }
    }
}

fn deliver(layer: &HttpLayer, won: Won<'_, Response<Body>>, key: Option<kept::Key>) -> Response<Body> {
    let Won { value: answer, mut lease } = won;
    if answer.headers().contains_key(DEGRADED) {
        scope::mark_degraded();
    }
    let mut copy = key.and_then(|key| kept::Copy::begin(&layer.kept, key, &answer));
    match answer.body().whole() {
        Some(whole) => {
            lease.finish(Outcome::Success);
            copy.iter_mut().for_each(|copy| copy.extend(whole));
            copy.into_iter().for_each(kept::Copy::keep);
            answer
        }
        None => {
            let until = Deadline(layer.lane.clock.instant(lease.until));
            answer.map(|body| Streamed::wrap(body, until, Some(lease.extend(layer.lane.clone())), copy))
        }
    }
}

fn stand_in(
    layer: &HttpLayer,
    request: &drive::Request,
    call: &Call,
    lost: &Lost<Trouble>,
    key: Option<kept::Key>,
) -> Option<Response<Body>> {
    let (slot, substitute) = (key.map(|key| layer.kept.slot(key)), layer.substitute.as_deref());
    let lane = &layer.lane;
    let Answer { value, degraded } = match (slot, substitute) {
        (Some(slot), Some(substitute)) => fallback::stand_in(lane, request, call, lost, (slot, substitute)),
        (Some(slot), None) => fallback::stand_in(lane, request, call, lost, slot),
        (None, Some(substitute)) => fallback::stand_in(lane, request, call, lost, substitute),
        (None, None) => None,
    }?;
    let (mut answer, degraded) = (value.map(Body::from), degraded?);
    let age = degraded.age.map(|age| format!("; age={}", age.as_secs())).unwrap_or_default();
    answer.headers_mut().insert(DEGRADED, format!("{}{age}", degraded.cause).try_into().ok()?);
    answer.extensions_mut().insert(degraded);
    Some(answer)
}
