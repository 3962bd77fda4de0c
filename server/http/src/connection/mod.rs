//! Serves one connection, in whichever version of HTTP its client begins with.

mod http1;
mod http2;

use std::{io, net::SocketAddr, time::Duration};

use axum::Router;
use fusebox_shared::protocol::STALE_AFTER;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;

use crate::app::App;

/// How long a client has to send the headers of its next request. Proxies usually keep an idle
/// connection for 60 s. This is longer, so that they are the ones to close it.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// An HTTP/2 connection begins with these bytes. No method of HTTP/1.1 does.
const HTTP2_START: [u8; 3] = *b"PRI";

pub struct Connection {
    pub app: App,
    pub router: Router,
    pub peer: SocketAddr,
    /// Whether an HTTP/1.1 connection stays open after its first response.
    pub is_kept_alive: bool,
}

impl Connection {
    pub async fn serve(
        self,
        mut reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> io::Result<()> {
        let mut writer = Box::pin(TimeoutWriter::new(writer));
        writer.as_mut().set_timeout_pinned(Some(STALE_AFTER));

        let mut start = [0; HTTP2_START.len()];
        let reading = timeout(HEADER_TIMEOUT, reader.read_exact(&mut start));
        let Some(Ok(Ok(_))) = self.app.shutdown.run_until_cancelled(reading).await else {
            return Ok(());
        };
        if start == HTTP2_START {
            let stream = tokio::io::join(HTTP2_START.as_slice().chain(reader), writer);
            // The future is boxed, so that an HTTP/1.1 connection holds no memory for it.
            Box::pin(self.serve_http2(stream)).await
        } else {
            self.serve_http1(start.into(), &mut reader, &mut writer)
                .await
        }
    }
}
