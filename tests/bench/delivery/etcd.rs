//! One etcd with its default settings, and watchers of one key, each on its own gRPC connection.

use std::{net::SocketAddr, path::Path, process::Stdio, sync::Arc, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::{process::Command, time::sleep};

use super::crowd::{Crowd, Figures, Tally, connect, snapshot};
use crate::stage::held_port;

/// A gRPC message: `WatchRequest { create_request: { key: "k", start_revision: 1 } }`.
const WATCH: &[u8] = &[0, 0, 0, 0, 7, 0x0a, 5, 0x0a, 1, b'k', 0x18, 1];

async fn watch(server: SocketAddr, tally: Arc<Tally>) -> anyhow::Result<()> {
    let (client, connection) = h2::client::handshake(connect(server).await?).await?;
    tokio::spawn(connection);
    let request = hyper::Request::post("http://bench/etcdserverpb.Watch/Watch")
        .header("content-type", "application/grpc");
    let (answer, mut sending) = client
        .ready()
        .await?
        .send_request(request.header("te", "trailers").body(())?, false)?;
    sending.send_data(WATCH.into(), false)?;
    let (mut body, mut held) = (answer.await?.into_body(), 0);
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        if let Some(value) = data.windows(4).position(|start| start == b"{\"re") {
            held = tally.take(&data[value..], held)?.number;
        }
    }
    Ok(())
}

pub async fn measure(folder: &Path, size: usize) -> anyhow::Result<Figures> {
    let [url, peers] =
        [held_port()?.1, held_port()?.1].map(|port| format!("http://127.0.0.1:{port}"));
    let mut etcd = Command::new("etcd");
    etcd.arg("--data-dir")
        .arg(folder.join(format!("etcd-{size}")))
        .arg(format!("--initial-cluster=default={peers}"));
    etcd.args([
        "--listen-client-urls",
        &url,
        "--advertise-client-urls",
        &url,
        "--listen-peer-urls",
        &peers,
        "--initial-advertise-peer-urls",
        &peers,
    ]);
    let etcd = etcd
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()?;
    let put = async |number| {
        let pair = json!({ "key": BASE64_STANDARD.encode("k"), "value": BASE64_STANDARD.encode(snapshot(number)) });
        client
            .post(format!("{url}/v3/kv/put"))
            .json(&pair)
            .send()
            .await?
            .error_for_status()?;
        anyhow::Ok(())
    };
    for _ in 0..100 {
        sleep(Duration::from_millis(200)).await;
        if put(1).await.is_ok() {
            break;
        }
    }
    let server = url.trim_start_matches("http://").parse()?;
    let crowd = Crowd::gather(etcd.id().context("etcd has stopped")?, size, |_, tally| {
        watch(server, tally)
    })
    .await?;
    crowd.measure(put, async |_, _| Ok(())).await
}
