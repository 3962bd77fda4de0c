//! A gRPC server that does as little as it can, on one thread of its own.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderValue, Request, Response},
};
use h2::{RecvStream, server::SendResponse};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};

/// A call to any other path is a stream, which gets one message and then stays open.
pub const UNARY_PATH: &str = "/shop.Pricing/Quote";
const MESSAGE_BYTES: u32 = 256;

pub struct GrpcUpstream {
    pub port: u16,
    calls: Arc<AtomicU64>,
    _runtime: Runtime,
}

/// Returns one message with gRPC's prefix.
pub fn message() -> Bytes {
    [
        &[0][..],
        &MESSAGE_BYTES.to_be_bytes(),
        &[b'x'; MESSAGE_BYTES as usize],
    ]
    .concat()
    .into()
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
) -> anyhow::Result<()> {
    let (head, mut body) = request.into_parts();
    while let Some(data) = body.data().await {
        body.flow_control().release_capacity(data?.len())?;
    }
    let response = Response::builder()
        .header("content-type", "application/grpc")
        .body(())?;
    let mut stream = respond.send_response(response, false)?;
    stream.send_data(message(), false)?;
    if head.uri.path() == UNARY_PATH {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from_static("0"));
        stream.send_trailers(trailers)?;
    } else {
        std::future::poll_fn(|context| stream.poll_reset(context)).await?;
    }
    Ok(())
}

async fn serve(socket: TcpStream, calls: Arc<AtomicU64>) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let mut connection = h2::server::handshake(socket).await?;
    while let Some(call) = connection.accept().await {
        let (request, respond) = call?;
        calls.fetch_add(1, Relaxed);
        tokio::spawn(answer(request, respond));
    }
    Ok(())
}

impl GrpcUpstream {
    pub fn start() -> anyhow::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let port = listener.local_addr()?.port();
        let calls = Arc::new(AtomicU64::new(0));
        let counted = calls.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, counted.clone()));
            }
        });
        Ok(Self {
            port,
            calls,
            _runtime: runtime,
        })
    }

    /// Returns how many calls have arrived since this was last called.
    pub fn take_calls(&self) -> u64 {
        self.calls.swap(0, Relaxed)
    }
}
