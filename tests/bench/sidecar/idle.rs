//! Measures the sidecar's resident memory while it is idle, and while it holds many silent streams.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::http::Request;

use super::{
    proxies::{self, Listening},
    upstream::{GrpcUpstream, message},
};
use crate::stage::{Stage, resident_kib};

const GRPC_CONNECTIONS: usize = 10;
const STREAMS_PER_CONNECTION: usize = 1000;
/// Each of these needs two open files, and many systems allow a process only 20,000.
const EVENT_STREAMS: usize = 9000;

fn report(label: &str, sidecar: &Listening) -> anyhow::Result<()> {
    std::thread::sleep(Duration::from_secs(2));
    let megabytes = resident_kib(sidecar.child.id())? * 1024.0 / 1e6;
    println!("| {label} | {megabytes:.1} MB |");
    Ok(())
}

async fn hold_grpc_streams(sidecar: &Listening) -> anyhow::Result<()> {
    let mut streams = Vec::new();
    for _ in 0..GRPC_CONNECTIONS {
        let socket = tokio::net::TcpStream::connect(("127.0.0.1", sidecar.port)).await?;
        socket.set_nodelay(true)?;
        let (mut client, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        for _ in 0..STREAMS_PER_CONNECTION {
            let request = Request::post("http://sidecar/shop.Pricing/Watch")
                .header("content-type", "application/grpc");
            client = client.ready().await?;
            let (response, mut upload) = client.send_request(request.body(())?, false)?;
            upload.send_data(message(), true)?;
            let mut body = response.await?.into_body();
            let first = body.data().await.context("a stream was refused")??;
            body.flow_control().release_capacity(first.len())?;
            streams.push(body);
        }
    }
    report(&format!("{} idle gRPC streams", streams.len()), sidecar)?;
    ensure!(
        !streams.iter().any(h2::RecvStream::is_end_stream),
        "a stream has ended"
    );
    Ok(())
}

fn read_head(socket: &TcpStream) -> anyhow::Result<Vec<String>> {
    let mut head = Vec::new();
    for line in BufReader::new(socket).lines() {
        match line? {
            line if line.is_empty() => break,
            line => head.push(line),
        }
    }
    Ok(head)
}

fn hold_event_streams(stage: &Stage) -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let upstream = TcpListener::bind("127.0.0.1:0")?;
    let sidecar = proxies::sidecar_with_one_port(stage, "events", upstream.local_addr()?.port())?;
    let mut streams = Vec::new();
    for _ in 0..EVENT_STREAMS {
        let mut caller = TcpStream::connect(("127.0.0.1", sidecar.port))?;
        caller.write_all(b"GET /call/events/ HTTP/1.1\r\nhost: sidecar\r\n\r\n")?;
        let (mut server, _) = upstream.accept()?;
        read_head(&server)?;
        server.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")?;
        let mut status = [0; 12];
        caller.read_exact(&mut status)?;
        ensure!(&status == b"HTTP/1.1 200", "a stream was refused");
        streams.push((caller, server));
    }
    report(
        &format!("{} idle event streams in HTTP/1.1", streams.len()),
        &sidecar,
    )
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    println!("\n| The sidecar holds | Resident memory |\n|---|--:|");
    let upstream = GrpcUpstream::start()?;
    let sidecar = proxies::sidecar(stage, "events", upstream.port)?;
    report("Nothing", &sidecar)?;
    stage.runtime.block_on(hold_grpc_streams(&sidecar))?;
    drop((sidecar, upstream));
    hold_event_streams(stage)
}
