//! Runs an apply's checks, and describes what it would do. It takes no lock and writes nothing.

use fusebox_api::{Apply, PlannedChange, PlannedEffect, Preview};
use fusebox_authoring::text_diff;
use fusebox_domain::Result;
use fusebox_shared::policy;
use tokio::task::block_in_place;

use super::{ApplyRun, Document, effect::Effect, prepare};
use crate::{telemetry::Telemetry, writer::WriteRequest};

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// Anyone may ask, and lint's errors are only findings.
    Diff,
    /// It fails wherever the apply would fail as a whole, including for lack of a right.
    DryRun,
}

pub async fn preview(
    request: &WriteRequest,
    telemetry: &Telemetry,
    environment: &str,
    apply: Apply,
    strictness: Strictness,
) -> Result<Preview> {
    let caller = (strictness == Strictness::DryRun).then_some(&request.caller);
    let mut run = prepare(request, caller, telemetry, environment, apply).await?;
    let mut preview = block_in_place(|| run.describe());
    preview.findings = match strictness {
        Strictness::DryRun => {
            run.check_with_base_version(&request.writer.store).await?;
            run.progress.answer().findings
        }
        Strictness::Diff => block_in_place(|| run.sort_documents().map(|()| run.findings()))?,
    };
    Ok(preview)
}

impl ApplyRun<'_> {
    /// Returns the preview without its findings.
    fn describe(&self) -> Preview {
        let mut services: Vec<_> = self
            .pending
            .iter()
            .filter_map(|document| self.plan(document))
            .collect();
        let unchanged = (self.pending.len() - services.len()) as u32;
        for service in self.abandoned() {
            services.push(PlannedChange {
                service: service.id.name.clone(),
                effect: PlannedEffect::Retire,
                from: service.current().policy_version(),
                changes: Vec::new(),
                text_diff: String::new(),
                obstacle: self
                    .require_prunable(&service)
                    .err()
                    .map(|error| error.to_string()),
                warning: None,
            });
        }
        Preview {
            services,
            unchanged,
            findings: Vec::new(),
        }
    }

    /// Returns `None` for a document that changes nothing.
    fn plan(&self, document: &Document) -> Option<PlannedChange> {
        let current = self.current(&document.id);
        let outcome = self.effect_of(document, &current);
        let effect = match (&outcome, current.latest()) {
            _ if current.is_retired() => PlannedEffect::Restore,
            (Ok(Effect::Nothing | Effect::Track), _) => return None,
            (Ok(Effect::CancelCandidate), _) => PlannedEffect::Cancel,
            (_, None) => PlannedEffect::Create,
            (_, Some(_)) => PlannedEffect::Change,
        };
        let latest = current.latest().map(|latest| &latest.written);
        let changes = policy::diff(
            latest.map(|latest| &latest.policy),
            &document.written.policy,
        );
        let text_diff = match latest {
            Some(latest)
                if changes.is_empty()
                    && !policy::same_text(&latest.text, &document.written.text) =>
            {
                text_diff::unified(&latest.text, &document.written.text)
            }
            _ => String::new(),
        };
        Some(PlannedChange {
            service: document.id.name.clone(),
            effect,
            from: current.latest().map(|latest| latest.version),
            changes,
            text_diff,
            warning: self
                .warning(&current, &document.written.policy)
                .filter(|_| outcome.is_ok()),
            obstacle: outcome.err().map(|error| error.to_string()),
        })
    }
}
