//! The least that axum can do: an event stream of whatever was last posted, with nothing stored,
//! checked or answered.

use std::{convert::Infallible, net::SocketAddr, process::Stdio, sync::Arc};

use anyhow::Context;
use axum::{
    Router,
    body::{Body, Bytes},
    routing::get,
    serve::ListenerExt,
};
use futures_util::stream;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    process::Command,
    sync::watch,
};

use super::crowd::{Crowd, Figures, Line, Tally, each_event, snapshot};

/// Makes the benchmark's own program this server.
pub const VARIABLE: &str = "FUSEBOX_BARE_STREAM";

#[tokio::main]
pub async fn serve() -> anyhow::Result<()> {
    let (newest, mut frames) = watch::channel(Bytes::new());
    frames.mark_changed();
    let follow = async move || {
        Body::from_stream(stream::unfold(frames, async |mut frames| {
            frames.changed().await.ok()?;
            let frame = frames.borrow_and_update().clone();
            Some((Ok::<_, Infallible>(frame), frames))
        }))
    };
    let post = async move |data: String| {
        drop(newest.send_replace(format!("event: snapshot\ndata: {data}\n\n").into()))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/", get(follow).post(post))).await?)
}

async fn follow(server: SocketAddr, tally: Arc<Tally>) -> anyhow::Result<()> {
    let (mut line, mut held) = (Line::to(server).await?, 0);
    each_event(line.send("/", "", String::new()).await?, |_, data| {
        tally
            .take(data.as_bytes(), held)
            .map(|change| held = change.number)
    })
    .await
}

pub async fn measure(size: usize) -> anyhow::Result<Figures> {
    let mut bare = Command::new(std::env::current_exe()?)
        .env(VARIABLE, "1")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let printed = BufReader::new(bare.stdout.take().context("no output")?)
        .lines()
        .next_line()
        .await?;
    let server = printed.context("the server did not start")?.parse()?;
    let post = async |number| {
        Line::to(server)
            .await?
            .send("/", "", snapshot(number))
            .await
            .map(drop)
    };
    post(1).await?;
    let crowd = Crowd::gather(bare.id().context("it has stopped")?, size, |_, tally| {
        follow(server, tally)
    })
    .await?;
    crowd.measure(post, async |_, _| Ok(())).await
}
