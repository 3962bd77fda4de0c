//! A dependency on a real socket that follows a script, down to the bytes.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Notify,
    task::JoinSet,
};

#[derive(Clone)]
pub enum Reply {
    /// A whole answer, with these header lines.
    Status(u16, &'static str),
    /// Reads the request and says nothing.
    Silence,
    /// Reads the request and resets the connection.
    Reset,
    /// Sends these bytes and closes.
    Raw(&'static str),
    /// Sends the first bytes, and the second when told.
    Paused(&'static str, Arc<Notify>, &'static str),
}

pub struct Received {
    /// The request line and the headers, whose names are in lower case.
    pub head: String,
    pub body_bytes: usize,
    pub at: Instant,
}

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    received: Vec<Received>,
}

pub struct Upstream {
    pub url: String,
    script: Arc<Mutex<Script>>,
    _listening: JoinSet<()>,
}

impl Upstream {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, script) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::<Mutex<Script>>::default(),
        );
        let (mut listening, shared) = (JoinSet::new(), script.clone());
        listening.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream, shared.clone()));
            }
        });
        Self {
            url,
            script,
            _listening: listening,
        }
    }

    /// An address that refuses connections for as long as the socket is held.
    pub fn refusing() -> (String, TcpSocket) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        (format!("http://{}", socket.local_addr().unwrap()), socket)
    }

    /// The last reply repeats. With none, the answer is 200.
    pub fn will(&self, replies: &[Reply]) {
        self.script.lock().replies = replies.to_vec().into();
    }

    /// The requests since this was last asked.
    pub fn received(&self) -> Vec<Received> {
        std::mem::take(&mut self.script.lock().received)
    }
}

async fn answer(stream: TcpStream, script: Arc<Mutex<Script>>) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        .unwrap_or(0);
    let body_bytes = stream.read_exact(&mut vec![0; length]).await?;
    let reply = {
        let Script { replies, received } = &mut *script.lock();
        received.push(Received {
            head,
            body_bytes,
            at: Instant::now(),
        });
        if replies.len() > 1 {
            replies.pop_front()
        } else {
            replies.front().cloned()
        }
    };
    match reply.unwrap_or(Reply::Status(200, "")) {
        Reply::Status(status, headers) => {
            let answer = format!(
                "HTTP/1.1 {status} \r\n{headers}connection: close\r\ncontent-length: 11\r\n\r\nstatus: {status}"
            );
            stream.write_all(answer.as_bytes()).await
        }
        Reply::Silence => stream.read_u8().await.map(drop),
        Reply::Reset => stream.get_ref().set_zero_linger(),
        Reply::Raw(bytes) => stream.write_all(bytes.as_bytes()).await,
        Reply::Paused(first, go, second) => {
            stream.write_all(first.as_bytes()).await?;
            go.notified().await;
            stream.write_all(second.as_bytes()).await
        }
    }
}
