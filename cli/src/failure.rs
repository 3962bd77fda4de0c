//! Describes how a command can fail, and which exit status each failure has.

use std::process::ExitCode;

use fusebox_api::{Problem, UnknownName};
use fusebox_shared::document::Diagnostic;
use reqwest::StatusCode;

/// The result of a command, or of one of its steps.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Why a command did not do what it was asked to.
pub enum Failure {
    /// The command was used wrongly, or its input could not be read.
    Usage(String),
    /// The server refused the request, or the command found by itself that the server would.
    Refused(Box<Problem>),
    /// Something else went wrong. For example, the server could not be reached.
    Failed(String),
    /// A receipt or a rollout did not complete, or lint found something. The command has already
    /// printed the details.
    Incomplete,
    /// `fusebox diff` could not compare. Its exit status must differ from the one that means "differs".
    NotCompared(Box<Self>),
}

impl Failure {
    pub(crate) fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) | Self::NotCompared(_) => ExitCode::from(2),
            Self::Refused(_) | Self::Failed(_) | Self::Incomplete => ExitCode::from(1),
        }
    }

    /// Refuses a policy that has mistakes. `detail` says what was therefore not done.
    pub(crate) fn invalid_policy(detail: &str, mistakes: Vec<Diagnostic>) -> Self {
        let mut problem = problem(
            StatusCode::UNPROCESSABLE_ENTITY,
            Problem::INVALID_POLICY,
            detail,
        );
        problem.diagnostics = mistakes;
        Self::Refused(problem)
    }

    /// Says that `service` has no `noun` called `name`, and suggests one of the `known` names.
    pub(crate) fn unknown_name(noun: &str, name: &str, service: &str, known: &[&str]) -> Self {
        let UnknownName { code, detail } = UnknownName::new(noun, name, service, known);
        Self::Refused(problem(StatusCode::NOT_FOUND, &code, &detail))
    }
}

/// Builds a refusal in the server's format, so that `--json` prints the same whoever refused.
fn problem(status: StatusCode, code: &str, detail: &str) -> Box<Problem> {
    Box::new(Problem {
        status: status.as_u16(),
        title: status.canonical_reason().unwrap_or_default().into(),
        code: code.into(),
        detail: detail.into(),
        field: None,
        diagnostics: Vec::new(),
        findings: Vec::new(),
        applied: None,
    })
}
