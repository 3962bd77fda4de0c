//! Runs `search`, the service of the lesson on retry storms, and the index that it calls.
//!
//! The storm is a real one. The index can answer about twice the usual number of queries, and it
//! also works on those whose callers have given up. Once its queue is longer than the timeout, every
//! call is tried three times, and those retries keep the queue full until someone stops them.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{Request, StatusCode},
    routing::get,
};
use fusebox_agent::Agent;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tower::ServiceExt;

use super::shop::{AgentSettings, INSTANCES, arrivals};

const QUERY_TIME: Duration = Duration::from_millis(12);
/// The index drops a query that would wait for longer than this.
const MAX_BACKLOG: Duration = Duration::from_secs(1);
const SHORT_BACKLOG: Duration = Duration::from_millis(100);

pub struct Search {
    pub agents: Vec<Agent>,
    pub index: Arc<Index>,
}

/// The index answers one query at a time, in the order in which they arrive.
pub struct Index {
    free_at: Mutex<Instant>,
}

impl Index {
    /// Makes the index pause once, for long enough to fill its queue.
    pub fn stall(&self) {
        *self.free_at.lock() = Instant::now() + MAX_BACKLOG;
    }

    /// Empties the queue.
    pub fn restart(&self) {
        *self.free_at.lock() = Instant::now();
    }

    pub fn has_caught_up(&self) -> bool {
        *self.free_at.lock() < Instant::now() + SHORT_BACKLOG
    }

    /// Returns when the query will be answered, or `None` if the queue is full.
    fn enqueue(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut free_at = self.free_at.lock();
        if *free_at > now + MAX_BACKLOG {
            return None;
        }
        *free_at = now.max(*free_at) + QUERY_TIME;
        Some(*free_at)
    }

    async fn query(&self) -> Result<(), Infallible> {
        match self.enqueue() {
            Some(answered_at) => sleep_until(answered_at).await,
            None => pending().await,
        }
        Ok(())
    }
}

impl Search {
    /// Starts the service's instances, and its customers.
    pub async fn start(settings: &AgentSettings) -> anyhow::Result<Self> {
        let index = Arc::new(Index {
            free_at: Mutex::new(Instant::now()),
        });
        let mut agents = Vec::new();
        let mut instances = Vec::new();
        for number in 1..=INSTANCES {
            let agent = settings.start("search", number).await?;
            instances.push(routes(&agent, index.clone()));
            agents.push(agent);
        }
        tokio::spawn(async move {
            let mut arrivals = arrivals();
            for instance in instances.into_iter().cycle() {
                arrivals.tick().await;
                tokio::spawn(instance.oneshot(Request::new(Body::empty())));
            }
        });
        Ok(Self { agents, index })
    }
}

fn routes(agent: &Agent, index: Arc<Index>) -> Router {
    let dependency = agent.dependency("index");
    let search = move || async move {
        match dependency.call(|_| index.query()).run().await {
            Ok(()) => StatusCode::OK,
            Err(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    };
    Router::new()
        .route("/", get(search))
        .layer(agent.inbound_layer())
}
