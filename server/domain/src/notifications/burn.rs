//! Follows each burn alert from its start to its end, so that each is announced once.

use std::{collections::HashMap, time::Duration};

use fusebox_api::{AlertState, Severity, SloStatus};
use fusebox_shared::{Name, Time};

use crate::{ids::ServiceId, secret};

/// An alert must stay quiet for this long before it ends, so that an alert which flaps counts once.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

/// A period during which one of an SLO's alerts fired.
#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub id: String,
    pub service: ServiceId,
    pub slo: Name,
    pub severity: Severity,
    /// How fast the SLO burned when the alert began.
    pub why: String,
    pub from: Time,
    pub until: Option<Time>,
}

/// The time since which each open period's alert has been quiet, by the period's id.
pub type Alarms = HashMap<String, Time>;

impl Episode {
    /// Names the kind of alert, for use in a sentence.
    pub fn alert(&self) -> &'static str {
        if self.severity == Severity::Page { "paging alert" } else { "ticket alert" }
    }
}

/// Returns the alert periods of one service that begin or end now. `open` holds those of its
/// periods that have not ended.
pub fn turns(
    service: &ServiceId,
    slos: &[SloStatus],
    open: &[&Episode],
    quiet: &mut Alarms,
    now: Time,
) -> Vec<Episode> {
    let mut changed = Vec::new();
    for period in open {
        let mut alerts = slos.iter().filter(|slo| slo.name == period.slo).flat_map(|slo| &slo.alerts);
        // An alert that has lost its data has not cleared.
        if alerts.any(|alert| alert.severity == period.severity && alert.state <= AlertState::NoData) {
            quiet.remove(&period.id);
            continue;
        }
        let quiet_since = *quiet.entry(period.id.clone()).or_insert(now);
        if now.since(quiet_since) >= QUIET_PERIOD {
            changed.push(Episode { until: Some(quiet_since), ..(*period).clone() });
        }
    }
    for slo in slos {
        let Some(alert) = slo.firing() else { continue };
        // While an SLO is paging, its ticket alert is not announced as well.
        if !open.iter().any(|period| period.slo == slo.name && period.severity <= alert.severity) {
            changed.push(Episode {
                id: secret::id(),
                service: service.clone(),
                slo: slo.name.clone(),
                severity: alert.severity,
                why: alert.long.sentence(),
                from: now,
                until: None,
            });
        }
    }
    changed
}
