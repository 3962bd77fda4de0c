//! Validates engaging and changing an override, and decides what happens to it when its time is up.

use std::time::Duration;

use fusebox_api::{Action, AtExpiry, ChangeOverride, Engage, Override, Seen, Source};
use fusebox_shared::{
    Name, Time,
    control::{ControlKind, OverrideKind},
    switch::Percent,
};

use crate::{
    error::{Error, Result},
    model::service_revision::ServiceRevision,
    secret,
};

/// How long operators get to extend an override that expired while the server could not save
/// changes.
const NOTICE_PERIOD: Duration = Duration::from_secs(600);
const MAX_OVERRIDES_PER_SERVICE: usize = 2000;

/// Refuses settings that an override of this kind cannot have.
fn validated(active: Override) -> Result<Override> {
    if active.kind != OverrideKind::Brownout && active.percent != Percent::ALL {
        return Err(Error::invalid(
            "percent",
            "only a brownout takes a share, and this acts on all traffic: leave it out",
        ));
    }
    if !active.audience.keys.is_empty() {
        if active.kind.control_kind() != ControlKind::Switch {
            return Err(Error::invalid(
                "keys",
                "only a switch is checked with a key: leave the keys out",
            ));
        }
        if active.percent != Percent::ALL {
            return Err(Error::invalid(
                "percent",
                "the keys that an override names are degraded wholly: leave the share out",
            ));
        }
    }
    if active.kind.is_permissive() && active.at_expiry == AtExpiry::Hold {
        return Err(Error::invalid(
            "at_expiry",
            format!(
                "a {} override removes a safeguard, so it cannot be held past its time",
                active.kind
            ),
        ));
    }
    Ok(active)
}

/// Refuses `more` overrides if they would take the service over its limit.
pub fn has_room(current: &ServiceRevision, more: usize) -> Result<()> {
    if more > 0 && current.overrides.len() + more > MAX_OVERRIDES_PER_SERVICE {
        return Err(Error::conflict(
            "too_many_overrides",
            "A service holds at most 2,000 overrides. Release some.",
        ));
    }
    Ok(())
}

/// Returns the new override on `target`, and the one that it replaces, which is the same source's
/// earlier one for the same labels and keys.
pub fn engage(
    current: &ServiceRevision,
    kind: OverrideKind,
    target: &Name,
    source: &Source,
    wanted: &Engage,
    now: Time,
) -> Result<(Override, Option<Override>)> {
    let control = kind.control_kind().on(target);
    let audience = wanted.audience();
    let own = current
        .overrides_on(&control)
        .find(|active| active.source.is(source) && active.audience == audience);
    has_room(current, usize::from(own.is_none()))?;
    let engaged = Override {
        id: own.map_or_else(secret::id, |own| own.id.clone()),
        version: own.map_or(1, |own| own.version + 1),
        environment: current.id.environment.clone(),
        service: current.id.name.clone(),
        kind,
        target: target.clone(),
        percent: wanted.percent.unwrap_or(Percent::ALL),
        audience,
        source: source.clone(),
        reason: wanted.reason.to_string(),
        engaged_at: own.map_or(now, |own| own.engaged_at),
        until: now + wanted.lasts.duration(),
        at_expiry: wanted.at_expiry.unwrap_or(AtExpiry::default_for(kind)),
        overdue: false,
        release_at: None,
        revision: current.next_number(),
    };
    Ok((validated(engaged)?, own.cloned()))
}

/// Returns `held` with a new share, duration or choice at expiry.
pub fn change(
    current: &ServiceRevision,
    active: &Override,
    wanted: &ChangeOverride,
    now: Time,
) -> Result<Override> {
    if (wanted.percent, wanted.lasts, wanted.at_expiry) == (None, None, None) {
        return Err(Error::invalid(
            "for",
            "there is nothing to change: give a share, a time or what happens at expiry",
        ));
    }
    let until = wanted
        .lasts
        .map_or(active.until, |lasts| now + lasts.duration());
    let at_expiry = wanted.at_expiry.unwrap_or(active.at_expiry);
    if until <= now && (active.at_expiry, at_expiry) == (AtExpiry::Hold, AtExpiry::Release) {
        return Err(Error::invalid(
            "for",
            "its time has passed, so this would release it: give it more time, or release it",
        ));
    }
    validated(Override {
        version: active.version + 1,
        percent: wanted.percent.unwrap_or(active.percent),
        until,
        at_expiry,
        overdue: active.overdue && until <= now,
        release_at: active
            .release_at
            .filter(|_| until <= now && at_expiry == AtExpiry::Release),
        revision: current.next_number(),
        ..active.clone()
    })
}

/// Whether a control's overrides are exactly those that the caller saw.
pub fn as_seen(overrides: &[Override], seen: &[Seen]) -> bool {
    overrides.len() == seen.len()
        && overrides.iter().all(|active| {
            seen.contains(&Seen {
                id: active.id.clone(),
                version: active.version,
            })
        })
}

/// Returns the action that is due on `held` now, if any, and what is left of the override after it.
///
/// The server has been able to save changes without a break since `available_since`. `paging` is
/// whether the service pages for a cause other than its overrides.
pub fn expiry(
    active: &Override,
    available_since: Time,
    paging: bool,
    now: Time,
) -> Option<(Action, Option<Override>)> {
    let due_at = active.release_at.unwrap_or(active.until);
    if now < due_at {
        return None;
    }
    // Agents have already ended a permissive override by their own clocks.
    if active.at_expiry == AtExpiry::Release && active.kind.is_permissive() {
        return Some((Action::Expire, None));
    }
    if active.at_expiry == AtExpiry::Hold || paging {
        let overdue = Override {
            overdue: true,
            release_at: None,
            ..active.clone()
        };
        return (overdue != *active).then_some((Action::Overdue, Some(overdue)));
    }
    if due_at < available_since {
        let on_notice = Override {
            overdue: true,
            release_at: Some(now + NOTICE_PERIOD),
            ..active.clone()
        };
        return Some((Action::Notice, Some(on_notice)));
    }
    Some((Action::Expire, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{audit::system_source, ids::ServiceId};
    use fusebox_shared::audience::Audience;

    const MINUTE: i64 = 60_000;

    fn until_minute_30(at_expiry: AtExpiry) -> Override {
        Override {
            id: "o".into(),
            version: 1,
            environment: Name::production(),
            service: "checkout".parse().unwrap(),
            kind: OverrideKind::Brownout,
            target: "s".parse().unwrap(),
            percent: Percent::ALL,
            audience: Audience::default(),
            source: system_source(),
            reason: "slow".into(),
            engaged_at: Time(0),
            until: Time(30 * MINUTE),
            at_expiry,
            overdue: false,
            release_at: None,
            revision: 1,
        }
    }

    fn action(active: &Override, available_since: i64, now: i64) -> Option<Action> {
        expiry(active, Time(available_since), false, Time(now)).map(|(action, _)| action)
    }

    #[test]
    fn a_permissive_override_cannot_be_held_and_the_refusal_names_its_kind() {
        let refusal = validated(Override {
            kind: OverrideKind::ForceClosed,
            ..until_minute_30(AtExpiry::Hold)
        })
        .unwrap_err();
        assert!(
            refusal
                .detail
                .starts_with("a force_closed override removes a safeguard")
        );
    }

    fn noticed_at_minute_60() -> Override {
        expiry(
            &until_minute_30(AtExpiry::Release),
            Time(60 * MINUTE),
            false,
            Time(60 * MINUTE),
        )
        .unwrap()
        .1
        .unwrap()
    }

    #[test]
    fn at_its_time_an_override_is_released_or_becomes_overdue_once() {
        let (released, held) = (
            until_minute_30(AtExpiry::Release),
            until_minute_30(AtExpiry::Hold),
        );
        assert_eq!(action(&released, 0, 30 * MINUTE - 1), None);
        assert_eq!(action(&released, 0, 30 * MINUTE), Some(Action::Expire));
        let (_, overdue) = expiry(&held, Time(0), false, Time(30 * MINUTE)).unwrap();
        assert!(overdue.as_ref().unwrap().overdue);
        assert_eq!(action(&overdue.unwrap(), 0, 9999 * MINUTE), None);
    }

    #[test]
    fn one_that_expired_during_downtime_gets_ten_minutes_of_uptime() {
        let noticed = noticed_at_minute_60();
        assert_eq!(action(&noticed, 60 * MINUTE, 70 * MINUTE - 1), None);
        assert_eq!(
            action(&noticed, 60 * MINUTE, 70 * MINUTE),
            Some(Action::Expire)
        );
        assert_eq!(
            action(&noticed, 80 * MINUTE, 80 * MINUTE),
            Some(Action::Notice)
        );
    }

    #[test]
    fn while_the_service_pages_only_a_permissive_one_is_released() {
        let paging =
            |active: &Override, minute| expiry(active, Time(0), true, Time(minute * MINUTE));
        let protective = until_minute_30(AtExpiry::Release);
        let Some((Action::Overdue, Some(overdue))) = paging(&protective, 30) else {
            panic!("it was not held")
        };
        assert_eq!(
            (paging(&overdue, 99), action(&overdue, 0, 99 * MINUTE)),
            (None, Some(Action::Expire))
        );
        let closed = Override {
            kind: OverrideKind::ForceClosed,
            ..protective
        };
        assert_eq!(paging(&closed, 30), Some((Action::Expire, None)));
    }

    #[test]
    fn a_permissive_one_gets_no_notice() {
        let closed = Override {
            kind: OverrideKind::ForceClosed,
            ..until_minute_30(AtExpiry::Release)
        };
        assert_eq!(
            action(&closed, 60 * MINUTE, 60 * MINUTE),
            Some(Action::Expire)
        );
    }

    #[test]
    fn extending_ends_a_notice_and_changing_the_share_does_not() {
        let active = noticed_at_minute_60();
        let current = ServiceRevision::empty(ServiceId {
            environment: Name::production(),
            name: active.service.clone(),
        });
        let changed = |json| {
            change(
                &current,
                &active,
                &serde_json::from_str(json).unwrap(),
                Time(61 * MINUTE),
            )
            .unwrap()
        };
        let extended = changed(r#"{"for": "5m"}"#);
        assert_eq!(
            (extended.overdue, extended.release_at, extended.until),
            (false, None, Time(66 * MINUTE))
        );
        assert_eq!(changed(r#"{"percent": 50}"#).release_at, active.release_at);
        assert_eq!(
            action(&changed(r#"{"at_expiry": "hold"}"#), 0, 99 * MINUTE),
            None
        );
    }
}
