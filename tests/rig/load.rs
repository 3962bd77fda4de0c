//! Instances of `checkout` under steady load. Each request makes one call to `db`, which takes
//! 20 ms.

use std::{convert::Infallible, time::Duration};

use axum::http::{Request, Response};
use fusebox_agent::Agent;
use tokio::{task::JoinSet, time::sleep};
use tower::{Layer, ServiceExt, service_fn};

use super::{Server, checkout_agent};

pub struct Loaded {
    pub agent: Agent,
    _serving: JoinSet<()>,
}

impl Loaded {
    pub async fn start(url: &str, token: &str, instance: &str) -> Self {
        let agent = checkout_agent(url, token, instance).start().await.unwrap();
        let db = agent.dependency("db");
        let service = agent
            .inbound_layer()
            .layer(service_fn(move |_: Request<String>| {
                let db = db.clone();
                async move {
                    let query = |_| async {
                        sleep(Duration::from_millis(20)).await;
                        Ok::<_, ()>(())
                    };
                    let status = if db.call(query).run().await.is_ok() {
                        200
                    } else {
                        500
                    };
                    Ok::<_, Infallible>(
                        Response::builder()
                            .status(status)
                            .body(String::new())
                            .unwrap(),
                    )
                }
            }));
        let mut serving = JoinSet::new();
        serving.spawn(async move {
            loop {
                let request = service.clone().oneshot(Request::new(String::new()));
                tokio::join!(request, sleep(Duration::from_millis(25)))
                    .0
                    .unwrap();
            }
        });
        Self {
            agent,
            _serving: serving,
        }
    }
}

impl Server {
    /// Instances called `i0`, `i1` and so on.
    pub async fn under_load(&self, instances: u32) -> Vec<Loaded> {
        let (token, mut all) = (self.admin.agent_token().await, Vec::new());
        for number in 0..instances {
            all.push(Loaded::start(&self.url, &token, &format!("i{number}")).await);
        }
        self.admin.await_current_agents(instances).await;
        all
    }
}
