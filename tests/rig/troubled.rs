//! An instance of `checkout` whose trouble a test chooses. Its requests arrive at a steady rate
//! whatever becomes of them, and each makes one call to `db`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::http::{Request, Response};
use fusebox_agent::{Agent, Dependency};
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep},
};
use tower::{Layer, ServiceExt, service_fn};

use super::{PATIENCE, Server, checkout_agent};

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    /// The service fails without calling `db`.
    OwnErrors,
    /// Each request takes two seconds before it calls `db`.
    OwnDelay,
    DbHangs,
}

pub struct Troubled {
    trouble: Arc<Mutex<Trouble>>,
    _agent: Agent,
    _serving: JoinSet<()>,
}

async fn handle(db: Dependency, trouble: Trouble) -> Result<Response<String>, Infallible> {
    if trouble == Trouble::OwnDelay {
        sleep(Duration::from_secs(2)).await;
    }
    let query = |_| async move {
        let healthy = Duration::from_millis(30);
        let hangs = trouble == Trouble::DbHangs;
        sleep(if hangs { PATIENCE } else { healthy }).await;
        Ok::<_, ()>(())
    };
    let has_failed = trouble == Trouble::OwnErrors || db.call(query).run().await.is_err();
    let response = Response::builder().status(if has_failed { 500 } else { 200 });
    Ok(response.body(String::new()).unwrap())
}

impl Troubled {
    /// Returns once the server has figures of its healthy traffic.
    pub async fn start(server: &Server) -> Self {
        let token = server.admin.agent_token().await;
        let agent = checkout_agent(&server.url, &token, "one");
        let agent = agent.start().await.unwrap();
        let trouble = Arc::new(Mutex::new(Trouble::None));
        let (db, chosen) = (agent.dependency("db"), trouble.clone());
        let service = service_fn(move |_: Request<String>| handle(db.clone(), *chosen.lock()));
        let service = agent.inbound_layer().layer(service);

        let mut serving = JoinSet::new();
        serving.spawn(async move {
            let mut arrivals = interval(Duration::from_millis(50));
            arrivals.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                arrivals.tick().await;
                tokio::spawn(service.clone().oneshot(Request::new(String::new())));
            }
        });
        let requests = async || server.admin.checkout().await.summary.health.requests;
        super::until(requests, |seen| seen.is_some_and(|seen| seen.total > 20)).await;
        Self {
            trouble,
            _agent: agent,
            _serving: serving,
        }
    }

    pub fn set(&self, trouble: Trouble) {
        *self.trouble.lock() = trouble;
    }
}
