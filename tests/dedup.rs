//! Keyed writes, which run once across two sidecars that share a real Redis or a real PostgreSQL.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use reqwest::{Method, RequestBuilder};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
    sync::RwLock,
    time::sleep,
};

use crate::rig::{Answer, Mock, Postgres, Server, Sidecar, Upstream, signal, until, unused_port};

const POLICY: &str = "inbound: { idempotency: { keep: 24h } }";

enum Store {
    Redis {
        port: u16,
        folder: tempfile::TempDir,
        process: Option<Child>,
    },
    Postgres(Postgres),
}

impl Store {
    async fn redis() -> Self {
        let mut store = Self::Redis {
            port: unused_port(),
            folder: tempfile::tempdir().unwrap(),
            process: None,
        };
        store.start_again().await;
        store
    }

    fn url(&self) -> String {
        match self {
            Self::Redis { port, .. } => format!("redis://127.0.0.1:{port}"),
            Self::Postgres(postgres) => format!("{}/postgres", postgres.url),
        }
    }

    async fn stop(&mut self) {
        match self {
            Self::Redis { process, .. } => process.take().unwrap().kill().await.unwrap(),
            Self::Postgres(postgres) => postgres.stop().await,
        }
    }

    async fn start_again(&mut self) {
        match self {
            Self::Redis {
                port,
                folder,
                process,
            } => {
                let mut redis = Command::new("redis-server");
                redis.args([
                    "--bind",
                    "127.0.0.1",
                    "--appendonly",
                    "yes",
                    "--port",
                    &port.to_string(),
                ]);
                redis
                    .current_dir(folder.path())
                    .stdout(Stdio::null())
                    .kill_on_drop(true);
                *process = Some(redis.spawn().unwrap());
                let port = *port;
                until(
                    async || TcpStream::connect(("127.0.0.1", port)).await.is_ok(),
                    |is_up| *is_up,
                )
                .await;
            }
            Self::Postgres(postgres) => postgres.start_again().await,
        }
    }
}

/// A service that numbers its writes, and holds its answers back while `gate` is locked for writing.
#[derive(Default)]
struct Shop {
    writes: AtomicU64,
    gate: RwLock<()>,
}

async fn write(
    State(shop): State<Arc<Shop>>,
    Path(status): Path<u16>,
    body: String,
) -> (StatusCode, [(&'static str, &'static str); 1], String) {
    let number = shop.writes.fetch_add(1, SeqCst) + 1;
    drop(shop.gate.read().await);
    (
        StatusCode::from_u16(status).unwrap(),
        [("location", "/orders/1")],
        format!("write {number} of {body}"),
    )
}

struct Rig {
    server: Server,
    shop: Arc<Shop>,
    sidecars: [Sidecar; 2],
    store: Store,
    _mock: Mock,
}

impl Rig {
    async fn start(store: Store) -> Self {
        let server = Server::with_policy(POLICY).await;
        let shop = Arc::<Shop>::default();
        let mock = Mock::start(
            Router::new()
                .route("/{status}", post(write))
                .with_state(shop.clone()),
        )
        .await;
        let flags = format!(
            "--inbound 127.0.0.1:0={} --key-header x-tenant --dedup-store {}",
            mock.url,
            store.url()
        );
        let sidecars = [
            Sidecar::start_as(&server, "first", &flags, |_| {}).await,
            Sidecar::start_as(&server, "second", &flags, |_| {}).await,
        ];
        Self {
            server,
            shop,
            sidecars,
            store,
            _mock: mock,
        }
    }

    fn request(&self, sidecar: usize, path: &str, key: &str) -> RequestBuilder {
        let request = self.sidecars[sidecar]
            .front
            .as_ref()
            .unwrap()
            .request(Method::POST, path);
        request.header("idempotency-key", key).body("tea")
    }

    async fn order(&self, sidecar: usize, key: &str) -> Answer {
        Answer::to(self.request(sidecar, "/201", key)).await
    }

    fn writes(&self) -> u64 {
        self.shop.writes.load(SeqCst)
    }

    async fn a_hundred_duplicates_run_once(&self) {
        let closed = self.shop.gate.write().await;
        let mut answers: FuturesUnordered<_> =
            (0..100).map(|number| self.order(number % 2, "a")).collect();
        for _ in 0..99 {
            answers.next().await.unwrap().refused(409, "in_flight");
        }
        drop(closed);
        let first = answers.next().await.unwrap();
        assert_eq!((first.status, &first.body), (201, &"write 1 of tea".into()));
        assert!(!first.headers.contains_key("idempotent-replayed"));

        for (sidecar, key) in [(0, "a"), (1, "\"a\"")] {
            let again = self.order(sidecar, key).await;
            assert_eq!((again.status, &again.body), (201, &first.body));
            assert_eq!(
                [
                    &again.headers["idempotent-replayed"],
                    &again.headers["location"]
                ],
                ["true", "/orders/1"]
            );
        }
        assert_eq!(self.writes(), 1);
    }

    async fn another_request_never_gets_the_answer(&self) {
        let same = || self.request(1, "/201", "a");
        for other in [
            same().body("coffee"),
            same().bearer_auth("ben"),
            same().header("cookie", "id=2"),
            same().header("x-jwt-payload", "ben"),
            same().header("host", "globex.example.com"),
            self.request(1, "/200", "a"),
        ] {
            Answer::to(other).await.refused(422, "key_reused");
        }
        self.order(0, &"k".repeat(256))
            .await
            .refused(400, "malformed_request");
        assert_eq!(self.writes(), 1);
        assert_eq!(
            Answer::to(same().header("x-tenant", "globex")).await.body,
            "write 2 of tea"
        );
    }

    async fn only_a_refusal_that_precedes_the_write_frees_its_key(&self) {
        for (status, runs) in [("500", 1), ("429", 2), ("401", 2)] {
            let before = self.writes();
            for sidecar in [0, 1] {
                let answer = Answer::to(self.request(sidecar, &format!("/{status}"), status)).await;
                assert_eq!(answer.status.to_string(), status);
            }
            assert_eq!(self.writes() - before, runs, "{status}");
        }
    }

    async fn a_caller_that_left_finds_its_answer_later(&self) {
        let closed = self.shop.gate.write().await;
        let before = self.writes();
        tokio::select! {
            answer = self.order(0, "left") => panic!("{answer:?}"),
            _ = until(async || self.writes(), |writes| *writes > before) => {}
        }
        drop(closed);
        let answer = until(
            async || self.order(1, "left").await,
            |answer| answer.status != 409,
        )
        .await;
        assert_eq!((answer.status, self.writes()), (201, before + 1));
    }

    async fn nothing_keyed_runs_while_the_store_is_down(&mut self) {
        let before = self.writes();
        self.store.stop().await;
        self.order(0, "b").await.refused(503, "dedup_store");
        assert_eq!(self.writes(), before);
        let unkeyed = self.sidecars[0]
            .front
            .as_ref()
            .unwrap()
            .request(Method::POST, "/200");
        Answer::to(unkeyed).await.ok();

        self.store.start_again().await;
        until(
            async || self.order(0, "b").await.status,
            |status| *status == 201,
        )
        .await;
        assert_eq!(self.order(1, "a").await.body, "write 1 of tea");
        assert_eq!(self.writes(), before + 2);
    }

    async fn a_key_expires_and_a_write_whose_sidecar_died_does_not_run_again(&self) {
        self.server
            .push("inbound: { idempotency: { keep: 1s } }")
            .await;
        let first = self.order(0, "brief").await.body;
        sleep(Duration::from_millis(1100)).await;
        assert_ne!(self.order(0, "brief").await.body, first);

        self.server
            .push("inbound: { idle_timeout: 5s, idempotency: {} }")
            .await;
        let _closed = self.shop.gate.write().await;
        let before = self.writes();
        let crash = async {
            until(async || self.writes(), |writes| *writes > before).await;
            signal(self.sidecars[0].id(), "KILL").await;
        };
        let (answer, ()) = tokio::join!(self.request(0, "/201", "c").send(), crash);
        assert!(answer.is_err());
        let answer = until(
            async || self.order(1, "c").await,
            |answer| answer.body["code"] != "in_flight",
        )
        .await;
        answer.refused(409, "outcome_unknown");
        assert_eq!(self.writes(), before + 1);
    }

    async fn a_write_on_a_stream_route_runs_once(&self) {
        self.server
            .push("inbound: { idempotency: {}, routes: [{ match: /201, stream: true }] }")
            .await;
        let before = self.writes();
        assert_eq!(self.order(0, "stream").await.status, 201);
        self.order(1, "stream")
            .await
            .refused(409, "already_answered");
        assert_eq!(self.writes(), before + 1);
    }

    async fn try_everything(mut self) {
        self.a_hundred_duplicates_run_once().await;
        self.another_request_never_gets_the_answer().await;
        self.only_a_refusal_that_precedes_the_write_frees_its_key()
            .await;
        self.a_caller_that_left_finds_its_answer_later().await;
        self.nothing_keyed_runs_while_the_store_is_down().await;
        self.a_write_on_a_stream_route_runs_once().await;
        self.a_key_expires_and_a_write_whose_sidecar_died_does_not_run_again()
            .await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_keyed_write_runs_once_with_redis() {
    Rig::start(Store::redis().await)
        .await
        .try_everything()
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_keyed_write_runs_once_with_postgresql() {
    Rig::start(Store::Postgres(Postgres::start().await))
        .await
        .try_everything()
        .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_write_that_never_reached_the_service_can_be_sent_again() {
    let store = Store::redis().await;
    let server = Server::with_policy(POLICY).await;
    let (url, _held) = Upstream::refusing();
    let sidecar = Sidecar::start(
        &server,
        &format!("--inbound 127.0.0.1:0={url} --dedup-store {}", store.url()),
    )
    .await;
    for _ in 0..2 {
        let request = sidecar.front.as_ref().unwrap().request(Method::POST, "/");
        Answer::to(request.header("idempotency-key", "a"))
            .await
            .refused(503, "connect");
    }
}

#[tokio::test]
async fn a_sidecar_with_no_store_rejects_the_policy_on_its_receipt() {
    let server = Server::with_policy("").await;
    let (url, _held) = Upstream::refusing();
    let _sidecar = Sidecar::start(&server, &format!("--inbound 127.0.0.1:0={url}")).await;
    server.save("policy.yaml", format!("service: checkout\n{POLICY}"));

    let ran = server
        .cli("apply policy.yaml --now --reason test --wait")
        .await;

    assert_eq!(ran.status, 1, "{ran:?}");
    let said = format!("{}{}", ran.out, ran.err);
    assert!(
        said.contains("inbound.idempotency needs a sidecar that has --inbound and --dedup-store"),
        "{ran:?}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_keyed_delete_whose_connection_breaks_is_not_sent_again() {
    let store = Store::redis().await;
    let server = Server::with_policy(POLICY).await;
    let writes = Arc::new(AtomicU64::new(0));
    // This service answers one request, and closes that connection when it has read the next.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut serving = tokio::task::JoinSet::new();
    let counted = writes.clone();
    serving.spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = [0; 4096];
            while let Ok(1..) = stream.read(&mut request).await {
                if request.starts_with(b"DELETE") {
                    counted.fetch_add(1, SeqCst);
                    break;
                }
                stream
                    .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                    .await
                    .unwrap();
            }
        }
    });
    let flags = format!("--inbound 127.0.0.1:0={url} --dedup-store {}", store.url());
    let sidecar = Sidecar::start(&server, &flags).await;
    let front = sidecar.front.as_ref().unwrap();
    let delete = || {
        front
            .request(Method::DELETE, "/7")
            .header("idempotency-key", "a")
    };
    Answer::to(front.request(Method::GET, "/")).await.ok();

    Answer::to(delete()).await;

    Answer::to(delete()).await.refused(409, "outcome_unknown");
    assert_eq!(writes.load(SeqCst), 1);
}
