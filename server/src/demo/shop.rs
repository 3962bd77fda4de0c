//! Runs the demo's shop and its customers.
//!
//! The shop has five services of three instances each. Every instance has its own agent and its own
//! port on loopback. Two of each three are labelled as running in the region eu, and the third in us.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use fusebox_agent::Agent;
use fusebox_api::Fault;
use fusebox_shared::Name;
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    time::{Interval, MissedTickBehavior},
};

use super::{instance, meter::Meter};

const NAMES: [&str; 5] = [
    "storefront",
    "checkout",
    "pricing",
    "recommendations",
    "payments",
];
pub const INSTANCES: usize = 3;

const VISIT_INTERVAL: Duration = Duration::from_millis(25);
const CUSTOMERS: u32 = 5000;

pub struct Shop {
    pub services: Vec<ShopService>,
    pub client: reqwest::Client,
    /// During a sale, twice as many customers come, and discounts take pricing much longer.
    pub has_sale: AtomicBool,
}

/// What the demo's agents need in order to connect to its server.
#[derive(Clone)]
pub struct AgentSettings {
    pub url: String,
    /// The instances in us reach the server through this relay.
    pub relay_url: String,
    pub token: String,
    /// Each agent keeps its files in a folder of its own within this one.
    pub folder: PathBuf,
}

pub struct ShopService {
    pub name: Name,
    pub fault: Mutex<Fault>,
    pub meter: Mutex<Meter>,
    pub urls: Vec<String>,
}

/// The port of an instance that has not started yet. All ports are bound first, so that each
/// instance knows the addresses of the others.
pub struct BoundListener {
    service: &'static str,
    number: usize,
    listener: TcpListener,
}

/// Customers arrive at a steady rate however slow the shop is, as real ones do.
pub fn arrivals() -> Interval {
    let mut arrivals = tokio::time::interval(VISIT_INTERVAL);
    arrivals.set_missed_tick_behavior(MissedTickBehavior::Skip);
    arrivals
}

impl AgentSettings {
    /// Starts the agent of one instance of a service.
    pub async fn start(&self, service: &str, number: usize) -> anyhow::Result<Agent> {
        let instance = format!("{service}-{number}");
        let folder = self.folder.join(&instance);
        let (region, url) = if number < INSTANCES {
            ("eu", &self.url)
        } else {
            ("us", &self.relay_url)
        };
        let agent = Agent::builder(service)
            .url(url)
            .token(&self.token)
            .environment("production")
            .instance(instance)
            .label("region", region)
            .emergency_file(folder.join("emergency.yaml"))
            .state_dir(folder);
        Ok(agent.start().await?)
    }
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
                    number,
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
        let shop = Self {
            services,
            client,
            has_sale: AtomicBool::new(false),
        };
        Ok((Arc::new(shop), listeners))
    }

    /// Starts every instance, and returns their agents.
    pub async fn start(
        self: &Arc<Self>,
        listeners: Vec<BoundListener>,
        settings: &AgentSettings,
    ) -> anyhow::Result<Vec<Agent>> {
        let mut agents = Vec::new();
        for BoundListener {
            service,
            number,
            listener,
        } in listeners
        {
            let agent = settings.start(service, number).await?;
            let routes = instance::routes(self.clone(), service, agent.clone())?;
            tokio::spawn(axum::serve(listener, routes).into_future());
            agents.push(agent);
        }
        Ok(agents)
    }

    pub async fn receive_customers(self: Arc<Self>) {
        let mut arrivals = arrivals();
        loop {
            arrivals.tick().await;
            self.receive_customer();
            if self.has_sale.load(Relaxed) {
                self.receive_customer();
            }
        }
    }

    fn receive_customer(&self) {
        let customer = format!("customer-{}", fastrand::u32(..CUSTOMERS));
        let page = ["home", "home", "basket", "basket", "order"][fastrand::usize(..5)];
        if let Some(visit) = self.request("storefront", page, &customer) {
            tokio::spawn(self.client.execute(visit));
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
