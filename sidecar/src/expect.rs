//! Carries `Expect: 100-continue` from the caller to the upstream (RFC 9110, section 10.1.1).
//!
//! A caller sends this header so that it can be refused before it uploads anything. But hyper's
//! server tells the caller to continue as soon as the body is read, and hyper's client reads a body
//! at once. So this module holds the body back until the upstream has asked for it.

use std::{io, time::Duration};

use axum::http::{HeaderMap, Request, Response, StatusCode};
use fusebox_agent::http::{Body, DEADLINE};
use futures_util::{FutureExt, TryStreamExt, future::BoxFuture, stream};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, ResponseFuture};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

/// Some servers ignore the header and wait for the body, so the body is sent anyway after this
/// long. curl waits for the same time.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the body of a refusal has to arrive. After that its connection, which cannot be used
/// again, is closed.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);

enum Decision {
    Continue,
    Refused,
}

/// Sends the request's head with `start`, and its body when the upstream is ready for it.
pub fn send(
    request: Request<Body>,
    start: impl FnOnce(Request<Body>) -> ResponseFuture,
) -> BoxFuture<'static, Result<Response<Incoming>, legacy::Error>> {
    let (decide, decisions) = mpsc::channel(1);
    let wait = continue_timeout(request.headers());
    let mut request = request.map(|body| {
        let frames = stream::once(wait_for_continue(body, decisions, wait))
            .map_ok(BodyStream::new)
            .try_flatten();
        Body::new(StreamBody::new(frames))
    });
    let on_interim = decide.clone();
    hyper::ext::on_informational(&mut request, move |interim| {
        if interim.status() == StatusCode::CONTINUE {
            let _ = on_interim.try_send(Decision::Continue);
        }
    });
    let response = start(request).inspect(move |response| {
        let is_accepted = response
            .as_ref()
            .is_ok_and(|response| response.status().is_success());
        let _ = decide.try_send(if is_accepted {
            Decision::Continue
        } else {
            Decision::Refused
        });
    });
    response.boxed()
}

/// Waits for at most a quarter of the request's time, so that a server that ignores the header
/// still has the rest in which to answer.
fn continue_timeout(headers: &HeaderMap) -> Duration {
    let millis = headers
        .get(DEADLINE)
        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    millis.map_or(CONTINUE_TIMEOUT, |millis| {
        CONTINUE_TIMEOUT.min(Duration::from_millis(millis / 4))
    })
}

async fn wait_for_continue(
    body: Body,
    mut decisions: mpsc::Receiver<Decision>,
    wait: Duration,
) -> io::Result<Body> {
    if let Ok(Some(Decision::Refused)) = timeout(wait, decisions.recv()).await {
        drop(body);
        sleep(REFUSAL_TIMEOUT).await;
        return Err(io::Error::other(
            "the upstream refused the request before its body",
        ));
    }
    Ok(body)
}
