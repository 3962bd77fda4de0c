//! Protects a service from more requests than it can handle, and measures its SLOs.
//!
//! The inbound layer sits in front of the service's handlers. It refuses a request that the
//! policy's limits or an override do not admit. It runs an admitted request under its deadline, and
//! counts whether the response was full, degraded or failed.

mod admission;
mod refusal;

use std::{
    fmt,
    hash::{BuildHasher, Hash, RandomState},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use admission::Admission;
use fusebox_engine::{AdmissionRequest, SharedAdmission};
use fusebox_shared::counters::Served;
use futures_util::future::BoxFuture;
use http::{Request, Response, request::Parts};
use tokio::time::timeout_at;
use tower::{Layer, Service};

use crate::{
    clock::Clock,
    deadline_header,
    http::{DEADLINE, DEGRADED},
    scope::Scope,
};

/// All layers share one hasher, so that a key has the same rate limit bucket on every route.
static KEY_HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// How important a request is. When a service is overloaded, it refuses less important requests
/// first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// These requests are refused last, and may use all of `max_concurrent`. This is the default.
    P0,
    /// These requests may use 90% of `max_concurrent`.
    P1,
    /// These requests may use 80% of `max_concurrent`.
    P2,
    /// These requests are refused first, and may use 70% of `max_concurrent`.
    P3,
}

/// The service's function for reading a value from a request, if it has set one.
type Extractor<T> = Option<Arc<dyn Fn(&Parts) -> T + Send + Sync>>;

/// Puts a service's requests under the policy's `inbound` block, and counts them for its SLOs.
///
/// ```
/// use axum::{Router, routing::get};
/// use fusebox_agent::{Agent, Priority};
///
/// fn routes(agent: &Agent) -> Router {
///     let admission = agent
///         .inbound_layer()
///         .priority(|request| if request.uri.path() == "/search" { Priority::P3 } else { Priority::P0 })
///         .key(|request| request.headers.get("x-tenant").cloned());
///     Router::new()
///         .route("/search", get("results"))
///         .route("/pay", get("paid"))
///         .layer(admission)
///         // Added after the layer, so never refused.
///         .route("/livez", get("ok"))
/// }
/// ```
///
/// A request that is over the rate limit gets 429, and one that is shed or finds the service full
/// gets 503. Both have `Retry-After`. If a handler is still running at its
/// [`Deadline`](crate::Deadline), it is dropped and the response is 504.
///
/// A request counts as in progress until the head of its response is ready. Pass each request
/// through only one of these layers, or it will be counted twice.
#[derive(Clone)]
#[must_use]
pub struct InboundLayer {
    admission: Admission,
    priority: Extractor<Priority>,
    cost: Extractor<u32>,
    key: Extractor<u64>,
}

/// A service behind an [`InboundLayer`].
#[derive(Clone, Debug)]
pub struct Inbound<S> {
    inner: S,
    layer: InboundLayer,
}

impl InboundLayer {
    pub(crate) fn new(shared: Arc<SharedAdmission>, clock: Clock) -> Self {
        Self {
            admission: Admission { shared, clock },
            priority: None,
            cost: None,
            key: None,
        }
    }

    /// Sets the function that gives each request its priority. Base it on the route or on who is
    /// signed in, and never on what the caller claims.
    pub fn priority(self, extract: impl Fn(&Parts) -> Priority + Send + Sync + 'static) -> Self {
        Self {
            priority: Some(Arc::new(extract)),
            ..self
        }
    }

    /// Sets the function that says how many tokens of the rate limit a request takes. The default
    /// is one.
    pub fn cost(self, extract: impl Fn(&Parts) -> u32 + Send + Sync + 'static) -> Self {
        Self {
            cost: Some(Arc::new(extract)),
            ..self
        }
    }

    /// Sets the function that gives each request its key for a rate limit with `per_key: true`.
    /// Without this, all requests share one bucket.
    pub fn key<K: Hash>(self, extract: impl Fn(&Parts) -> K + Send + Sync + 'static) -> Self {
        Self {
            key: Some(Arc::new(move |head| KEY_HASHER.hash_one(extract(head)))),
            ..self
        }
    }

    fn admission_request(&self, head: &Parts) -> AdmissionRequest {
        let priority = self
            .priority
            .as_ref()
            .map_or(Priority::P0, |extract| extract(head));
        AdmissionRequest {
            priority: fusebox_shared::priority::Priority::ALL[priority as usize],
            cost: self.cost.as_ref().map_or(1, |extract| extract(head)),
            key: self.key.as_ref().map(|extract| extract(head)),
            allowed: deadline_header::time_allowed(&head.headers),
        }
    }
}

impl<S> Layer<S> for InboundLayer {
    type Service = Inbound<S>;

    fn layer(&self, inner: S) -> Inbound<S> {
        self.admission.shared.mark_in_use(self.key.is_some());
        Inbound {
            inner,
            layer: self.clone(),
        }
    }
}

impl<S, B, R> Service<Request<B>> for Inbound<S>
where
    S: Service<Request<B>, Response = Response<R>, Error: Send + 'static, Future: Send + 'static>,
    R: From<String> + Send + 'static,
{
    type Response = Response<R>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<R>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let mut guard = match self
            .layer
            .admission
            .admit(self.layer.admission_request(&head))
        {
            Ok(guard) => guard,
            Err(rejected) => return Box::pin(std::future::ready(Ok(refusal::response(rejected)))),
        };
        // A handler that forwards the request then also forwards the time that is left.
        if let Some(deadline) = guard.deadline {
            head.headers
                .insert(DEADLINE, deadline_header::header_for(deadline.time_left()));
        }
        let degraded = Arc::new(AtomicBool::new(false));
        let scope = Scope {
            deadline: guard.deadline,
            degraded: Some(degraded.clone()),
        };
        let serving = scope
            .clone()
            .during(|| self.inner.call(Request::from_parts(head, body)));
        let serving = scope.around(serving);
        Box::pin(async move {
            let mut response = match guard.deadline {
                Some(deadline) => match timeout_at(deadline.0, serving).await {
                    Ok(result) => result?,
                    Err(_) => refusal::deadline_exceeded(),
                },
                None => serving.await?,
            };
            let served = if response.status().is_server_error() {
                Served::Failed
            } else if degraded.load(Relaxed) || response.headers().contains_key(DEGRADED) {
                Served::Degraded
            } else {
                Served::Full
            };
            guard.finish(served);
            refusal::add_rate_limit_headers(guard.quota, response.headers_mut());
            Ok(response)
        })
    }
}

impl fmt::Debug for InboundLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboundLayer").finish_non_exhaustive()
    }
}
