//! Five services of three instances each. Every instance has its own agent and its own port on loopback.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{self, State},
    http::StatusCode,
    routing::get,
};
use fusebox_agent::Agent;
use fusebox_shared::{Name, api::Fault};
use parking_lot::Mutex;
use tokio::{net::TcpListener, time::sleep};

use super::meter::Meter;

const NAMES: [&str; 5] = ["storefront", "checkout", "pricing", "recommendations", "payments"];
const INSTANCES: usize = 3;
const SLOWNESS: Duration = Duration::from_millis(900);
const VISIT_EVERY: Duration = Duration::from_millis(25);
const CUSTOMERS: u32 = 5000;

pub struct Shop {
    pub services: Vec<ShopService>,
    client: reqwest::Client,
}

pub struct ShopService {
    pub name: Name,
    pub fault: Mutex<Fault>,
    pub meter: Mutex<Meter>,
    urls: Vec<String>,
}

#[derive(Clone)]
struct Instance {
    shop: Arc<Shop>,
    service: usize,
    agent: Agent,
}

/// Ports that are bound and wait for their instances.
pub struct Premises(Vec<(usize, usize, TcpListener)>);

impl Shop {
    pub async fn new() -> anyhow::Result<(Arc<Self>, Premises)> {
        let (mut services, mut listeners) = (Vec::new(), Vec::new());
        for (service, name) in NAMES.into_iter().enumerate() {
            let mut urls = Vec::new();
            for number in 1..=INSTANCES {
                let listener = TcpListener::bind("127.0.0.1:0").await?;
                urls.push(format!("http://{}", listener.local_addr()?));
                listeners.push((service, number, listener));
            }
            let name = name.parse().map_err(anyhow::Error::msg)?;
            services.push(ShopService {
                name,
                fault: Mutex::new(Fault::None),
                meter: Mutex::new(Meter::new()),
                urls,
            });
        }
        let client = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .timeout(Duration::from_secs(5))
            .build()?;
        Ok((Arc::new(Self { services, client }), Premises(listeners)))
    }

    /// Starts every instance, and gives their agents.
    pub async fn open(
        self: &Arc<Self>,
        premises: Premises,
        url: &str,
        token: &str,
        folder: &Path,
    ) -> anyhow::Result<Vec<Agent>> {
        let mut agents = Vec::new();
        for (service, number, listener) in premises.0 {
            let instance = format!("{}-{number}", NAMES[service]);
            let folder = folder.join(&instance);
            let agent = Agent::builder(NAMES[service])
                .url(url)
                .token(token)
                .environment("production")
                .instance(instance);
            let agent = agent.emergency_file(folder.join("emergency.yaml")).state_dir(folder).start().await?;
            let state = Instance { shop: self.clone(), service, agent: agent.clone() };
            let routes = Router::new().route("/{page}/{customer}", get(answer)).with_state(state);
            tokio::spawn(axum::serve(listener, routes).into_future());
            agents.push(agent);
        }
        Ok(agents)
    }

    /// Customers arrive at a steady rate however slow the shop is, as real ones do.
    pub async fn receive_customers(self: Arc<Self>) {
        let mut arrivals = tokio::time::interval(VISIT_EVERY);
        arrivals.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            arrivals.tick().await;
            let (shop, customer) = (self.clone(), format!("customer-{}", fastrand::u32(..CUSTOMERS)));
            let page = ["home", "home", "basket", "basket", "order"][fastrand::usize(..5)];
            tokio::spawn(async move { shop.call("storefront", page, &customer).await });
        }
    }

    pub fn service(&self, name: &str) -> Option<&ShopService> {
        self.services.iter().find(|service| service.name.as_str() == name)
    }

    /// Whether one of the service's instances answered well.
    async fn call(&self, service: &str, page: &str, customer: &str) -> bool {
        let Some(url) = self.service(service).and_then(|service| fastrand::choice(&service.urls)) else {
            return false;
        };
        self.client
            .get(format!("{url}/{page}/{customer}"))
            .send()
            .await
            .is_ok_and(|answer| answer.status().is_success())
    }
}

async fn answer(
    State(instance): State<Instance>,
    extract::Path((page, customer)): extract::Path<(String, String)>,
) -> StatusCode {
    let (service, began) = (&instance.shop.services[instance.service], Instant::now());
    service.meter.lock().received += 1;
    let fault = *service.fault.lock();
    if fault == Fault::Slow {
        sleep(SLOWNESS).await;
    }
    let served = fault != Fault::Failing && instance.serve(&page, &customer).await;
    service.meter.lock().answered(began.elapsed(), !served);
    if served { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

impl Instance {
    /// The shop's business, with each switch checked as a service's author would check it.
    async fn serve(&self, page: &str, customer: &str) -> bool {
        let Self { shop, agent, .. } = self;
        let work = async |millis| {
            sleep(Duration::from_millis(millis)).await;
            true
        };
        match (NAMES[self.service], page) {
            ("storefront", "home") => {
                if agent.switch("basket-preview").allows_for(customer) {
                    shop.call("checkout", "basket", customer).await;
                }
                true
            }
            ("storefront", page) => shop.call("checkout", page, customer).await,
            ("checkout", "order") => {
                agent.switch("new-orders").allows()
                    && shop.call("pricing", "price", customer).await
                    && shop.call("payments", "charge", customer).await
            }
            ("checkout", _) => {
                if agent.switch("recommendations").allows_for(customer) {
                    shop.call("recommendations", "suggest", customer).await;
                }
                shop.call("pricing", "price", customer).await
            }
            ("pricing", _) => {
                work(if agent.switch("personal-discounts").allows_for(customer) { 8 } else { 1 }).await
            }
            ("recommendations", _) => {
                work(if agent.switch("personalisation").allows_for(customer) { 30 } else { 2 }).await
            }
            _ => agent.switch("card-charges").allows() && work(40).await,
        }
    }
}
