//! Records what has become of each document of an apply, and turns that into the answer.
//!
//! An apply can succeed for some services and fail for others, so a refusal must say what was
//! saved.

use std::collections::BTreeMap;

use fusebox_api::{Applied, AppliedPolicy, Finding};
use fusebox_domain::{Error, Result, model::service_revision::ServiceRevision};
use fusebox_shared::{Name, text::count};

/// The results of some documents, each with the document's position in the request.
pub type Batch = Vec<(usize, AppliedPolicy)>;

#[derive(Default)]
pub struct Progress {
    findings: Vec<Finding>,
    /// The results so far, by the document's position in the request.
    done: BTreeMap<usize, AppliedPolicy>,
    /// One error for each service that cannot take its document now.
    pub conflicts: Vec<Error>,
    /// How many services the committed batches have changed.
    saved: usize,
    retired: Vec<Name>,
}

impl Progress {
    /// Keeps lint's findings, unless a batch has been saved. After that, lint covers only the
    /// remaining documents, so the earlier findings are more complete.
    pub fn record_findings(&mut self, findings: Vec<Finding>) {
        if self.saved == 0 {
            self.findings = findings;
        }
    }

    pub fn record_unchanged(&mut self, index: usize, current: &ServiceRevision) {
        let unchanged = AppliedPolicy {
            service: current.id.name.clone(),
            version: current.latest().map_or(0, |latest| latest.version),
            created: false,
            receipt: None,
            rollout: current.rollout.as_ref().map(|open| open.summary()),
            cancelled: None,
            restored: false,
            warning: None,
        };
        self.done.insert(index, unchanged);
    }

    pub fn record_saved(&mut self, batch: Batch) {
        self.saved += batch.len();
        self.done.extend(batch);
    }

    pub fn record_retired(&mut self, names: Vec<Name>) {
        self.saved += names.len();
        self.retired.extend(names);
    }

    pub fn answer(&self) -> Applied {
        Applied {
            services: self.done.values().cloned().collect(),
            findings: self.findings.clone(),
            retired: self.retired.clone(),
        }
    }

    /// Returns what the answer will be once `last_batch` has been committed.
    pub fn answer_with(&self, last_batch: &Batch) -> Applied {
        let mut answer = self.answer();
        for (index, applied) in last_batch {
            answer.services.insert(*index, applied.clone());
        }
        answer
    }

    /// Returns the answer of an apply that ran to its end. If some services could not take their
    /// documents, the error has the code of the first, and names them all.
    pub fn finish(mut self) -> Result<Applied> {
        if self.conflicts.is_empty() {
            return Ok(self.answer());
        }
        let mut details: Vec<String> = self.conflicts.iter().map(Error::to_string).collect();
        let mut refusal = self.conflicts.swap_remove(0);
        if !self.done.is_empty() || !self.retired.is_empty() {
            let others = count(
                (self.done.len() + self.retired.len()) as u64,
                "other service",
            );
            details.push(format!("That did not stop the apply for {others}."));
            refusal.applied = Some(self.answer());
        }
        refusal.detail = join_sentences(details);
        Err(refusal)
    }

    /// Returns the error of an apply that `error` stopped. It says so if earlier batches stay
    /// saved.
    pub fn stopped_by(self, mut error: Error) -> Error {
        if self.saved == 0 && self.conflicts.is_empty() {
            return error;
        }
        // Lint judged the other documents without the refused ones, which may be why it failed.
        let mut details = vec![error.to_string()];
        details.extend(self.conflicts.iter().map(Error::to_string));
        error.detail = join_sentences(details);
        if self.saved > 0 {
            error.detail = format!(
                "This apply changed {} and then stopped. Apply the same files again to finish it. For the rest: {error}",
                count(self.saved as u64, "service")
            );
            error.applied = Some(self.answer());
        }
        error
    }
}

/// Joins the details of errors. One that ends in a list of suggested names has no full stop of its
/// own, so it gets one.
fn join_sentences(mut details: Vec<String>) -> String {
    for detail in &mut details {
        if !detail.ends_with(['.', '?', '…']) {
            detail.push('.');
        }
    }
    details.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_ends_its_sentence_before_the_next_detail() {
        for (name, ending) in [
            ("qa", "choose from production."),
            ("productio", "did you mean \"production\"?"),
        ] {
            let conflict = Error::conflict("switch_engaged", "Release it first.");
            let progress = Progress {
                conflicts: vec![conflict],
                ..Progress::default()
            };

            let error = progress.stopped_by(Error::unknown(
                "environment",
                name,
                "Fusebox",
                ["production"],
            ));

            assert!(
                error
                    .detail
                    .ends_with(&format!("{ending} Release it first.")),
                "{error}"
            );
        }
    }
}
