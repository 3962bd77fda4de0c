//! Tests the import against known results. This module has the steps that the tests share.

mod any_input;
mod files;
mod notes;
mod settings;

use std::time::Duration;

use fusebox_engine::backoff;
use fusebox_shared::policy::{Breaker, Dependency, Policy, Window};

use super::{duration::nanoseconds, *};
use crate::lint::{Observations, lint};

fn options() -> Options {
    Options {
        service: Name::literal("shop"),
        profiles: Vec::new(),
        release: None,
        values: BTreeMap::new(),
    }
}

fn attempt(text: &str, options: &Options) -> Result<(Policy, String), String> {
    let file = |text: &str| {
        [PolicyFile {
            name: String::new(),
            text: text.into(),
        }]
    };
    let Imported { policy, notes } =
        resilience4j(&file(text), options).map_err(|all| format!("{} {}", all[0].line, all[0]))?;
    assert_eq!(
        policy
            .lines()
            .filter(|line| line.starts_with("  # "))
            .count(),
        notes.len()
    );
    Ok((
        policy::parse_files(&file(&policy))
            .unwrap()
            .remove(0)
            .policy,
        notes.join("\n"),
    ))
}

fn of(text: &str, options: &Options, name: &str) -> (Dependency, String) {
    let (mut policy, notes) = attempt(text, options).unwrap();
    (policy.dependencies.remove(name).unwrap(), notes)
}

fn breaker(text: &str, release: Option<Release>, name: &str) -> (Breaker, String) {
    let (dependency, notes) = of(
        text,
        &Options {
            release,
            ..options()
        },
        name,
    );
    (dependency.breaker.unwrap(), notes)
}
