//! The sidecar's two proxies.

use std::sync::Arc;

use reqwest::Method;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::rig::{Answer, Reply, Server, Sidecar, Upstream, run, until};

/// `fields` are those of the dependency `db`.
async fn calling(fields: &str) -> (Server, Upstream, Sidecar) {
    let server = Server::with_policy(&format!(
        "dependencies: {{ db: {{ timeout: 60s, {fields} }} }}"
    ))
    .await;
    let upstream = Upstream::start().await;
    let sidecar = Sidecar::start(&server, &format!("--upstream db={}/v2", upstream.url)).await;
    (server, upstream, sidecar)
}

#[track_caller]
fn rejected(answer: &Answer, status: u16, cause: &str) {
    answer.refused(status, cause);
    assert_eq!(answer.headers["fusebox-rejected"], cause);
}

#[tokio::test]
async fn a_call_goes_to_its_upstream_only_and_without_the_last_hops_headers() {
    let (_server, upstream, sidecar) = calling("").await;
    upstream.will(&[Reply::Status(302, "location: /elsewhere\r\nkeep-alive: 5\r\nconnection: x-hop\r\nx-hop: 1\r\nfusebox-rejected: shed\r\n")]);
    let headers = [
        ("host", "other.test"),
        ("connection", "X-Secret"),
        ("x-secret", "1"),
        ("te", "gzip"),
        ("proxy-authorization", "p"),
        ("x-kept", "1"),
    ];
    let api = headers
        .into_iter()
        .fold(sidecar.api.clone(), |api, (name, value)| {
            api.with(name, value)
        });

    let answer = Answer::to(api.request(Method::DELETE, "/call/db/a%2Fb?q=1&r")).await;

    let mut names: Vec<_> = answer.headers.keys().map(|name| name.as_str()).collect();
    names.sort();
    assert_eq!(
        (answer.status, names),
        (302, vec!["content-length", "date", "location"])
    );
    let head = upstream.received().remove(0).head;
    let mut lines: Vec<_> = head.trim_end().lines().collect();
    lines.sort();
    let host = upstream.url.replace("http://", "host: ");
    assert_eq!(
        lines,
        [
            "DELETE /v2/a%2Fb?q=1&r HTTP/1.1",
            "accept: */*",
            "fusebox-deadline-ms: 60000",
            &host,
            "x-kept: 1"
        ]
    );

    assert!(
        sidecar
            .get("/call/dbb/a")
            .await
            .refused(404, "unknown_upstream")
            .contains("did you mean \"db\"")
    );
    sidecar
        .get("/call/db/..%2Fadmin")
        .await
        .refused(400, "malformed_request");
    assert_eq!(
        (
            sidecar.get("/livez").await.status,
            upstream.received().len()
        ),
        (200, 0)
    );
}

#[tokio::test]
async fn an_answer_is_streamed_and_each_refusal_names_its_cause() {
    let (_server, upstream, sidecar) =
        calling("bulkhead: { max_concurrent: 1 }, rate_limit: { rate: 1/h, burst: 2 }").await;
    let go = Arc::new(Notify::new());
    upstream.will(&[Reply::Paused(
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n",
        go.clone(),
        "1\r\nb\r\n0\r\n\r\n",
    )]);

    let mut streamed = sidecar
        .api
        .request(Method::GET, "/call/db")
        .send()
        .await
        .unwrap();
    assert_eq!(streamed.chunk().await.unwrap().unwrap(), "a");
    rejected(&sidecar.get("/call/db").await, 503, "bulkhead");
    go.notify_one();
    assert_eq!(streamed.text().await.unwrap(), "b");

    let limited = sidecar.get("/call/db").await;
    rejected(&limited, 429, "rate_limit");
    assert!(
        limited.headers["retry-after"]
            .to_str()
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 3000
    );
    rejected(
        &Answer::to(
            sidecar
                .api
                .with("fusebox-deadline-ms", "0")
                .request(Method::GET, "/call/db"),
        )
        .await,
        504,
        "deadline",
    );
}

#[tokio::test]
async fn pushing_a_new_threshold_leaves_an_open_breaker_open() {
    let (server, upstream, sidecar) = calling("breaker: { failure_rate: 50%, open_for: 1h }").await;
    for status in [[200; 10], [500; 10]].concat() {
        upstream.will(&[Reply::Status(status, "")]);
        assert_eq!(sidecar.get("/call/db").await.status, status);
    }

    server
        .push(
            "dependencies: { db: { timeout: 60s, breaker: { failure_rate: 90%, open_for: 1ms } } }",
        )
        .await;

    rejected(&sidecar.get("/call/db").await, 503, "breaker");
    assert_eq!(upstream.received().len(), 20);
    let status = until(
        async || server.cli("status checkout").await.out,
        |out| out.contains("failed"),
    )
    .await;
    assert!(
        status.contains("open on 1 of 1 instance")
            && status.contains("50% of 20 calls failed; the limit is 50%"),
        "{status}"
    );
}

#[tokio::test]
async fn a_last_good_answer_is_marked_and_never_crosses_between_callers() {
    let (_server, upstream, sidecar) = calling("fallback: { max_staleness: 1h }").await;
    let ask = async |method, user| {
        Answer::to(
            sidecar
                .api
                .with("authorization", user)
                .request(method, "/call/db/me"),
        )
        .await
    };
    assert!(
        !ask(Method::GET, "ada")
            .await
            .headers
            .contains_key("fusebox-degraded")
    );

    upstream.will(&[Reply::Reset]);

    let stale = ask(Method::GET, "ada").await;
    assert_eq!(
        (stale.status, stale.body.as_str()),
        (200, Some("status: 200"))
    );
    assert!(
        stale.headers["fusebox-degraded"]
            .to_str()
            .unwrap()
            .starts_with("transient; age=")
    );
    rejected(&ask(Method::GET, "bob").await, 503, "transient");
    rejected(&ask(Method::POST, "ada").await, 503, "transient");
}

#[tokio::test]
async fn a_last_good_answer_has_an_age_and_is_not_what_was_deleted_or_must_be_revalidated() {
    let (_server, upstream, sidecar) = calling("fallback: { max_staleness: 1h }").await;
    let ask = async |method, path: &str, trace: u8| {
        let api = sidecar
            .api
            .with("baggage", &format!("sentry-trace_id={trace},tenant=a"));
        Answer::to(
            api.with("newrelic", &trace.to_string())
                .request(method, &format!("/call/db/{path}")),
        )
        .await
    };
    for (path, headers) in [
        ("kept", "age: 500\r\n"),
        ("deleted", ""),
        ("no-cache", "cache-control: no-cache\r\n"),
        (
            "revalidated",
            "cache-control: max-age=0, must-revalidate\r\n",
        ),
    ] {
        upstream.will(&[Reply::Status(200, headers)]);
        ask(Method::GET, path, 1).await.ok();
    }
    ask(Method::DELETE, "deleted", 1).await.ok();

    upstream.will(&[Reply::Reset]);

    for path in ["deleted", "no-cache", "revalidated"] {
        rejected(&ask(Method::GET, path, 1).await, 503, "transient");
    }
    let kept = ask(Method::GET, "kept", 2).await;
    assert_eq!(kept.status, 200);
    assert!(
        (500..600).contains(
            &kept.headers["age"]
                .to_str()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        )
    );
}

#[tokio::test]
async fn the_service_gets_one_deadline_header_with_the_sooner_deadline() {
    let server = Server::with_policy("inbound: { deadline: 60s }").await;
    let service = Upstream::start().await;
    let sidecar = Sidecar::start(&server, &format!("--inbound 127.0.0.1:0={}", service.url)).await;
    let front = sidecar.front.unwrap();

    for (api, limit) in [
        (front.with("fusebox-deadline-ms", "500000"), 60_000),
        (front.with("fusebox-deadline-ms", "30000"), 30_000),
        (front.with("fusebox-deadline-ms", "soon"), 60_000),
        (front.with("connection", "fusebox-deadline-ms"), 60_000),
        (front.clone(), 60_000),
    ] {
        Answer::to(api.request(Method::GET, "/")).await.ok();
        let head = service.received().remove(0).head;
        let values: Vec<_> = head
            .lines()
            .filter_map(|line| line.strip_prefix("fusebox-deadline-ms: "))
            .collect();
        assert_eq!(values.len(), 1, "{head}");
        assert!(
            (limit - 10_000..=limit).contains(&values[0].parse::<u32>().unwrap()),
            "{head}"
        );
    }
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_and_a_handshake_within_connect_timeout() {
    let server =
        Server::with_policy("dependencies: { mute: { timeout: 1h, connect_timeout: 100ms } }")
            .await;
    let (upstream, mute) = (
        Upstream::start().await,
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let mut flags = format!("--upstream mute=https://{}", mute.local_addr().unwrap());
    for name in ["stranger", "trusted"] {
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        server.save("roots.pem", cert.pem());
        let config = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            config
                .with_single_cert(vec![cert.into()], signing_key.into())
                .unwrap(),
        ));
        let (listener, behind) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            upstream.url.replace("http://", ""),
        );
        flags += &format!(
            " --upstream {name}=https://{}",
            listener.local_addr().unwrap()
        );
        tokio::spawn(async move {
            let mut client = tls.accept(listener.accept().await?.0).await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(behind).await?).await
        });
    }
    let mut command = Sidecar::command(&server, &server.admin.agent_token().await, &flags);
    let sidecar = Sidecar::spawn(command.env("SSL_CERT_FILE", "roots.pem")).await;
    server.admin.await_current_agents(1).await;

    assert_eq!(sidecar.get("/call/trusted").await.body, "status: 200");
    assert!(
        sidecar
            .get("/call/stranger")
            .await
            .refused(503, "connect")
            .contains("certificate")
    );
    rejected(&sidecar.get("/call/mute").await, 503, "connect");
    assert_eq!(upstream.received().len(), 1);
}

#[tokio::test]
async fn in_front_of_a_service_it_admits_sets_deadlines_and_counts_for_slos() {
    let policy = "inbound: { deadline: 60s, rate_limit: { rate: 1/h, burst: 1, per_key: true } }\nslos: { up: { target: 99% } }";
    let (server, service) = (Server::with_policy(policy).await, Upstream::start().await);
    let flags = format!(
        "--inbound 127.0.0.1:0={} --priority /search=p3 --priority /search/own=p1 --key-header x-tenant",
        service.url
    );
    let sidecar = Sidecar::start(&server, &flags).await;
    let front = sidecar
        .front
        .unwrap()
        .with("host", "shop.test")
        .with("x-forwarded-for", "192.0.2.1");
    let ask = async |tenant, path| {
        Answer::to(front.with("x-tenant", tenant).request(Method::GET, path)).await
    };

    ask("a", "/search").await.ok();
    let head = service.received().remove(0).head;
    for line in [
        "host: shop.test\r",
        "x-forwarded-for: 192.0.2.1, 127.0.0.1\r",
    ] {
        assert!(head.contains(line), "{head}");
    }
    rejected(&ask("a", "/pay").await, 429, "rate_limit");

    assert_eq!(
        server
            .cli("priority shed checkout P2 --for 1h --reason test --wait")
            .await
            .status,
        0
    );
    for path in ["/search/tea", "//%73earch;id=1"] {
        rejected(&ask("b", path).await, 503, "shed");
    }
    ask("b", "/search/own/tea").await.ok();
    ask("c", "/searches").await.ok();

    service.will(&[Reply::Silence]);
    rejected(
        &Answer::to(
            front
                .with("fusebox-deadline-ms", "50")
                .request(Method::GET, "/pay"),
        )
        .await,
        504,
        "deadline",
    );
    let counted = async || {
        server
            .admin
            .checkout()
            .await
            .inbound
            .totals
            .into_values()
            .collect::<Vec<_>>()
    };
    // Degraded, failed, full and shed.
    until(counted, |totals| *totals == [0, 1, 3, 3]).await;
    assert_eq!(server.admin.checkout().await.unenforced, []);
    until(
        async || server.cli("status checkout").await.out,
        |status| status.contains("SLO up: "),
    )
    .await;
}

#[tokio::test]
async fn a_bad_flag_says_what_to_write() {
    let server = Server::start().await;
    for (flags, words) in [
        ("--upstream db", "put = between"),
        ("--upstream db=localhost:80", "like http://HOST:PORT"),
        ("--upstream db=http://me:secret@127.0.0.1", "no credentials"),
        (
            "--upstream db=http://127.0.0.1:1 --upstream db=http://127.0.0.1:2",
            "two --upstream",
        ),
        (
            "--inbound 127.0.0.1:0=http://127.0.0.1:1 --priority /a=p4",
            "is not known",
        ),
    ] {
        let ran =
            run(Sidecar::command(&server, "any", flags).args(["--listen", "127.0.0.1:0"])).await;
        assert!(ran.status == 2 && ran.err.contains(words), "{ran:?}");
    }
}

#[tokio::test]
async fn a_get_keeps_its_chunked_body_through_both_proxies() {
    let (server, echo) = (
        Server::with_policy("").await,
        axum::Router::new().fallback(async |body: String| body),
    );
    let service = crate::rig::Mock::start(echo).await;
    let sidecar = Sidecar::start(
        &server,
        &format!("--inbound 127.0.0.1:0={0} --upstream db={0}", service.url),
    )
    .await;

    for api in [&sidecar.api, sidecar.front.as_ref().unwrap()] {
        let request = api
            .request(Method::GET, "/call/db/search")
            .header("transfer-encoding", "chunked");
        let body = reqwest::Body::wrap_stream(futures_util::stream::iter(
            ["a ", "query"].map(Ok::<_, String>),
        ));
        assert_eq!(Answer::to(request.body(body)).await.body, "a query");
    }
}
