//! `fusebox lint`: the call graph that some files form. It needs no server, so it knows no traffic.

use std::path::PathBuf;

use fusebox_api::{Finding, Level, not_checked};
use fusebox_authoring::lint::{Observations, lint};
use fusebox_shared::text::count;
use serde_json::json;

use crate::{Failure, Outcome, input, output};

pub fn run(files: &[PathBuf], as_json: bool) -> Outcome {
    let (_, documents) = input::policies(files)?;
    let policies: Vec<_> = documents.iter().map(|written| &written.policy).collect();
    let all = lint(&policies, &Observations::new());
    if as_json {
        let (waived, findings): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.waived.is_some());
        output::json(&json!({ "findings": findings, "waived": waived }))?;
    } else {
        describe(&all)?;
        for (rule, why, places) in not_checked(&all) {
            output::line(&format!("not_checked[{rule}] {places}: {why}"))?;
        }
        let among = |level, noun| {
            count(all.iter().filter(|it| it.stands() && it.level == level).count() as u64, noun)
        };
        let (errors, warnings) = (among(Level::Error, "error"), among(Level::Warning, "warning"));
        output::line(&format!("{}: {errors}, {warnings}.", count(policies.len() as u64, "service")))?;
    }
    if all.iter().any(Finding::stands) { Err(Failure::Incomplete) } else { Ok(()) }
}

/// All but what was not checked.
pub fn describe(findings: &[Finding]) -> Outcome {
    findings
        .iter()
        .filter(|it| it.level != Level::NotChecked)
        .try_for_each(|it| output::line(&it.to_string()))
}
