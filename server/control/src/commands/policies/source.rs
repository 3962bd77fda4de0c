//! Decides whether an apply from a repository may touch a service. A pipeline runs with nobody
//! watching, so it must never undo a fix that someone made during an incident.

use std::collections::BTreeSet;

use fusebox_api::{Apply, Provenance};
use fusebox_domain::{
    Error, Result,
    model::{lifecycle::parse_provenance, service_revision::ServiceRevision},
};
use fusebox_shared::{
    Name,
    policy::{ParsedPolicy, Policy},
};

/// The terms of an apply that names its repository.
pub struct FromSource {
    pub provenance: Provenance,
    pub overwrites: bool,
    /// If the apply prunes, these are the services that its files have.
    pub kept: Option<BTreeSet<Name>>,
}

impl FromSource {
    pub fn of(apply: &Apply, documents: &[ParsedPolicy]) -> Result<Option<Self>> {
        let Some(repository) = &apply.source else {
            if apply.commit.is_some() || apply.overwrite || apply.prune {
                return Err(Error::invalid(
                    "source",
                    "name the repository, to use commit, overwrite or prune",
                ));
            }
            return Ok(None);
        };
        let names = documents
            .iter()
            .map(|written| written.policy.service.clone());
        Ok(Some(Self {
            provenance: parse_provenance(repository, apply.commit.as_deref())?,
            overwrites: apply.overwrite,
            kept: apply.prune.then(|| names.collect()),
        }))
    }

    /// Whether the service is on record as having this repository's text as its latest version.
    pub fn tracks(&self, current: &ServiceRevision) -> bool {
        let lifecycle = &current.lifecycle;
        lifecycle.is_managed_by(&self.provenance.repository)
            && current.drift().is_none()
            && lifecycle
                .managed
                .as_ref()
                .and_then(|managed| managed.version)
                == current.latest().map(|latest| latest.version)
    }

    /// Fails if giving the service `policy`, or retiring it if that is `None`, would undo someone's work.
    pub fn require_no_drift(
        &self,
        current: &ServiceRevision,
        policy: Option<&Policy>,
    ) -> Result<()> {
        match self.undone_by(current, policy) {
            Some((code, what)) if !self.overwrites => {
                let remedy = if code == "drifted" {
                    "Put that change in the repository, or use --overwrite."
                } else {
                    "To take it over, use --overwrite."
                };
                Err(Error::conflict(
                    code,
                    format!("{} is left alone: {what} {remedy}", current.id.name),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Returns the code of the refusal, and a sentence about the work that would be undone.
    pub fn undone_by(
        &self,
        current: &ServiceRevision,
        policy: Option<&Policy>,
    ) -> Option<(&'static str, String)> {
        let lifecycle = &current.lifecycle;
        if let Some(retired) = &lifecycle.retired
            && !retired.is_pruned
        {
            return Some(("drifted", retired.sentence()));
        }
        let managed = lifecycle.managed.as_ref()?;
        // A service that its repository has pruned is free to move to another.
        if managed.repository != self.provenance.repository && !current.is_retired() {
            return Some((
                "other_source",
                format!("{} manages it.", managed.repository),
            ));
        }
        // A file that has caught up with the fix undoes nothing, even if its comments differ.
        let has_the_fix = current.latest().map(|latest| &latest.written.policy) == policy;
        Some(("drifted", current.drift().filter(|_| !has_the_fix)?))
    }
}
