//! Serves one instance of a shop service. It uses the agent as a real service would.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Path, State},
    http::{Response, StatusCode},
    routing::get,
};
use fusebox_agent::{Agent, Priority, http::Http};
use fusebox_api::Fault;
use tokio::{sync::Semaphore, time::sleep};
use tower::{Layer, ServiceExt};

use super::shop::{Shop, ShopService};

/// An overloaded instance handles one request at a time, and each takes this long. Three such
/// instances can serve only about a third of the demand.
const OVERLOADED_SERVICE_TIME: Duration = Duration::from_millis(250);
/// A slow instance adds this to each request.
const SLOW_DELAY: Duration = Duration::from_millis(900);

struct Instance {
    shop: Arc<Shop>,
    name: &'static str,
    agent: Agent,
    worker: Semaphore,
    clients: BTreeMap<&'static str, Http<reqwest::Client>>,
}

/// Counts a request when it ends, even if its caller gave up first.
struct RequestTimer<'a> {
    service: &'a ShopService,
    began: Instant,
    served: bool,
}

impl Drop for RequestTimer<'_> {
    fn drop(&mut self) {
        self.service
            .meter
            .lock()
            .record(self.began.elapsed(), !self.served);
    }
}

pub fn routes(shop: Arc<Shop>, name: &'static str, agent: Agent) -> Router {
    let dependencies: &[_] = match name {
        "storefront" => &["checkout"],
        "checkout" => &["pricing", "recommendations", "payments"],
        _ => &[],
    };
    let guarded = |dependency: &'static str| {
        let layer = agent.dependency(dependency).http_layer();
        let layer = if dependency == "recommendations" {
            layer.fallback(|| Response::new("best sellers"))
        } else {
            layer
        };
        (dependency, layer.layer(shop.client.clone()))
    };
    let clients = dependencies.iter().copied().map(guarded).collect();
    let admission =
        agent
            .inbound_layer()
            .priority(|request| match request.uri.path().split('/').nth(1) {
                Some("home" | "suggest") => Priority::P3,
                Some("basket") => Priority::P1,
                _ => Priority::P0,
            });
    let instance = Arc::new(Instance {
        shop,
        name,
        agent,
        clients,
        worker: Semaphore::new(1),
    });
    Router::new()
        .route("/{page}/{customer}", get(handle))
        .layer(admission)
        .with_state(instance)
}

async fn handle(
    State(instance): State<Arc<Instance>>,
    Path((page, customer)): Path<(String, String)>,
) -> StatusCode {
    let Some(service) = instance.shop.service(instance.name) else {
        return StatusCode::NOT_FOUND;
    };
    service.meter.lock().received += 1;
    let mut timer = RequestTimer {
        service,
        began: Instant::now(),
        served: false,
    };
    let fault = *service.fault.lock();
    match fault {
        Fault::Slow => sleep(SLOW_DELAY).await,
        Fault::Overloaded => {
            let _permit = instance.worker.acquire().await;
            sleep(OVERLOADED_SERVICE_TIME).await;
        }
        Fault::None | Fault::Failing => {}
    }
    timer.served = fault != Fault::Failing && instance.serve(&page, &customer).await;
    if timer.served {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

impl Instance {
    /// Calls a dependency, and returns whether it or its fallback answered with success.
    async fn call(&self, dependency: &str, page: &str, customer: &str) -> bool {
        let Some(request) = self.shop.request(dependency, page, customer) else {
            return false;
        };
        self.clients[dependency]
            .clone()
            .oneshot(request)
            .await
            .is_ok_and(|answer| answer.status().is_success())
    }

    async fn serve(&self, page: &str, customer: &str) -> bool {
        let agent = &self.agent;
        let work = async |millis| {
            sleep(Duration::from_millis(millis)).await;
            true
        };
        match (self.name, page) {
            ("storefront", "home") => {
                if agent.switch("basket-preview").allows_for(customer) {
                    self.call("checkout", "basket", customer).await;
                }
                true
            }
            ("storefront", page) => self.call("checkout", page, customer).await,
            ("checkout", "order") => {
                agent.switch("new-orders").allows()
                    && self.call("pricing", "price", customer).await
                    && self.call("payments", "charge", customer).await
            }
            ("checkout", _) => {
                if agent.switch("recommendations").allows_for(customer) {
                    self.call("recommendations", "suggest", customer).await;
                }
                self.call("pricing", "price", customer).await
            }
            ("pricing", _) => {
                work(if agent.switch("personal-discounts").allows_for(customer) {
                    8
                } else {
                    1
                })
                .await
            }
            ("recommendations", _) => {
                work(if agent.switch("personalisation").allows_for(customer) {
                    30
                } else {
                    2
                })
                .await
            }
            _ => agent.switch("card-charges").allows() && work(40).await,
        }
    }
}
