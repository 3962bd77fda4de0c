//! Guards calls that the sidecar cannot make itself, such as database queries.
//!
//! The service asks for a permit, makes one attempt, and says how it ended. A permit that is not
//! ended in time counts as a timeout, so a service that crashes or hangs cannot hold it for ever.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use fusebox_agent::{
    Agent,
    http::proxy::{Permit, deadline_in, partition_in},
};
use fusebox_client::system_random;
use fusebox_engine::Outcome;
use fusebox_shared::{Name, name::one_of};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::AbortHandle,
    time::sleep,
};

use crate::{
    outbound::error_response,
    problem::{Problem, rejection},
    traces,
};

const MAX_OPEN_PERMITS: usize = 10_000;
const MAX_BODY_BYTES: usize = 4096;

struct Permits {
    agent: Agent,
    room: Arc<Semaphore>,
    /// The permits that have not ended, by their dependency and their id.
    open: Mutex<HashMap<(Name, String), OpenPermit>>,
}

struct OpenPermit {
    permit: Permit,
    /// The task that ends the permit when its time is up.
    expiry: AbortHandle,
    _room: OwnedSemaphorePermit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ending {
    outcome: String,
}

pub fn routes(agent: &Agent) -> Router<Agent> {
    let permits = Permits {
        agent: agent.clone(),
        room: Arc::new(Semaphore::new(MAX_OPEN_PERMITS)),
        open: Mutex::default(),
    };
    Router::new()
        .route("/permits/{dependency}", post(acquire))
        .route("/permits/{dependency}/{id}", post(end))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(permits))
}

fn parse_name(dependency: &str) -> Result<Name, Problem> {
    dependency
        .parse()
        .map_err(|why: String| Problem::malformed(&why))
}

async fn acquire(
    State(permits): State<Arc<Permits>>,
    Path(dependency): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let name = parse_name(&dependency)?;
    let Ok(room) = permits.room.clone().try_acquire_owned() else {
        let detail = "The sidecar has 10,000 open permits. End each permit when its call ends.";
        return Ok(rejection(
            StatusCode::SERVICE_UNAVAILABLE,
            "overload",
            detail.into(),
        ));
    };
    let dependency = permits.agent.dependency(&name);
    let acquiring = Permit::acquire(&dependency, deadline_in(&headers), partition_in(&headers));
    let permit = match traces::within(traces::parent_in(&headers), acquiring).await {
        Ok(permit) => permit,
        Err(error) => return Ok(error_response(&name, &error)),
    };

    let id = format!("{:016x}", system_random());
    let time_left = permit.deadline.time_left();
    let key = (name, id.clone());
    let mut open = permits.open.lock();
    let expiry = tokio::spawn(expire(permits.clone(), key.clone(), time_left)).abort_handle();
    open.insert(
        key,
        OpenPermit {
            permit,
            expiry,
            _room: room,
        },
    );
    let timeout_ms = time_left.as_micros().div_ceil(1000) as u64;
    Ok(Json(json!({ "id": id, "timeout_ms": timeout_ms })).into_response())
}

async fn expire(permits: Arc<Permits>, key: (Name, String), after: Duration) {
    sleep(after).await;
    let open = permits.open.lock().remove(&key);
    if let Some(open) = open {
        open.permit.end(Outcome::Timeout);
    }
}

async fn end(
    State(permits): State<Arc<Permits>>,
    Path((dependency, id)): Path<(String, String)>,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    const WORDS: [&str; 2] = ["success", "failure"];
    let malformed = |why: String| {
        Problem::malformed(&format!(
            "Send {{\"outcome\": \"success\"}} or {{\"outcome\": \"failure\"}}: {why}"
        ))
    };
    let ending: Ending =
        serde_json::from_slice(&body).map_err(|error| malformed(error.to_string()))?;
    let index = one_of(&ending.outcome, &WORDS).map_err(malformed)?;

    let open = permits.open.lock().remove(&(parse_name(&dependency)?, id));
    let open = open.ok_or_else(|| {
        let detail = "This dependency has no such open permit. If its time ran out, it has been counted as a timeout.";
        Problem::not_found("unknown_permit", detail)
    })?;
    open.expiry.abort();
    open.permit
        .end([Outcome::Success, Outcome::Transient][index]);
    Ok(Json(json!({ "outcome": WORDS[index] })))
}
