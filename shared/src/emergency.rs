//! Reads the emergency file, which lets an operator set switches on one machine when the server
//! cannot be used. The file takes precedence over everything that the server sends.
//!
//! ```yaml
//! switches:
//!   new-orders: killed
//!   recommendations: 25%
//!   search-suggestions: normal
//! ...
//! ```

use std::collections::BTreeMap;

use crate::{
    Name,
    control::{ControlMode, ControlState},
    document::{self, Diagnostic, Field, Unknown, Value},
    limits::SWITCHES,
    switch::Percent,
    text::quoted,
};

/// The line that ends a YAML document.
const END_MARKER: &str = "...";

/// The switches that an emergency file sets.
#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub switches: BTreeMap<Name, ControlState>,
    /// Whether the file shows that no line is missing: it ends with `...`, or it says `switches:
    /// {}`.
    pub is_complete: bool,
}

/// Reads an emergency file, which may have been cut short at any line.
pub fn parse(file: &str, text: &str) -> Result<Contents, Vec<Diagnostic>> {
    // The marker is taken out, so that a switch which someone appends after it is still obeyed.
    let mut yaml = String::new();
    let mut ends_with_marker = false;
    for line in text.split_inclusive(['\r', '\n']) {
        let before_comment = line.split('#').next().unwrap_or_default().trim();
        if !before_comment.is_empty() {
            ends_with_marker = before_comment == END_MARKER;
        }
        if before_comment == END_MARKER {
            yaml.push_str(&line.replacen(END_MARKER, "", 1));
        } else {
            yaml.push_str(line);
        }
    }
    // The marker alone is what `(failing-command; echo ...)` leaves, so that file is not complete.
    let Some(mut contents) = parse_switches(file, &yaml)? else {
        return Ok(Contents::default());
    };
    contents.is_complete |= ends_with_marker;
    Ok(contents)
}

/// Reads the file after its end marker has been removed. Returns `None` for an empty file.
fn parse_switches(file: &str, text: &str) -> Result<Option<Contents>, Vec<Diagnostic>> {
    let source = match document::split(text)[..] {
        [] => return Ok(None),
        [source] => source,
        [_, second, ..] => {
            let message = "an emergency file has one document: remove this separator".into();
            return Err(vec![Diagnostic::of_file(
                file,
                second.lines_before + 1,
                message,
            )]);
        }
    };
    let root = document::parse(file, source).map_err(|diagnostic| vec![diagnostic])?;
    let switches = |field: &Field<'_>| {
        if matches!(field.value(), Value::Null) {
            return Some(Contents::default());
        }
        let switches: BTreeMap<Name, ControlState> =
            field.named(SWITCHES, |_, switch| switch.scalar(parse_state))?;
        Some(Contents {
            is_complete: switches.is_empty(),
            switches,
        })
    };
    document::read(file, source.lines_before, &root, Unknown::Refuse, |root| {
        root.block(&["switches"])?
            .required("switches", "{ NAME: killed }", switches)
    })
    .map(|(contents, _)| Some(contents))
}

fn parse_state(text: &str) -> Result<ControlState, String> {
    match text.parse() {
        Ok(ControlMode::Normal) => Ok(ControlState::NORMAL),
        Ok(ControlMode::Degraded) => Ok(ControlState::degraded(Percent::ALL)),
        Ok(ControlMode::Killed) => Ok(ControlState::KILLED),
        _ if text.ends_with('%') => Ok(ControlState::degraded(text.parse()?)),
        _ => Err(format!(
            "{} is not a state: write normal, degraded, killed or a share like 25%",
            quoted(text)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_and_shares_are_read_however_they_were_typed() {
        let text =
            "\u{feff}Switches:\r\n  a: KILLED\r\n\r\n  b: 25 %\r\n  c: degraded\r\n  d: Normal\r\n";
        let shown: Vec<_> = parse("e.yaml", text)
            .unwrap()
            .switches
            .values()
            .map(ControlState::to_string)
            .collect();
        assert_eq!(shown, ["KILLED", "DEGRADED 25%", "DEGRADED 100%", "NORMAL"]);
    }

    #[test]
    fn a_file_is_complete_only_if_it_shows_that_no_line_is_missing() {
        for (text, switches, is_complete) in [
            ("", 0, false),
            ("# nothing\n", 0, false),
            ("...\n", 0, false),
            ("switches:\n", 0, false),
            ("switches:\n  a: killed\n", 1, false),
            ("switches:\n  a: killed # ...\n", 1, false),
            ("switches:\n  a: killed\n...\n  b: killed\n", 2, false),
            ("switches: {}", 0, true),
            ("switches:\n...", 0, true),
            ("---\nswitches:\n  a: killed\n...\n", 1, true),
            (
                "switches:\r\n  a: killed\r\n  ... # The end.\r\n\r\n# Ask Ana.\r\n",
                1,
                true,
            ),
        ] {
            let contents = parse("e.yaml", text).unwrap();
            assert_eq!(
                (contents.switches.len(), contents.is_complete),
                (switches, is_complete),
                "{text:?}"
            );
        }
    }

    #[test]
    fn on_and_off_are_refused_because_they_could_mean_either() {
        assert_eq!(
            parse("e.yaml", "switches:\n  a: off").unwrap_err()[0].to_string(),
            "e.yaml:2:6: switches.a: \"off\" is not a state: write normal, degraded, killed or a share like 25%"
        );
    }
}
