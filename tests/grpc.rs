//! gRPC through the sidecar, with grpcio's and grpc-go's own clients and grpcio's server.

use fusebox_api::ServiceState;
use fusebox_shared::protocol::BreakerState;
use serde_json::json;
use tokio::process::Command;

use crate::rig::{Peer, Server, Sidecar, Upstream, run, until};

const SERVER: &str = "tests/peers/grpc_server.py";
const CLIENT: &str = "tests/peers/grpc_client.py";

/// A client's sidecar, which calls the server's sidecar, which forwards to the server.
struct Chain {
    server: Server,
    caller: Sidecar,
    callee: Sidecar,
    _peer: Peer,
}

impl Chain {
    /// With `has_tls`, both of the hops after the caller's sidecar use TLS.
    async fn start(policy: &str, has_tls: bool) -> Self {
        let server = Server::with_policy(policy).await;
        let signed = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let certificate = server.save("cert.pem", signed.cert.pem());
        let key = server.save("key.pem", signed.signing_key.serialize_pem());
        let files = [certificate.to_str().unwrap(), key.to_str().unwrap()];
        let trust = |command: &mut Command| _ = command.env("SSL_CERT_FILE", &certificate);

        let peer = Peer::serve(SERVER, if has_tls { &files } else { &[] }).await;
        let flags = if has_tls {
            format!(
                "--inbound 127.0.0.1:0=https://{} --tls-cert cert.pem --tls-key key.pem",
                peer.address
            )
        } else {
            format!("--inbound 127.0.0.1:0=http://{}", peer.address)
        };
        let callee = Sidecar::start_as(&server, "callee", &flags, trust).await;
        let flags = format!(
            "--upstream echo={} --outbound 127.0.0.1:0=echo",
            callee.front_url()
        );
        let caller = Sidecar::start_as(&server, "caller", &flags, trust).await;
        Self {
            server,
            caller,
            callee,
            _peer: peer,
        }
    }

    /// Makes unary calls, and returns how each ended.
    async fn call(&self, method: &str, messages: &[&str]) -> Vec<String> {
        Peer::run(
            CLIENT,
            &[&[&*self.caller.outbound[0], method], messages].concat(),
        )
        .await
    }

    async fn served(&self, how: &str) -> f64 {
        self.callee
            .metric(&format!("agent_requests_total{{served=\"{how}\"}}"))
            .await
    }
}

#[tokio::test]
#[ignore = "needs the Python packages and the Go client that `make test` installs"]
async fn grpcio_and_grpc_go_make_every_kind_of_call_through_both_proxies() {
    let policy = "
inbound:
  deadline: 2s
  routes: [{ match: /test.Echo/Stream*, stream: true }]
dependencies:
  echo:
    timeout: 2s
    routes: [{ name: streams, match: /test.Echo/Stream*, stream: true }]";
    let try_both_clients = async |has_tls| {
        let chain = Chain::start(policy, has_tls).await;
        let address = &chain.caller.outbound[0];
        let mut go = Command::new("grpc-go-client");
        let arguments = [address.as_str()];
        let (python, go) = tokio::join!(Peer::run(CLIENT, &arguments), run(go.arg(address)));
        assert_eq!(python, ["Every call passed."]);
        assert_eq!(go.out, "Every call passed.\n", "{}", go.err);

        // Each client got one NOT_FOUND and one DATA_LOSS. No cancellation counts as a failure.
        let count = async |event| chain.caller.count("echo", event).await;
        assert_eq!(
            [count("business_errors").await, count("other_errors").await],
            [2, 0]
        );
        assert_eq!(count("server_errors").await, 2);
    };
    tokio::join!(try_both_clients(false), try_both_clients(true));
}

#[tokio::test]
#[ignore = "needs the Python packages that `make test` installs"]
async fn a_backend_that_answers_unavailable_opens_the_breaker_and_is_shown_as_failing() {
    let policy = "dependencies: { echo: { timeout: 30s, breaker: { min_calls: 20, failure_rate: 100%, open_for: 1h } } }";
    let chain = Chain::start(policy, false).await;

    // Half of the errors come in the head of the response, and half in its trailers.
    let mut messages = ["unavailable", "unavailable:late"].repeat(10);
    messages.push("tea");
    let mut endings = chain.call("Unary", &messages).await;

    assert_eq!(endings.pop().unwrap(), "UNAVAILABLE breaker");
    assert_eq!(endings, ["UNAVAILABLE Down for now."; 20]);
    assert_eq!(
        [chain.served("failed").await, chain.served("full").await],
        [20.0, 0.0]
    );
    let service = until(
        async || chain.server.admin.checkout().await,
        |service| {
            let has_every_failure = service.calls[0]
                .calls
                .is_some_and(|calls| calls.failed == Some(20));
            has_every_failure && service.summary.state == ServiceState::Failing
        },
    )
    .await;
    assert_eq!(service.calls[0].breakers, [(BreakerState::Open, 1)].into());
}

#[tokio::test]
#[ignore = "needs the Python packages that `make test` installs"]
async fn only_a_method_whose_route_says_so_is_retried_and_each_refusal_is_a_status() {
    let policy = "
inbound:
  routes: [{ match: /test.Echo/Charge, switch: cards }]
dependencies:
  echo:
    timeout: 30s
    idempotent: true
    retry: { max_attempts: 2 }
    routes:
      - { name: read, match: /test.Echo/Unary, idempotent: true }
      - { name: rare, match: /test.Echo/Rare, rate_limit: { rate: 1/h, burst: 1 } }
switches: { cards: { kind: kill } }";
    let chain = Chain::start(policy, false).await;

    assert_eq!(chain.call("Unary", &["flaky:1"]).await, ["OK flaky:1"]);
    assert_eq!(
        chain.call("Charge", &["flaky:2"]).await,
        ["UNAVAILABLE Try again."]
    );
    assert_eq!(chain.call("Unary", &["count:flaky:2"]).await, ["OK 1"]);
    assert_eq!(
        chain.call("Rare", &["", ""]).await,
        [
            "UNIMPLEMENTED Method not found!",
            "RESOURCE_EXHAUSTED rate_limit"
        ]
    );

    let admin = &chain.server.admin;
    admin
        .delivered(&admin.engage("cards", json!({})).await)
        .await;
    assert_eq!(
        chain.call("Charge", &["tea"]).await,
        ["UNAVAILABLE A switch has turned this feature off for now."]
    );
    let on_the_wrong_address = chain.caller.url.replace("http://", "");
    let endings = Peer::run(CLIENT, &[&on_the_wrong_address, "Unary", "tea"]).await;
    assert!(
        endings[0].starts_with("UNIMPLEMENTED A gRPC call needs an address of its own."),
        "{endings:?}"
    );
}

#[tokio::test]
#[ignore = "needs the Python packages that `make test` installs"]
async fn any_call_is_retried_if_it_never_connected() {
    let server =
        Server::with_policy("dependencies: { echo: { timeout: 30s, retry: { errors: connect } } }")
            .await;
    let (url, _held) = Upstream::refusing();
    let sidecar = Sidecar::start(
        &server,
        &format!("--upstream echo={url} --outbound 127.0.0.1:0=echo"),
    )
    .await;

    let endings = Peer::run(CLIENT, &[&sidecar.outbound[0], "Charge", "tea"]).await;

    assert_eq!(endings, ["UNAVAILABLE connect"]);
    assert_eq!(sidecar.count("echo", "connect_errors").await, 3);
}
