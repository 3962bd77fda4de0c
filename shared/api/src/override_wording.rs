//! Words an override for someone who has not seen it before. The audit log, the handoff and notices
//! are read hours after a change, so they say what an override does instead of naming its state.

use fusebox_shared::{control::OverrideKind, text::capitalized};

use crate::{AtExpiry, Override};

/// Names the requests that shedding `priority` refuses.
fn shed_requests(priority: &str) -> String {
    match priority {
        "p3" => "requests of the lowest priority (p3)".into(),
        _ => format!("requests of priority {priority} and lower"),
    }
}

/// Names the override, as in "the kill switch card-charges".
pub fn name(engaged: &Override) -> String {
    let target = &engaged.target;
    let text = match engaged.kind {
        OverrideKind::Brownout => format!("the brownout {target}"),
        OverrideKind::Kill => format!("the kill switch {target}"),
        OverrideKind::ForceOpen => {
            format!("the override that forces the breaker for {target} open")
        }
        OverrideKind::ForceClosed => {
            format!("the override that forces the breaker for {target} closed")
        }
        OverrideKind::StopRetries => format!("the override that stops retries to {target}"),
        OverrideKind::Shed => format!("the override that refuses {}", shed_requests(target)),
    };
    format!("{text}{}", engaged.audience)
}

/// Says what its owner did, as in "stopped retries to pricing".
pub fn engaging(engaged: &Override) -> String {
    let target = &engaged.target;
    let text = match engaged.kind {
        OverrideKind::Brownout => {
            let percent = engaged.percent.get();
            format!("engaged the brownout {target} on {percent}% of traffic")
        }
        OverrideKind::Kill => format!("engaged the kill switch {target}"),
        OverrideKind::ForceOpen => format!("forced the breaker for {target} open"),
        OverrideKind::ForceClosed => format!("forced the breaker for {target} closed"),
        OverrideKind::StopRetries => format!("stopped retries to {target}"),
        OverrideKind::Shed => format!("began refusing {}", shed_requests(target)),
    };
    format!("{text}{}", engaged.audience)
}

/// Says in a sentence what the override does while it is engaged.
pub fn effect(engaged: &Override) -> String {
    let target = &engaged.target;
    let sentence = match engaged.kind {
        OverrideKind::Brownout => {
            let percent = engaged.percent.get();
            format!("The switch {target} is DEGRADED for {percent}% of traffic.")
        }
        OverrideKind::Kill => {
            format!("The switch {target} is KILLED, so its feature does not run.")
        }
        OverrideKind::ForceOpen => {
            format!("The breaker for {target} is forced open, so no calls are sent there.")
        }
        OverrideKind::ForceClosed => {
            format!("The breaker for {target} is forced closed, so failures do not stop calls.")
        }
        OverrideKind::StopRetries => format!("Retries to {target} are stopped."),
        OverrideKind::Shed => format!("{} are refused.", capitalized(&shed_requests(target))),
    };
    if engaged.audience.is_everyone() {
        sentence
    } else {
        format!("{sentence} That holds only{}.", engaged.audience)
    }
}

/// Says why an override whose time is up is still engaged, and what will end it.
pub fn overdue(engaged: &Override) -> String {
    let end = match engaged.at_expiry {
        AtExpiry::Hold => "It stays until someone releases it.",
        AtExpiry::Release => {
            "The service has a paging alert with another cause, and it is released when that ends."
        }
    };
    let name = capitalized(&name(engaged));
    format!("{name} is still engaged, although its time is up. {end}")
}

/// Says what happens when the override's time is up. `when` is a phrase such as "in 5 min", and
/// `all` holds every override of the service.
pub fn expiry(engaged: &Override, all: &[Override], when: &str) -> String {
    let target = &engaged.target;
    let name = capitalized(&name(engaged));
    if engaged.at_expiry == AtExpiry::Hold {
        return format!("{name} is due to end {when}, but stays until someone releases it.");
    }
    let control = engaged.control();
    let successor = all.iter().find(|other| {
        let lasts_longer = other.at_expiry == AtExpiry::Hold || other.until > engaged.until;
        other.is_on(&control) && other.audience.covers(&engaged.audience) && lasts_longer
    });
    let change = match (successor, engaged.kind) {
        (Some(other), _) => format!(
            "{name} ends {when}, but another one, which {} owns, stays.",
            other.source.label()
        ),
        (None, _) if !engaged.audience.is_everyone() => format!("{name} ends {when}."),
        (None, OverrideKind::Brownout | OverrideKind::Kill) => {
            format!("{name} ends {when}, and its feature runs again.")
        }
        (None, OverrideKind::ForceOpen) => format!("Calls to {target} can resume {when}."),
        (None, OverrideKind::ForceClosed) => {
            format!("The breaker for {target} works normally again {when}.")
        }
        (None, OverrideKind::StopRetries) => format!("Retries to {target} resume {when}."),
        (None, OverrideKind::Shed) => format!("{name} ends {when}."),
    };
    if engaged.kind.is_permissive() {
        change
    } else {
        format!("{change} A paging alert with another cause would delay that.")
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use fusebox_shared::{Name, Time, switch::Percent};

    use super::*;
    use crate::{Source, SourceKind};

    /// Returns an override of ana's that lasts for an hour.
    pub(crate) fn engaged(kind: OverrideKind, target: &'static str) -> Override {
        Override {
            id: "a".into(),
            version: 1,
            environment: Name::production(),
            service: Name::literal("checkout"),
            kind,
            target: Name::literal(target),
            percent: Percent::ALL,
            audience: Default::default(),
            source: Source {
                kind: SourceKind::User,
                id: "ana".into(),
                name: "ana".into(),
            },
            reason: "A test".into(),
            engaged_at: Time(0),
            until: Time(3_600_000),
            at_expiry: AtExpiry::default_for(kind),
            overdue: false,
            release_at: None,
            revision: 2,
        }
    }

    #[test]
    fn an_expiry_says_what_resumes_unless_another_override_outlasts_it() {
        let first = engaged(OverrideKind::StopRetries, "pricing");
        let later = Override {
            until: Time(7_200_000),
            ..first.clone()
        };
        let both = [first.clone(), later.clone()];

        assert_eq!(
            expiry(&later, &both, "in 5 min"),
            "Retries to pricing resume in 5 min. A paging alert with another cause would delay that."
        );
        assert!(expiry(&first, &both, "in 5 min").starts_with(
            "The override that stops retries to pricing ends in 5 min, but another one, which ana owns, stays."
        ));
    }

    #[test]
    fn a_kill_switch_is_said_to_stay_both_before_and_after_its_time() {
        let kill = engaged(OverrideKind::Kill, "card-charges");

        assert_eq!(
            expiry(&kill, &[], "in 5 min"),
            "The kill switch card-charges is due to end in 5 min, but stays until someone releases it."
        );
        assert_eq!(
            overdue(&kill),
            "The kill switch card-charges is still engaged, although its time is up. It stays until someone releases it."
        );
    }
}
