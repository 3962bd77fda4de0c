//! The emergency file: switch positions set on one machine, above everything that the server says.
//!
//! ```yaml
//! switches:
//!   new-orders: killed
//!   recommendations: 25%
//!   search-suggestions: normal
//! ```

use std::collections::BTreeMap;

use crate::{
    Name,
    document::{self, Diagnostic, Field, Unknown, Value},
    lever::{Position, Stance},
    limits::SWITCHES,
    switch::Percent,
    text::quoted,
};

/// Reads an emergency file. Gives None if it ends before its first switch, as one that is being written does.
pub fn parse(file: &str, text: &str) -> Result<Option<BTreeMap<Name, Position>>, Vec<Diagnostic>> {
    let source = match document::split(text)[..] {
        [] => return Ok(None),
        [source] => source,
        [_, second, ..] => {
            let message = "an emergency file has one document: remove this separator".into();
            return Err(vec![Diagnostic::of_file(file, second.lines_before + 1, message)]);
        }
    };
    let root = document::parse(file, source).map_err(|diagnostic| vec![diagnostic])?;
    let switches = |field: &Field<'_>| {
        if matches!(field.value(), Value::Null) {
            return Some(None);
        }
        field.named(SWITCHES, |_, switch| switch.scalar(position)).map(Some)
    };
    document::read(file, source.lines_before, &root, Unknown::Refuse, |root| {
        root.block(&["switches"])?.required("switches", "{ NAME: killed }", switches)
    })
    .map(|(positions, _)| positions)
}

fn position(text: &str) -> Result<Position, String> {
    match text.parse() {
        Ok(Stance::Normal) => Ok(Position::NORMAL),
        Ok(Stance::Degraded) => Ok(Position::degraded(Percent::ALL)),
        Ok(Stance::Killed) => Ok(Position::KILLED),
        _ if text.ends_with('%') => Ok(Position::degraded(text.parse()?)),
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
        let text = "\u{feff}Switches:\r\n  a: KILLED\r\n\r\n  b: 25 %\r\n  c: degraded\r\n  d: Normal\r\n";
        let shown: Vec<_> =
            parse("e.yaml", text).unwrap().unwrap().values().map(Position::to_string).collect();
        assert_eq!(shown, ["KILLED", "DEGRADED 25%", "DEGRADED 100%", "NORMAL"]);
    }

    #[test]
    fn a_file_that_ends_early_differs_from_one_that_sets_nothing() {
        for unfinished in ["", "# nothing\n", "switches:\n"] {
            assert_eq!(parse("e.yaml", unfinished), Ok(None));
        }
        assert_eq!(parse("e.yaml", "switches: {}"), Ok(Some(BTreeMap::new())));
    }

    #[test]
    fn on_and_off_are_refused_because_they_could_mean_either() {
        assert_eq!(
            parse("e.yaml", "switches:\n  a: off").unwrap_err()[0].to_string(),
            "e.yaml:2:6: switches.a: \"off\" is not a state: write normal, degraded, killed or a share like 25%"
        );
    }
}
