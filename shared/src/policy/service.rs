//! Reads the top level of a policy document, and its inbound limits, switches, SLOs and guards. Fields that
//! are left out get their defaults here.

use std::time::Duration;

use super::{
    Degraded, Guard, Inbound, Policy, Slo, Switch,
    dependency::dependency,
    routes::{Declared, inbound_routes},
    values::{MAX_COUNT, flag, integer, name, positive_duration, prose, rate_limit, waivers},
};
use crate::{
    document::Field,
    limits::{DEPENDENCIES, GUARD_MEMBERS, GUARDS, SLOS, SWITCHES},
    name::suggestion,
    quantity::Ratio,
};

const DAY: Duration = Duration::from_secs(86_400);

pub fn policy(root: &Field<'_>) -> Option<Policy> {
    let block = root.block(&[
        "service",
        "team",
        "owner",
        "runbook",
        "inbound",
        "dependencies",
        "switches",
        "slos",
        "guards",
        "waive",
    ])?;
    let service = block.required("service", "NAME", name);
    // An entry that has a mistake still counts as declared, so that what refers to it is not
    // reported too.
    let keys_of = |name| block.get(name).map_or(Vec::new(), |field| field.keys());
    let declared = Declared {
        dependencies: &keys_of("dependencies"),
        switches: &keys_of("switches"),
    };
    let dependencies = block.optional("dependencies", |field| {
        field.named(DEPENDENCIES, |name, field| {
            dependency(name, &field, declared)
        })
    });
    let switches = block.optional("switches", |field| {
        field.named(SWITCHES, |_, field| switch(&field, declared.dependencies))
    });
    let dependencies = dependencies.unwrap_or_default();
    let mut switches = switches.unwrap_or_default();
    // A switch that keeps calls from a dependency relieves it, whether or not it says so.
    for (name, dependency) in &dependencies {
        for settings in dependency.with_routes() {
            if let Some(switch) = settings
                .switch
                .as_ref()
                .and_then(|switch| switches.get_mut(switch))
                && !switch.relieves.contains(name)
            {
                switch.relieves.push(name.clone());
            }
        }
    }
    Some(Policy {
        team: block.optional("team", name).map(|team| team.to_lowercase()),
        guards: block
            .optional("guards", |field| {
                field.numbered(GUARDS, |field| guard(&field, declared))
            })
            .unwrap_or_default(),
        owner: block.optional("owner", prose),
        runbook: block.optional("runbook", prose),
        inbound: block
            .optional("inbound", |field| inbound(field, declared.switches))
            .unwrap_or_default(),
        dependencies,
        switches,
        slos: block
            .optional("slos", |field| field.named(SLOS, |_, field| slo(&field)))
            .unwrap_or_default(),
        waive: block.optional("waive", waivers).unwrap_or_default(),
        service: service?,
    })
}

fn inbound(field: &Field<'_>, switches: &[&str]) -> Option<Inbound> {
    let block = field.block_or_empty(&[
        "deadline",
        "idle_timeout",
        "max_concurrent",
        "adaptive",
        "rate_limit",
        "idempotency",
        "routes",
    ])?;
    Some(Inbound {
        deadline: block.optional("deadline", positive_duration),
        idle_timeout: block
            .optional("idle_timeout", positive_duration)
            .unwrap_or(Inbound::default().idle_timeout),
        max_concurrent: block.optional("max_concurrent", integer(1..=MAX_COUNT)),
        adaptive: block.optional("adaptive", flag).unwrap_or(false),
        rate_limit: block.optional(
            "rate_limit",
            rate_limit(&["rate", "burst", "per_key", "scope"]),
        ),
        idempotency_keep: block.optional("idempotency", idempotency_keep),
        routes: block
            .optional("routes", |field| inbound_routes(field, switches))
            .unwrap_or_default(),
    })
}

fn idempotency_keep(field: &Field<'_>) -> Option<Duration> {
    let keep = |field: &Field<'_>| match positive_duration(field)? {
        keep if (Duration::from_secs(1)..=30 * DAY).contains(&keep) => Some(keep),
        _ => field.refuse("is out of range: write from 1s to 30d"),
    };
    Some(
        field
            .block(&["keep"])?
            .optional("keep", keep)
            .unwrap_or(DAY),
    )
}

fn switch(field: &Field<'_>, dependencies: &[&str]) -> Option<Switch> {
    let block =
        field.block_or_empty(&["kind", "tier", "users_lose", "keeps", "relieves", "runbook"])?;
    let relieved = |field: Field<'_>| match name(&field)? {
        name if dependencies.contains(&name.as_str()) => Some(name),
        name => field.refuse(format!(
            "\"{name}\" is not among this policy's dependencies: {}",
            suggestion(&name, dependencies)
        )),
    };
    Some(Switch {
        tier: block.optional("tier", integer(1..=3)).unwrap_or(2),
        users_lose: block.optional("users_lose", prose),
        keeps: block.optional("keeps", prose),
        relieves: block
            .optional("relieves", |field| field.list(relieved))
            .unwrap_or_default(),
        runbook: block.optional("runbook", prose),
        kind: block.required("kind", "brownout", |field| field.keyword(str::parse))?,
    })
}

fn slo(field: &Field<'_>) -> Option<Slo> {
    let block = field.block_or_empty(&["target", "period", "under", "degraded"])?;
    let target = |field: &Field<'_>| match field.parsed::<Ratio>()? {
        target if target.percent() > 0.0 && target.percent() < 100.0 => Some(target),
        _ => field
            .refuse("must be above 0% and below 100%, so that there is an error budget: try 99.9%"),
    };
    let period = |field: &Field<'_>| match positive_duration(field)? {
        period if (7 * DAY..=90 * DAY).contains(&period) => Some(period),
        _ => field.refuse("is out of range: write from 7d to 90d"),
    };
    Some(Slo {
        period: block.optional("period", period).unwrap_or(30 * DAY),
        under: block.optional("under", positive_duration),
        degraded: block
            .optional("degraded", |field| field.keyword(str::parse))
            .unwrap_or(Degraded::Good),
        target: block.required("target", "99.9%", target)?,
    })
}

fn guard(field: &Field<'_>, declared: Declared<'_>) -> Option<Guard> {
    let block = field.block_or_empty(&["at_most", "of", "because"])?;
    let known = [declared.switches, declared.dependencies].concat();
    let member = |field: Field<'_>| match name(&field)? {
        name if known.contains(&name.as_str()) => Some(name),
        name => field.refuse(format!(
            "\"{name}\" is not among this policy's switches and dependencies: {}",
            suggestion(&name, &known)
        )),
    };
    let members = |field: &Field<'_>| {
        let names = field.list(|field| Some(member(field)))?;
        let mut names = names.into_iter().collect::<Option<Vec<_>>>()?;
        names.sort();
        names.dedup();
        if names.len() > GUARD_MEMBERS {
            return field.refuse(format!("has over {GUARD_MEMBERS} names: remove some"));
        }
        Some(names)
    };
    let at_most = block.required("at_most", "1", integer(0..=GUARD_MEMBERS as u32));
    let of = block.required("of", "[NAME, NAME]", members);
    let because = block.required("because", "WHY", prose);
    let (at_most, of) = (at_most?, of?);
    if of.len() <= at_most as usize {
        return field
            .refuse("could never refuse anything: at_most must be less than the number of names");
    }
    Some(Guard {
        at_most,
        of,
        because: because?,
    })
}
