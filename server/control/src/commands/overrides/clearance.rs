//! Decides whether a caller may engage, change or release an override, and whether the labels that it
//! is for would reach anyone.

use std::{sync::Arc, time::Instant};

use fusebox_api::{Engage, Override, Problem, Role};
use fusebox_domain::{
    Error, ErrorKind, Result, access::permissions::Permission, fleet::labels::LiveLabels,
    model::service_revision::ServiceRevision, overrides::edit::Waivers,
};
use fusebox_shared::control::OverrideKind;

use crate::{auth::Caller, cluster::version::Feature, registry::ServiceHandle, writer::Change};

/// Checks that the caller may engage this kind of override on the service, and returns what they are
/// allowed to pass. The route has checked that they are an operator somewhere in the environment.
pub fn to_engage(
    caller: &Caller,
    current: &ServiceRevision,
    kind: OverrideKind,
    wanted: &Engage,
) -> Result<Waivers> {
    let Err(refusal) = caller.require(Permission::Operate, current.asset()) else {
        // A script that always passes `force` would otherwise make a guard useless.
        let passes_guards = wanted.force && (caller.is_person || caller.role == Role::Admin);
        return Ok(Waivers {
            passes_guards,
            breaks_glass: false,
        });
    };
    let advice = match (wanted.break_glass, kind.is_permissive(), caller.is_person) {
        (true, false, true) => {
            return Ok(Waivers {
                passes_guards: false,
                breaks_glass: true,
            });
        }
        (false, false, true) => {
            let detail =
                format!("{refusal} In an emergency you can break glass, which tells the owners.");
            return Err(Error::new(
                ErrorKind::Forbidden,
                Problem::OTHER_TEAM,
                detail,
            ));
        }
        (true, true, _) => {
            "Breaking glass is only for overrides that protect, and this one removes a safeguard."
        }
        (true, false, false) => {
            "Only a person can break glass: sign in, or use a token that has your user's name."
        }
        (false, ..) => return Err(refusal),
    };
    Err(Error::forbidden(format!("{refusal} {advice}")))
}

/// Checks that the caller may change or release these overrides. Someone who has broken glass may
/// do so with their own.
pub fn to_alter(caller: &Caller, current: &ServiceRevision, overrides: &[Override]) -> Result<()> {
    let is_own =
        |active: &Override| active.source.is(&caller.source) && !active.kind.is_permissive();
    if caller.is_person && !overrides.is_empty() && overrides.iter().all(is_own) {
        return Ok(());
    }
    caller.require(Permission::Operate, current.asset())
}

/// Refuses labels that no live agent of `services` has, unless the request forces them. Returns a
/// warning if some agents lack such a label altogether. `whose` names the services.
pub async fn check_audience(
    change: &mut Change,
    services: &[Arc<ServiceHandle>],
    whose: &str,
    wanted: &Engage,
) -> Result<Option<String>> {
    if !wanted.audience().is_everyone() {
        change.require(Feature::Labels).await?;
    }
    if wanted.selector.is_empty() {
        return Ok(None);
    }
    let mut live = LiveLabels::default();
    for service in services {
        live.add(&service.fleet.lock(), Instant::now());
    }
    if !wanted.force {
        live.require_match(&wanted.selector, whose)?;
    }
    Ok(live.unlabelled_warning(&wanted.selector))
}
