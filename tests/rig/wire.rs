//! Either end of an HTTP connection, byte by byte, for what ordinary clients and servers hide.

use std::io;

use reqwest::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

use super::{Api, PATIENCE};

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub async fn to(api: &Api) -> Self {
        let request = api.request(Method::GET, "/").build().unwrap();
        Self(BufReader::new(
            TcpStream::connect(request.url().authority()).await.unwrap(),
        ))
    }

    pub async fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        timeout(PATIENCE, self.0.write_all(bytes.as_ref()))
            .await
            .unwrap()
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).await.unwrap();
    }

    /// Reads up to and including `end`, or until the connection closes.
    pub async fn read_through(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end)
            && let Ok(byte) = timeout(PATIENCE, self.0.read_u8()).await.unwrap()
        {
            text.push(byte.into());
        }
        text
    }

    /// Reads until the connection closes.
    pub async fn rest(&mut self) -> String {
        let mut text = String::new();
        let read = self.0.read_to_string(&mut text);
        timeout(PATIENCE, read).await.unwrap().unwrap();
        text
    }

    /// The next message's first line and headers. It is empty if the connection has closed.
    pub async fn head(&mut self) -> String {
        self.read_through("\r\n\r\n").await
    }
}

pub struct WireServer {
    pub url: String,
    _listening: JoinSet<()>,
}

impl WireServer {
    /// Runs `serve` on each connection, and closes the connection when that ends.
    pub async fn start<F>(serve: impl Fn(Wire) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(serve(Wire(BufReader::new(stream))));
            }
        });
        Self {
            url,
            _listening: listening,
        }
    }
}
