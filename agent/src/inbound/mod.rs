//! Protects a service from more requests than it can handle, and measures its SLOs.
//!
//! The inbound layer sits in front of the service's handlers. It refuses a request that its
//! route's switch, the policy's limits or an override do not admit. It runs an admitted request under its deadline, and
//! counts whether the response was full, degraded or failed.

mod admission;
mod grpc;
mod refusal;

use std::{
    fmt,
    hash::{BuildHasher, Hash},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use admission::{Admission, RequestGuard};
use fusebox_engine::{AdmissionRequest, AgentState, RejectReason};
use fusebox_shared::{counters::Served, policy::InboundRoute, priority};
use futures_util::future::BoxFuture;
pub use grpc::{GrpcBody, GrpcInbound, GrpcInboundLayer};
use http::{HeaderName, Request, Response, request::Parts};
use tokio::time::timeout_at;
use tower::{Layer, Service};
use xxhash_rust::xxh3::{Xxh3DefaultBuilder, xxh3_64};

use crate::{
    clock::Clock,
    deadline_header,
    grpc::{is_grpc, rewrite_problem, status_in},
    http::{DEADLINE, DEGRADED},
    scope::Scope,
    switch::Switch,
};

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
    switch_key: Option<HeaderName>,
}

/// A service behind an [`InboundLayer`].
#[derive(Clone, Debug)]
pub struct Inbound<S> {
    inner: S,
    layer: InboundLayer,
}

impl InboundLayer {
    pub(crate) fn new(agent: Arc<AgentState>, clock: Clock) -> Self {
        Self {
            admission: Admission { agent, clock },
            priority: None,
            cost: None,
            key: None,
            switch_key: None,
        }
    }

    /// Sets the function that gives each request its priority. Base it on the route or on who is
    /// signed in, and never on what the caller claims. The priority of a route in the policy wins.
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
    /// Without this, all requests share one bucket. For a quota, every instance must give a key the
    /// same type, so that it has the same hash.
    pub fn key<K: Hash>(self, extract: impl Fn(&Parts) -> K + Send + Sync + 'static) -> Self {
        Self {
            key: Some(Arc::new(move |head| {
                Xxh3DefaultBuilder::new().hash_one(extract(head))
            })),
            ..self
        }
    }

    /// Names the header that says who a request is for. A partial brownout on a route then degrades
    /// the same users every time. Without this, it chooses requests at random.
    pub fn switch_key(self, header: HeaderName) -> Self {
        Self {
            switch_key: Some(header),
            ..self
        }
    }

    /// Returns a layer for a gRPC server, such as tonic's. It also counts the errors that come at
    /// the end of a response.
    pub fn grpc(self) -> GrpcInboundLayer {
        GrpcInboundLayer(self)
    }

    fn mark_in_use(&self) {
        self.admission
            .agent
            .admission
            .mark_in_use(self.key.is_some());
    }

    fn is_switched_off(&self, route: &InboundRoute, head: &Parts) -> bool {
        let Some(name) = &route.switch else {
            return false;
        };
        let switch = Switch::new(&self.admission.agent.switches, name);
        match self
            .switch_key
            .as_ref()
            .and_then(|header| head.headers.get(header))
        {
            Some(key) => !switch.allows_for(key),
            None => !switch.allows(),
        }
    }

    /// Admits a request, or returns the response that refuses it.
    fn admit(&self, head: &Parts) -> Result<RequestGuard, Box<Response<String>>> {
        let controller = &self.admission.agent.admission;
        let settings = controller.lock().settings().clone();
        let mut routes = settings
            .routes_for(head.method.as_str(), head.uri.path())
            .peekable();
        let route = routes.peek().copied();
        let priority = route.and_then(|route| route.priority).unwrap_or_else(|| {
            let own = self
                .priority
                .as_ref()
                .map_or(Priority::P0, |extract| extract(head));
            priority::Priority::ALL[own as usize]
        });
        if let Some(route) = routes.find(|route| self.is_switched_off(route, head)) {
            let response = match &route.degraded_response {
                Some(answer) if !is_grpc(&head.headers) => refusal::degraded(answer),
                _ => refusal::plain(RejectReason::Switch),
            };
            controller
                .lock()
                .count_switched_off(priority, served(response.status().as_u16(), true));
            return Err(Box::new(response));
        }
        let request = AdmissionRequest {
            priority,
            cost: self.cost.as_ref().map_or(1, |extract| extract(head)),
            // An empty key, such as that of a missing header, is no key.
            key: self
                .key
                .as_ref()
                .map(|extract| extract(head))
                .filter(|hash| *hash != xxh3_64(&[])),
            allowed: deadline_header::time_allowed(&head.headers),
        };
        // A stream's head may come only when its caller has finished, however long that takes.
        let is_stream = route.is_some_and(|route| route.stream);
        let deadline = route
            .and_then(|route| route.deadline)
            .or(settings.deadline.filter(|_| !is_stream));
        let admitted = self.admission.admit(request, deadline, is_stream);
        admitted.map_err(|rejected| Box::new(refusal::response(rejected)))
    }

    /// Passes a request to the service with `call`, if it is admitted.
    fn start<B, F>(&self, request: Request<B>, call: impl FnOnce(Request<B>) -> F) -> Started<F> {
        let (mut head, body) = request.into_parts();
        let is_grpc = is_grpc(&head.headers);
        let degraded = Arc::new(AtomicBool::new(false));
        let admitted = self.admit(&head).map(|guard| {
            // A handler that forwards the request then also forwards the time that is left.
            if let Some(deadline) = guard.deadline {
                head.headers
                    .insert(DEADLINE, deadline_header::header_for(deadline.time_left()));
            }
            let scope = Scope {
                deadline: guard.deadline,
                degraded: Some(degraded.clone()),
            };
            let serving = scope
                .clone()
                .during(|| call(Request::from_parts(head, body)));
            (guard, scope, serving)
        });
        Started {
            admitted,
            degraded,
            is_grpc,
        }
    }
}

/// A request that the service has begun to work on, or the response that refuses it.
struct Started<F> {
    admitted: Result<(RequestGuard, Scope, F), Box<Response<String>>>,
    degraded: Arc<AtomicBool>,
    is_grpc: bool,
}

impl<F: Future<Output = Result<Response<R>, E>>, R, E> Started<F> {
    /// Runs the request until the head of its response is ready, or until its deadline.
    async fn reply(self) -> Result<Reply<R>, E> {
        let Self {
            admitted,
            degraded,
            is_grpc,
        } = self;
        let own_reply = |mut response: Response<String>| {
            if is_grpc && rewrite_problem(&mut response) {
                response.body_mut().clear();
            }
            Ok(Reply::Own(response))
        };
        let (guard, scope, serving) = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => return own_reply(*refusal),
        };
        let serving = scope.around(serving);
        let result = match guard.deadline {
            Some(deadline) => timeout_at(deadline.0, serving).await,
            None => Ok(serving.await),
        };
        let Ok(result) = result else {
            let mut response = refusal::plain(RejectReason::Deadline);
            refusal::add_rate_limit_headers(guard.level, response.headers_mut());
            return own_reply(response);
        };
        let mut response = result?;
        refusal::add_rate_limit_headers(guard.level, response.headers_mut());
        let is_degraded = degraded.load(Relaxed) || response.headers().contains_key(DEGRADED);
        Ok(Reply::Service {
            response,
            guard,
            is_degraded,
        })
    }
}

enum Reply<R> {
    /// The layer has answered in place of the service.
    Own(Response<String>),
    /// The service has answered, and the request has still to be counted.
    Service {
        response: Response<R>,
        guard: RequestGuard,
        is_degraded: bool,
    },
}

fn served(status: u16, is_degraded: bool) -> Served {
    if status >= 500 {
        Served::Failed
    } else if is_degraded {
        Served::Degraded
    } else {
        Served::Full
    }
}

impl<S> Layer<S> for InboundLayer {
    type Service = Inbound<S>;

    fn layer(&self, inner: S) -> Inbound<S> {
        self.mark_in_use();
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
        let started = self
            .layer
            .start(request, |request| self.inner.call(request));
        Box::pin(async move {
            match started.reply().await? {
                Reply::Own(response) => Ok(response.map(R::from)),
                Reply::Service {
                    response,
                    mut guard,
                    is_degraded,
                } => {
                    let status =
                        status_in(response.headers()).unwrap_or(response.status().as_u16());
                    guard.finish(served(status, is_degraded));
                    Ok(response)
                }
            }
        })
    }
}

impl fmt::Debug for InboundLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboundLayer").finish_non_exhaustive()
    }
}
