//! The same layer around a reqwest client.

use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{HeaderValue, header};
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::{Body, ClientError, Http, exchange, paced::Paced, redirect::Delivery};
use crate::call::{CallError, Cause, Class};

impl<S> Service<Request> for Http<S>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = CallError<ClientError>;
    type Future = BoxFuture<'static, Result<Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        if self.layer.state.traffic.should_close_after(request.method()) {
            request.headers_mut().entry(header::CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        let (layer, client, asked) = (self.layer.clone(), self.inner.clone(), request.url().clone());
        let client = service_fn(move |request| send(client.clone(), request));
        Box::pin(async move {
            let unsent = |error: reqwest::Error| CallError::Failed {
                error: ClientError(error.into()),
                cause: Cause::Unknown,
            };
            let request = http::Request::try_from(request).map_err(unsent)?.map(Body::new);
            let (mut head, body) = exchange::run(layer, client, request).await?.into_parts();
            let url = head.extensions.remove::<Url>().unwrap_or(asked);
            head.extensions
                .extend(http::Response::builder().url(url).extensions_ref().cloned().unwrap_or_default());
            Ok(http::Response::from_parts(head, reqwest::Body::wrap(body)).into())
        })
    }
}

async fn send<S>(client: S, request: http::Request<Body>) -> Result<http::Response<reqwest::Body>, BoxError>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>>,
{
    let delivery = Delivery::default();
    // reqwest can follow a redirect only with a body that it holds as bytes, but such a body has no trailers.
    let request = request.map(|body| match body.whole().cloned() {
        Some(bytes) if body.trailers().is_none() => reqwest::Body::from(delivery.track(bytes)),
        _ => reqwest::Body::wrap(Paced::new(body, delivery.clone())),
    });
    let request = Request::try_from(request)?;
    let answer = delivery.watch(client.oneshot(request)).await?;
    let url = answer.url().clone();
    let mut answer = http::Response::from(answer);
    answer.extensions_mut().insert(url);
    Ok(answer)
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
