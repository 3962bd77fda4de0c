//! Routes the requests that the service makes: calls, permits, switch checks, metrics and probes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{Request, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use fusebox_agent::{Agent, http::proxy::is_grpc};
use fusebox_shared::Name;
use tower::{ServiceExt, service_fn};

use crate::{
    connection::Handler,
    metrics, ofrep,
    outbound::{self, OutboundProxy},
    permits,
    problem::Problem,
    request_body::RequestBody,
    unsupported,
};

/// Builds the handler for `--listen`, or for an `--outbound` address that has only one `dependency`.
pub fn handler(
    agent: &Agent,
    outbound: Arc<OutboundProxy>,
    dependency: Option<Name>,
) -> impl Handler + use<> {
    let router = ofrep::routes()
        .merge(permits::routes(agent))
        .route("/metrics", get(metrics::scrape))
        .route("/livez", get("ok\n"))
        .route("/readyz", get(readiness))
        .fallback(unknown_route)
        .with_state(agent.clone());
    let routes = Arc::new(Routes {
        router,
        outbound,
        dependency,
    });
    service_fn(move |request: Request<RequestBody>| {
        let routes = routes.clone();
        async move {
            let dependency = routes.dependency.as_deref();
            // Calls bypass the router, which would cost each of them several allocations.
            if dependency.is_some() || request.uri().path().starts_with(outbound::PREFIX) {
                Ok(routes
                    .outbound
                    .forward(dependency, request)
                    .await
                    .into_response())
            } else {
                Box::pin(routes.router.clone().oneshot(request)).await
            }
        }
    })
}

struct Routes {
    router: Router,
    outbound: Arc<OutboundProxy>,
    dependency: Option<Name>,
}

async fn readiness(State(agent): State<Agent>) -> Response {
    if agent.is_ready() {
        return "ok\n".into_response();
    }
    let problem = Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "not_ready",
        ofrep::NOT_READY,
    );
    ([(header::RETRY_AFTER, "2")], problem).into_response()
}

async fn unknown_route(request: axum::extract::Request) -> Problem {
    if is_grpc(request.headers()) {
        let detail = "A gRPC call needs an address of its own. Start the sidecar with --outbound ADDR=DEPENDENCY, and call that.";
        unsupported::log(request.extensions().get(), detail);
        return Problem::not_found("unknown_route", detail);
    }
    Problem::not_found(
        "unknown_route",
        "The sidecar answers /call/, /permits/, /ofrep/v1/, /metrics, /livez and /readyz.",
    )
}
