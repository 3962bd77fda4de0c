//! Identifies a series by its name and labels, in whatever order the labels were written.

use std::iter;

/// A metric's name and labels. They are packed into one string, because a target can have 100,000
/// series.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    /// The name, then each label's name and value, sorted by name.
    text: Box<str>,
    /// Where each of those parts ends.
    ends: Box<[usize]>,
}

impl Series {
    pub fn new(name: &str, mut labels: Vec<(&str, String)>) -> Self {
        labels.sort_unstable();
        let parts = iter::once(name).chain(
            labels
                .iter()
                .flat_map(|(name, value)| [name, value.as_str()]),
        );
        let mut text = String::with_capacity(parts.clone().map(str::len).sum());
        let mut ends = Vec::with_capacity(1 + 2 * labels.len());
        for part in parts {
            text.push_str(part);
            ends.push(text.len());
        }
        Self {
            text: text.into(),
            ends: ends.into(),
        }
    }

    pub fn name(&self) -> &str {
        &self.text[..self.ends[0]]
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.ends
            .windows(3)
            .step_by(2)
            .map(|at| (&self.text[at[0]..at[1]], &self.text[at[1]..at[2]]))
    }

    /// Returns a label's value. As in Prometheus, an empty label is the same as none.
    pub fn label(&self, wanted: &str) -> Option<&str> {
        self.labels()
            .find(|(name, value)| *name == wanted && !value.is_empty())
            .map(|(_, value)| value)
    }

    /// Looks up a label that has several spellings, and returns the first that is present.
    pub fn first_label(&self, spellings: &[&str]) -> Option<&str> {
        spellings.iter().find_map(|spelling| self.label(spelling))
    }
}
