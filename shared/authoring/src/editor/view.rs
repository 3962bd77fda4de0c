//! Describes everything that the dashboard's editor shows of a draft. These types cross from the
//! WASM module that checks policies to the dashboard as JSON.
//!
//! A `path` here is the keys that lead to something, joined by `/`. No name can contain that
//! character.

use fusebox_api::{Level, Waterfall};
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

    /// A group of inputs in the form.
    pub struct Block {
        pub title: String,
        /// The path of the block, if it may be left out. Such a block has inputs only while the
        /// draft has it.
        pub optional: Option<String>,
        pub inputs: Vec<Input>,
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

impl Overwritten {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.comments.is_empty()
    }
}
