//! `coalesce` and `cache`, which keep a stampede of identical reads from the upstream.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, header},
    response::IntoResponse,
    routing::get,
};
use futures_util::future::join_all;
use reqwest::Method;
use tokio::{sync::RwLock, time::sleep};

use crate::rig::{Answer, Mock, Server, Sidecar, Wire, until};

/// An upstream that numbers its answers, and holds them back while `gate` is locked for writing.
#[derive(Default)]
struct Origin {
    reads: AtomicU64,
    gate: RwLock<()>,
}

async fn read(
    State(origin): State<Arc<Origin>>,
    Path(page): Path<String>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let number = origin.reads.fetch_add(1, SeqCst) + 1;
    drop(origin.gate.read().await);
    let extra = match &*page {
        "session" => (header::SET_COOKIE, "id=1"),
        "secret" => (header::CACHE_CONTROL, "no-store"),
        _ => (header::SERVER, "origin"),
    };
    let user = headers
        .get("authorization")
        .map_or("", |user| user.to_str().unwrap());
    ([extra], format!("read {number}{user}"))
}

struct Rig {
    origin: Arc<Origin>,
    sidecar: Sidecar,
    _servers: (Server, Mock),
}

impl Rig {
    async fn with(fields: &str) -> Self {
        let server = Server::with_policy(&format!(
            "dependencies: {{ db: {{ timeout: 80s, {fields} }} }}"
        ))
        .await;
        let origin = Arc::<Origin>::default();
        let routes = Router::new().route("/{page}", get(read).put("written"));
        let mock = Mock::start(routes.with_state(origin.clone())).await;
        let sidecar = Sidecar::start(&server, &format!("--upstream db={}", mock.url)).await;
        Self {
            origin,
            sidecar,
            _servers: (server, mock),
        }
    }

    async fn get(&self, page: &str, headers: &[(&str, &str)]) -> String {
        let mut request = self
            .sidecar
            .api
            .request(Method::GET, &format!("/call/db/{page}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        Answer::to(request).await.read()
    }

    /// Sends a read with each set of header lines, and returns the answers. The upstream answers
    /// none of them until the sidecar has them all.
    async fn stampede(&self, page: &str, headers: &[String]) -> Vec<String> {
        let closed = self.origin.gate.write().await;
        let mut wires = Vec::new();
        for lines in headers {
            let mut wire = Wire::to(&self.sidecar.api).await;
            wire.send(&format!(
                "GET /call/db/{page} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n{lines}\r\n"
            ))
            .await;
            wires.push(wire);
        }
        // The sidecar has one thread, and accepts connections in order.
        let mut last = Wire::to(&self.sidecar.api).await;
        last.send("GET /livez HTTP/1.1\r\nhost: a\r\n\r\n").await;
        last.head().await;
        drop(closed);
        let answers = join_all(wires.iter_mut().map(Wire::rest)).await;
        answers
            .iter()
            .map(|answer| answer.split_once("\r\n\r\n").unwrap().1.into())
            .collect()
    }

    fn reads(&self) -> u64 {
        self.origin.reads.load(SeqCst)
    }
}

#[tokio::test]
async fn a_thousand_reads_of_one_expired_entry_reach_the_upstream_once() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let rig = Rig::with("cache: { fresh_for: 2s }").await;
    assert_eq!(rig.get("price", &[]).await, "read 1");
    sleep(Duration::from_secs(2)).await;

    let traces = Vec::from_iter(
        (0..1000).map(|number| format!("accept: */*\r\nx-request-id: {number}\r\n")),
    );
    let answers = rig.stampede("price", &traces).await;

    assert_eq!(answers, ["read 2"; 1000]);
    assert_eq!(rig.reads(), 2);
    let count = async |event| rig.sidecar.count("db", event).await;
    assert_eq!(
        [
            count("calls").await,
            count("coalesced").await + count("cache_hits").await
        ],
        [2, 999]
    );
}

#[tokio::test]
async fn a_stale_answer_is_served_at_once_while_one_request_refreshes_it() {
    let rig = Rig::with("cache: { fresh_for: 2s, stale_for: 1h }").await;
    assert_eq!(rig.get("price", &[]).await, "read 1");
    sleep(Duration::from_secs(2)).await;

    let closed = rig.origin.gate.write().await;
    assert_eq!(
        join_all([(); 50].map(|()| rig.get("price", &[]))).await,
        ["read 1"; 50]
    );
    until(async || rig.reads(), |reads| *reads > 1).await;
    drop(closed);

    assert_eq!(
        until(
            async || rig.get("price", &[]).await,
            |answer| answer != "read 1"
        )
        .await,
        "read 2"
    );
}

#[tokio::test]
async fn an_answer_is_never_shared_between_credentials_or_sessions() {
    for fields in ["coalesce: true", "cache: { fresh_for: 1h }"] {
        let rig = Rig::with(fields).await;
        let users = ["ada", "ben", "ada", "ben"];
        let answers = rig
            .stampede(
                "basket",
                &users.map(|user| format!("authorization: {user}\r\n")),
            )
            .await;
        assert!(
            answers
                .iter()
                .zip(users)
                .all(|(answer, user)| answer.ends_with(user)),
            "{answers:?}"
        );
        assert_eq!(rig.reads(), 2);

        rig.stampede(
            "basket",
            &["cookie: a\r\n", "cookie: b\r\n", "x-api-key: a\r\n"].map(String::from),
        )
        .await;
        assert_eq!(rig.reads(), 5);

        // Each of these answers begins a session of its own.
        rig.stampede("session", &[(); 3].map(|()| String::new()))
            .await;
        rig.stampede("session", &[String::new()]).await;
        assert_eq!(rig.reads(), 9);

        rig.stampede("secret", &[(); 3].map(|()| String::new()))
            .await;
        assert_eq!(rig.reads(), 12);
    }
}

#[tokio::test]
async fn the_cache_gives_way_to_a_write_to_the_caller_and_to_the_upstream() {
    let rig = Rig::with("cache: { fresh_for: 1h }").await;
    assert_eq!(
        [rig.get("price", &[]).await, rig.get("price", &[]).await],
        ["read 1"; 2]
    );

    assert_eq!(
        rig.get("price", &[("cache-control", "no-cache")]).await,
        "read 2"
    );
    Answer::to(rig.sidecar.api.request(Method::PUT, "/call/db/price"))
        .await
        .ok();
    assert_eq!(rig.get("price", &[]).await, "read 3");
    assert_eq!(
        [rig.get("secret", &[]).await, rig.get("secret", &[]).await],
        ["read 4", "read 5"]
    );
}

#[tokio::test]
async fn a_shared_read_does_not_fail_because_another_caller_ran_out_of_time() {
    let rig = Rig::with("coalesce: true").await;
    let closed = rig.origin.gate.write().await;
    let hasty = rig
        .sidecar
        .api
        .request(Method::GET, "/call/db/price")
        .header("fusebox-deadline-ms", "2000");
    let patient = async {
        until(async || rig.reads(), |reads| *reads == 1).await;
        rig.get("price", &[]).await
    };
    let give_up = async {
        Answer::to(hasty).await.refused(504, "timeout");
        drop(closed);
    };

    let (answer, ()) = tokio::join!(patient, give_up);

    assert_eq!(answer, "read 2");
}
