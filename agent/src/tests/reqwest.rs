//! Tests the HTTP layer around a default reqwest client, on real sockets.

use std::{net::SocketAddr, sync::Arc};

use fusebox_shared::counters::Counter;
use parking_lot::Mutex;
use reqwest::{Client, Method, Request};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tower::{Layer, ServiceExt, service_fn};

use super::rig::*;
use crate::Cause;

const RETRY: &str =
    "timeout: 60s, idempotent: true, retry: { budget: none, backoff: { base: 1ms } }";

fn client() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
}

/// Returns an address that refuses connections for as long as the socket is held.
fn host_that_is_down() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    (format!("http://{}/", socket.local_addr().unwrap()), socket)
}

/// Reads one request, and returns its head and its body. The result is empty if the connection has
/// closed.
async fn read_request(stream: &mut BufReader<TcpStream>) -> String {
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        if stream.read_line(&mut request).await.unwrap_or(0) == 0 {
            return String::new();
        }
    }
    let length = request
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream
        .take(length.unwrap_or(0))
        .read_to_string(&mut request)
        .await
        .unwrap();
    request
}

struct Host {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Host {
    /// Starts a host that accepts this many connections. `response` gets each request, and the
    /// number of earlier requests on its connection. It returns a status and any header lines, or
    /// `None` to close the connection.
    async fn start(
        connections: usize,
        response: impl Fn(&str, usize) -> Option<String> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = host.requests.clone();
        tokio::spawn(async move {
            for _ in 0..connections {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let requests = requests.clone();
                let response = response.clone();
                tokio::spawn(async move {
                    for earlier in 0.. {
                        let request = read_request(&mut stream).await;
                        if request.is_empty() {
                            return;
                        }
                        requests.lock().push(request.clone());
                        let Some(head) = response(&request, earlier) else {
                            return;
                        };
                        let message = format!("HTTP/1.1 {head}\r\ncontent-length: 0\r\n\r\n");
                        stream.write_all(message.as_bytes()).await.unwrap();
                    }
                });
            }
        });
        host
    }

    async fn redirecting(status: u16, location: &str) -> Self {
        let head = format!("{status} Elsewhere\r\nlocation: {location}");
        Self::start(usize::MAX, move |_, _| Some(head.clone())).await
    }

    fn request_count(&self) -> usize {
        self.requests.lock().len()
    }
}

/// Returns the response's status, or the cause of the failure.
async fn send(
    rig: &Rig,
    client: &Client,
    method: Method,
    url: &str,
    body: &str,
) -> Result<u16, Cause> {
    let mut request = client.request(method, url);
    if !body.is_empty() {
        request = request.body(body.to_owned());
    }
    let sent = rig
        .db
        .http_layer()
        .layer(client.clone())
        .oneshot(request.build().unwrap())
        .await;
    sent.map(|response| response.status().as_u16())
        .map_err(|error| error.cause())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_redirected_to_a_host_that_is_down_is_not_repeated() {
    let (down, _socket) = host_that_is_down();
    for (fields, method) in [
        (RETRY, Method::POST),
        (RETRY, Method::PATCH),
        ("timeout: 60s, retry: {}", Method::GET),
    ] {
        for status in [301, 302, 303, 307, 308] {
            for body in ["amount=5", ""] {
                let host = Host::redirecting(status, &down).await;
                let result = send(
                    &Rig::with(fields),
                    &client(),
                    method.clone(),
                    &host.url,
                    body,
                )
                .await;
                assert_eq!(
                    (host.request_count(), result),
                    (1, Err(Cause::Transient)),
                    "{method} {status} {body}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_post_redirected_to_its_own_dying_host_is_not_repeated() {
    for status in [303, 307] {
        let rig = Rig::with(RETRY);
        let host = Host::start(1, move |_, _| {
            Some(format!(
                "{status} Again\r\nlocation: /\r\nconnection: close"
            ))
        })
        .await;
        let result = send(&rig, &client(), Method::POST, &host.url, "amount=5").await;
        assert_eq!(
            (rig.counts([Counter::Attempts]), result),
            ([1], Err(Cause::Transient))
        );
    }
}

#[tokio::test]
async fn a_post_is_not_repeated_if_middleware_fails_to_connect_after_it() {
    let (down, _socket) = host_that_is_down();
    let host = Host::start(usize::MAX, |_, _| Some("201 Created".into())).await;
    let then_fetch = service_fn(move |request: Request| {
        let down = down.clone();
        async move {
            client().execute(request).await?;
            pass(1).await;
            client().get(down).send().await
        }
    });
    let request = client().post(&host.url).body("amount=5").build().unwrap();
    let rig = Rig::with(RETRY);

    let sent = rig.db.http_layer().layer(then_fetch).oneshot(request).await;

    assert_eq!(host.request_count(), 1);
    let Err(crate::CallError::Failed { error, .. }) = sent else {
        panic!("{sent:?}")
    };
    assert!(
        error
            .into_inner()
            .downcast::<reqwest::Error>()
            .unwrap()
            .is_connect()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_post_that_never_connected_and_a_redirected_get_are_still_retried() {
    let (down, _socket) = host_that_is_down();
    let rig = Rig::with(RETRY);
    let client = client();
    for body in ["amount=5", ""].repeat(50) {
        assert_eq!(
            send(&rig, &client, Method::POST, &down, body).await,
            Err(Cause::Connect)
        );
    }
    assert_eq!(rig.counts([Counter::Attempts]), [300]);

    let host = Host::redirecting(302, &down).await;
    assert_eq!(
        send(&rig, &client, Method::GET, &host.url, "").await,
        Err(Cause::Connect)
    );
    assert_eq!(host.request_count(), 3);
}

#[tokio::test]
async fn a_post_still_follows_a_307_with_its_body() {
    let target = Host::start(usize::MAX, |_, _| Some("201 Created".into())).await;
    let host = Host::redirecting(307, &target.url).await;
    assert_eq!(
        send(
            &Rig::with(RETRY),
            &client(),
            Method::POST,
            &host.url,
            "amount=5"
        )
        .await,
        Ok(201)
    );
    assert!(target.requests.lock()[0].ends_with("\r\n\r\namount=5"));
}

#[tokio::test]
async fn a_write_whose_redirect_was_followed_ends_the_last_good_answers() {
    let (down, _socket) = host_that_is_down();
    for (written, location) in [
        ("/edit", "/doc"),
        ("/doc", "/list"),
        ("/doc", down.as_str()),
    ] {
        let is_down = Arc::new(Mutex::new(false));
        let redirect = format!("303 Done\r\nlocation: {location}");
        let host = Host::start(usize::MAX, move |request, _| {
            if request.starts_with("POST") {
                *is_down.lock() = true;
                return Some(redirect.clone());
            }
            Some(
                if *is_down.lock() {
                    "503 Down"
                } else {
                    "200 OK"
                }
                .into(),
            )
        })
        .await;
        let rig = Rig::with("timeout: 60s, fallback: { max_staleness: 1h }");
        let client = client();
        let guarded = rig.db.http_layer().layer(client.clone());
        let read = || {
            guarded
                .clone()
                .oneshot(client.get(format!("{}/doc", host.url)).build().unwrap())
        };
        assert_eq!(read().await.unwrap().status(), 200);

        let _ = send(
            &rig,
            &client,
            Method::POST,
            &format!("{}{written}", host.url),
            "",
        )
        .await;

        assert_eq!(
            read().await.unwrap().status(),
            503,
            "{written} to {location}"
        );
    }
}

#[tokio::test]
async fn a_write_sent_before_its_host_went_down_is_not_a_connect_failure() {
    let rig = Rig::with("timeout: 60s, idempotent: keyed");
    let client = client();
    let host = Host::start(1, |_, earlier| (earlier == 0).then(|| "200 OK".into())).await;
    assert_eq!(
        send(&rig, &client, Method::GET, &host.url, "").await,
        Ok(200)
    );

    let result = send(&rig, &client, Method::POST, &host.url, "amount=5").await;

    assert_eq!((host.request_count(), result), (2, Err(Cause::Transient)));
}

#[tokio::test]
async fn occasional_posts_get_new_connections_and_frequent_ones_reuse_them() {
    let rig = Rig::with("timeout: 60s");
    let client = client();
    let closing = Host::start(usize::MAX, |_, earlier| {
        (earlier == 0).then(|| "200 OK".into())
    })
    .await;
    for method in [Method::POST, Method::POST, Method::GET, Method::POST] {
        assert_eq!(send(&rig, &client, method, &closing.url, "").await, Ok(200));
        tokio::time::pause();
        tokio::time::advance(ms(1000)).await;
        tokio::time::resume();
    }

    // The status tells whether the connection had been used before.
    let keeping = Host::start(usize::MAX, |_, earlier| {
        Some(format!("{} OK", 200 + earlier.min(1)))
    })
    .await;
    let mut statuses = Vec::new();
    for _ in 0..10 {
        statuses.push(send(&rig, &client, Method::POST, &keeping.url, "").await);
    }
    assert!(statuses.contains(&Ok(201)), "{statuses:?}");
}
