//! The socket of a caller's connection.
//!
//! Closing a socket that has unread data resets the connection. A caller that is still uploading
//! would then lose the response that refused its upload. So the sidecar takes the socket back when
//! hyper has finished with it, and reads the rest of the upload before it closes the socket. This
//! is known as a lingering close.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::oneshot,
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;

use crate::activity::WRITE_TIMEOUT;

/// TCP keepalive detects a peer that has vanished in the middle of a long request.
pub const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
/// The longest time for which the rest of a refused upload is read.
const LINGER_TIMEOUT: Duration = Duration::from_secs(30);
/// A caller that sends nothing for this long is taken to have finished.
const LINGER_READ_TIMEOUT: Duration = Duration::from_secs(2);

type Stream = Pin<Box<TimeoutWriter<TcpStream>>>;

/// The socket as hyper uses it. Dropping it passes the socket to its [`Linger`].
pub struct CallerSocket(Option<(Stream, oneshot::Sender<Stream>)>);

/// Receives the socket once hyper has dropped it. Dropping this lets the socket close at once.
pub struct Linger(oneshot::Receiver<Stream>);

impl CallerSocket {
    pub fn new(stream: TcpStream) -> (Self, Linger) {
        // These fail only if the caller has already gone, which the first read will report.
        let _ = stream.set_nodelay(true);
        let keepalive = TcpKeepalive::new()
            .with_time(KEEPALIVE_AFTER)
            .with_interval(KEEPALIVE_INTERVAL);
        let _ = SockRef::from(&stream).set_tcp_keepalive(&keepalive);

        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(WRITE_TIMEOUT));
        let (sender, receiver) = oneshot::channel();
        (Self(Some((Box::pin(stream), sender))), Linger(receiver))
    }

    fn stream(&mut self) -> Pin<&mut TimeoutWriter<TcpStream>> {
        let (stream, _) = self.0.as_mut().expect("only `drop` takes the stream");
        stream.as_mut()
    }
}

impl Drop for CallerSocket {
    fn drop(&mut self) {
        if let Some((stream, linger)) = self.0.take() {
            let _ = linger.send(stream);
        }
    }
}

impl Linger {
    /// Reads and discards whatever the caller still sends, and then closes the socket.
    pub async fn discard_input(self) {
        let Ok(mut stream) = self.0.await else { return };
        let mut buffer = vec![0; 16 * 1024];
        let discard = async {
            while let Ok(Ok(1..)) = timeout(LINGER_READ_TIMEOUT, stream.read(&mut buffer)).await {}
        };
        let _ = timeout(LINGER_TIMEOUT, discard).await;
    }
}

impl AsyncRead for CallerSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream().poll_read(context, buffer)
    }
}

impl AsyncWrite for CallerSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_shutdown(context)
    }
}
