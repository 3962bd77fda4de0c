//! Applies a dependency's `connect_timeout` to an HTTP client's connector.
//!
//! The HTTP layer sees only whole requests, so it cannot time the connection by itself. That takes
//! a second layer, inside the client.

use std::{
    fmt,
    task::{Context, Poll},
};

use fusebox_shared::protocol::Capability;
use futures_util::future::BoxFuture;
use tower::{BoxError, Layer, Service};

use crate::call::Dependency;

/// A tower layer that applies a dependency's `connect_timeout` to a connector. It reads the current
/// policy for each connection. Its errors have the cause `connect`, whichever client passes them
/// on.
#[derive(Clone)]
pub struct ConnectLayer {
    dependency: Dependency,
}

/// A connector under a dependency's `connect_timeout`.
#[derive(Clone, Debug)]
pub struct Connect<S> {
    inner: S,
    layer: ConnectLayer,
}

/// Marks an error as a failure to connect, which means that the request was not sent.
#[derive(Debug, thiserror::Error)]
#[error("cannot connect")]
pub struct ConnectError(#[source] BoxError);

impl ConnectLayer {
    pub(crate) fn new(dependency: Dependency) -> Self {
        dependency.shared.provide(Capability::ConnectTimeout);
        Self { dependency }
    }
}

impl<S> Layer<S> for ConnectLayer {
    type Service = Connect<S>;

    fn layer(&self, inner: S) -> Connect<S> {
        Connect {
            inner,
            layer: self.clone(),
        }
    }
}

impl<S: Service<T, Error: Into<BoxError>, Future: Send + 'static>, T> Service<T> for Connect<S> {
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, target: T) -> Self::Future {
        let limit = self
            .layer
            .dependency
            .with(|state| state.settings().connect_timeout);
        let connecting = self.inner.call(target);
        Box::pin(async move {
            let connected = match limit {
                Some(limit) => tokio::time::timeout(limit, connecting)
                    .await
                    .map_err(|elapsed| ConnectError(elapsed.into()))?,
                None => connecting.await,
            };
            Ok(connected.map_err(|error| ConnectError(error.into()))?)
        })
    }
}

impl fmt::Debug for ConnectLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConnectLayer")
            .field(&self.dependency.shared.name())
            .finish()
    }
}
