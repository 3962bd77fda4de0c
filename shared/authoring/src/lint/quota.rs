//! A quota that has fewer tokens than its service has instances still holds, but they must take turns.

use fusebox_api::{Level, Observed};
use fusebox_shared::{
    policy::{Policy, Rule},
    text::count,
};

use super::{Call, Found};

pub fn check<'a>(policy: &'a Policy, observed: Option<&Observed>, found: &mut Vec<Found<'a>>) {
    let instances = observed.map_or(0, |observed| observed.instances);
    for (name, limit) in policy.quotas().filter(|(_, limit)| !limit.per_key) {
        let holders = limit.max_holders();
        let (level, message) = if instances == 0 {
            (
                Level::NotChecked,
                "The number of instances is not known.".into(),
            )
        } else if holders < instances {
            let message = format!(
                "Its quota of {} can be shared by {} at once, and {instances} run. They will take turns, and the others will refuse every call. Raise burst to {instances}.",
                limit.rate,
                count(holders, "instance"),
            );
            (Level::Warning, message)
        } else {
            continue;
        };
        let rule = Rule::QuotaTooSmall;
        let call = name.and_then(|name| {
            Some(Call {
                policy,
                name,
                settings: policy.call_settings(name)?,
            })
        });
        found.push(match call {
            Some(call) => call.found(rule, level, message),
            None => Found::in_service(policy, rule, level, message),
        });
    }
}
