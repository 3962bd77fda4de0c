//! Describes what an apply would do, for `fusebox diff` and `fusebox apply --dry-run`.

use fusebox_shared::{Name, policy::FieldChange, string_enum, text::count, wire};

use crate::Finding;

string_enum! {
    /// What an apply would do to one service.
    pub enum PlannedEffect {
        /// It would get its first policy.
        Create = "create",
        Change = "change",
        /// The document is the stable version, so the candidate would be cancelled.
        Cancel = "cancel",
        /// It is retired, and would come back.
        Restore = "restore",
        Retire = "retire",
    }
}

wire! {
    pub struct Preview {
        /// The services that differ, in the order of their documents. Those to retire come last.
        pub services: Vec<PlannedChange>,
        /// The number of documents that would change nothing.
        pub unchanged: u32,
        /// Lint's findings about the changed services.
        pub findings: Vec<Finding>,
    }

    pub struct PlannedChange {
        pub service: Name,
        pub effect: PlannedEffect,
        /// The version that the document is compared with, which is the service's latest.
        pub from: Option<u64>,
        pub changes: Vec<FieldChange>,
        /// If only comments or spacing differ, this has the lines that do, as a unified diff.
        pub text_diff: String,
        /// Why an apply would leave the service alone now, if it would.
        pub obstacle: Option<String>,
        /// What else its author should know.
        pub warning: Option<String>,
    }
}

impl PlannedChange {
    /// Says what would happen, as in "checkout would change from version 3."
    pub fn sentence(&self) -> String {
        let (service, from) = (&self.service, self.from.unwrap_or(0));
        match self.effect {
            PlannedEffect::Create => format!("{service} would get its first policy."),
            PlannedEffect::Change => format!("{service} would change from version {from}."),
            PlannedEffect::Cancel => format!(
                "{service} would stay at its stable version, and version {from} would be cancelled."
            ),
            PlannedEffect::Restore => format!("{service} is retired, and would be restored."),
            PlannedEffect::Retire => format!("{service} would be retired."),
        }
    }
}

impl Preview {
    /// Returns the findings that the live policies do not have already.
    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.needs_action() && !finding.inherited)
    }

    pub fn summary(&self, environment: &str) -> String {
        let unchanged = count(self.unchanged, "service");
        match self.services.len() as u64 {
            0 => format!("Nothing differs from {environment}, in {unchanged}."),
            differing => format!(
                "{} would change in {environment}, and {unchanged} would not.",
                count(differing, "service")
            ),
        }
    }
}
