//! The same layer around a reqwest client.

use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http_body::Body as _;
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::{Body, ClientError, Http, exchange, paced::Paced};
use crate::{CallError, Cause};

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

    fn call(&mut self, request: Request) -> Self::Future {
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
    let empty = request.body().is_end_stream();
    // reqwest can follow a redirect only with a body that it holds as bytes, but such a body has no trailers.
    let request = request.map(|body| match body.whole().cloned() {
        Some(bytes) if body.trailers().is_none() => reqwest::Body::from(bytes),
        _ => reqwest::Body::wrap(Paced::new(body)),
    });
    let mut request = Request::try_from(request)?;
    request.body_mut().take_if(|_| empty);
    let answer = client.oneshot(request).await.map_err(Into::into)?;
    let url = answer.url().clone();
    let mut answer = http::Response::from(answer);
    answer.extensions_mut().insert(url);
    Ok(answer)
}
