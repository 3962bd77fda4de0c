//! The bar above every page has room for one override. This module decides which one that is, and
//! what the bar says of the rest.

use fusebox_api::{ActiveOverride, Override, strongest_for};
use fusebox_shared::{control::ControlState, text::count};

use super::order::sorted;

/// An override, with the state that is in force on its control. Another override may be stronger.
#[derive(Clone, Debug, PartialEq)]
pub struct Pinned {
    pub active: ActiveOverride,
    pub in_force: ControlState,
}

/// Puts overdue overrides first, then kill switches, and last those that a stronger one hides.
pub fn by_urgency(overrides: &[ActiveOverride]) -> Vec<Pinned> {
    let place = |engaged: &Override| (engaged.service.clone(), engaged.control());
    let by_control = sorted(overrides, |active| place(&active.engaged));
    let mut all = Vec::new();
    for group in by_control.chunk_by(|a, b| place(&a.engaged) == place(&b.engaged)) {
        for active in group {
            let others = group.iter().map(|other| &other.engaged);
            let in_force =
                strongest_for(others, &active.engaged.control(), &active.engaged.audience);
            let active = (*active).clone();
            all.push(Pinned { active, in_force });
        }
    }
    sorted(all, |Pinned { active, in_force }| {
        let engaged = &active.engaged;
        let is_hidden = engaged.position() != *in_force;
        let is_kill = *in_force == ControlState::KILLED;
        (!engaged.overdue, is_hidden, !is_kill, engaged.engaged_at)
    })
}

/// Returns the label of the button that shows them all, such as "Show 3 overrides, 2 KILLED".
pub fn show_all_label(all: &[Pinned]) -> String {
    let is_kill = |pinned: &&Pinned| pinned.active.engaged.position() == ControlState::KILLED;
    if all.is_empty() {
        return "Show all".into();
    }
    let label = format!("Show {}", count(all.len() as u64, "override"));
    // The first is in sight already.
    if all[1..].iter().any(|pinned| is_kill(&pinned)) {
        format!("{label}, {} KILLED", all.iter().filter(is_kill).count())
    } else {
        label
    }
}

/// Says what is engaged in another environment, if anything is.
pub fn elsewhere_sentence(overrides: &[ActiveOverride]) -> Option<String> {
    let environment = &overrides.first()?.engaged.environment;
    let has_kill = overrides
        .iter()
        .any(|active| active.engaged.position() == ControlState::KILLED);
    Some(match overrides.len() {
        _ if has_kill => format!("A kill switch is engaged in {environment}."),
        1 => format!("An override is engaged in {environment}."),
        number => format!("{number} overrides are engaged in {environment}."),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn active(id: &str, kind: &str, target: &str, percent: u8) -> ActiveOverride {
        let at = "2027-01-31T04:10:00Z";
        serde_json::from_value(json!({
            "id": id, "version": 1, "environment": "production", "service": "checkout", "kind": kind,
            "target": target, "percent": percent, "source": { "kind": "user", "id": "u", "name": "ada" },
            "reason": "A test", "engaged_at": at, "until": at, "at_expiry": "hold", "overdue": false,
            "revision": 2, "applied": 1, "agents": 1,
        }))
        .unwrap()
    }

    #[test]
    fn a_weaker_override_comes_last_and_shows_what_is_in_force() {
        let all = by_urgency(&[
            active("weak", "brownout", "extras", 10),
            active("bulk", "brownout", "extras", 100),
            active("kill", "kill", "orders", 100),
        ]);
        let shown = all
            .iter()
            .map(|pinned| format!("{} {}", pinned.active.engaged.id, pinned.in_force));

        assert_eq!(
            Vec::from_iter(shown),
            ["kill KILLED", "bulk DEGRADED 100%", "weak DEGRADED 100%"]
        );
        assert_eq!(show_all_label(&all), "Show 3 overrides");
        let kills = ["orders", "refunds"].map(|name| active(name, "kill", name, 100));
        assert_eq!(
            show_all_label(&by_urgency(&kills)),
            "Show 2 overrides, 2 KILLED"
        );
    }
}
