//! Tests the HTTP layer around a scripted client. The end-to-end tests try it on real sockets.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use fusebox_shared::{counters::Counter, protocol::BreakerState};
use futures_util::{StreamExt, stream};
use http::{Request, Response, request::Parts, response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use tower::{Layer, ServiceExt, service_fn};

use super::rig::*;
use crate::{
    CallError, Cause, Deadline, Rejection,
    http::{Body, HttpLayer},
};

struct Client {
    layer: HttpLayer,
    seen: Arc<Mutex<Vec<Parts>>>,
}

fn status(status: u16) -> response::Builder {
    Response::builder().status(status)
}

impl Client {
    fn of(rig: &Rig) -> Self {
        Self {
            layer: rig.db.http_layer(),
            seen: Arc::default(),
        }
    }

    async fn send(
        &self,
        headers: &[(&str, &str)],
        response: impl Fn() -> http::Result<Response<Body>> + Clone + Send + 'static,
    ) -> Result<Response<Body>, CallError<crate::http::ClientError>> {
        let seen = self.seen.clone();
        let upstream = service_fn(move |request: Request<Body>| {
            seen.lock().push(request.into_parts().0);
            std::future::ready(response())
        });
        let mut request = Request::get("http://db.test/a");
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        self.layer
            .layer(upstream)
            .oneshot(request.body(Body::default()).unwrap())
            .await
    }

    /// Sends a request while the dependency is down, and returns the `Fusebox-Degraded` header of
    /// the response.
    async fn degraded_header_in_outage(&self, headers: &[(&str, &str)]) -> Option<String> {
        let response = self
            .send(headers, || status(503).body(Body::default()))
            .await
            .unwrap();
        assert!(!response.headers().contains_key("set-cookie"));
        Some(
            response
                .headers()
                .get("fusebox-degraded")?
                .to_str()
                .unwrap()
                .into(),
        )
    }

    fn header(&self, name: &str) -> Vec<String> {
        self.seen
            .lock()
            .drain(..)
            .map(|head| head.headers[name].to_str().unwrap().into())
            .collect()
    }
}

/// Returns a body that gives a chunk of `bytes` every 300 ms.
pub fn trickle(chunks: usize, bytes: usize) -> Body {
    let chunk = move |_| async move {
        pass(300).await;
        Ok::<_, Infallible>(Frame::data(Bytes::from(vec![0; bytes])))
    };
    Body::new(StreamBody::new(stream::iter(0..chunks).then(chunk)))
}

/// A body that says how many of its bytes are still to come, as one with a `Content-Length` does.
struct Declared(u64, Body);

fn declared(length: u64, body: Body) -> Body {
    Body::new(Declared(length, body))
}

impl http_body::Body for Declared {
    type Data = Bytes;
    type Error = tower::BoxError;

    fn poll_frame(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let polled = std::pin::Pin::new(&mut self.1).poll_frame(context);
        polled.map_ok(|frame| {
            self.0 -= frame.data_ref().map_or(0, |data| data.len() as u64);
            frame
        })
    }

    fn size_hint(&self) -> http_body::SizeHint {
        http_body::SizeHint::with_exact(self.0)
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_left_is_passed_on_in_a_header_that_can_only_shorten_it() {
    let rig = Rig::with("idempotent: true, retry: { backoff: { jitter: none } }");
    let client = Client::of(&rig);
    let busy = || status(503).body(Body::default());
    Deadline::after(ms(1100))
        .scope(client.send(&[("fusebox-deadline-ms", "9000")], busy))
        .await
        .unwrap();
    assert_eq!(
        client.header("fusebox-deadline-ms"),
        ["1000", "1000", "950"]
    );
    client
        .send(&[("fusebox-deadline-ms", "100")], busy)
        .await
        .unwrap();
    assert_eq!(client.header("fusebox-deadline-ms"), ["100", "50"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_never_comes_sooner_than_retry_after_may_mean() {
    // A wait of 0 means that there was no retry.
    for (asked, waited) in [
        ("2", 2000),
        ("1.5", 1500),
        ("1, 3", 3000),
        ("Sun, 06 Nov 1994 08:49:40 GMT", 3000),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 50),
        ("Sun, 06 Nov 1994 08:49:40 +0000", 0),
        ("1994-11-06T08:49:40Z", 0),
        ("10m", 0),
        ("1,000", 0),
        ("-1", 0),
        ("NaN", 0),
        ("", 0),
        ("soon", 0),
        ("99999999999999999999999", 0),
    ] {
        let rig =
            Rig::with("idempotent: true, retry: { max_attempts: 2, backoff: { jitter: none } }");
        let response = move || {
            status(429)
                .header("date", "Sun, 06 Nov 1994 08:49:37 GMT")
                .header("retry-after", asked)
                .body(Body::default())
        };
        assert_eq!(
            Client::of(&rig).send(&[], response).await.unwrap().status(),
            429
        );
        assert_eq!(rig.now(), waited, "{asked}");
    }
}

#[tokio::test(start_paused = true)]
async fn all_attempts_of_a_keyed_call_carry_one_key() {
    let rig = Rig::with("idempotent: keyed, retry: { max_attempts: 2 }");
    let client = Client::of(&rig);
    for headers in [&[][..], &[], &[("idempotency-key", "mine")]] {
        client
            .send(headers, || status(503).body(Body::default()))
            .await
            .unwrap();
    }
    let keys = client.header("idempotency-key");
    assert!(
        keys[0] == keys[1] && keys[2] == keys[3] && keys[0] != keys[2] && keys[4..] == ["mine"; 2],
        "{keys:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_streamed_answer_holds_its_permit_and_keeps_to_its_timeout() {
    let rig = Rig::with("bulkhead: { max_concurrent: 1 }");
    let client = Client::of(&rig);
    let get = async |chunks| {
        client
            .send(&[], move || status(200).body(trickle(chunks, 1)))
            .await
    };

    let open = get(3).await.unwrap();
    assert!(matches!(
        get(3).await,
        Err(CallError::Rejected {
            by: Rejection::Bulkhead,
            ..
        })
    ));
    assert_eq!(
        open.into_body().collect().await.unwrap().to_bytes().len(),
        3
    );
    drop(get(3).await.unwrap());
    assert!(get(4).await.unwrap().into_body().collect().await.is_err());

    assert_eq!(
        (
            rig.now(),
            rig.counts([Counter::Successes, Counter::Timeouts])
        ),
        (1900, [2, 1])
    );
}

#[tokio::test(start_paused = true)]
async fn a_last_good_answer_goes_only_to_the_same_caller_without_its_cookie() {
    let rig = Rig::with("fallback: { max_staleness: 1m }");
    let client = Client::of(&rig);
    let ada = [
        ("authorization", "ada"),
        ("accept", "*/*"),
        ("traceparent", "1"),
    ];
    client
        .send(&ada, || {
            status(200)
                .header("set-cookie", "s=1")
                .body(Body::default())
        })
        .await
        .unwrap();
    pass(12_000).await;

    let later = [
        ada[1],
        ada[0],
        ("traceparent", "2"),
        ("x-b3-spanid", "2"),
        ("fusebox-deadline-ms", "500"),
    ];
    assert_eq!(
        client.degraded_header_in_outage(&later).await.unwrap(),
        "503; age=12"
    );
    for other in [
        &[("authorization", "bob"), ada[1]][..],
        &[ada[1]],
        &[ada[0], ada[1], ("x-tenant", "b")],
    ] {
        assert_eq!(
            client.degraded_header_in_outage(other).await,
            None,
            "{other:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_cannot_be_stored_removes_the_stored_one() {
    let rig = Rig::with("fallback: { max_staleness: 1m }");
    let client = Client::of(&rig);
    for (code, caching, bytes, kept) in [
        (200, "private", 512 * 1024, true),
        (200, "private, No-Store", 1, false),
        (200, "", 512 * 1024 + 1, false),
        (403, "", 1, false),
    ] {
        client
            .send(&[], || status(200).body(Body::default()))
            .await
            .unwrap();
        let response = client.send(&[], move || {
            status(code)
                .header("cache-control", caching)
                .body(trickle(2, bytes))
        });
        response.await.unwrap().into_body().collect().await.unwrap();
        assert_eq!(
            client.degraded_header_in_outage(&[]).await.is_some(),
            kept,
            "{code} {caching} {bytes}"
        );
    }
    let forbidding = [("cache-control", "no-store")];
    client
        .send(&forbidding, || status(200).body(Body::default()))
        .await
        .unwrap();
    assert_eq!(client.degraded_header_in_outage(&forbidding).await, None);
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_response_frees_its_permit_and_is_not_a_probe_result() {
    let rig = Rig::with(
        "bulkhead: { max_concurrent: 1 }, breaker: { min_calls: 1, open_for: 1s, probes: 1 }",
    );
    let client = Client::of(&rig);
    let get = async || {
        client
            .send(&[], || status(200).body(trickle(3, 1)))
            .await
            .unwrap()
            .into_body()
    };
    rig.repeat(1, BUSY).await;
    pass(1100).await;

    let _unread = get().await;
    pass(1001).await;
    cancel_after(100, get().await.collect()).await;

    assert_eq!(
        (rig.counts([Counter::Cancelled]), rig.breaker()),
        ([2], BreakerState::HalfOpen)
    );
}

#[tokio::test(start_paused = true)]
async fn a_streamed_error_is_still_whole_after_a_later_attempt_times_out() {
    for bytes in [1, 100_000] {
        let rig = Rig::with("idempotent: true, retry: { max_attempts: 2 }");
        let attempts = Arc::new(Mutex::new(0));
        let upstream = service_fn(move |_: Request<Body>| {
            *attempts.lock() += 1;
            let wait = if *attempts.lock() == 1 { 0 } else { 5000 };
            async move {
                pass(wait).await;
                status(503).body(trickle(3, bytes))
            }
        });
        let response = rig
            .db
            .http_layer()
            .layer(upstream)
            .oneshot(Request::new(Body::default()))
            .await
            .unwrap();
        assert_eq!(response.status(), 503);
        assert_eq!(
            response
                .into_body()
                .collect()
                .await
                .unwrap()
                .to_bytes()
                .len(),
            3 * bytes
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_breaks_or_stalls_is_no_fault_of_the_dependency() {
    let rig = Rig::with("timeout: 1s, total_timeout: 2s, breaker: { min_calls: 1 }");
    let upstream = service_fn(async |request: Request<Body>| {
        request
            .into_body()
            .collect()
            .await
            .map(|_| Response::new(Body::default()))
    });
    let send = |body| {
        rig.db
            .http_layer()
            .layer(upstream)
            .oneshot(Request::new(body))
    };
    let broken = stream::iter([
        Ok(Frame::data(Bytes::from(vec![0; 2 << 20]))),
        Err("the caller left"),
    ]);

    assert_eq!(
        send(Body::new(StreamBody::new(broken)))
            .await
            .unwrap_err()
            .cause(),
        Cause::Unknown
    );
    assert_eq!(
        send(declared(100, trickle(100, 1)))
            .await
            .unwrap_err()
            .cause(),
        Cause::Rejected(Rejection::Deadline)
    );
    assert_eq!(
        (rig.now(), rig.counts([Counter::Cancelled]), rig.breaker()),
        (2000, [1], BreakerState::Closed)
    );

    // A body of no declared length is sent as it arrives, within its attempt's time.
    let error = send(trickle(100, 1)).await.unwrap_err();
    assert_eq!(
        (error.cause(), rig.now(), rig.breaker()),
        (Cause::Timeout, 3000, BreakerState::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_leaves_too_little_time_does_not_open_the_breaker() {
    let rig = Rig::with("timeout: 500ms, total_timeout: 1s, breaker: { min_calls: 1 }");
    let healthy = service_fn(async |_: Request<Body>| {
        pass(200).await;
        status(200).body(Body::default())
    });

    let error = rig
        .db
        .http_layer()
        .layer(healthy)
        .oneshot(Request::new(declared(3, trickle(3, 1))))
        .await
        .unwrap_err();

    assert_eq!(
        (error.cause(), rig.breaker()),
        (Cause::Timeout, BreakerState::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_post_is_repeated_under_keyed_but_not_under_idempotent_true() {
    for (fields, requests_for_post) in [
        ("idempotent: true, retry: { max_attempts: 2 }", 1),
        ("idempotent: true, hedge: { after: 100ms }", 1),
        ("idempotent: keyed, retry: { max_attempts: 2 }", 2),
    ] {
        for method in [
            "GET", "HEAD", "OPTIONS", "PUT", "DELETE", "POST", "PATCH", "LOCK",
        ] {
            let rig = Rig::with(fields);
            let silent = service_fn(async |_: Request<Body>| {
                pass(5000).await;
                status(200).body(Body::default())
            });
            let request = Request::builder()
                .method(method)
                .body(Body::default())
                .unwrap();
            rig.db
                .http_layer()
                .layer(silent)
                .oneshot(request)
                .await
                .unwrap_err();
            let expected = if ["POST", "PATCH", "LOCK"].contains(&method) {
                requests_for_post
            } else {
                2
            };
            assert_eq!(
                rig.counts([Counter::Attempts]),
                [expected],
                "{method} under {fields}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_holds_a_permit_and_is_part_of_the_total_timeout() {
    let rig = Rig::with("timeout: 2s, total_timeout: 2s, bulkhead: { max_concurrent: 1 }");
    let silent = service_fn(async |_: Request<Body>| {
        pass(5000).await;
        status(200).body(Body::default())
    });
    let send = async |body| {
        let error = rig
            .db
            .http_layer()
            .layer(silent)
            .oneshot(Request::new(body))
            .await
            .unwrap_err();
        (error.cause(), rig.now())
    };

    let (first, second) =
        tokio::join!(biased; send(declared(3, trickle(3, 1))), send(declared(3, trickle(3, 1))));
    assert_eq!(
        (first, second),
        (
            (Cause::Timeout, 2000),
            (Cause::Rejected(Rejection::Bulkhead), 0)
        )
    );

    // An upload that is abandoned returns its permit, and was never an attempt.
    cancel_after(100, send(declared(3, trickle(3, 1)))).await;
    assert_eq!(send(Body::default()).await, (Cause::Timeout, 4100));
    assert_eq!(
        rig.counts([Counter::Calls, Counter::Attempts, Counter::Cancelled]),
        [4, 2, 0]
    );
}

#[tokio::test(start_paused = true)]
async fn only_so_many_large_uploads_are_read_at_once_even_with_no_bulkhead() {
    let rig = Rig::with("timeout: 10s");
    let bytes_read = Arc::new(Mutex::new(0));
    let upstream = service_fn(async |_: Request<Body>| status(200).body(Body::default()));
    let send = |_| {
        let bytes_read = bytes_read.clone();
        let frames = stream::iter(0..10).map(move |_| {
            *bytes_read.lock() += 100_000;
            Ok::<_, Infallible>(Frame::data(Bytes::from(vec![0; 100_000])))
        });
        let paced = frames.then(|frame| async move {
            pass(1).await;
            frame
        });
        let stalled = Body::new(StreamBody::new(paced.chain(stream::pending())));
        rig.db
            .http_layer()
            .layer(upstream)
            .oneshot(Request::new(declared(1_000_001, stalled)))
    };

    cancel_after(5000, futures_util::future::join_all((0..100).map(send))).await;

    assert_eq!(*bytes_read.lock(), 64 * 1_000_000 + 36 * 100_000);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_finds_its_first_attempt_in_flight_waits_for_that_answer() {
    for (max_attempts, expected) in [(3, Ok(201)), (2, Err(Cause::Timeout))] {
        let rig = Rig::with(&format!(
            "idempotent: keyed, retry: {{ max_attempts: {max_attempts} }}"
        ));
        let attempts = Arc::new(Mutex::new(0));
        let upstream = service_fn(move |_: Request<Body>| {
            *attempts.lock() += 1;
            let attempt = *attempts.lock();
            async move {
                let response = match attempt {
                    1 => std::future::pending().await,
                    2 => status(409).header("fusebox-rejected", "in_flight"),
                    _ => status(201),
                };
                response.body(Body::default())
            }
        });
        let charge = Request::post("/").body(Body::default()).unwrap();

        let result = rig.db.http_layer().layer(upstream).oneshot(charge).await;

        let result = result.map(|response| response.status().as_u16());
        assert_eq!(result.map_err(|error| error.cause()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_run_is_not_reported_as_not_run() {
    for (first_hangs, expected) in [(true, Err(Cause::Timeout)), (false, Ok(503))] {
        let rig = Rig::with("idempotent: keyed, retry: { max_attempts: 2 }");
        let hangs = Arc::new(Mutex::new(first_hangs));
        let upstream = service_fn(move |_: Request<Body>| {
            let hangs = std::mem::take(&mut *hangs.lock());
            async move {
                if hangs {
                    std::future::pending::<()>().await;
                }
                status(503)
                    .header("fusebox-rejected", "dedup_store")
                    .body(Body::default())
            }
        });
        let charge = Request::post("/").body(Body::default()).unwrap();

        let result = rig.db.http_layer().layer(upstream).oneshot(charge).await;

        let result = result.map(|response| response.status().as_u16());
        assert_eq!(result.map_err(|error| error.cause()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_path_may_mean_another_route_is_not_repeated() {
    for (path, expected) in [("/search", 2), ("/charge/..%2Fsearch", 1)] {
        let rig = Rig::with(
            "retry: { max_attempts: 2 }, routes: [{ name: search, match: /search, idempotent: true }]",
        );
        let attempts = Arc::new(Mutex::new(0));
        let upstream = service_fn({
            let attempts = attempts.clone();
            move |_: Request<Body>| {
                *attempts.lock() += 1;
                async { status(503).body(Body::default()) }
            }
        });
        let write = Request::post(path).body(Body::default()).unwrap();

        rig.db
            .http_layer()
            .layer(upstream)
            .oneshot(write)
            .await
            .unwrap();

        assert_eq!(*attempts.lock(), expected, "{path}");
    }
}
