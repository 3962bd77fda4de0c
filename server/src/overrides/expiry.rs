//! Carries out what the clock does to overrides, each as an audited change.

use std::sync::Arc;

use fusebox_shared::{
    Time,
    api::{Action, AlertState, Override},
};

use super::{rules, save};
use crate::{
    app::{App, now},
    audit::Deed,
    change::{Change, fusebox},
    http::Result,
};

pub async fn sweep(app: &Arc<App>, watching_since: Time) -> Result<()> {
    for live in app.registry.all() {
        let assessment = live.watch.assessment();
        // An alert that has lost its data has not cleared.
        let is_held = |held: &Override| held.overdue && held.release_at.is_none();
        let paging = |held: &Override| {
            assessment.pages(AlertState::Firing) || (is_held(held) && assessment.pages(AlertState::NoData))
        };
        let is_due = |now| {
            live.current()
                .overrides
                .iter()
                .any(|held| rules::expiry(held, watching_since, paging(held), now).is_some())
        };
        while is_due(now()) {
            // Someone may have extended it while this waited for its turn.
            let mut change = Change::begin(app, fusebox(), None).await?;
            let current = live.current();
            let mut due = current
                .overrides
                .iter()
                .map(|held| (held, rules::expiry(held, watching_since, paging(held), change.now)));
            let Some((held, Some((action, left)))) = due.find(|(_, expiry)| expiry.is_some()) else { break };
            match left {
                None => drop(
                    save(&mut change, &live, Action::Expire, &held.control(), vec![held.clone()], None, None)
                        .await?,
                ),
                Some(left) => {
                    change.audit(Deed::new(action, held, &left).in_service(&live.id, None).on(&held.target));
                    let mut next = (*current).clone();
                    next.overrides
                        .iter_mut()
                        .filter(|other| other.id == left.id)
                        .for_each(|old| *old = left.clone());
                    change.annotate(&live, next).await?;
                }
            }
            change.commit(()).await?;
        }
    }
    Ok(())
}
