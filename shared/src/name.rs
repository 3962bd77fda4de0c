//! Names of environments, services, dependencies, switches, instances, users and tokens.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr};

use smol_str::SmolStr;

use crate::{limits::NAME_CHARS, string_form, text::quoted};

/// ASCII letters, digits, `.`, `_` and `-`, so it needs no escaping in a URL, a file name or a terminal.
///
/// Copying one allocates nothing, since a receipt copies a whole fleet's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(SmolStr);

string_form!(Name, "1 to 128 letters, digits, `.`, `_` and `-`.", "checkout");

impl Name {
    /// The environment that always exists.
    pub fn production() -> Self {
        Self("production".into())
    }

    pub fn literal(name: &'static str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// User names ignore case, because phones capitalise the first letter.
    pub fn to_lowercase(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')) {
            Err(format!("{} is not a name: use letters, digits, '.', '_' and '-'", quoted(text)))
        } else if text.len() > NAME_CHARS {
            Err(format!("{} is too long: a name has at most {NAME_CHARS} characters", quoted(text)))
        } else if text.chars().all(|c| c == '.') {
            // "." and ".." would be resolved away as segments of a URL.
            Err(format!("{} is not a name: it needs a letter or a digit", quoted(text)))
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

/// The known name that `wrong` is most likely a slip for, if any is close.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong: String = wrong.chars().take(NAME_CHARS).flat_map(char::to_lowercase).collect();
    let shortens = |name: &str| wrong.get(..3).is_some_and(|start| name.to_lowercase().starts_with(start));
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name))
        .filter(|(likeness, name)| *likeness >= 0.75 || shortens(name))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// What to tell someone who used an unknown name: the nearest one, or else some that exist.
pub fn suggestion(wrong: &str, known: &[&str]) -> String {
    const SHOWN: usize = 16;
    match nearest(wrong, known.iter().copied()) {
        Some(name) => format!("did you mean \"{name}\"?"),
        None if known.is_empty() => "there are none yet".into(),
        None if known.len() > SHOWN => format!("there are {}, …", known[..SHOWN].join(", ")),
        None => format!("choose from {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_safe_as_a_path_segment() {
        for bad in ["", ".", "..", "a/b", "a b", "é", "a\n", "a%2f", &"a".repeat(129)] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
        for good in ["a", "Catalog_db-2.eu", &"a".repeat(128)] {
            assert_eq!(good.parse::<Name>().unwrap().as_str(), good);
        }
    }

    #[test]
    fn a_slip_gets_the_nearest_name_and_a_stranger_gets_the_list() {
        let known = ["checkout", "pricing", "recommendations"];
        assert_eq!(suggestion("Chekout", &known), "did you mean \"checkout\"?");
        assert_eq!(suggestion("recs", &known), "did you mean \"recommendations\"?");
        assert_eq!(suggestion("zzz", &known), "choose from checkout, pricing, recommendations");
    }
}
