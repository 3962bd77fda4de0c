//! Validates the names of environments, services, dependencies, switches, instances, users and
//! tokens, and suggests the right name when someone mistypes one.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr};

use smol_str::SmolStr;

use crate::{limits::NAME_CHARS, string_form, text::quoted};

/// A name of ASCII letters, digits, `.`, `_` and `-`. It needs no escaping in a URL, a file name or
/// a terminal.
///
/// Cloning a name does not allocate. That matters because a receipt clones the name of every
/// instance in a fleet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(SmolStr);

string_form!(
    Name,
    "1 to 128 letters, digits, `.`, `_` and `-`.",
    "checkout"
);

impl Name {
    /// The environment that always exists.
    pub fn production() -> Self {
        Self("production".into())
    }

    /// Makes a name from a constant in the code, without validating it.
    pub fn literal(name: &'static str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the name in lower case. User names are compared this way, because phones capitalise
    /// the first letter.
    pub fn to_lowercase(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'))
        {
            Err(format!(
                "{} is not a name: use letters, digits, '.', '_' and '-'",
                quoted(text)
            ))
        } else if text.len() > NAME_CHARS {
            Err(format!(
                "{} is too long: a name has at most {NAME_CHARS} characters",
                quoted(text)
            ))
        } else if text.chars().all(|c| c == '.') {
            // "." and ".." would be resolved away as segments of a URL.
            Err(format!(
                "{} is not a name: it needs a letter or a digit",
                quoted(text)
            ))
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Returns the known name that `wrong` is most likely a typo or an abbreviation of, if any is
/// close.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong: String = wrong
        .chars()
        .take(NAME_CHARS)
        .flat_map(char::to_lowercase)
        .collect();
    let has_same_start = |name: &str| {
        wrong
            .get(..3)
            .is_some_and(|start| name.to_lowercase().starts_with(start))
    };
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name))
        .filter(|(similarity, name)| *similarity >= 0.75 || has_same_start(name))
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, name)| name)
}

/// Returns a hint for someone who used an unknown name: the nearest known name, or else a list of
/// some that exist.
pub fn suggestion(wrong: &str, known: &[&str]) -> String {
    const MAX_SHOWN: usize = 16;
    match nearest(wrong, known.iter().copied()) {
        Some(name) => format!("did you mean \"{name}\"?"),
        None if known.is_empty() => "there are none yet".into(),
        None if known.len() > MAX_SHOWN => {
            format!("there are {}, …", known[..MAX_SHOWN].join(", "))
        }
        None => format!("choose from {}", known.join(", ")),
    }
}

/// Returns the index of `text` in `choices`, ignoring letter case. The error suggests a choice.
pub fn one_of(text: &str, choices: &[&str]) -> Result<usize, String> {
    choices
        .iter()
        .position(|choice| choice.eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| {
            format!(
                "{} is not known: {}",
                quoted(text),
                suggestion(text, choices)
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_safe_as_a_path_segment() {
        for bad in [
            "",
            ".",
            "..",
            "a/b",
            "a b",
            "é",
            "a\n",
            "a%2f",
            &"a".repeat(129),
        ] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
        for good in ["a", "Catalog_db-2.eu", &"a".repeat(128)] {
            assert_eq!(good.parse::<Name>().unwrap().as_str(), good);
        }
    }

    #[test]
    fn a_typo_gets_the_nearest_name_and_anything_else_gets_the_list() {
        let known = ["checkout", "pricing", "recommendations"];
        assert_eq!(suggestion("Chekout", &known), "did you mean \"checkout\"?");
        assert_eq!(
            suggestion("recs", &known),
            "did you mean \"recommendations\"?"
        );
        assert_eq!(
            suggestion("zzz", &known),
            "choose from checkout, pricing, recommendations"
        );
    }
}
