//! Records each use of a switch, so that operators can see whether it helped.
//!
//! A use starts with no figures. A background job fills in the traffic of the windows before and
//! after it once history covers them.

use std::ops::Range;

use fusebox_api::{Source, SourceKind, SwitchUse};
use fusebox_shared::{
    Time,
    audience::Audience,
    control::{Control, ControlKind},
};
use fusebox_telemetry::{STEP, floor, window_totals::clear_of};

use crate::model::service_revision::ServiceRevision;

/// The length of the windows before and after a use.
const WINDOW_MS: i64 = 30_000;

/// Records in `next` that the state of a switch has changed for `audience`.
///
/// Any change ends the window of the earlier uses that are still being measured. Only a change to a
/// stronger state is a new use, and not if Fusebox made it by taking a stepped release back.
pub fn record_use(
    current: &ServiceRevision,
    next: &mut ServiceRevision,
    control: &Control,
    audience: Audience,
    source: &Source,
    now: Time,
) {
    let before = current.position_for(control, &audience);
    let after = next.position_for(control, &audience);
    if control.lever != ControlKind::Switch || before == after {
        return;
    }
    for earlier in &mut next.uses {
        if earlier.switch == control.name && !earlier.complete {
            earlier.moved_again_at.get_or_insert(now);
        }
    }
    if after > before && source.kind != SourceKind::System {
        let declared = current.declared(&control.name);
        next.uses
            .retain(|earlier| earlier.switch != control.name || !earlier.complete);
        next.uses.push(SwitchUse {
            switch: control.name.clone(),
            revision: current.next_number(),
            at: now,
            by: source.name.clone(),
            position: after,
            audience,
            relieves: declared
                .map(|switch| switch.relieves.clone())
                .unwrap_or_default(),
            before: None,
            after: None,
            moved_again_at: None,
            complete: false,
        });
    }
}

/// Returns the time whose traffic shows how things were before the use.
pub fn window_before(switch_use: &SwitchUse) -> Range<i64> {
    let end = floor(switch_use.at.0, STEP);
    end - WINDOW_MS..end
}

/// Returns the time whose traffic shows the effect of the use. It ends early if the switch changed
/// again.
pub fn window_after(switch_use: &SwitchUse) -> Range<i64> {
    let start = clear_of(switch_use.at);
    let next_change = switch_use
        .moved_again_at
        .map_or(i64::MAX, |at| floor(at.0, STEP));
    start..next_change.clamp(start, start + WINDOW_MS)
}
