//! `Expect: 100-continue`, from end to end (RFC 9110, section 10.1.1).
//!
//! A caller sends this so that a refusal can come before it uploads anything. hyper's server tells the caller to
//! continue as soon as its body is read, and hyper's client reads a body at once. So this module holds the body back
//! until the upstream has asked for it.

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

/// Some servers ignore the header and wait for the body. curl gives them as long as this.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How long a refusal's own body has to arrive before its connection, which cannot be used again, is ended.
const REFUSAL_WAIT: Duration = Duration::from_secs(5);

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
    let wait = longest_wait(request.headers());
    let mut request = request.map(|body| {
        let frames = stream::once(release(body, decisions, wait)).map_ok(BodyStream::new).try_flatten();
        Body::new(StreamBody::new(frames))
    });
    let on_interim = decide.clone();
    hyper::ext::on_informational(&mut request, move |interim| {
        if interim.status() == StatusCode::CONTINUE {
            let _ = on_interim.try_send(Decision::Continue);
        }
    });
    let answered = start(request).inspect(move |answer| {
        let is_welcome = answer.as_ref().is_ok_and(|answer| answer.status().is_success());
        let _ = decide.try_send(if is_welcome { Decision::Continue } else { Decision::Refused });
    });
    answered.boxed()
}

/// A server that ignores the header must still have most of the request's time in which to answer.
fn longest_wait(headers: &HeaderMap) -> Duration {
    let millis = headers.get(DEADLINE).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    millis.map_or(LONGEST_WAIT, |millis| LONGEST_WAIT.min(Duration::from_millis(millis / 4)))
}

async fn release(body: Body, mut decisions: mpsc::Receiver<Decision>, wait: Duration) -> io::Result<Body> {
    if let Ok(Some(Decision::Refused)) = timeout(wait, decisions.recv()).await {
        drop(body);
        sleep(REFUSAL_WAIT).await;
        return Err(io::Error::other("the upstream refused the request before its body"));
    }
    Ok(body)
}
