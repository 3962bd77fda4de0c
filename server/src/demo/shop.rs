//! Runs the demo's shop and its customers.
//!
//! The shop has five services of three instances each. Every instance has its own agent and its own
//! port on loopback.

use std::{path::Path, sync::Arc, time::Duration};

use fusebox_agent::Agent;
use fusebox_api::Fault;
use fusebox_shared::Name;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::{instance, meter::Meter};

const NAMES: [&str; 5] = [
    "storefront",
    "checkout",
    "pricing",
    "recommendations",
    "payments",
];
const INSTANCES: usize = 3;

const VISIT_INTERVAL: Duration = Duration::from_millis(25);
const CUSTOMERS: u32 = 5000;

pub struct Shop {
    pub services: Vec<ShopService>,
    pub client: reqwest::Client,
}

pub struct ShopService {
    pub name: Name,
    pub fault: Mutex<Fault>,
    pub meter: Mutex<Meter>,
    urls: Vec<String>,
}

/// The port of an instance that has not started yet. All ports are bound first, so that each
/// instance knows the addresses of the others.
pub struct BoundListener {
    service: &'static str,
    instance: String,
    listener: TcpListener,
}

impl Shop {
    pub async fn new() -> anyhow::Result<(Arc<Self>, Vec<BoundListener>)> {
        let mut services = Vec::new();
        let mut listeners = Vec::new();
        for name in NAMES {
            let mut urls = Vec::new();
            for number in 1..=INSTANCES {
                let listener = TcpListener::bind("127.0.0.1:0").await?;
                urls.push(format!("http://{}", listener.local_addr()?));
                listeners.push(BoundListener {
                    service: name,
                    instance: format!("{name}-{number}"),
                    listener,
                });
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
        Ok((Arc::new(Self { services, client }), listeners))
    }

    /// Starts every instance, and returns their agents.
    pub async fn start(
        self: &Arc<Self>,
        listeners: Vec<BoundListener>,
        url: &str,
        token: &str,
        folder: &Path,
    ) -> anyhow::Result<Vec<Agent>> {
        let mut agents = Vec::new();
        for BoundListener {
            service,
            instance,
            listener,
        } in listeners
        {
            let folder = folder.join(&instance);
            let agent = Agent::builder(service)
                .url(url)
                .token(token)
                .environment("production")
                .instance(instance);
            let agent = agent
                .emergency_file(folder.join("emergency.yaml"))
                .state_dir(folder)
                .start()
                .await?;
            let routes = instance::routes(self.clone(), service, agent.clone());
            tokio::spawn(axum::serve(listener, routes).into_future());
            agents.push(agent);
        }
        Ok(agents)
    }

    /// Customers arrive at a steady rate however slow the shop is, as real ones do.
    pub async fn receive_customers(self: Arc<Self>) {
        let mut arrivals = tokio::time::interval(VISIT_INTERVAL);
        arrivals.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            arrivals.tick().await;
            let customer = format!("customer-{}", fastrand::u32(..CUSTOMERS));
            let page = ["home", "home", "basket", "basket", "order"][fastrand::usize(..5)];
            if let Some(visit) = self.request("storefront", page, &customer) {
                tokio::spawn(self.client.execute(visit));
            }
        }
    }

    pub fn service(&self, name: &str) -> Option<&ShopService> {
        self.services
            .iter()
            .find(|service| service.name.as_str() == name)
    }

    /// Builds a request to a random one of the service's instances.
    pub fn request(&self, service: &str, page: &str, customer: &str) -> Option<reqwest::Request> {
        let url = fastrand::choice(&self.service(service)?.urls)?;
        self.client
            .get(format!("{url}/{page}/{customer}"))
            .build()
            .ok()
    }
}
