//! Makes text that users typed safe to store and show, and formats numbers and lists for sentences.
//! The command line, the dashboard and notices share these functions, so they word a figure in the
//! same way.

use std::{fmt, ops::Deref, str::FromStr};

use crate::{limits::REASON_CHARS, string_form};

/// The reason for a change. It is trimmed and not empty, and its only control characters are line
/// breaks and tabs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason(String);

string_form!(
    Reason,
    "Why the change is made: 1 to 1,000 characters.",
    "The model is slow"
);

impl FromStr for Reason {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" => Err("give a reason, for whoever reads the audit log".into()),
            text => prose(text, "reason", REASON_CHARS).map(Self),
        }
    }
}

/// Validates free text, trims it and turns CRLF into LF. `noun` is what an error message calls the
/// text.
pub fn prose(text: &str, noun: &str, max_chars: usize) -> Result<String, String> {
    let text = text.trim().replace("\r\n", "\n");
    if text.chars().count() > max_chars {
        Err(format!("a {noun} has at most {max_chars} characters"))
    } else if text
        .chars()
        .any(|c| c.is_control() && !matches!(c, '\n' | '\t'))
    {
        Err(format!("a {noun} cannot hold control characters"))
    } else {
        Ok(text)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Cuts `text` to `max_chars` characters, and adds an ellipsis if anything was cut.
pub fn truncate(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// Makes `text` safe to show on one line. Control characters, and characters that reorder the text
/// around them, become spaces.
pub fn plain(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unsafe, " ")
}

/// Adds a full stop to text that does not end a sentence. Use it on any text from the server or
/// from a user that another sentence will follow.
pub fn as_sentence(text: &str) -> String {
    let text = text.trim_end();
    if text.ends_with(['.', '!', '?', '…', '。']) {
        text.into()
    } else {
        format!("{text}.")
    }
}

/// Gives a phrase a capital letter, so that it can begin a sentence.
pub fn capitalized(text: &str) -> String {
    let mut text = text.to_owned();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// Quotes, escapes and shortens a user's value for an error message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", truncate(text, 60))
}

/// Returns the message of the innermost error, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Formats a number with thousands separators, as in "1,204".
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Formats a measurement. Below 10 it keeps about two digits, and above that it is a whole number:
/// "0", "<0.01", "0.25", "4.5" or "1,204".
pub fn figure(number: f64) -> String {
    match number {
        0.0 => "0".into(),
        ..0.0 => format!("−{}", figure(-number)),
        ..0.005 => "<0.01".into(),
        ..0.995 => ((number * 100.0).round() / 100.0).to_string(),
        ..9.95 => ((number * 10.0).round() / 10.0).to_string(),
        _ => grouped(number.round() as u64),
    }
}

/// Formats a multiple, as in "21×".
pub fn times(number: f64) -> String {
    format!("{}×", figure(number))
}

/// Formats a number with its noun in the singular or plural, as in "1 agent" or "1,204 checks".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!(
        "{} {noun}{}",
        grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

/// Formats `part` of `whole` as a percentage. It says 0% only for none, and 100% only for all.
pub fn share(part: u64, whole: u64) -> String {
    match part {
        0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        _ => match (100.0 * part as f64 / whole as f64).round() as u8 {
            0 => "<1%".into(),
            100 => ">99%".into(),
            percent => format!("{percent}%"),
        },
    }
}

/// Joins names for a sentence, as in "a, b and c" or "a, b, c and 9 more".
pub fn listed<'a, T: Deref<Target = str> + 'a>(names: impl IntoIterator<Item = &'a T>) -> String {
    const MAX_NAMED: usize = 3;
    let names: Vec<_> = names.into_iter().map(T::deref).collect();
    match names.as_slice() {
        [] => String::new(),
        [only] => (*only).into(),
        [first @ .., last] if names.len() <= MAX_NAMED => {
            format!("{} and {last}", first.join(", "))
        }
        _ => format!(
            "{} and {} more",
            names[..MAX_NAMED].join(", "),
            names.len() - MAX_NAMED
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_trimmed_and_bounded() {
        assert_eq!(
            " slow\r\nmodel ".parse::<Reason>().unwrap().to_string(),
            "slow\nmodel"
        );
        assert!("é".repeat(1000).parse::<Reason>().is_ok());
        for bad in [" ", "a\0b", "\u{1b}[2J", &"é".repeat(1001)] {
            assert!(bad.parse::<Reason>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_full_stop_is_added_only_where_a_sentence_has_no_end() {
        assert_eq!(as_sentence("there are none yet"), "there are none yet.");
        assert_eq!(as_sentence("choose from a, b "), "choose from a, b.");
        for complete in ["It failed.", "did you mean \"a\"?", "there are a, b, …"] {
            assert_eq!(as_sentence(complete), complete);
        }
    }

    #[test]
    fn a_share_never_rounds_to_all_or_none() {
        let shares = [0, 1, 250, 999, 1000].map(|part| share(part, 1000));
        assert_eq!(shares, ["0%", "<1%", "25%", ">99%", "100%"]);
    }

    #[test]
    fn a_figure_never_rounds_to_zero() {
        let figures = [0.0, 0.001, 0.254, 1.0, 4.46, 9.96, 1203.6, -0.5].map(figure);
        assert_eq!(
            figures,
            ["0", "<0.01", "0.25", "1", "4.5", "10", "1,204", "−0.5"]
        );
    }

    #[test]
    fn counts_are_grouped_and_agree_with_their_noun() {
        assert_eq!(count(1u8, "agent"), "1 agent");
        assert_eq!(count(1_002_030u32, "check"), "1,002,030 checks");
    }
}
