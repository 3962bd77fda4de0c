//! `fusebox lint` checks policy files together, as one call graph.
//!
//! It uses no server, so it cannot apply the rules that depend on observed traffic.

use std::path::PathBuf;

use fusebox_api::{Finding, Level, not_checked};
use fusebox_authoring::lint::{Observations, lint};
use fusebox_shared::text::count;
use serde_json::json;

use crate::{
    failure::{Failure, Outcome},
    input, output,
};

/// Prints the findings, and fails if there is an error or a warning that is not waived.
pub fn run(files: &[PathBuf], as_json: bool) -> Outcome {
    let documents = input::read_policies(files)?;
    let policies: Vec<_> = documents.iter().map(|document| &document.policy).collect();
    let findings = lint(&policies, &Observations::new());
    if as_json {
        let (waived, others): (Vec<_>, Vec<_>) = findings
            .iter()
            .partition(|finding| finding.waived.is_some());
        output::json(&json!({ "findings": others, "waived": waived }))?;
    } else {
        print_findings(&findings)?;
        for (rule, reason, locations) in not_checked(&findings) {
            output::line(&format!("not_checked[{rule}] {locations}: {reason}"))?;
        }
        let services = count(policies.len() as u64, "service");
        let errors = count(count_at_level(&findings, Level::Error), "error");
        let warnings = count(count_at_level(&findings, Level::Warning), "warning");
        output::line(&format!("{services}: {errors}, {warnings}."))?;
    }
    if findings.iter().any(Finding::needs_action) {
        Err(Failure::Incomplete)
    } else {
        Ok(())
    }
}

fn count_at_level(findings: &[Finding], level: Level) -> u64 {
    findings
        .iter()
        .filter(|finding| finding.needs_action() && finding.level == level)
        .count() as u64
}

/// Prints each finding, except those that only say that a rule could not be checked.
pub(crate) fn print_findings(findings: &[Finding]) -> Outcome {
    for finding in findings {
        if finding.level != Level::NotChecked {
            output::line(&finding.to_string())?;
        }
    }
    Ok(())
}
