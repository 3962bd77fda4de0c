//! What the three kinds of client share: their own threads, their connections, and the count of who
//! holds what.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use anyhow::Context;
use fusebox_shared::protocol::Revision;
use http_body_util::BodyExt;
use hyper::{Request, body::Incoming, client::conn::http1::SendRequest};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::{
    net::{TcpSocket, TcpStream},
    runtime::Runtime,
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::stage::resident_kib;

pub const ROUNDS: u64 = 11;
/// Long enough for every agent to have reported twice, and for the server to have counted it.
const SETTLING: Duration = Duration::from_secs(15);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(1300);

pub struct Figures {
    pub to_the_last: Duration,
    pub kib_each: f64,
}

pub struct Crowd {
    pub tally: Arc<Tally>,
    runtime: Option<Runtime>,
    server: u32,
    idle_kib: f64,
}

pub struct Tally {
    size: usize,
    /// By revision number.
    holders: [AtomicUsize; 64],
    /// The newest revision that all hold, and since when.
    all_hold: watch::Sender<(u64, Instant)>,
}

/// A snapshot of the size that Fusebox sends, for those that only carry it.
pub fn snapshot(number: u64) -> String {
    format!(
        r#"{{"revision":{{"number":{number},"id":"0123456789abcdef"}},"policy":"{}"}}"#,
        "x".repeat(640)
    )
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

impl Tally {
    /// Reads a snapshot from the start of `json`, for a client that `held` an earlier one.
    pub fn take(&self, json: &[u8], held: u64) -> anyhow::Result<Revision> {
        #[derive(Deserialize)]
        struct Snapshot {
            revision: Revision,
        }
        let Snapshot { revision } =
            Snapshot::deserialize(&mut serde_json::Deserializer::from_slice(json))?;
        for number in held + 1..=revision.number {
            if self.holders[number as usize].fetch_add(1, SeqCst) + 1 == self.size {
                self.all_hold.send_replace((number, Instant::now()));
            }
        }
        Ok(revision)
    }

    /// When the last client came to hold it.
    pub async fn reached(&self, number: u64) -> anyhow::Result<Instant> {
        let mut all_hold = self.all_hold.subscribe();
        let seen = timeout(
            Duration::from_secs(120),
            all_hold.wait_for(|(held, _)| *held >= number),
        )
        .await;
        Ok(seen.context("a write never reached every client")??.1)
    }
}

impl Crowd {
    /// Starts `size` clients of the process `server`, a thousand a second. Returns when all have
    /// held revision 1 for a while.
    pub async fn gather<F>(
        server: u32,
        size: usize,
        client: impl Fn(usize, Arc<Tally>) -> F,
    ) -> anyhow::Result<Self>
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let holders = std::array::from_fn(|_| AtomicUsize::new(0));
        let tally = Arc::new(Tally {
            size,
            holders,
            all_hold: watch::Sender::new((0, Instant::now())),
        });
        let crowd = Self {
            tally,
            runtime: Some(Runtime::new()?),
            server,
            idle_kib: resident_kib(server)?,
        };
        for number in 0..size {
            if let Some(runtime) = &crowd.runtime {
                drop(runtime.spawn(client(number, crowd.tally.clone())));
            }
            if number % 10 == 0 {
                sleep(Duration::from_millis(10)).await;
            }
        }
        crowd.tally.reached(1).await?;
        sleep(SETTLING).await;
        Ok(crowd)
    }

    /// Makes revisions 2 and on with `write`. `then` is told when each was begun.
    pub async fn measure(
        &self,
        write: impl AsyncFn(u64) -> anyhow::Result<()>,
        mut then: impl AsyncFnMut(u64, Instant) -> anyhow::Result<()>,
    ) -> anyhow::Result<Figures> {
        let mut times = Vec::new();
        for number in 2..2 + ROUNDS {
            let began = Instant::now();
            write(number).await?;
            times.push(self.tally.reached(number).await? - began);
            then(number, began).await?;
            sleep(BETWEEN_ROUNDS).await;
        }
        Ok(Figures {
            to_the_last: median(times),
            kib_each: (resident_kib(self.server)? - self.idle_kib) / self.tally.size as f64,
        })
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        let runtime = self.runtime.take();
        let _ = std::thread::spawn(|| drop(runtime)).join();
    }
}

/// From one of several loopback addresses, so that ports never run short.
pub async fn connect(server: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.set_zero_linger()?;
    socket.bind(([127, 0, 0, fastrand::u8(2..200)], 0).into())?;
    socket.connect(server).await
}

/// One HTTP/1.1 connection, which closes when it is dropped.
pub struct Line(
    SendRequest<String>,
    #[expect(dead_code, reason = "it is held for its drop")] JoinSet<hyper::Result<()>>,
);

impl Line {
    pub async fn to(server: SocketAddr) -> anyhow::Result<Self> {
        let ((sender, connection), mut driving) = (
            hyper::client::conn::http1::handshake(TokioIo::new(connect(server).await?)).await?,
            JoinSet::new(),
        );
        driving.spawn(connection);
        Ok(Self(sender, driving))
    }

    /// A GET, unless there is a body.
    pub async fn send(
        &mut self,
        path: &str,
        token: &str,
        body: String,
    ) -> anyhow::Result<Incoming> {
        let request = Request::builder()
            .method(if body.is_empty() { "GET" } else { "POST" })
            .uri(path)
            .header("host", "bench");
        self.0.ready().await?;
        Ok(self
            .0
            .send_request(
                request
                    .header("authorization", format!("Bearer {token}"))
                    .body(body)?,
            )
            .await?
            .into_body())
    }
}

/// Gives each server-sent event's name and data, until the stream ends.
pub async fn each_event(
    mut body: Incoming,
    mut take: impl FnMut(&str, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut unread = String::new();
    while let Some(frame) = body.frame().await {
        unread += str::from_utf8(&frame?.into_data().unwrap_or_default())?;
        while let Some(end) = unread.find("\n\n") {
            let (name, data) = unread[..end]
                .split_once("\ndata: ")
                .context("not an event")?;
            take(name.trim_start_matches("event: "), data)?;
            unread.drain(..end + 2);
        }
    }
    Ok(())
}
