//! Tests when the HTTP layer may serve a last good answer, under the rules of RFC 9111.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};

use super::{http::trickle, rig::*};
use crate::http::{Body, HttpLayer};

type Headers<'a> = &'a [(&'static str, &'static str)];

fn layer_with_stale_cache() -> (Rig, HttpLayer) {
    let rig = Rig::with("fallback: { max_staleness: 1h }");
    let layer = rig.db.http_layer();
    (rig, layer)
}

/// Sends a request to a dependency that gives `response`. `line` is a method and a path.
async fn exchange(
    layer: &HttpLayer,
    line: &str,
    headers: Headers<'_>,
    response: Response<Body>,
) -> Response<Body> {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = Request::builder()
        .method(method)
        .uri(format!("http://db.test{path}"));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = std::sync::Arc::new(parking_lot::Mutex::new(Some(response)));
    let upstream = service_fn(move |_: Request<Body>| {
        std::future::ready(response.lock().take().ok_or("asked twice"))
    });
    layer
        .layer(upstream)
        .oneshot(request.body(Body::default()).unwrap())
        .await
        .unwrap()
}

fn response(status: u16, headers: Headers<'_>) -> Response<Body> {
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(Bytes::new().into()).unwrap()
}

/// Sends a request while the dependency is down. Returns the `Age` of the last good answer, if one
/// is served.
async fn age_in_outage(layer: &HttpLayer, line: &str, headers: Headers<'_>) -> Option<u64> {
    let response = exchange(layer, line, headers, response(503, &[])).await;
    (response.status() == 200).then(|| response.headers()["age"].to_str().unwrap().parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_write_invalidates_its_resource_for_every_caller() {
    let cases: [(&str, u16, Headers<'_>, bool); 12] = [
        ("DELETE /docs/1", 204, &[], false),
        ("DELETE /docs/1?force", 404, &[], false),
        ("PUT /docs/1", 200, &[], false),
        ("PURGE /docs/1", 303, &[], false),
        ("HEAD /docs/1", 410, &[], false),
        ("POST /docs/new", 201, &[("location", "1")], false),
        (
            "POST /edit",
            200,
            &[("content-location", "http://db.test/docs/1")],
            false,
        ),
        (
            "POST /edit",
            200,
            &[("location", "http://other.test/docs/1")],
            true,
        ),
        ("DELETE /docs/2", 204, &[], true),
        ("DELETE /docs/1", 403, &[], true),
        ("DELETE /docs/1", 503, &[], true),
        ("GET /docs/1", 404, &[], true),
    ];
    for (write, status, headers, is_kept) in cases {
        let (rig, layer) = layer_with_stale_cache();
        let read = "GET /docs/1?fields=all";
        let ada = [("authorization", "ada")];
        exchange(&layer, read, &ada, response(200, &[])).await;

        // Another caller writes, through another layer of the same dependency.
        exchange(&rig.db.http_layer(), write, &[], response(status, headers)).await;

        assert_eq!(
            age_in_outage(&layer, read, &ada).await.is_some(),
            is_kept,
            "{write} {status}"
        );
        exchange(&layer, read, &ada, response(200, &[])).await;
        assert!(age_in_outage(&layer, read, &ada).await.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_was_on_its_way_during_a_write_is_not_kept() {
    let (_rig, layer) = layer_with_stale_cache();
    let slow = exchange(&layer, "GET /a", &[], Response::new(trickle(1, 1))).await;
    exchange(&layer, "DELETE /a", &[], response(204, &[])).await;
    slow.into_body().collect().await.unwrap();
    assert_eq!(age_in_outage(&layer, "GET /a", &[]).await, None);
}

#[tokio::test(start_paused = true)]
async fn an_answers_own_headers_can_forbid_its_use_a_minute_later() {
    let cases: [(Headers<'_>, Option<u64>); 15] = [
        (&[], Some(60)),
        (&[("age", "100")], Some(160)),
        (&[("cache-control", "max-age=1")], Some(60)),
        (&[("cache-control", "No-Cache")], None),
        (
            &[
                ("cache-control", "private"),
                ("cache-control", "no-cache=\"x-user\""),
            ],
            None,
        ),
        (&[("pragma", "no-cache")], None),
        (&[("cache-control", "must-revalidate")], None),
        (&[("cache-control", "max-age=60,must-revalidate")], None),
        (
            &[("cache-control", "max-age=\"90\", must-revalidate")],
            Some(60),
        ),
        (
            &[
                ("cache-control", "max-age=90, proxy-revalidate"),
                ("age", "40"),
            ],
            None,
        ),
        (
            &[
                ("cache-control", "must-revalidate"),
                ("expires", "Fri, 01 Jan 2500 00:00:00 GMT"),
            ],
            Some(60),
        ),
        (&[("cache-control", "max-age=900, s-maxage=30")], None),
        (&[("cache-control", "max-age=10, stale-if-error=20")], None),
        (
            &[("cache-control", "max-age=10, stale-if-error=60")],
            Some(60),
        ),
        (&[("vary", "Accept, X-Request-Id")], None),
    ];
    for (headers, age) in cases {
        let (_rig, layer) = layer_with_stale_cache();
        exchange(&layer, "GET /a", &[], response(200, headers)).await;
        pass(60_000).await;
        assert_eq!(
            age_in_outage(&layer, "GET /a", &[]).await,
            age,
            "{headers:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_can_decline_an_old_answer() {
    let (_rig, layer) = layer_with_stale_cache();
    exchange(
        &layer,
        "GET /a",
        &[("cache-control", "no-cache")],
        response(200, &[]),
    )
    .await;
    pass(60_000).await;
    for (directive, age) in [
        ("no-cache", None),
        ("max-age=30", None),
        ("max-age=90", Some(60)),
    ] {
        assert_eq!(
            age_in_outage(&layer, "GET /a", &[("cache-control", directive)]).await,
            age,
            "{directive}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn ids_of_one_trace_are_not_part_of_the_key_but_identities_are() {
    let (_rig, layer) = layer_with_stale_cache();
    let first = [
        (
            "baggage",
            "sentry-trace_id=1,user=ada, tenant=a,sentry-sample_rand=0.1",
        ),
        ("newrelic", "1"),
    ];
    exchange(&layer, "GET /a", &first, response(200, &[])).await;

    let same = (
        "baggage",
        "tenant=a,request.id=2,user=ada,sentry-trace_id=2",
    );
    for name in [
        "sw8",
        "x-dynatrace",
        "x-instana-t",
        "elastic-apm-traceparent",
        "request-id",
        "uberctx-trace-id",
    ] {
        assert!(
            age_in_outage(&layer, "GET /a", &[same, (name, "2")])
                .await
                .is_some(),
            "{name}"
        );
    }
    for name in ["uberctx-user", "x-pull-request-id", "cookie"] {
        assert_eq!(
            age_in_outage(&layer, "GET /a", &[same, (name, "2")]).await,
            None,
            "{name}"
        );
    }
    assert_eq!(
        age_in_outage(&layer, "GET /a", &[("baggage", "tenant=a,user=bob")]).await,
        None
    );
}
