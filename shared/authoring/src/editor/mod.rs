//! The dashboard's editor, without its looks. The draft is one text, which the form and the YAML view both change.

mod change;
pub mod conflict;
mod form;
mod notes;
mod sheet;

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
    sheet::*,
};
use crate::{lint, lint::Observations, yaml::Draft};

type Versions = BTreeMap<Name, (u64, Policy)>;

/// One service's surroundings: the other policies, and its traffic.
pub struct Editor {
    service: Name,
    stable: Versions,
    candidates: Versions,
    observed: Observations,
}

fn read(text: &str) -> Result<Policy, Vec<Diagnostic>> {
    let mut documents = policy::parse_files(&[PolicyFile { name: String::new(), text: text.into() }])?;
    match documents.pop().filter(|_| documents.is_empty()) {
        Some(only) => Ok(only.policy),
        None => Err(vec![Diagnostic::of_file("", 0, "the editor takes one service at a time".into())]),
    }
}

impl Editor {
    pub fn new(service: Name) -> Self {
        Self { service, stable: Versions::new(), candidates: Versions::new(), observed: Observations::new() }
    }

    /// Takes the environment's policies. Only versions that are new to it are read.
    pub fn surround(&mut self, policies: &[CurrentPolicy]) {
        let renew = |known: &mut Versions, pick: fn(&CurrentPolicy) -> Option<&PolicyText>| {
            let renewed = policies.iter().filter_map(|it| {
                let PolicyText { version, text } = pick(it)?;
                let kept = known.remove(&it.service).filter(|(known, _)| known == version);
                Some((it.service.clone(), kept.or_else(|| Some((*version, read(text).ok()?)))?))
            });
            *known = renewed.collect();
        };
        renew(&mut self.stable, |it| it.stable.as_ref());
        renew(&mut self.candidates, |it| it.candidate.as_ref());
    }

    pub fn observe(&mut self, observed: Option<Observed>) {
        self.observed = observed.into_iter().map(|it| (self.service.clone(), it)).collect();
    }

    pub fn service(&self) -> &Name {
        &self.service
    }

    /// The draft, if it is a valid policy of this service.
    pub fn policy(&self, text: &str) -> Option<Policy> {
        read(text).ok().filter(|it| it.service == self.service)
    }

    /// Every service's stable version.
    pub fn stable_policies(&self) -> Vec<&Policy> {
        self.stable.values().map(|(_, it)| it).collect()
    }

    pub fn sheet(&self, text: &str, section: &str) -> Sheet {
        let mut sheet = Sheet::default();
        match read(text) {
            Ok(policy) if policy.service == self.service => {
                let [stable, candidates] = [&self.stable, &self.candidates]
                    .map(|all| Vec::from_iter(all.values().map(|(_, it)| it)));
                sheet.remarks =
                    self.remarks(&lint::review_either_way(&stable, &candidates, &[&policy], &self.observed));
                sheet.changes = policy::diff(self.stable.get(&self.service).map(|(_, it)| it), &policy);
                sheet.waterfall = Some(lint::waterfall(&policy)).filter(|it| !it.bars.is_empty());
            }
            Ok(Policy { service, .. }) => {
                let words = format!("this is the editor of {}, not of {service}", self.service);
                let field = "service".into();
                sheet.mistakes.push(Diagnostic { field, ..Diagnostic::of_file("", 0, words) });
            }
            Err(mistakes) => {
                (sheet.mistakes, sheet.is_resilience4j) = (mistakes, crate::import::is_resilience4j(text))
            }
        }
        if let Some(draft) = Draft::new(text) {
            sheet.outline = form::outline(&draft);
            sheet.blocks = form::blocks(&draft, section, &sheet, self.observed.get(&self.service));
        }
        sheet
    }

    fn remarks(&self, findings: &[Finding]) -> Vec<Remark> {
        let checked = findings.iter().filter(|it| it.level != Level::NotChecked).map(|it| Remark {
            level: it.level,
            waived: it.waived.is_some(),
            blocks: it.blocks(),
            rule: it.rule.to_string(),
            place: it.place(),
            words: format!("{}{}", it.message, it.note()),
            section: (it.service == self.service)
                .then(|| it.dependency.as_ref().map_or(String::new(), |name| format!("dependencies/{name}"))),
        });
        let unchecked = not_checked(findings).into_iter().map(|(rule, why, place)| Remark {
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
