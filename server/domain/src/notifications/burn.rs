//! Follows each burn alert from its start to its end.

use std::{collections::HashMap, time::Duration};

use fusebox_api::{AlertState, Severity, SloStatus};
use fusebox_shared::{Name, Time};

use crate::{ids::ServiceId, secret};

/// An alert must stay quiet for this long, so that one which flaps is one episode.
const CALM: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub id: String,
    pub service: ServiceId,
    pub slo: Name,
    pub severity: Severity,
    /// How it burned at the start.
    pub why: String,
    pub from: Time,
    pub until: Option<Time>,
}

/// Since when each open episode's alert has been quiet.
pub type Alarms = HashMap<String, Time>;

impl Episode {
    pub fn alert(&self) -> &'static str {
        if self.severity == Severity::Page { "paging alert" } else { "ticket alert" }
    }
}

/// One service's episodes that begin or end now. `open` are its own.
pub fn turns(
    service: &ServiceId,
    slos: &[SloStatus],
    open: &[&Episode],
    alarms: &mut Alarms,
    now: Time,
) -> Vec<Episode> {
    let mut turns = Vec::new();
    for episode in open {
        let alerts = slos.iter().filter(|slo| slo.name == episode.slo).flat_map(|slo| &slo.alerts);
        // An alert that has lost its data has not cleared.
        if alerts.filter(|it| it.severity == episode.severity).any(|it| it.state <= AlertState::NoData) {
            alarms.remove(&episode.id);
            continue;
        }
        let quiet_since = *alarms.entry(episode.id.clone()).or_insert(now);
        turns.extend(
            (now.since(quiet_since) >= CALM)
                .then(|| Episode { until: Some(quiet_since), ..(*episode).clone() }),
        );
    }
    for (slo, alert) in slos.iter().filter_map(|slo| Some((slo, slo.firing()?))) {
        // While it pages, that it also asks for a ticket is no news.
        if !open.iter().any(|it| it.slo == slo.name && it.severity <= alert.severity) {
            let (id, service, why) = (secret::id(), service.clone(), alert.long.sentence());
            turns.push(Episode {
                id,
                service,
                slo: slo.name.clone(),
                severity: alert.severity,
                why,
                from: now,
                until: None,
            });
        }
    }
    turns
}
