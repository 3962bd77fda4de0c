//! Enforces a policy's guards, which keep people and rules from taking every way out at once, such
//! as both of two payment providers.
//!
//! A guard counts a switch while it is engaged, and a dependency while its breaker is forced open
//! or its own switch is engaged.
//! Overrides count together only if some request could meet them all, so one provider may be off in
//! `eu` while the other is off in `us`.

use std::collections::BTreeSet;

use fusebox_api::{Override, Problem};
use fusebox_shared::{
    Name,
    audience::Audience,
    control::OverrideKind,
    policy::Guard,
    text::{as_sentence, listed},
};

use crate::{Error, model::service_revision::ServiceRevision};

/// The search for overrides that overlap gives up after this many steps, and the guard refuses.
const MAX_STEPS: u32 = 100_000;

/// A guard that an engagement would break.
pub struct Breach<'a> {
    pub guard: &'a Guard,
    /// The other names of the guard that are out of use for some of the same requests.
    others: Vec<&'a Name>,
}

impl Breach<'_> {
    /// Describes the guard, as in "at most 1 of provider-a and provider-b".
    pub fn limit(&self) -> String {
        format!(
            "at most {} of {}",
            self.guard.at_most,
            listed(&self.guard.of)
        )
    }

    pub fn sentence(&self, service: &Name) -> String {
        let already = match self.others.len() {
            0 => String::new(),
            1 => format!(", and {} already is", self.others[0]),
            _ => format!(", and {} already are", listed(self.others.iter().copied())),
        };
        format!(
            "A guard of {service} allows {} to be out of use at once{already}. Its reason is: {}",
            self.limit(),
            as_sentence(&self.guard.because)
        )
    }

    pub fn refusal(&self, service: &Name) -> Error {
        let detail = format!(
            "{} A person can force it through, which is audited.",
            self.sentence(service)
        );
        Error::conflict(Problem::GUARDED, detail)
    }
}

fn takes_out_of_use(kind: OverrideKind) -> bool {
    use OverrideKind::{Brownout, ForceOpen, Kill};
    matches!(kind, Brownout | Kill | ForceOpen)
}

/// Whether an override on `target` acts on `member`, which is one of a guard's names.
fn acts_on(service: &ServiceRevision, target: &Name, member: &Name) -> bool {
    let mut declared = service
        .running_policies()
        .filter_map(|policy| policy.dependencies.get(member));
    target == member || declared.any(|dependency| dependency.switch.as_ref() == Some(target))
}

/// Returns the audiences for which `member` is out of use. A stepped release counts to its end,
/// because it may engage its brownout again without asking. So does what agents in conflict hold.
fn audiences<'a>(service: &'a ServiceRevision, member: &Name) -> BTreeSet<&'a Audience> {
    let mut all = Vec::new();
    let stepped = service
        .ramp_downs
        .iter()
        .map(|ramp_down| &ramp_down.last_good);
    for active in service.overrides.iter().chain(stepped) {
        all.push((active.kind, &active.target, &active.audience));
    }
    for held in service
        .conflict
        .iter()
        .flat_map(|diverged| &diverged.overrides)
    {
        all.push((held.kind, &held.target, &held.audience));
    }
    all.retain(|(kind, target, _)| takes_out_of_use(*kind) && acts_on(service, target, member));
    all.into_iter().map(|(.., audience)| audience).collect()
}

/// Returns the first guard that `engaged` breaks. `next` is the service with it, and `current` the
/// service without. An override that reaches nobody new breaks none, so it can always be extended.
pub fn breach<'a>(
    current: &ServiceRevision,
    next: &'a ServiceRevision,
    engaged: &Override,
) -> Option<Breach<'a>> {
    if !takes_out_of_use(engaged.kind) {
        return None;
    }
    breach_by(current, next, &engaged.target, &engaged.audience)
}

/// Does the same for any override that takes `target` out of use for `audience`.
pub fn breach_by<'a>(
    current: &ServiceRevision,
    next: &'a ServiceRevision,
    target: &Name,
    audience: &Audience,
) -> Option<Breach<'a>> {
    for guard in next.running_policies().flat_map(|policy| &policy.guards) {
        for member in guard
            .of
            .iter()
            .filter(|member| acts_on(next, target, member))
        {
            if audiences(current, member)
                .iter()
                .any(|wider| wider.covers(audience))
            {
                continue;
            }
            let others = guard.of.iter().filter(|name| *name != member);
            let candidates: Vec<_> = others.map(|name| (name, audiences(next, name))).collect();
            let mut steps_left = MAX_STEPS;
            if let Some(others) =
                find_overlap(audience, &candidates, guard.at_most, &mut steps_left)
            {
                return Some(Breach { guard, others });
            }
        }
    }
    None
}

/// Finds `wanted` of the candidates that are all out of use for someone in `audience`.
fn find_overlap<'a>(
    audience: &Audience,
    candidates: &[(&'a Name, BTreeSet<&Audience>)],
    wanted: u32,
    steps_left: &mut u32,
) -> Option<Vec<&'a Name>> {
    if wanted == 0 {
        return Some(Vec::new());
    }
    for (position, (name, audiences)) in candidates.iter().enumerate() {
        let rest = &candidates[position + 1..];
        if rest.len() + 1 < wanted as usize {
            break;
        }
        for other in audiences {
            if *steps_left == 0 {
                return Some(Vec::new());
            }
            *steps_left -= 1;
            if let Some(shared) = audience.and(other)
                && let Some(mut names) = find_overlap(&shared, rest, wanted - 1, steps_left)
            {
                names.insert(0, name);
                return Some(names);
            }
        }
    }
    None
}
