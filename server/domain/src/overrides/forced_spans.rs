//! Works out when breakers were forced. Agents report only what a breaker has measured, so without
//! this a chart would draw a breaker that is forced open as closed.

use std::collections::BTreeMap;

use fusebox_api::{AuditEntry, ForcedSpan, Override};
use fusebox_shared::{Time, control::ControlKind, labels::Labels};
use serde::Deserialize;

/// Returns a span for each override on a breaker that ended in `entries`, or that is still
/// `engaged`. `entries` must be in order, oldest first, and so are the spans. An override counts only
/// if it reaches every instance that has `labels`.
pub fn forced_spans(
    entries: &[AuditEntry],
    engaged: &[Override],
    labels: &Labels,
) -> Vec<ForcedSpan> {
    let is_on_breaker = |active: &Override| {
        active.kind.control_kind() == ControlKind::Breaker && active.audience.covers_agent(labels)
    };
    // An override keeps its id and its `engaged_at` when its owner forces the breaker the other way.
    let mut reversed_at = BTreeMap::new();
    let mut spans = Vec::new();
    for entry in entries {
        let before = Override::deserialize(&entry.before).ok();
        let Some(before) = before.filter(is_on_breaker) else {
            continue;
        };
        let after = Override::deserialize(&entry.after).ok();
        if after.is_none_or(|after| after.id != before.id || after.kind != before.kind) {
            let began = reversed_at.insert(before.id.clone(), entry.at);
            spans.push(span(&before, began, Some(entry.at)));
        }
    }
    for active in engaged.iter().filter(|active| is_on_breaker(active)) {
        spans.push(span(active, reversed_at.get(&active.id).copied(), None));
    }
    spans.sort_by_key(|span| span.from);
    spans
}

fn span(forcing: &Override, reversed_at: Option<Time>, until: Option<Time>) -> ForcedSpan {
    ForcedSpan {
        dependency: forcing.target.to_string(),
        from: reversed_at.unwrap_or(forcing.engaged_at),
        until,
        state: forcing.position().state,
        owner: forcing.source.name.clone(),
        reason: forcing.reason.clone(),
    }
}
