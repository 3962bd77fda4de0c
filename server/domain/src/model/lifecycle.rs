//! Records which repository manages a service, whether someone has changed it by hand since, and
//! whether it is retired. Agents need none of this.
//!
//! These types are stored as they are, so a field that is added must be optional.

use fusebox_api::Provenance;
use fusebox_shared::{Name, Time};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_REPOSITORY_CHARS: usize = 512;
const MAX_COMMIT_CHARS: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub managed: Option<Managed>,
    pub retired: Option<Retirement>,
    pub renamed_from: Option<Name>,
    /// The last note, such as a pipeline's deploy marker, which a diagnosis lists among the changes.
    pub marker: Option<Marker>,
}

/// What a repository last applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Managed {
    pub repository: String,
    pub commit: Option<String>,
    /// The version that has the repository's text. A service that was renamed has none.
    pub version: Option<u64>,
    /// The last change by hand since then. A gate's rollback is not one.
    pub by_hand: Option<HandChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandChange {
    pub by: String,
    pub kind: HandChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandChangeKind {
    Edit,
    Rollback,
    Rename,
    /// Someone brought back a service that its repository had pruned.
    Restore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    pub at: Time,
    pub by: String,
    /// Whether its repository retired it, and so may also restore it.
    pub is_pruned: bool,
    pub renamed_to: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub at: Time,
    pub by: String,
    pub text: String,
}

impl Lifecycle {
    pub fn provenance(&self) -> Option<Provenance> {
        let Managed {
            repository, commit, ..
        } = self.managed.clone()?;
        Some(Provenance { repository, commit })
    }

    pub fn is_managed_by(&self, repository: &str) -> bool {
        self.managed
            .as_ref()
            .is_some_and(|managed| managed.repository == repository)
    }

    /// Says how a service whose latest version is `latest` has been changed by hand, if it has.
    pub fn drift(&self, latest: Option<u64>) -> Option<String> {
        let Managed {
            repository,
            version,
            by_hand,
            ..
        } = self.managed.as_ref()?;
        let HandChange { by, kind } = by_hand.as_ref()?;
        if latest == *version && *kind != HandChangeKind::Restore {
            return None;
        }
        let what = match kind {
            HandChangeKind::Edit => "edited it",
            HandChangeKind::Rollback => "rolled it back",
            HandChangeKind::Rename => "renamed it",
            HandChangeKind::Restore => "restored it",
        };
        Some(match (latest, version) {
            (Some(latest), Some(version)) if latest != *version => format!(
                "{by} {what} by hand, so it is at version {latest}. {repository} last applied version {version}."
            ),
            _ => format!("{by} {what} by hand since {repository} last applied it."),
        })
    }
}

impl Retirement {
    pub fn sentence(&self) -> String {
        match &self.renamed_to {
            Some(name) => format!("{} renamed it to {name}.", self.by),
            None if self.is_pruned => format!(
                "{} retired it, because its repository no longer had it.",
                self.by
            ),
            None => format!("{} retired it.", self.by),
        }
    }
}

/// Checks what an apply says of its origin.
///
/// Pipelines often pass their clone's URL, which can hold a token and may or may not end in `.git`.
/// Viewers read the result, and it must be the same on every run, so both are taken out.
pub fn parse_provenance(repository: &str, commit: Option<&str>) -> Result<Provenance> {
    let check = |field, text: &str, max_chars: usize| {
        let text = text.trim();
        if text.is_empty() || text.chars().count() > max_chars || text.contains(char::is_control) {
            return Err(Error::invalid(
                field,
                format!("write 1 to {max_chars} printable characters"),
            ));
        }
        Ok(text.to_owned())
    };
    let typed = repository.trim();
    let (scheme, rest) = typed.split_at(typed.find("://").map_or(0, |start| start + "://".len()));
    let place = rest.rsplit('@').next().unwrap_or_default();
    let place = place.split(['?', '#']).next().unwrap_or_default();
    let place = place.trim_end_matches('/').trim_end_matches(".git");
    let repository = check("source", &format!("{scheme}{place}"), MAX_REPOSITORY_CHARS)?;
    let commit = commit.map(|commit| check("commit", commit, MAX_COMMIT_CHARS));
    Ok(Provenance {
        repository,
        commit: commit.transpose()?,
    })
}

#[test]
fn a_repository_has_one_name_with_no_credentials() {
    for typed in [
        "https://git.example.com/acme/policies",
        " https://git.example.com/acme/policies.git/\r\n",
        "https://ci:se/cret@git.example.com/acme/policies.git",
        "https://git.example.com/acme/policies.git?private_token=secret",
    ] {
        let provenance = parse_provenance(typed, None).unwrap();
        assert_eq!(
            provenance.repository,
            "https://git.example.com/acme/policies"
        );
    }
    let provenance = parse_provenance("ci:secret@git.example.com/acme/policies", None).unwrap();
    assert_eq!(provenance.repository, "git.example.com/acme/policies");
    assert!(parse_provenance(" ", None).is_err());
    assert!(parse_provenance("acme", Some("")).is_err());
}
