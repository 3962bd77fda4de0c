//! Follows each burn alert from its start to its end, so that each is announced once.

use std::{collections::HashMap, time::Duration};

use fusebox_api::{AlertState, Severity, SloStatus};
use fusebox_shared::{Name, Time, labels::Label};

use crate::{ids::ServiceId, secret};

/// An alert must stay quiet for this long before it ends, so that an alert which flaps counts once.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

/// A period during which one of an SLO's alerts fired.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertPeriod {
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
pub type QuietSince = HashMap<String, Time>;

impl AlertPeriod {
    /// Names the kind of alert, for use in a sentence.
    pub fn alert(&self) -> &'static str {
        if self.severity == Severity::Page {
            "paging alert"
        } else {
            "ticket alert"
        }
    }
}

/// Returns the alert periods of one service that begin or end now. `open` holds those of its
/// periods that have not ended. `slos` has the SLOs of the whole service, and then those of each
/// label, so that a region which burns alone is announced too.
pub fn transitions(
    service: &ServiceId,
    slos: &[(Option<&Label>, &SloStatus)],
    open: &[&AlertPeriod],
    quiet: &mut QuietSince,
    now: Time,
) -> Vec<AlertPeriod> {
    let mut changed = Vec::new();
    for period in open {
        let mut alerts = slos
            .iter()
            .filter(|(_, slo)| slo.name == period.slo)
            .flat_map(|(_, slo)| &slo.alerts);
        // An alert that has lost its data has not cleared.
        if alerts
            .any(|alert| alert.severity == period.severity && alert.state <= AlertState::NoData)
        {
            quiet.remove(&period.id);
            continue;
        }
        let quiet_since = *quiet.entry(period.id.clone()).or_insert(now);
        if now.since(quiet_since) >= QUIET_PERIOD {
            changed.push(AlertPeriod {
                until: Some(quiet_since),
                ..(*period).clone()
            });
        }
    }
    let mut begun: Vec<AlertPeriod> = Vec::new();
    for (label, slo) in slos {
        let Some(alert) = slo.firing() else { continue };
        // While an SLO is paging, its ticket alert is not announced as well.
        if !open
            .iter()
            .copied()
            .chain(&begun)
            .any(|period| period.slo == slo.name && period.severity <= alert.severity)
        {
            let place = label
                .map(|label| format!(" in {label}"))
                .unwrap_or_default();
            begun.push(AlertPeriod {
                id: secret::id(),
                service: service.clone(),
                slo: slo.name.clone(),
                severity: alert.severity,
                why: alert.long.sentence() + &place,
                from: now,
                until: None,
            });
        }
    }
    changed.extend(begun);
    changed
}

#[cfg(test)]
mod tests {
    use fusebox_api::slo::{self, Seen};
    use fusebox_shared::policy::Policy;
    use serde_json::json;

    use super::*;

    /// Plays a series of levels, each of which gives the bad requests in 1,000 for 30 s, or `None`
    /// for no data. Returns the second and the severity of each change, and whether it is a start.
    fn changes(levels: &[Option<u64>]) -> Vec<(i64, Severity, bool)> {
        let document = json!({ "service": "a", "slos": { "up": { "target": "99%" } } });
        let policy = Policy::from_document(&document).unwrap().0;
        let id = ServiceId {
            environment: Name::production(),
            name: policy.service.clone(),
        };
        let (name, slo) = policy.slos.first_key_value().unwrap();
        let mut open = Vec::<AlertPeriod>::new();
        let mut quiet_since = QuietSince::new();
        let mut changes = Vec::new();
        for (second, bad) in (0..).step_by(30).zip(levels) {
            let status = slo::assess(name, slo, |covered| {
                bad.map_or(Seen::default(), |bad| Seen {
                    good: 1000 - bad,
                    bad,
                    covered,
                })
            });
            for period in transitions(
                &id,
                &[(None, &status)],
                &Vec::from_iter(&open),
                &mut quiet_since,
                Time(second * 1000),
            ) {
                changes.push((second, period.severity, period.until.is_none()));
                open.retain(|other| other.id != period.id);
                if period.until.is_none() {
                    open.push(period);
                }
            }
        }
        changes
    }

    #[test]
    fn a_flapping_alert_is_one_episode_and_no_data_does_not_end_it() {
        let (bad, well) = (Some(500), Some(0));
        let levels = [bad, well, bad, None, None, None, None, well, well, well];
        assert_eq!(
            changes(&levels),
            [(0, Severity::Page, true), (270, Severity::Page, false)]
        );
    }

    #[test]
    fn a_page_after_a_ticket_is_reported_but_not_the_reverse() {
        assert_eq!(
            changes(&[Some(20), Some(500)]),
            [(0, Severity::Ticket, true), (30, Severity::Page, true)]
        );
        assert_eq!(changes(&[Some(500), Some(20)]), [(0, Severity::Page, true)]);
    }
}
