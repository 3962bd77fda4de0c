//! A gRPC server usually reports an error in the trailers of a response that began well. So this
//! form of the inbound layer counts a call only when its response ends.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::{Body, Frame};
use tower::{Layer, Service};

use super::{InboundLayer, Reply, admission::RequestGuard, served};
use crate::{
    grpc::{final_status, status_in},
    http::was_idle,
};

/// An [`InboundLayer`] for a gRPC server. Pass it to tonic's `Server::layer`.
///
/// A call that is refused gets UNAVAILABLE, RESOURCE_EXHAUSTED or DEADLINE_EXCEEDED. A call counts
/// as failed if its code stands for an HTTP status of 500 or above.
#[derive(Clone, Debug)]
#[must_use]
pub struct GrpcInboundLayer(pub(super) InboundLayer);

/// A gRPC server behind a [`GrpcInboundLayer`].
#[derive(Clone, Debug)]
pub struct GrpcInbound<S> {
    inner: S,
    layer: InboundLayer,
}

/// The body of a response from a [`GrpcInbound`].
pub struct GrpcBody<B>(Option<ServiceBody<B>>);

struct ServiceBody<B> {
    body: Pin<Box<B>>,
    guard: RequestGuard,
    is_degraded: bool,
}

impl<S> Layer<S> for GrpcInboundLayer {
    type Service = GrpcInbound<S>;

    fn layer(&self, inner: S) -> GrpcInbound<S> {
        self.0.mark_in_use();
        GrpcInbound {
            inner,
            layer: self.0.clone(),
        }
    }
}

impl<S, B, R> Service<Request<B>> for GrpcInbound<S>
where
    S: Service<Request<B>, Response = Response<R>, Error: Send + 'static, Future: Send + 'static>,
    R: Send + 'static,
{
    type Response = Response<GrpcBody<R>>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let started = self
            .layer
            .start(request, |request| self.inner.call(request));
        Box::pin(async move {
            let (response, mut guard, is_degraded) = match started.reply().await? {
                Reply::Own(response) => return Ok(response.map(|_| GrpcBody(None))),
                Reply::Service {
                    response,
                    guard,
                    is_degraded,
                } => (response, guard, is_degraded),
            };

            let http_error = Some(response.status().as_u16()).filter(|status| *status >= 400);
            match http_error.or(status_in(response.headers())) {
                Some(status) => guard.finish(served(status, is_degraded)),
                None => guard.release(true),
            }
            Ok(response.map(|body| {
                let body = Box::pin(body);
                GrpcBody(Some(ServiceBody {
                    body,
                    guard,
                    is_degraded,
                }))
            }))
        })
    }
}

impl<B: Body<Data = Bytes>> Body for GrpcBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let Some(own) = &mut self.get_mut().0 else {
            return Poll::Ready(None);
        };
        let frame = ready!(own.body.as_mut().poll_frame(context));
        match &frame {
            Some(Ok(frame)) if frame.is_data() => {}
            Some(Ok(frame)) if frame.trailers_ref().is_some_and(was_idle) => {
                own.guard.finish(served(200, own.is_degraded));
            }
            Some(Ok(frame)) => own
                .guard
                .finish(served(final_status(frame.trailers_ref()), own.is_degraded)),
            Some(Err(_)) | None => own
                .guard
                .finish(served(final_status(None), own.is_degraded)),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|own| own.body.is_end_stream())
    }
}

/// A caller may cancel a stream whenever it has had enough. It has been let down only if its
/// deadline has passed.
impl<B> Drop for ServiceBody<B> {
    fn drop(&mut self) {
        let is_late = self
            .guard
            .deadline
            .is_some_and(|deadline| deadline.time_left().is_zero());
        self.guard
            .finish(served(if is_late { 504 } else { 200 }, self.is_degraded));
    }
}
