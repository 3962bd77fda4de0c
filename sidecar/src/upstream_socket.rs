//! Wraps a connection to an upstream, so that a failed write does not lose the response.
//!
//! A server that refuses an upload sends its response, and closes without reading the rest. The
//! next write then fails, and hyper would report that error although the response is waiting to be
//! read. So writes to a peer that has gone are discarded, and the error is reported by the first
//! read that finds nothing more.

use std::{
    io::{self, ErrorKind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use hyper_rustls::MaybeHttpsStream;
use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

pub struct UpstreamSocket {
    stream: TokioIo<Stream>,
    peer_has_gone: bool,
}

impl UpstreamSocket {
    pub fn wrap(stream: Stream) -> TokioIo<Self> {
        TokioIo::new(Self {
            stream: TokioIo::new(stream),
            peer_has_gone: false,
        })
    }

    /// Runs `write`. If the peer has gone, it returns `discarded` as if the write had succeeded.
    fn write_with<T>(
        &mut self,
        discarded: T,
        write: impl FnOnce(Pin<&mut TokioIo<Stream>>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.peer_has_gone {
            return Poll::Ready(Ok(discarded));
        }
        match ready!(write(Pin::new(&mut self.stream))) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                ) =>
            {
                self.peer_has_gone = true;
                Poll::Ready(Ok(discarded))
            }
            result => Poll::Ready(result),
        }
    }
}

impl AsyncRead for UpstreamSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if self.peer_has_gone && buffer.filled().len() == before {
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for UpstreamSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write_with(bytes.len(), |stream| stream.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write_with((), |stream| stream.poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write_with((), |stream| stream.poll_shutdown(context))
    }
}

impl Connection for UpstreamSocket {
    fn connected(&self) -> Connected {
        self.stream.inner().connected()
    }
}
