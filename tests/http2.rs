//! Clients that speak HTTP/2 to the server, with prior knowledge or after a TLS handshake.

use axum::{
    body::Body,
    http::{Method, Request, Response, request::Builder},
};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    client::conn::http2::{self, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::{net::TcpStream, process::Command, time::timeout};

use crate::rig::{CHECKOUT, Database, PATIENCE, Server, run};

/// One HTTP/2 connection to the server.
struct Client<'a> {
    server: &'a Server,
    sender: SendRequest<Body>,
}

impl<'a> Client<'a> {
    async fn connect(server: &'a Server) -> Self {
        let address = server.direct_url.trim_start_matches("http://");
        let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream)
            .await
            .unwrap();
        tokio::spawn(connection);
        Self { server, sender }
    }

    fn request(&self, method: Method, path: &str) -> Builder {
        Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server.direct_url))
            .header("authorization", format!("Bearer {}", self.server.token))
    }

    async fn send(&self, request: Builder, body: String) -> Response<Incoming> {
        let request = request.body(Body::from(body)).unwrap();
        let response = self.sender.clone().send_request(request);
        timeout(PATIENCE, response).await.unwrap().unwrap()
    }

    async fn engage_from(&self, origin: &str) -> Response<Incoming> {
        let path = format!("/api/v1{CHECKOUT}/switches/new-orders/engage");
        let request = self.request(Method::POST, &path).header("origin", origin);
        let body = json!({ "for": "1h", "reason": "Sent in HTTP/2" });
        self.send(request, body.to_string()).await
    }
}

async fn read_until(stream: &mut Incoming, wanted: &str) {
    let mut read = String::new();
    while !read.contains(wanted) {
        let frame = timeout(PATIENCE, stream.frame()).await.unwrap();
        let data = frame.unwrap().unwrap().into_data().unwrap();
        read += str::from_utf8(&data).unwrap();
    }
}

#[tokio::test]
async fn one_connection_carries_a_stream_and_the_flip_that_it_then_delivers() {
    let server = Server::with_shop().await;
    let client = Client::connect(&server).await;
    let path = format!("/api/v1{CHECKOUT}/instances/one/stream?boot=b");
    let request = client.request(Method::GET, &path);
    let mut stream = client.send(request, String::new()).await.into_body();
    read_until(&mut stream, r#""overrides":[]"#).await;

    let from_elsewhere = client.engage_from("http://elsewhere.test").await;
    let from_the_dashboard = client.engage_from(&server.direct_url).await;

    assert_eq!(from_elsewhere.status(), 403);
    assert_eq!(from_the_dashboard.status(), 200);
    read_until(&mut stream, r#""target":"new-orders""#).await;
}

#[tokio::test]
async fn a_response_to_head_has_no_body() {
    let server = Server::with_shop().await;
    let client = Client::connect(&server).await;
    for path in ["/", "/livez", "/api/v1/envs", "/api/v1/nothing"] {
        let request = client.request(Method::HEAD, path);
        let response = client.send(request, String::new()).await;
        let body = response.into_body().collect().await.unwrap().to_bytes();
        assert_eq!(body, "", "{path}");
    }
}

#[tokio::test]
#[ignore = "needs curl"]
async fn over_tls_a_client_chooses_either_version() {
    let database = Database::new().await;
    let file = database.folder.path().join("server.pem");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
    let flags = ["cert", "key"].map(|flag| format!("--tls-{flag}={}", file.display()));
    let server = Server::on(database, &flags).await;

    for version in ["2", "1.1"] {
        let ran = run(Command::new("curl")
            .args(["--silent", "--noproxy", "*", "--output", "/dev/null"])
            .args(["--write-out", "%{http_version} %{http_code}", "--cacert"])
            .arg(&file)
            .arg(format!("--http{version}"))
            .arg(format!("{}/livez", server.direct_url)))
        .await;
        assert_eq!(ran.out, format!("{version} 200"));
    }
}
