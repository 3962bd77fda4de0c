//! Everything that the dashboard's editor shows of a draft.
//!
//! A `path` is the keys that lead to something, joined by `/`, which no name holds.

use fusebox_api::{Level, Waterfall};
use fusebox_shared::{document::Diagnostic, policy::settings::FieldChange, wire};

wire! {
    #[derive(Default)]
    pub struct Sheet {
        /// While there are any, the draft has no remarks, changes or waterfall.
        pub mistakes: Vec<Diagnostic>,
        /// The text is no policy, and can be imported.
        pub is_resilience4j: bool,
        pub remarks: Vec<Remark>,
        /// From the stable version.
        pub changes: Vec<FieldChange>,
        pub waterfall: Option<Waterfall>,
        /// Empty if the text is not YAML.
        pub outline: Vec<Chapter>,
        /// The form of the section that was asked for. Empty if there is no such section.
        pub blocks: Vec<Block>,
    }

    /// One finding, or the places where one rule was not checked.
    pub struct Remark {
        pub level: Level,
        pub waived: bool,
        pub blocks: bool,
        pub rule: String,
        pub place: String,
        pub words: String,
        /// The path of the section to mend or waive it in, if that is in this draft.
        pub section: Option<String>,
    }

    pub struct Chapter {
        pub path: String,
        pub title: String,
        /// What each of its sections is called, if they have names. Otherwise it is a section itself.
        pub entry: Option<String>,
        pub names: Vec<String>,
    }

    pub struct Block {
        pub title: String,
        /// Set if it may be left out whole. It has inputs only while it is in force.
        pub optional: Option<String>,
        pub inputs: Vec<Input>,
    }

    #[derive(Default)]
    pub struct Input {
        pub path: String,
        pub label: String,
        pub value: String,
        /// What holds while it is empty.
        pub placeholder: String,
        pub choices: Vec<String>,
        pub wide: bool,
        pub help: String,
        /// What its value comes to, or the traffic that it would meet.
        pub note: String,
        pub mistake: String,
    }

    /// What someone else saved while a draft was being written.
    pub struct Conflict {
        pub theirs: Vec<FieldChange>,
        /// The fields that the draft changes too, to something else.
        pub clashes: Vec<String>,
    }

    /// What would be lost of someone's version if a draft took its place.
    #[derive(Default)]
    pub struct Overwritten {
        /// From their version to the draft.
        pub changes: Vec<FieldChange>,
        pub comments: Vec<String>,
    }
}

impl Overwritten {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.comments.is_empty()
    }
}
