//! Carries out what the clock does to overrides. Those that fall due together are one audited change.

use std::sync::Arc;

use fusebox_api::{Action, AtExpiry, Override};
use fusebox_domain::{
    Result,
    audit::{Deed, fusebox},
    overrides::{hold, hold::judge, rules},
};
use fusebox_host::clock::now;
use fusebox_shared::Time;

use crate::{
    app::App,
    commands::overrides::{Move, save_all},
    registry::Live,
    upkeep,
    writer::Change,
};

/// Services past this many overrides wait for the next sweep, so that no operator's write waits long for its turn.
const AT_ONCE: usize = 500;

/// Each override that is due, with what is left of it.
fn due(live: &Live, watching_since: Time, now: Time) -> Vec<Move> {
    let current = live.current();
    let may_end = |held: &Override| held.at_expiry == AtExpiry::Release && now >= held.until;
    let is_paging = current.overrides.iter().any(may_end) && pages_for_another_cause(live);
    let mut moves = Vec::new();
    for held in &current.overrides {
        let is_held = held.overdue && held.release_at.is_none();
        let paging = is_paging || (is_held && hold::has_lost_its_data(&live.watch.assessment()));
        if let Some((action, left)) = rules::expiry(held, watching_since, paging, now) {
            moves.push(Move::replacing(action, held, left));
        }
    }
    moves
}

pub async fn sweep(app: &Arc<App>, watching_since: Time) -> Result<()> {
    let mut services = Vec::new();
    for live in app.registry.all() {
        let is_due = async { !due(&live, watching_since, now()).is_empty() };
        if app.readiness.jobs.for_service(upkeep::JOB, &live.id, is_due).await == Some(true) {
            services.push(live);
        }
    }
    if services.is_empty() {
        return Ok(());
    }
    let (mut change, mut done) = (Change::begin_large(&app.writer, fusebox(), None).await?, 0);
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

/// Whether the service pages, and would do so without what its overrides have refused or degraded.
pub fn pages_for_another_cause(live: &Live) -> bool {
    judge(&live.watch, &live.current())
}
