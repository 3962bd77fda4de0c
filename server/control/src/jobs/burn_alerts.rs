//! Follows burn alerts as episodes, and tells of each one's start and end.

use std::sync::Arc;

use fusebox_domain::{
    Result,
    audit::fusebox,
    notifications::{
        about,
        burn::{Alarms, Episode, turns},
    },
};
use fusebox_host::clock::now;
use fusebox_shared::{Time, time::spoken};
use fusebox_store as store;

use crate::{app::App, steward};

pub async fn follow(app: &Arc<App>, alarms: &mut Alarms) -> Result<()> {
    let open = store::episodes::since(&mut *app.store.reader().await?, Time(i64::MAX)).await?;
    alarms.retain(|id, _| open.iter().any(|it| it.id == *id));
    for live in app.registry.all().into_iter().filter(|live| live.watch.is_loaded()) {
        let own = Vec::from_iter(open.iter().filter(|it| it.service == live.id));
        let turning = async { turns(&live.id, &live.watch.assessment().slos, &own, alarms, now()) };
        let Some(episodes) = app.readiness.jobs.for_service(steward::JOB, &live.id, turning).await else {
            continue;
        };
        for episode in episodes {
            let mut change = app.writer.begin(fusebox()).await?;
            store::episodes::save(change.db(), &episode).await?;
            let (alert, Episode { slo, why, from, .. }) = (episode.alert(), &episode);
            let (kind, words) = match episode.until {
                None => ("burn.start", format!("SLO {slo} burns at {why}, and its {alert} fires.")),
                Some(until) => (
                    "burn.end",
                    format!("the {alert} of SLO {slo} has cleared, after {}.", spoken(until.since(*from))),
                ),
            };
            change.notify(about(&live.id, kind, change.now, &words));
            change.commit(()).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use fusebox_api::{slo, slo::Seen};
    use fusebox_shared::policy::Policy;
    use serde_json::json;

    use super::*;

    /// Each begin or end, with its second, when every window has these bad requests in 1,000 for 30 s each.
    fn story(levels: &[Option<u64>]) -> Vec<(i64, Severity, bool)> {
        let policy = Policy::from_document(&json!({ "service": "a", "slos": { "up": { "target": "99%" } } }))
            .unwrap()
            .0;
        let (id, (name, slo)) = (
            ServiceId { environment: Name::production(), name: policy.service.clone() },
            policy.slos.first_key_value().unwrap(),
        );
        let (mut open, mut alarms, mut story) = (Vec::<Episode>::new(), Alarms::new(), Vec::new());
        for (second, bad) in (0..).step_by(30).zip(levels) {
            let status = slo::assess(name, slo, |covered| {
                bad.map_or(Seen::default(), |bad| Seen { good: 1000 - bad, bad, covered })
            });
            for turn in turns(&id, &[status], &Vec::from_iter(&open), &mut alarms, Time(second * 1000)) {
                story.push((second, turn.severity, turn.until.is_none()));
                open.retain(|it| it.id != turn.id);
                open.extend(Some(turn).filter(|it| it.until.is_none()));
            }
        }
        story
    }

    #[test]
    fn a_flapping_alert_is_one_episode_and_no_data_does_not_end_it() {
        let (bad, well) = (Some(500), Some(0));
        let levels = [bad, well, bad, None, None, None, None, well, well, well];
        assert_eq!(story(&levels), [(0, Severity::Page, true), (270, Severity::Page, false)]);
    }

    #[test]
    fn a_ticket_that_becomes_a_page_is_told_again_but_not_the_other_way() {
        assert_eq!(story(&[Some(20), Some(500)]), [(0, Severity::Ticket, true), (30, Severity::Page, true)]);
        assert_eq!(story(&[Some(500), Some(20)]), [(0, Severity::Page, true)]);
    }
}
