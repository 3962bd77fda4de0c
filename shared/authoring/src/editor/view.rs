//! Describes everything that the dashboard's editor shows of a draft. These types cross from the
//! WASM module that checks policies to the dashboard as JSON.
//!
//! A `path` here is the keys that lead to something, joined by `/`. No name can contain that
//! character.

use fusebox_api::{Finding, Level, Waterfall};
use fusebox_shared::{document::Diagnostic, policy::settings::FieldChange, wire};

wire! {
    /// Everything that the editor shows of one draft.
    #[derive(Default)]
    pub struct EditorView {
        /// The mistakes in the draft. While there are any, it has no findings, changes or
        /// waterfall.
        pub mistakes: Vec<Diagnostic>,
        /// True if the text is not a policy but Resilience4j's configuration, which can be
        /// imported.
        pub is_resilience4j: bool,
        pub annotations: Vec<Annotation>,
        /// The differences from the stable version.
        pub changes: Vec<FieldChange>,
        pub waterfall: Option<Waterfall>,
        /// The sections of the draft. It is empty if the text is not YAML.
        pub outline: Vec<OutlineGroup>,
        /// The heading of the section that was asked for, if it is one that can be removed.
        pub heading: Option<String>,
        /// The form of the section that was asked for. It is empty if there is no such section.
        pub blocks: Vec<Block>,
    }

    /// One lint finding, or the list of places where one rule was not checked.
    pub struct Annotation {
        pub level: Level,
        pub waived: bool,
        pub blocks: bool,
        pub rule: String,
        pub place: String,
        pub words: String,
        /// The path of the section in which to fix or waive the finding, if that is in this draft.
        pub section: Option<String>,
    }

    /// One top-level part of the policy, as the outline lists it.
    pub struct OutlineGroup {
        pub path: String,
        pub title: String,
        /// The noun for one of the part's named sections. If it is `None`, the part is itself a
        /// section.
        pub entry: Option<String>,
        pub names: Vec<String>,
    }

    /// One of a section's routes, which has a form of its own.
    pub struct RouteLink {
        pub path: String,
        pub name: String,
        pub pattern: String,
        pub has_mistake: bool,
    }

    /// A group of inputs in the form.
    #[derive(Default)]
    pub struct Block {
        pub title: String,
        /// The path of the block, if it may be left out. Such a block has inputs only while the
        /// draft has it.
        pub optional: Option<String>,
        /// What it means that the block is left out.
        pub absent: String,
        pub inputs: Vec<Input>,
        /// For the list of a section's routes, this is the path at which to add one.
        pub new_route: Option<String>,
        pub routes: Vec<RouteLink>,
    }

    /// One field of the form.
    #[derive(Default)]
    pub struct Input {
        pub path: String,
        pub label: String,
        pub value: String,
        /// What applies while the input is empty.
        pub placeholder: String,
        pub choices: Vec<String>,
        pub wide: bool,
        pub help: String,
        /// What the value works out to, or the recent traffic that it would apply to.
        pub note: String,
        pub mistake: String,
    }

    /// What someone else saved while a draft was being written.
    pub struct Conflict {
        pub theirs: Vec<FieldChange>,
        /// The fields that the draft also changes, but to a different value.
        pub clashes: Vec<String>,
    }

    /// What would be lost from someone else's version if a draft replaced it.
    #[derive(Default)]
    pub struct Overwritten {
        /// The settings that would change from their version to the draft.
        pub changes: Vec<FieldChange>,
        pub comments: Vec<String>,
    }
}

impl From<&Finding> for Annotation {
    fn from(finding: &Finding) -> Self {
        Self {
            level: finding.level,
            waived: finding.waived.is_some(),
            blocks: finding.blocks(),
            rule: finding.rule.to_string(),
            place: finding.place(),
            words: format!("{}{}", finding.message, finding.note()),
            section: None,
        }
    }
}

impl Overwritten {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.comments.is_empty()
    }
}
