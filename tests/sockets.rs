//! Faults on real sockets, through the sidecar and through the layer around reqwest.

use std::time::Duration;

use fusebox_agent::{Agent, http::Http};
use reqwest::{Client, Method};
use tower::{Layer, ServiceExt};

use crate::rig::{
    Reply::{self, Raw, Reset, Silence, Status},
    Server, Sidecar, Upstream, checkout_agent, until,
};

const POLICY: &str = "dependencies:
  safe: { timeout: 60s, idempotent: true, retry: { budget: none } }
  eager: { timeout: 60s, idempotent: true, retry: { budget: none, errors: [transient] } }
  once: { timeout: 60s, retry: { budget: none, errors: [connect, timeout, transient, 429, 5xx] } }
  hasty: { timeout: 2s, idempotent: true, retry: { max_attempts: 2 } }
  hasty-once: { timeout: 2s, retry: {} }
  keyed: { timeout: 60s, idempotent: keyed, retry: { budget: none } }
  down: { timeout: 60s, retry: {} }
waive: { unsafe-retry: The agent is to refuse these retries by itself. }";

const OK: Reply = Status(200, "");
const SHORT: Reply = Raw("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nhalf");
const TORN: Reply = Raw("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n");

enum Caller {
    Sidecar(Box<Sidecar>),
    Library(Agent, Client),
}

struct Bench {
    server: Server,
    caller: Caller,
    method: Method,
    upstream: Upstream,
    refusing: (String, tokio::net::TcpSocket),
}

impl Bench {
    /// One of each kind of caller.
    async fn both() -> [Self; 2] {
        [Self::new(true).await, Self::new(false).await]
    }

    async fn new(sidecar: bool) -> Self {
        let (server, upstream, refusing) = (
            Server::with_policy(POLICY).await,
            Upstream::start().await,
            Upstream::refusing(),
        );
        let caller = if sidecar {
            let flags = ["safe", "eager", "once", "hasty", "hasty-once", "keyed"]
                .map(|name| format!("--upstream {name}={} ", upstream.url));
            let flags = format!("{} --upstream down={}", flags.concat(), refusing.0);
            Caller::Sidecar(Sidecar::start(&server, &flags).await.into())
        } else {
            let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
                .start()
                .await
                .unwrap();
            server.admin.await_current_agents(1).await;
            Caller::Library(
                agent,
                Client::builder()
                    .no_proxy()
                    .tls_certs_only([])
                    .build()
                    .unwrap(),
            )
        };
        Self {
            server,
            caller,
            method: Method::PUT,
            upstream,
            refusing,
        }
    }

    /// The answer's body, or the cause of there being none.
    async fn send(&self, dependency: &str, bytes: usize) -> String {
        let answer = match &self.caller {
            Caller::Sidecar(sidecar) => {
                let request = sidecar
                    .api
                    .request(self.method.clone(), &format!("/call/{dependency}/orders"));
                match request.body(vec![0; bytes]).send().await {
                    Ok(answer) => answer
                        .headers()
                        .get("fusebox-rejected")
                        .map(|cause| cause.to_str().unwrap().into())
                        .map_or(Ok(answer), Err),
                    Err(_) => Err("torn".into()),
                }
            }
            Caller::Library(agent, client) => {
                let url = if dependency == "down" {
                    &self.refusing.0
                } else {
                    &self.upstream.url
                };
                let guarded: Http<Client> = agent
                    .dependency(dependency)
                    .http_layer()
                    .layer(client.clone());
                let answer = guarded
                    .oneshot(
                        client
                            .request(self.method.clone(), format!("{url}/orders"))
                            .body(vec![0; bytes])
                            .build()
                            .unwrap(),
                    )
                    .await;
                answer
                    .inspect(|answer| assert_eq!(answer.url().path(), "/orders"))
                    .map_err(|error| error.cause().to_string())
            }
        };
        match answer {
            Ok(answer) => answer.text().await.unwrap_or("torn".into()),
            Err(cause) => cause,
        }
    }

    /// What the caller gets, and how many requests the dependency does.
    #[track_caller]
    fn expect(
        &self,
        dependency: &str,
        script: &[Reply],
        got: &str,
        requests: usize,
    ) -> impl Future<Output = ()> {
        self.upstream.will(script);
        let at = std::panic::Location::caller();
        async move {
            let outcome = self.send(dependency, 5).await;
            let bodies: Vec<_> = self
                .upstream
                .received()
                .iter()
                .map(|request| request.body_bytes)
                .collect();
            assert_eq!((outcome.as_str(), bodies), (got, vec![5; requests]), "{at}");
        }
    }

    async fn counts(&self, dependency: &str, counter: &str, expected: u64) {
        let total = async || {
            let all = self.server.admin.checkout().await.dependencies;
            all.into_iter()
                .find(|calls| calls.name.as_str() == dependency)
                .unwrap()
                .totals
                .remove(counter)
        };
        until(total, |total| *total == Some(expected)).await;
    }
}

#[tokio::test]
async fn a_refused_connection_is_retried_even_if_the_call_is_not_idempotent() {
    for mut bench in Bench::both().await {
        bench.method = Method::POST;
        bench.expect("down", &[], "connect", 0).await;
        bench.counts("down", "connect_errors", 3).await;
    }
}

#[tokio::test]
async fn a_slow_answer_times_out_and_is_asked_for_again_only_if_that_is_safe() {
    for bench in Bench::both().await {
        bench.expect("hasty", &[Silence], "timeout", 2).await;
        bench
            .expect("hasty-once", &[Silence, OK], "timeout", 1)
            .await;
    }
}

#[tokio::test]
async fn a_reset_after_the_body_was_sent_is_transient() {
    for bench in Bench::both().await {
        bench.expect("eager", &[Reset, OK], "status: 200", 2).await;
        bench.expect("safe", &[Reset, OK], "transient", 1).await;
        bench.expect("once", &[Reset, OK], "transient", 1).await;
    }
}

#[tokio::test]
async fn a_partial_answer_is_never_passed_off_as_whole() {
    for bench in Bench::both().await {
        bench.expect("eager", &[SHORT, OK], "status: 200", 2).await;
        bench.expect("once", &[SHORT, OK], "transient", 1).await;
        bench.expect("eager", &[TORN, OK], "torn", 1).await;
        bench.counts("eager", "other_errors", 2).await;
    }
}

#[tokio::test]
async fn a_429_is_retried_no_sooner_than_it_asks() {
    for bench in Bench::both().await {
        bench
            .upstream
            .will(&[Status(429, "retry-after: 1\r\n"), OK]);
        assert_eq!(bench.send("safe", 5).await, "status: 200");
        let received = bench.upstream.received();
        assert!(received[1].at - received[0].at >= Duration::from_secs(1));
        bench
            .expect(
                "safe",
                &[Status(429, "retry-after: 31\r\n"), OK],
                "status: 429",
                1,
            )
            .await;
        bench
            .expect(
                "safe",
                &[Status(429, "retry-after: 2 minutes\r\n"), OK],
                "status: 429",
                1,
            )
            .await;
        bench
            .expect(
                "safe",
                &[Status(429, "retry-after: 0\r\nretry-after: 60.0\r\n"), OK],
                "status: 429",
                1,
            )
            .await;
        bench
            .expect(
                "once",
                &[Status(429, "retry-after: 0\r\n"), OK],
                "status: 429",
                1,
            )
            .await;
    }
}

#[tokio::test]
async fn a_503_is_retried_and_the_last_one_reaches_the_caller() {
    for bench in Bench::both().await {
        bench
            .expect(
                "safe",
                &[Status(503, ""), Status(503, ""), OK],
                "status: 200",
                3,
            )
            .await;
        bench
            .expect("safe", &[Status(503, "")], "status: 503", 3)
            .await;
        bench
            .expect("safe", &[Status(500, ""), OK], "status: 500", 1)
            .await;
        bench
            .expect("once", &[Status(503, ""), OK], "status: 503", 1)
            .await;
    }
}

#[tokio::test]
async fn a_body_of_a_mebibyte_is_kept_for_retries_and_a_larger_one_is_sent_once() {
    for bench in Bench::both().await {
        bench.upstream.will(&[Status(503, "")]);
        for (bytes, requests) in [(1 << 20, 3), ((1 << 20) + 1, 1)] {
            assert_eq!(bench.send("safe", bytes).await, "status: 503");
            let bodies: Vec<_> = bench
                .upstream
                .received()
                .iter()
                .map(|request| request.body_bytes)
                .collect();
            assert_eq!(bodies, vec![bytes; requests]);
        }
    }
}

#[tokio::test]
async fn a_post_or_a_patch_is_repeated_only_with_a_key() {
    for mut bench in Bench::both().await {
        for method in [Method::POST, Method::PATCH] {
            bench.method = method;
            bench
                .expect("safe", &[Status(503, ""), OK], "status: 503", 1)
                .await;
            bench.expect("eager", &[Reset, OK], "transient", 1).await;
            bench
                .expect("keyed", &[Status(503, ""), OK], "status: 200", 2)
                .await;
        }
        bench.expect("hasty", &[Silence, OK], "timeout", 1).await;
    }
}

#[tokio::test]
async fn a_large_body_arrives_whole() {
    for bench in Bench::both().await {
        assert_eq!(bench.send("safe", 20_000_001).await, "status: 200");
        assert_eq!(bench.upstream.received()[0].body_bytes, 20_000_001);
    }
}
