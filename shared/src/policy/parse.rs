//! Turns policy files and stored documents into policies. It splits files into documents, runs the
//! readers on each, and checks that no service is defined twice.

use std::collections::BTreeMap;

use super::{Policy, service};
use crate::{
    Name, document,
    document::{Diagnostic, Node, Source, Unknown},
    limits::APPLY_BYTES,
    wire,
};

/// Parsing stops once this many mistakes have been found in all the files together.
const MAX_DIAGNOSTICS: usize = 100;

/// The services read so far, by lower-case name. Each has its name as written, and its `file:line`.
type SeenServices = BTreeMap<Name, (Name, String)>;

/// One valid document of a policy file, in the three forms that are needed later.
#[derive(Clone, Debug)]
pub struct ParsedPolicy {
    pub policy: Policy,
    /// The document as it was written, including its comments.
    pub text: String,
    /// The same fields as JSON, which is what agents receive.
    pub document: serde_json::Value,
}

/// Counts the documents in the files. This is much quicker than parsing them.
pub fn count_documents(files: &[PolicyFile]) -> usize {
    files
        .iter()
        .map(|file| document::split(&file.text).len())
        .sum()
}

/// Parses every document of every file, or returns the mistakes in all of them.
pub fn parse_files(files: &[PolicyFile]) -> Result<Vec<ParsedPolicy>, Vec<Diagnostic>> {
    if files.iter().map(|file| file.text.len()).sum::<usize>() > APPLY_BYTES {
        let message = "these files together are over the limit of 8 MiB: apply fewer at a time";
        return Err(vec![Diagnostic::of_file("", 0, message.into())]);
    }
    let mut policies = Vec::new();
    let mut diagnostics = Vec::new();
    let mut seen = SeenServices::new();
    for PolicyFile { name: file, text } in files {
        let sources = document::split(text);
        if sources.is_empty() {
            let message = "there is no policy in this file: begin with \"service: NAME\"";
            diagnostics.push(Diagnostic::of_file(file, 0, message.into()));
        }
        for source in sources {
            match parse_document(file, source, &mut seen) {
                Ok(parsed) => policies.push(parsed),
                Err(mistakes) => diagnostics.extend(mistakes),
            }
            if diagnostics.len() >= MAX_DIAGNOSTICS {
                return Err(diagnostics);
            }
        }
    }
    if diagnostics.is_empty() {
        Ok(policies)
    } else {
        Err(diagnostics)
    }
}

/// Parses one document strictly, and refuses it if its service has been seen before.
fn parse_document(
    file: &str,
    source: Source<'_>,
    seen: &mut SeenServices,
) -> Result<ParsedPolicy, Vec<Diagnostic>> {
    let root = document::parse(file, source).map_err(|diagnostic| vec![diagnostic])?;
    let (policy, _) = document::read(file, source.lines_before, &root, Unknown::Refuse, |root| {
        let policy = service::policy(&root)?;
        let name = &policy.service;
        let location = format!("{file}:{}", root.line());
        match seen.insert(name.to_lowercase(), (name.clone(), location)) {
            None => Some(policy),
            Some((other, first)) if other == *name => {
                root.refuse(format!("{name} is also at {first}: keep one of them"))
            }
            Some((other, first)) => root.refuse(format!(
                "{name} differs only in letter case from {other} at {first}: keep one of \
                 them, or rename one"
            )),
        }
    })?;
    Ok(ParsedPolicy {
        policy,
        text: source.text.into(),
        document: root.value.to_json(),
    })
}

impl Policy {
    /// Reads a document that was stored or delivered. It also returns the paths of the fields that
    /// this release does not know.
    pub fn from_document(document: &serde_json::Value) -> Result<(Self, Vec<String>), String> {
        document::read("", 0, &Node::from_json(document), Unknown::Ignore, |root| {
            service::policy(&root)
        })
        .map_err(|mistakes| {
            mistakes
                .iter()
                .take(3)
                .map(Diagnostic::to_string)
                .collect::<Vec<_>>()
                .join("; ")
        })
    }
}

/// Whether two texts differ only in how they were saved: line ends, a byte-order mark, blank lines,
/// trailing spaces, or a place in a file of several documents.
pub fn same_text(a: &str, b: &str) -> bool {
    fn lines(text: &str) -> impl Iterator<Item = &str> {
        let trimmed = text
            .split(['\r', '\n'])
            .map(|line| line.trim_start_matches('\u{feff}').trim_end());
        trimmed.filter(|line| !matches!(*line, "" | "---" | "..."))
    }
    lines(a).eq(lines(b))
}

wire! {
    /// A file that holds one or more policies.
    #[serde(deny_unknown_fields)]
    pub struct PolicyFile {
        /// The name of the file. It is used only in error messages.
        pub name: String,
        /// The contents of the file, as YAML or JSON. Each document in it describes one service.
        pub text: String,
    }
}
