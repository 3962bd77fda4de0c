//! Lets the HTTP layer wrap a reqwest client.
//!
//! reqwest has its own request and response types. This module converts them to and from those of
//! the `http` crate, so that the rest of the layer is the same for every client.

use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{HeaderValue, header};
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::{Body, ClientError, Http, exchange, paced::PacedBody, redirect::DeliveryTracker};
use crate::call::{CallError, Cause, Class};

impl<S> Service<Request> for Http<S>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Response;
    type Error = CallError<ClientError>;
    type Future = BoxFuture<'static, Result<Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        if self
            .layer
            .state
            .traffic
            .should_close_after(request.method())
        {
            request
                .headers_mut()
                .entry(header::CONNECTION)
                .or_insert(HeaderValue::from_static("close"));
        }
        let layer = self.layer.clone();
        let request_url = request.url().clone();
        let client = self.inner.clone();
        let client = service_fn(move |request| send(client.clone(), request));
        Box::pin(async move {
            let invalid_request = |error: reqwest::Error| CallError::Failed {
                error: ClientError(error.into()),
                cause: Cause::Unknown,
            };
            let request = http::Request::try_from(request)
                .map_err(invalid_request)?
                .map(Body::new);
            let (mut head, body) = exchange::run(layer, client, request).await?.into_parts();
            // reqwest keeps a response's URL in a private extension, which only its builder can
            // make. A fallback response has no URL of its own.
            let url = head.extensions.remove::<Url>().unwrap_or(request_url);
            head.extensions.extend(
                http::Response::builder()
                    .url(url)
                    .extensions_ref()
                    .cloned()
                    .unwrap_or_default(),
            );
            Ok(http::Response::from_parts(head, reqwest::Body::wrap(body)).into())
        })
    }
}

/// Sends one attempt through the reqwest client.
async fn send<S>(
    client: S,
    request: http::Request<Body>,
) -> Result<http::Response<reqwest::Body>, BoxError>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>>,
{
    let tracker = DeliveryTracker::default();
    // reqwest can follow a redirect only if it holds the body as bytes, but such a body cannot have
    // trailers.
    let request = request.map(|body| match body.as_buffered().cloned() {
        Some(bytes) if body.trailers().is_none() => reqwest::Body::from(tracker.track(bytes)),
        _ => reqwest::Body::wrap(PacedBody::new(body, tracker.clone())),
    });
    let request = Request::try_from(request)?;
    let response = tracker.watch(client.oneshot(request)).await?;
    let url = response.url().clone();
    let mut response = http::Response::from(response);
    response.extensions_mut().insert(url);
    Ok(response)
}

/// Returns the class of one of reqwest's errors, or `None` if only the error's source can tell.
pub fn classify(error: &reqwest::Error) -> Option<Class> {
    if error.is_connect() {
        Some(Class::CONNECT)
    } else if error.is_timeout() {
        Some(Class::TIMEOUT)
    } else if error.is_builder() || error.is_redirect() {
        Some(Class::UNKNOWN)
    } else {
        None
    }
}
