//! Refusals that the command line makes by itself. They have the form of the server's, so `--json` prints the same.

use fusebox_api::Problem;
use fusebox_shared::{document::Diagnostic, name::suggestion, text::quoted};
use reqwest::StatusCode;

fn problem(status: StatusCode, code: &str, detail: String) -> Box<Problem> {
    Box::new(Problem {
        status: status.as_u16(),
        title: status.canonical_reason().unwrap_or_default().into(),
        code: code.into(),
        detail,
        field: None,
        diagnostics: Vec::new(),
        findings: Vec::new(),
        applied: None,
    })
}

pub fn invalid_policy(mistakes: Vec<Diagnostic>) -> Box<Problem> {
    let detail = "The policy has mistakes, so nothing was done with it.";
    let mut problem = problem(StatusCode::UNPROCESSABLE_ENTITY, "invalid_policy", detail.into());
    problem.diagnostics = mistakes;
    problem
}

/// Says that `service` has no `what` called `name`, and suggests one of those that are `known`.
pub fn unknown(what: &str, name: &str, service: &str, known: &[&str]) -> Box<Problem> {
    let detail = format!("{service} has no {what} {}: {}", quoted(name), suggestion(name, known));
    problem(StatusCode::NOT_FOUND, &format!("unknown_{what}"), detail)
}
