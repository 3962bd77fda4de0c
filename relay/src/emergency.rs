//! Reads the relay's emergency file every second, and says in the log what is wrong with it.

use std::{sync::Arc, time::Duration};

use fusebox_client::EmergencyFile;
use fusebox_shared::text::listed;
use tokio::{task::block_in_place, time::sleep};

use crate::{
    cache::Cache,
    served::{Positions, switch_named},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub async fn watch(mut file: EmergencyFile, cache: Arc<Cache>) {
    let mut last_warning = None;
    loop {
        sleep(POLL_INTERVAL).await;
        let (positions, warning) = block_in_place(|| file.poll());
        let warning = warning.or_else(|| unknown_names(&positions, &cache));
        if let Some(warning) = warning.as_ref().filter(|_| warning != last_warning) {
            tracing::warn!("{warning}");
        }
        last_warning = warning;
        cache.set_emergency(positions);
    }
}

fn unknown_names(positions: &Positions, cache: &Cache) -> Option<String> {
    if positions.is_empty() {
        return None;
    }
    let services = cache.all_services();
    let mut names: Vec<_> = positions.keys().collect();
    names.retain(|name| {
        services
            .iter()
            .all(|served| switch_named(&served.relayed, name).is_none())
    });
    (!names.is_empty()).then(|| format!("The emergency file names {}, which no policy declares, so that stops nothing. For an undeclared switch, write SERVICE.SWITCH", listed(names)))
}
