//! Routes the requests that arrive on `--listen`: calls, switch checks and health probes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{Request, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use fusebox_agent::Agent;
use tower::{ServiceExt, service_fn};

use crate::{
    connection::Handler,
    ofrep,
    outbound::{self, OutboundProxy},
    problem::Problem,
    request_body::RequestBody,
};

pub fn handler(agent: &Agent, outbound: OutboundProxy) -> impl Handler + use<> {
    let router: Router = ofrep::routes()
        .route("/livez", get("ok\n"))
        .route("/readyz", get(readiness))
        .fallback(unknown_route)
        .with_state(agent.clone());
    let outbound = Arc::new(outbound);
    service_fn(move |request: Request<RequestBody>| {
        let outbound = outbound.clone();
        let router = router.clone();
        async move {
            // Calls bypass the router, which would cost each of them several allocations.
            if request.uri().path().starts_with(outbound::PREFIX) {
                Ok(outbound.forward(request).await.into_response())
            } else {
                router.oneshot(request).await
            }
        }
    })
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

async fn unknown_route() -> Problem {
    Problem::not_found(
        "unknown_route",
        "The sidecar answers /call/, /ofrep/v1/, /livez and /readyz.",
    )
}
