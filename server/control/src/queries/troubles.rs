//! Keeps a service that the diagnosis blames from being shown as healthy.
//!
//! A service's state comes from its own figures for a whole minute. The diagnosis also sees what
//! its callers get, such as answers of 429, and it sees that sooner.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_api::{ServiceState, ServiceSummary};
use fusebox_shared::Name;
use parking_lot::Mutex;

use super::incidents;
use crate::registry::Registry;

/// Figures change every 5 s, so a diagnosis of this age is good for every page that asks.
const MAX_AGE: Duration = Duration::from_secs(1);

/// The headline of the worst incident of each service that is in trouble, in one environment.
pub struct Troubles {
    headlines: HashMap<String, Arc<str>>,
    found_at: Instant,
}

/// The latest troubles of each environment.
#[derive(Default)]
pub struct TroubleCache(Mutex<HashMap<Name, Arc<Troubles>>>);

impl TroubleCache {
    pub fn get(&self, registry: &Registry, environment: &Name) -> Arc<Troubles> {
        let mut cached = self.0.lock();
        cached.retain(|_, troubles| troubles.found_at.elapsed() < MAX_AGE);
        let troubles = cached.entry(environment.clone());
        troubles
            .or_insert_with(|| Arc::new(Troubles::find(registry, environment)))
            .clone()
    }
}

impl Troubles {
    fn find(registry: &Registry, environment: &Name) -> Self {
        let mut headlines = HashMap::new();
        for incident in incidents::diagnose(registry, environment) {
            let headline: Arc<str> = incident.headline.as_str().into();
            for service in incident.troubled() {
                headlines
                    .entry(service.to_owned())
                    .or_insert_with(|| headline.clone());
            }
        }
        Self {
            headlines,
            found_at: Instant::now(),
        }
    }

    /// Shows the service as strained, if it is in trouble and its own figures look healthy.
    pub fn apply(&self, summary: &mut ServiceSummary) {
        if summary.health.condition == ServiceState::Normal
            && let Some(headline) = self.headlines.get(summary.name.as_str())
        {
            summary.health.condition = ServiceState::Strained;
            summary.health.why = headline.to_string();
            summary.health.since = None;
            summary.state = summary.state.min(ServiceState::Strained);
        }
    }
}
