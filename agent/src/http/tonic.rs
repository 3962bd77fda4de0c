//! Lets the HTTP layer wrap a tonic channel.
//!
//! tonic has its own body type, and its clients expect every failure as a gRPC status. This module
//! converts both, so that the rest of the layer is the same for every client.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use fusebox_shared::text::root_cause;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tonic::{Status, metadata::MetadataValue};
use tower::{BoxError, Layer, Service, ServiceExt};

use super::{Body, ClientError, Http, HttpLayer, exchange};
use crate::{CallError, Cause, Dependency, Rejection};

/// A tower layer that puts a tonic channel under a dependency's policy.
///
/// ```ignore
/// let channel = Endpoint::from_static("http://pricing:50051").connect_lazy();
/// let client = PricingClient::new(agent.dependency("pricing").grpc_layer().layer(channel));
/// ```
///
/// A call that gets no answer fails with UNAVAILABLE, RESOURCE_EXHAUSTED or DEADLINE_EXCEEDED, and
/// the status's `fusebox-rejected` metadata names the cause.
#[derive(Clone, Debug)]
pub struct GrpcLayer(HttpLayer);

/// A tonic channel under a dependency's policy.
#[derive(Clone, Debug)]
pub struct Grpc<S>(Http<S>);

impl Dependency {
    /// Returns a tower layer that puts a tonic channel under this dependency's policy.
    pub fn grpc_layer(&self) -> GrpcLayer {
        GrpcLayer(self.http_layer())
    }
}

impl<S> Layer<S> for GrpcLayer {
    type Service = Grpc<S>;

    fn layer(&self, channel: S) -> Grpc<S> {
        Grpc(self.0.layer(channel))
    }
}

impl<S, R> Service<Request<tonic::body::Body>> for Grpc<S>
where
    S: Service<
            Request<tonic::body::Body>,
            Response = Response<R>,
            Error: Into<BoxError>,
            Future: Send,
        > + Clone
        + Send
        + 'static,
    R: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Response<Body>, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<tonic::body::Body>) -> Self::Future {
        let channel = self
            .0
            .inner
            .clone()
            .map_request(|request: Request<Body>| request.map(tonic::body::Body::new))
            .map_response(|response: Response<R>| response.map(SyncBody::new));
        let request = request.map(|body| Body::new(SyncBody::new(body)));
        let calling = exchange::run(self.0.layer.clone(), channel, request);
        Box::pin(async move { calling.await.map_err(|error| status_of(&error)) })
    }
}

fn status_of(error: &CallError<ClientError>) -> Status {
    let message = root_cause(error);
    let mut status = match error.cause() {
        Cause::Rejected(Rejection::RateLimit) => Status::resource_exhausted(message),
        Cause::Rejected(Rejection::Deadline) | Cause::Timeout => Status::deadline_exceeded(message),
        Cause::Unknown => Status::internal(message),
        _ => Status::unavailable(message),
    };
    if let Ok(cause) = MetadataValue::try_from(error.cause().to_string()) {
        status.metadata_mut().insert("fusebox-rejected", cause);
    }
    status
}

/// The layer's bodies can be shared between threads, and tonic's cannot without a lock.
struct SyncBody<B>(Mutex<B>);

impl<B> SyncBody<B> {
    fn new(body: B) -> Self {
        Self(Mutex::new(body))
    }
}

impl<B: http_body::Body + Unpin> http_body::Body for SyncBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(self.get_mut().0.get_mut()).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().size_hint()
    }
}
