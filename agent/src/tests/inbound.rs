//! Tests the inbound layer on an axum router.

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    routing::get,
};
use futures_util::future::join_all;
use http::{HeaderMap, Request, StatusCode, request::Parts};
use tower::ServiceExt;

use super::rig::*;
use crate::{Agent, Deadline, Priority};

/// A service whose paths are `/PRIORITY/COST/KEY/MILLISECONDS`. Its handler takes that many
/// milliseconds, and fails if that is 13.
struct TestService {
    rig: Rig,
    router: Router,
}

fn segment(head: &Parts, number: usize) -> usize {
    head.uri
        .path()
        .split('/')
        .nth(number)
        .unwrap()
        .parse()
        .unwrap()
}

async fn handle(
    State(agent): State<Agent>,
    Path((_, _, _, takes)): Path<(u8, u8, u32, u64)>,
) -> (StatusCode, [(&'static str, String); 1]) {
    let given = Deadline::current().map_or(0, |deadline| deadline.time_left().as_millis());
    let _ = agent.switch("extras").allows();
    pass(takes).await;
    (
        if takes == 13 {
            StatusCode::BAD_GATEWAY
        } else {
            StatusCode::OK
        },
        [("given", given.to_string())],
    )
}

impl TestService {
    fn with(policy: &str) -> Self {
        let rig = Rig::with("");
        rig.push_policy(policy);
        let layer = (rig.agent.inbound_layer())
            .priority(|head| {
                [Priority::P0, Priority::P1, Priority::P2, Priority::P3][segment(head, 1)]
            })
            .cost(|head| segment(head, 2) as u32)
            .key(|head| segment(head, 3));
        let router = Router::new()
            .route("/{a}/{b}/{c}/{d}", get(handle))
            .layer(layer)
            .with_state(rig.agent.clone());
        Self { rig, router }
    }

    async fn get(&self, path: &str, deadline: &str) -> (u16, HeaderMap) {
        let request = Request::get(path)
            .header("fusebox-deadline-ms", deadline)
            .body(Body::empty())
            .unwrap();
        let response = self.router.clone().oneshot(request).await.unwrap();
        (response.status().as_u16(), response.headers().clone())
    }

    async fn status(&self, path: String) -> u16 {
        self.get(&path, "").await.0
    }

    /// Sends requests with these priorities all at once, and counts how many of each priority are
    /// served.
    async fn served(&self, priorities: impl IntoIterator<Item = usize>) -> [usize; 4] {
        let send = async |priority| (priority, self.status(format!("/{priority}/1/0/100")).await);
        let responses = join_all(priorities.into_iter().map(send)).await;
        [0, 1, 2, 3].map(|priority| {
            responses
                .iter()
                .filter(|response| **response == (priority, 200))
                .count()
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_callers_header_can_shorten_the_deadline_and_never_lengthen_it() {
    let service = TestService::with("inbound: { deadline: 2s }");
    for (header, given) in [
        ("", "2000"),
        ("500", "500"),
        ("9000", "2000"),
        ("-1", "2000"),
        ("18446744073709551615", "2000"),
    ] {
        assert_eq!(
            service.get("/0/1/0/0", header).await.1["given"],
            given,
            "{header}"
        );
    }
    let (status, headers) = service.get("/0/1/0/5000", "").await;
    assert_eq!((status, service.rig.now()), (504, 2000));
    assert_eq!(headers["fusebox-rejected"], "deadline");
    assert_eq!(service.get("/0/1/0/0", "0").await.0, 504);
}

#[tokio::test(start_paused = true)]
async fn p3_is_shed_first_and_p0_last() {
    let service = TestService::with("inbound: { max_concurrent: 10 }");
    assert_eq!(service.served([0; 12]).await, [10, 0, 0, 0]);
    assert_eq!(
        service
            .served([[3; 7], [3; 7], [2; 7], [1; 7], [0; 7]].concat())
            .await[..],
        [1, 1, 1, 7]
    );
    let ((), (status, headers)) = tokio::join!(biased; async { _ = service.served([0; 10]).await }, service.get("/0/1/0/0", ""));
    assert_eq!(
        (
            status,
            &headers["retry-after"],
            &headers["fusebox-rejected"]
        ),
        (503, &1.into(), &"overload".parse().unwrap())
    );
}

#[tokio::test(start_paused = true)]
async fn no_priority_starves_unless_an_override_sheds_it() {
    let service = TestService::with("inbound: { max_concurrent: 10 }");
    let flood = || [&[0; 20][..], &[1, 2, 3, 3]].concat();
    assert_eq!(service.served(flood()).await, [10, 0, 0, 0]);
    assert_eq!(service.served(flood()).await, [7, 1, 1, 1]);

    service.rig.engage(&[("shed", "p2")]);
    pass(10_000).await;
    assert_eq!(service.served([3, 2, 1, 0]).await, [1, 1, 0, 0]);
    assert_eq!(service.served([0; 12]).await, [10, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_charges_each_key_its_cost_and_reports_what_is_left() {
    let service =
        TestService::with("inbound: { rate_limit: { rate: 2/s, burst: 10, per_key: true } }");
    let rate_limit_headers = async |path| {
        let (status, headers) = service.get(path, "").await;
        let names = [
            "ratelimit-limit",
            "ratelimit-remaining",
            "ratelimit-reset",
            "retry-after",
        ];
        (
            status,
            names.map(|name| {
                headers
                    .get(name)
                    .map_or(0, |value| value.to_str().unwrap().parse().unwrap())
            }),
        )
    };
    assert_eq!(rate_limit_headers("/0/7/1/0").await, (200, [10, 3, 4, 0]));
    assert_eq!(rate_limit_headers("/0/7/1/0").await, (429, [10, 3, 4, 2]));
    assert_eq!(rate_limit_headers("/0/99/2/0").await, (200, [10, 0, 5, 0]));
    pass(2000).await;
    assert_eq!(rate_limit_headers("/0/7/1/0").await.0, 200);

    service
        .rig
        .push_policy("inbound: { rate_limit: { rate: 1/s } }");
    assert_eq!(
        [
            rate_limit_headers("/0/1/3/0").await.0,
            rate_limit_headers("/0/1/4/0").await.0
        ],
        [200, 429]
    );
}

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_of_ten_thousand_keys_goes_first() {
    let service = TestService::with("inbound: { rate_limit: { rate: 1/h, per_key: true } }");
    for key in 0..=10_000 {
        assert_eq!(service.status(format!("/0/1/{key}/0")).await, 200);
    }
    assert_eq!(
        [
            service.status("/0/1/1/0".into()).await,
            service.status("/0/1/0/0".into()).await
        ],
        [429, 200]
    );
}

#[tokio::test(start_paused = true)]
async fn requests_are_counted_for_each_slo() {
    let service = TestService::with(
        "slos: { up: { target: 99% }, whole: { target: 99%, degraded: bad }, fast: { target: 99%, under: 500ms } }",
    );
    for takes in [500, 501, 13] {
        service.status(format!("/0/1/0/{takes}")).await;
    }
    cancel_after(10, service.get("/0/1/0/20", "")).await;
    service
        .rig
        .engage(&[("brownout", "extras"), ("shed", "p3")]);
    assert_eq!(service.served([0, 3]).await, [1, 0, 0, 0]);

    let inbound = service.rig.agent.status().inbound.unwrap();
    assert_eq!(
        ["full", "degraded", "failed", "shed"].map(|served| inbound.served[served]),
        [2, 1, 2, 1]
    );
    assert_eq!(
        ["up", "whole", "fast"].map(|slo| (inbound.slos[slo].part, inbound.slos[slo].all)),
        [(3, 6), (4, 6), (4, 6)]
    );
}

#[tokio::test(start_paused = true)]
async fn using_a_key_keeps_it_among_the_ten_thousand_that_are_remembered() {
    let service =
        TestService::with("inbound: { rate_limit: { rate: 1/h, burst: 1, per_key: true } }");
    let status = async |key: u32| service.get(&format!("/0/1/{key}/0"), "").await.0;
    for key in 0..10_000 {
        assert_eq!(status(key).await, 200);
    }
    assert_eq!(
        [
            status(0).await,
            status(10_000).await,
            status(0).await,
            status(1).await
        ],
        [429, 200, 429, 200]
    );
}

#[tokio::test(start_paused = true)]
async fn inner_middleware_sees_the_deadline_and_one_deadline_header() {
    let rig = Rig::with("");
    rig.push_policy("inbound: { deadline: 300ms }");
    // This does its work in `call`, before its future is polled.
    let inner = tower::service_fn(|request: Request<Body>| {
        let headers: Vec<_> = request
            .headers()
            .get_all("fusebox-deadline-ms")
            .iter()
            .collect();
        let seen = format!(
            "{headers:?} {:?}",
            Deadline::current().map(Deadline::time_left)
        );
        std::future::ready(http::Response::builder().body(seen))
    });
    let service = tower::Layer::layer(&rig.agent.inbound_layer(), inner);
    for (lines, left) in [
        (&["5000"][..], 300),
        (&["5000", "200"], 200),
        (&["5000, 100"], 100),
        (&[], 300),
    ] {
        let mut request = Request::builder();
        for line in lines {
            request = request.header("fusebox-deadline-ms", *line);
        }
        let response = service
            .clone()
            .oneshot(request.body(Body::empty()).unwrap())
            .await
            .unwrap();
        assert_eq!(*response.body(), format!("[\"{left}\"] Some({left}ms)"));
    }
}
