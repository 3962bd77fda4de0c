//! The tower layer for a service's own requests.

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
use fusebox_engine::{AdmissionRequest, RejectReason, Rejected, SharedAdmission};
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

/// One for all layers, so that a key has one bucket whichever routes it uses.
static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// How much a request matters when there is not room for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Shed last, and may use all of `max_concurrent`. A request is this unless the service says otherwise.
    P0,
    /// May use nine tenths.
    P1,
    /// May use eight tenths.
    P2,
    /// Shed first, and may use seven tenths.
    P3,
}

type Reader<T> = Option<Arc<dyn Fn(&Parts) -> T + Send + Sync>>;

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
/// A refusal is 429 for the rate limit or 503 for want of room, with `Retry-After`. At its [`Deadline`](crate::Deadline)
/// a handler is dropped and the answer is 504. A request is in progress until its answer's head is ready. Let each
/// request pass through one such layer only.
#[derive(Clone)]
#[must_use]
pub struct InboundLayer {
    admission: Admission,
    priority: Reader<Priority>,
    cost: Reader<u32>,
    key: Reader<u64>,
}

/// A service behind an [`InboundLayer`].
#[derive(Clone, Debug)]
pub struct Inbound<S> {
    inner: S,
    layer: InboundLayer,
}

impl InboundLayer {
    pub(crate) fn new(shared: Arc<SharedAdmission>, clock: Clock) -> Self {
        Self { admission: Admission { shared, clock }, priority: None, cost: None, key: None }
    }

    /// Gives each request its priority. Decide by route or by who is signed in, never by what the caller claims.
    pub fn priority(self, of: impl Fn(&Parts) -> Priority + Send + Sync + 'static) -> Self {
        Self { priority: Some(Arc::new(of)), ..self }
    }

    /// Says how many tokens of the rate limit each request takes, in place of one.
    pub fn cost(self, of: impl Fn(&Parts) -> u32 + Send + Sync + 'static) -> Self {
        Self { cost: Some(Arc::new(of)), ..self }
    }

    /// Says whose bucket each request draws on under `per_key: true`. Without this, all share one.
    pub fn key<K: Hash>(self, of: impl Fn(&Parts) -> K + Send + Sync + 'static) -> Self {
        Self { key: Some(Arc::new(move |head| KEYS.hash_one(of(head)))), ..self }
    }

    fn admission_request(&self, head: &Parts) -> AdmissionRequest {
        let priority = self.priority.as_ref().map_or(Priority::P0, |of| of(head));
        AdmissionRequest {
            priority: fusebox_shared::priority::Priority::ALL[priority as usize],
            cost: self.cost.as_ref().map_or(1, |of| of(head)),
            key: self.key.as_ref().map(|of| of(head)),
            allowed: deadline_header::time_allowed(&head.headers),
        }
    }
}

impl<S> Layer<S> for InboundLayer {
    type Service = Inbound<S>;

    fn layer(&self, inner: S) -> Inbound<S> {
        self.admission.shared.mark_in_use(self.key.is_some());
        Inbound { inner, layer: self.clone() }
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
        let mut guard = match self.layer.admission.admit(self.layer.admission_request(&head)) {
            Ok(guard) => guard,
            Err(rejected) => return Box::pin(std::future::ready(Ok(refusal::answer(rejected)))),
        };
        // For a handler that passes the request on.
        if let Some(deadline) = guard.deadline {
            head.headers.insert(DEADLINE, deadline_header::header_for(deadline.time_left()));
        }
        let degraded = Arc::new(AtomicBool::new(false));
        let scope = Scope { deadline: guard.deadline, degraded: Some(degraded.clone()) };
        let serving = scope.clone().during(|| self.inner.call(Request::from_parts(head, body)));
        let serving = scope.around(serving);
        Box::pin(async move {
            let in_time = match guard.deadline {
                Some(deadline) => timeout_at(deadline.0, serving).await.ok(),
                None => Some(serving.await),
            };
            let late = Rejected { why: RejectReason::Deadline, retry_after: None, quota: None };
            let mut answer = in_time.unwrap_or_else(|| Ok(refusal::answer(late)))?;
            guard.finish(match answer.status().is_server_error() {
                true => Served::Failed,
                false if degraded.load(Relaxed) || answer.headers().contains_key(DEGRADED) => {
                    Served::Degraded
                }
                false => Served::Full,
            });
            refusal::describe(guard.quota, answer.headers_mut());
            Ok(answer)
        })
    }
}

impl fmt::Debug for InboundLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboundLayer").finish_non_exhaustive()
    }
}
