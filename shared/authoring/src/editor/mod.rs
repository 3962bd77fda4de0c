//! Holds the logic of the dashboard's policy editor, so that it can be tested without a browser.
//!
//! The draft is a single YAML text. The form and the YAML view both change that text, and
//! everything that the editor shows is derived from it again after each change.

mod change;
pub mod conflict;
mod form;
mod notes;
mod view;

use std::collections::BTreeMap;

use fusebox_api::{CurrentPolicy, Finding, Level, Observed, PolicyText, not_checked};
use fusebox_shared::{
    Name,
    document::Diagnostic,
    policy,
    policy::{Policy, PolicyFile},
};

pub use self::{
    change::{add, import, remove, set},
    conflict::{conflict, merge, overwritten},
    view::*,
};
use crate::{lint, lint::Observations, yaml::Draft};

/// One version of each service's policy, with its version number.
type Versions = BTreeMap<Name, (u64, Policy)>;

/// Checks drafts of one service's policy, against the environment's other policies and the
/// service's traffic.
pub struct Editor {
    service: Name,
    stable: Versions,
    candidates: Versions,
    observed: Observations,
}

/// Parses a draft, which must hold exactly one policy.
fn parse_draft(text: &str) -> Result<Policy, Vec<Diagnostic>> {
    let mut documents = policy::parse_files(&[PolicyFile {
        name: String::new(),
        text: text.into(),
    }])?;
    match documents.pop() {
        Some(only) if documents.is_empty() => Ok(only.policy),
        _ => Err(vec![Diagnostic::of_file(
            "",
            0,
            "the editor takes one service at a time".into(),
        )]),
    }
}

/// Replaces `versions` with the version that `choose` picks for each service. A version that was
/// already parsed is kept, and one that cannot be parsed is left out.
fn refresh(
    versions: &mut Versions,
    policies: &[CurrentPolicy],
    choose: fn(&CurrentPolicy) -> Option<&PolicyText>,
) {
    let mut earlier = std::mem::take(versions);
    for current in policies {
        let Some(PolicyText { version, text }) = choose(current) else {
            continue;
        };
        let policy = match earlier.remove(&current.service) {
            Some((earlier_version, policy)) if earlier_version == *version => Ok(policy),
            _ => parse_draft(text),
        };
        if let Ok(policy) = policy {
            versions.insert(current.service.clone(), (*version, policy));
        }
    }
}

fn policies_in(versions: &Versions) -> Vec<&Policy> {
    versions.values().map(|(_, policy)| policy).collect()
}

impl Editor {
    pub fn new(service: Name) -> Self {
        Self {
            service,
            stable: Versions::new(),
            candidates: Versions::new(),
            observed: Observations::new(),
        }
    }

    /// Sets the environment's policies. Only versions that the editor has not seen are parsed.
    pub fn surround(&mut self, policies: &[CurrentPolicy]) {
        refresh(&mut self.stable, policies, |current| {
            current.stable.as_ref()
        });
        refresh(&mut self.candidates, policies, |current| {
            current.candidate.as_ref()
        });
    }

    /// Sets the service's recent traffic.
    pub fn observe(&mut self, observed: Option<Observed>) {
        self.observed.clear();
        if let Some(observed) = observed {
            self.observed.insert(self.service.clone(), observed);
        }
    }

    pub fn service(&self) -> &Name {
        &self.service
    }

    /// Parses the draft, if it is a valid policy of this service.
    pub fn policy(&self, text: &str) -> Option<Policy> {
        parse_draft(text)
            .ok()
            .filter(|policy| policy.service == self.service)
    }

    /// Returns the stable version of every service.
    pub fn stable_policies(&self) -> Vec<&Policy> {
        policies_in(&self.stable)
    }

    /// Works out everything that the editor shows of the draft `text`, including the form for the
    /// section at the path `section`.
    pub fn view(&self, text: &str, section: &str) -> EditorView {
        let mut view = EditorView::default();
        match parse_draft(text) {
            Ok(policy) if policy.service == self.service => {
                let stable = policies_in(&self.stable);
                let candidates = policies_in(&self.candidates);
                let findings =
                    lint::review_either_way(&stable, &candidates, &[&policy], &self.observed);
                view.annotations = self.annotations(&policy, &findings);
                view.changes = policy::diff(
                    self.stable.get(&self.service).map(|(_, stable)| stable),
                    &policy,
                );
                view.waterfall =
                    Some(lint::waterfall(&policy)).filter(|waterfall| !waterfall.bars.is_empty());
            }
            Ok(Policy { service, .. }) => {
                let message = format!("this is the editor of {}, not of {service}", self.service);
                let field = "service".into();
                view.mistakes.push(Diagnostic {
                    field,
                    ..Diagnostic::of_file("", 0, message)
                });
            }
            Err(mistakes) => {
                view.mistakes = mistakes;
                view.is_resilience4j = crate::import::is_resilience4j(text);
            }
        }
        if let Some(draft) = Draft::new(text) {
            view.outline = form::outline(&draft);
            view.heading = form::heading(&draft, section);
            view.blocks = form::blocks(&draft, section, &view, self.observed.get(&self.service));
        }
        view
    }

    fn annotations(&self, policy: &Policy, findings: &[Finding]) -> Vec<Annotation> {
        let checked = findings
            .iter()
            .filter(|finding| finding.level != Level::NotChecked)
            .map(|finding| Annotation {
                section: (finding.service == self.service).then(|| {
                    finding.dependency.as_ref().map_or(String::new(), |name| {
                        format!("dependencies/{}", policy.dependency_of(name))
                    })
                }),
                ..finding.into()
            });
        let unchecked = not_checked(findings)
            .into_iter()
            .map(|(rule, why, place)| Annotation {
                level: Level::NotChecked,
                waived: false,
                blocks: false,
                rule: rule.to_string(),
                place,
                words: why.into(),
                section: None,
            });
        checked.chain(unchecked).collect()
    }
}
