//! Records each use of a switch, and measures the traffic before and after it.

use std::{ops::Range, sync::Arc};

use fusebox_api::{SourceKind, SwitchUse};
use fusebox_domain::{Result, audit::fusebox, model::current::Current};
use fusebox_host::clock::now;
use fusebox_shared::lever::{Control, Lever};
use fusebox_telemetry::{MINUTE, STEP, floor};

use crate::{app::App, registry::Live, steward, telemetry::stretch, writer::Change};

const WINDOW: i64 = 30_000;
/// With this much of the time after, first figures are shown.
const FIRST_LOOK: i64 = 2 * STEP;
/// By then history has steps of a minute, which would mix before with after.
const TOO_LATE: i64 = 15 * MINUTE;

/// Notes in `next` that a switch has moved. A stepped release that goes back is no new use.
pub fn record(current: &Current, next: &mut Current, control: &Control, change: &Change) {
    let (before, position) = (current.position(control), next.position(control));
    if control.lever != Lever::Switch || before == position {
        return;
    }
    for it in next.uses.iter_mut().filter(|it| it.switch == control.name && !it.complete) {
        it.moved_again_at.get_or_insert(change.now);
    }
    if position > before && change.source.kind != SourceKind::System {
        next.uses.retain(|it| it.switch != control.name || !it.complete);
        next.uses.push(SwitchUse {
            switch: control.name.clone(),
            revision: current.next_number(),
            at: change.now,
            by: change.source.name.clone(),
            position,
            relieves: current.declared(&control.name).map(|it| it.relieves.clone()).unwrap_or_default(),
            before: None,
            after: None,
            moved_again_at: None,
            complete: false,
        });
    }
}

fn after(it: &SwitchUse) -> Range<i64> {
    let from = fusebox_telemetry::stretch::clear_of(it.at);
    from..it.moved_again_at.map_or(i64::MAX, |at| floor(at.0, STEP)).clamp(from, from + WINDOW)
}

/// The use with newer figures, if any are due.
async fn measured(app: &App, live: &Live, it: &SwitchUse) -> Result<Option<SwitchUse>> {
    if now().0 - it.at.0 > TOO_LATE {
        return Ok(Some(SwitchUse { complete: true, ..it.clone() }));
    }
    let (saved, window) = (live.watch.saved_until().map_or(0, |it| it.0), after(it));
    let complete = saved >= window.end;
    if !complete && (it.after.is_some() || saved < window.start + FIRST_LOOK) {
        return Ok(None);
    }
    let (current, engaged) = (live.current(), floor(it.at.0, STEP));
    let read = async |range| {
        Result::Ok(stretch::read(app, &live.id, range).await?.measured(current.rules(), &it.relieves))
    };
    let (before, after) =
        (read(engaged - WINDOW..engaged).await?, read(window.start..window.end.min(saved)).await?);
    Ok(Some(SwitchUse { before, after, complete, ..it.clone() }).filter(|newer| newer != it))
}

pub async fn measure(app: &Arc<App>) -> Result<()> {
    let (began, mut newer) = (now().0, Vec::new());
    for live in app.registry.all() {
        for it in live.current().uses.iter().filter(|it| !it.complete && now().0 - began < STEP) {
            let measuring = app.readiness.jobs.for_service(steward::JOB, &live.id, measured(app, &live, it));
            if let Some(new) = measuring.await.transpose()?.flatten() {
                newer.push((live.clone(), it.clone(), new));
            }
        }
    }
    // A few to a transaction, so that an operator's write never waits long for its turn.
    for batch in newer.chunks(16) {
        let mut change = app.writer.begin(fusebox()).await?;
        for (live, old, new) in batch {
            let next = change.current(live).annotated(|next| {
                next.uses.iter_mut().filter(|it| *it == old).for_each(|it| *it = new.clone());
            });
            change.annotate(live, next).await?;
        }
        change.commit(()).await?;
    }
    Ok(())
}
