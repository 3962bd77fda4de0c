//! Serves one instance of a shop service. It uses the agent as a real service would.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Path, Request, State},
    http::{Response, StatusCode},
    routing::{get, post},
};
use fusebox_agent::{Agent, Priority, http::Http};
use fusebox_api::Fault;
use tokio::{sync::Semaphore, time::sleep};
use tower::{Layer, ServiceExt};

use super::{
    payments::{self, PaymentsClient},
    shop::{Shop, ShopService},
};

/// An overloaded instance handles one request at a time, and each takes this long. Three such
/// instances can serve only about a third of the demand.
const OVERLOADED_SERVICE_TIME: Duration = Duration::from_millis(250);
/// A slow instance adds this to each request.
const SLOW_DELAY: Duration = Duration::from_millis(900);
/// During a sale, an instance of pricing works out one discount at a time, and each takes this long.
const SALE_DISCOUNT_TIME: Duration = Duration::from_millis(30);

struct Instance {
    shop: Arc<Shop>,
    name: &'static str,
    agent: Agent,
    worker: Semaphore,
    clients: BTreeMap<&'static str, Http<reqwest::Client>>,
    payments: Option<PaymentsClient>,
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

pub fn routes(shop: Arc<Shop>, name: &'static str, agent: Agent) -> anyhow::Result<Router> {
    let dependencies: &[_] = match name {
        "storefront" => &["checkout"],
        "checkout" => &["pricing", "recommendations"],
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
    let payments = shop.service("payments").filter(|_| name == "checkout");
    let payments = payments
        .map(|payments| PaymentsClient::new(&agent, &payments.urls))
        .transpose()?;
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
        payments,
        worker: Semaphore::new(1),
    });
    let router = if name == "payments" {
        Router::new()
            .route(payments::CHARGE, post(handle_charge))
            .layer(admission.grpc())
    } else {
        Router::new()
            .route("/{page}/{customer}", get(handle_page))
            .layer(admission)
    };
    Ok(router.with_state(instance))
}

async fn handle_charge(
    State(instance): State<Arc<Instance>>,
    request: Request,
) -> Response<tonic::body::Body> {
    let charge = |customer| {
        let instance = instance.clone();
        async move {
            handle(instance, "charge".into(), customer)
                .await
                .is_success()
        }
    };
    payments::serve(request, charge).await
}

async fn handle_page(
    State(instance): State<Arc<Instance>>,
    Path((page, customer)): Path<(String, String)>,
) -> StatusCode {
    handle(instance, page, customer).await
}

async fn handle(instance: Arc<Instance>, page: String, customer: String) -> StatusCode {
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
    if instance.needs_sale_discount(&customer) {
        let Ok(_permit) = instance.worker.try_acquire() else {
            return StatusCode::TOO_MANY_REQUESTS;
        };
        sleep(SALE_DISCOUNT_TIME).await;
    }
    timer.served = fault != Fault::Failing && instance.serve(&page, &customer).await;
    if timer.served {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

impl Instance {
    /// Whether this request needs one of the costly discounts of a sale.
    fn needs_sale_discount(&self, customer: &str) -> bool {
        self.name == "pricing"
            && self.shop.has_sale.load(Relaxed)
            && self.agent.switch("personal-discounts").allows_for(customer)
    }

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

    async fn charge(&self, customer: &str) -> bool {
        match &self.payments {
            Some(payments) => payments.charge(customer).await,
            None => false,
        }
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
                    && self.charge(customer).await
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
