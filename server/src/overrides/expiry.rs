//! Carries out what the clock does to overrides. Those that fall due together are one audited change.

use std::sync::Arc;

use fusebox_shared::{
    Time,
    api::{Action, AlertState, Override},
};

use super::{Move, rules, save_all};
use crate::{
    app::{App, now},
    audit::Deed,
    change::{Change, fusebox},
    http::Result,
    services::Live,
};

/// Services past this many overrides wait for the next sweep, so that no operator's write waits long for its turn.
const AT_ONCE: usize = 500;

/// Each override that is due, with what is left of it.
fn due(live: &Live, watching_since: Time, now: Time) -> Vec<Move> {
    let assessment = live.watch.assessment();
    let is_held = |held: &Override| held.overdue && held.release_at.is_none();
    // An alert that has lost its data has not cleared.
    let paging = |held: &Override| {
        assessment.pages(AlertState::Firing) || (is_held(held) && assessment.pages(AlertState::NoData))
    };
    let expire = |held: &Override| {
        rules::expiry(held, watching_since, paging(held), now)
            .map(|(action, left)| Move::replacing(action, held, left))
    };
    live.current().overrides.iter().filter_map(expire).collect()
}

pub async fn sweep(app: &Arc<App>, watching_since: Time) -> Result<()> {
    let mut services = app.registry.all();
    services.retain(|live| !due(live, watching_since, now()).is_empty());
    if services.is_empty() {
        return Ok(());
    }
    let (mut change, mut done) = (Change::begin_large(app, fusebox(), None).await?, 0);
    for live in &services {
        // Someone may have extended it while this waited for its turn.
        let (ending, staying): (Vec<_>, Vec<_>) =
            due(live, watching_since, change.now).into_iter().partition(|it| it.action == Action::Expire);
        save_all(&mut change, live, &ending, None).await?;
        let mut next = (*change.current(live)).clone();
        for (action, left) in staying.iter().filter_map(|it| Some((it.action, it.engaged.as_ref()?))) {
            for old in next.overrides.iter_mut().filter(|old| old.id == left.id) {
                let held = std::mem::replace(old, left.clone());
                change.audit(Deed::new(action, held, left).in_service(&live.id, None).on(&left.target));
            }
        }
        change.annotate(live, next).await?;
        done += ending.len() + staying.len();
        if done >= AT_ONCE {
            break;
        }
    }
    change.commit(()).await.map(drop)
}
