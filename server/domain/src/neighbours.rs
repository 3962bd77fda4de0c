//! Finds the services that lint must look at for a change, so that its cost does not grow with
//! unrelated services.
//!
//! Lint follows calls from one policy to the next. It can therefore find nothing new in a service
//! that no chain of calls, in either direction, joins to a changed one. A dependency with no policy
//! ends a chain, so two services are not joined merely because both call the same database.

use std::collections::{HashMap, HashSet};

use fusebox_shared::policy::Policy;

/// Returns the names of the `changed` services and of all that are joined to them. `stored` may
/// hold several policies for one service.
pub fn joined_to<'a>(changed: &[&'a Policy], stored: &[&'a Policy]) -> HashSet<&'a str> {
    let policies = || stored.iter().chain(changed).copied();
    let mut neighbours: HashMap<&str, Vec<&str>> = policies()
        .map(|policy| (policy.service.as_str(), Vec::new()))
        .collect();
    for policy in policies() {
        let caller = policy.service.as_str();
        for dependency in policy.dependencies.values() {
            let callee = dependency.service.as_str();
            let Some(of_callee) = neighbours.get_mut(callee) else {
                continue;
            };
            of_callee.push(caller);
            neighbours.entry(caller).or_default().push(callee);
        }
    }
    let mut joined = HashSet::new();
    let mut to_visit: Vec<&str> = changed
        .iter()
        .copied()
        .map(|policy| policy.service.as_str())
        .collect();
    while let Some(service) = to_visit.pop() {
        if joined.insert(service) {
            to_visit.extend(neighbours.remove(service).unwrap_or_default());
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use fusebox_authoring::lint::{Observations, review};
    use serde_json::json;

    use super::*;

    /// Services from 12 on have no policy.
    fn random_policy(random: &mut fastrand::Rng, number: usize) -> Policy {
        let mut dependencies = json!({});
        for _ in 0..random.usize(0..3) {
            let retry = json!({ "max_attempts": random.u32(2..6) });
            let timeout = format!("{}ms", random.u32(100..900));
            dependencies[format!("s{}", random.usize(0..20))] =
                json!({ "timeout": timeout, "idempotent": true, "retry": retry });
        }
        let document = json!({
            "service": format!("s{number}"),
            "inbound": { "deadline": "1s" },
            "dependencies": dependencies,
        });
        Policy::from_document(&document).unwrap().0
    }

    #[test]
    fn lint_finds_the_same_among_the_joined_services_as_among_all() {
        let mut left_out = 0;
        for seed in 0..200 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let stored: Vec<_> = (0..11)
                .map(|number| random_policy(random, number))
                .collect();
            let stored: Vec<_> = stored.iter().collect();
            let number = random.usize(0..12);
            let changed = random_policy(random, number);

            let names = joined_to(&[&changed], &stored);

            let joined: Vec<_> = stored
                .iter()
                .copied()
                .filter(|policy| names.contains(policy.service.as_str()))
                .collect();
            left_out += stored.len() - joined.len();
            let findings = |policies: &[&Policy]| {
                let findings = review(policies, &[&changed], &Observations::new());
                let mut lines: Vec<_> = findings
                    .iter()
                    .map(|finding| format!("{finding:?}"))
                    .collect();
                lines.sort();
                lines
            };
            assert_eq!(findings(&joined), findings(&stored), "seed {seed}");
        }
        assert!(left_out > 200, "only {left_out} services were left out");
    }
}
