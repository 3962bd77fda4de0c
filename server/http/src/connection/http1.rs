//! Serves an HTTP/1.1 connection, using as little memory as it can.
//!
//! Every agent has two connections, which are idle nearly all the time. hyper keeps 16 KiB of
//! buffers for each connection that it serves, so it is given a connection only while a request is
//! being answered. In between, the connection is parked here, and an event stream is written here
//! too. hyper still parses every request.
//!
//! Leaving whole connections to hyper-util would be simpler, but it doubles the memory for each
//! agent and slows delivery. `docs/performance.md` has the figures.

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    io::{self, Cursor},
    pin::{Pin, pin},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::Poll,
};

use axum::{extract::ConnectInfo, http::Request, response::Response};
use futures_util::{FutureExt, StreamExt, stream};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};
use tower::ServiceExt;

use super::{Connection, HEADER_TIMEOUT};
use crate::AfterResponse;

/// What becomes of the connection when hyper hands it back.
enum Next {
    Close,
    Park,
    Stream(Box<Response>),
}

impl Connection {
    /// `unread` holds the bytes that have already been taken from `reader`.
    pub(super) async fn serve_http1(
        &self,
        mut unread: Vec<u8>,
        mut reader: impl AsyncRead + Send + Unpin,
        mut writer: impl AsyncWrite + Send + Unpin,
    ) -> io::Result<()> {
        loop {
            // The future is boxed, so that an idle connection holds no memory for it.
            match Box::pin(self.serve_requests(&mut unread, &mut reader, &mut writer)).await? {
                Next::Close => break,
                Next::Stream(answer) => {
                    tokio::select! {
                        biased;
                        sent = send(*answer, &mut writer) => break sent?,
                        _ = reader.read_u8() => break,
                    }
                }
                Next::Park if unread.is_empty() => {
                    let first = timeout(HEADER_TIMEOUT, reader.read_u8());
                    let Some(Ok(Ok(first))) = self.app.shutdown.run_until_cancelled(first).await
                    else {
                        break;
                    };
                    unread.push(first);
                    self.app.capacity.yield_to_writes().await;
                }
                Next::Park => {}
            }
        }
        writer.shutdown().await
    }

    /// Answers requests, starting with the bytes in `unread`, and leaves there those that it did
    /// not use.
    async fn serve_requests(
        &self,
        unread: &mut Vec<u8>,
        reader: impl AsyncRead + Send + Unpin,
        writer: impl AsyncWrite + Send + Unpin,
    ) -> io::Result<Next> {
        let next = &Mutex::new(Next::Close);
        let has_answered = &AtomicBool::new(false);
        let answer = service_fn(|mut request: Request<Incoming>| {
            *next.lock() = Next::Close;
            request.extensions_mut().insert(ConnectInfo(self.peer));
            let answer = self.router.clone().oneshot(request);
            Box::pin(async move {
                let Ok(answer) = answer.await;
                match (
                    answer.extensions().get::<AfterResponse>().copied(),
                    has_answered.swap(true, Relaxed),
                ) {
                    (Some(AfterResponse::Park), _) => *next.lock() = Next::Park,
                    // After another answer, hyper may still have some of that one to send.
                    (Some(AfterResponse::Stream), false) => {
                        *next.lock() = Next::Stream(Box::new(answer));
                        return pending().await;
                    }
                    _ => {}
                }
                Ok::<_, Infallible>(answer)
            })
        });
        let mut early = Cursor::new(std::mem::take(unread));
        let mut http = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(self.is_kept_alive)
            .serve_connection(
                TokioIo::new(tokio::io::join((&mut early).chain(reader), writer)),
                answer,
            );

        let mut stopping = pin!(self.app.shutdown.cancelled());
        let mut is_parking = false;
        let ended = poll_fn(|context| {
            if stopping.as_mut().poll(context).is_ready() {
                Pin::new(&mut http).graceful_shutdown();
            }
            match (http.poll_without_shutdown(context), &*next.lock()) {
                (Poll::Pending, Next::Stream(_)) => return Poll::Ready(Ok(())),
                (Poll::Pending, Next::Park) => is_parking = true,
                (polled, _) => return polled,
            }
            // The answer's head is written, so this ends hyper's part without telling the client to
            // close.
            Pin::new(&mut http).graceful_shutdown();
            http.poll_without_shutdown(context)
        });
        ended.await.map_err(io::Error::other)?;
        let read = http.into_parts().read_buf;
        *unread = [&read, &early.get_ref()[early.position() as usize..]].concat();
        Ok(match std::mem::replace(&mut *next.lock(), Next::Close) {
            Next::Park if !is_parking || !self.is_kept_alive => Next::Close,
            next => next,
        })
    }
}

/// Writes a response whose body lasts until the connection closes.
fn send(
    answer: Response,
    mut writer: impl AsyncWrite + Unpin,
) -> impl Future<Output = io::Result<()>> {
    let date = DateTimePrinter::new()
        .timestamp_to_rfc9110_string(&Timestamp::now())
        .unwrap_or_default();
    let mut head = format!(
        "HTTP/1.1 {}\r\ndate: {date}\r\nconnection: close\r\n",
        answer.status()
    )
    .into_bytes();
    for (name, value) in answer.headers() {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    let mut body = answer.into_body().into_data_stream().fuse();
    while let Some(Some(Ok(ready))) = body.next().now_or_never() {
        head.extend(ready);
    }
    async move {
        let mut frames = stream::iter([Ok(head.into())]).chain(body);
        while let Some(Ok(frame)) = frames.next().await {
            writer.write_all(&frame).await?;
            writer.flush().await?;
        }
        Ok(())
    }
}
