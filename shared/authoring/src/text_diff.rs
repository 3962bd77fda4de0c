//! Compares two texts line by line. A comparison of settings shows nothing of a change to comments,
//! and whoever approves a version must be able to read all of it.

use std::fmt::Write;

/// This many unchanged lines are shown on each side of a change.
const CONTEXT_LINES: usize = 2;
/// These two limits bound the memory and the time that a comparison takes. Past either, the whole
/// text is shown as replaced.
const MAX_EDITS: usize = 1000;
const MAX_MATCHES: usize = 5_000_000;

const KEPT: char = ' ';
const REMOVED: char = '-';
const ADDED: char = '+';

/// A line of either text, with the sign that says what became of it.
type Line<'a> = (char, &'a str);

/// Returns the differences in the unified format of `diff -u`, without file names. The result is
/// empty if the texts have the same lines.
pub fn unified(before: &str, after: &str) -> String {
    let old: Vec<&str> = before.lines().collect();
    let new: Vec<&str> = after.lines().collect();
    let lines = fewest_edits(&old, &new).unwrap_or_else(|| {
        let removed = old.iter().map(|text| (REMOVED, *text));
        removed
            .chain(new.iter().map(|text| (ADDED, *text)))
            .collect()
    });

    let is_shown = |index: usize| {
        let end = lines.len().min(index + CONTEXT_LINES + 1);
        let nearby = &lines[index.saturating_sub(CONTEXT_LINES)..end];
        nearby.iter().any(|(sign, _)| *sign != KEPT)
    };
    let indexes: Vec<usize> = (0..lines.len()).collect();
    let mut diff = String::new();
    let mut old_lines_above = 0;
    let mut new_lines_above = 0;
    for run in indexes.chunk_by(|above, below| is_shown(*above) == is_shown(*below)) {
        let hunk = &lines[run[0]..run[0] + run.len()];
        let old_length = hunk.iter().filter(|(sign, _)| *sign != ADDED).count();
        let new_length = hunk.iter().filter(|(sign, _)| *sign != REMOVED).count();
        if is_shown(run[0]) {
            let old_range = range(old_lines_above, old_length);
            let new_range = range(new_lines_above, new_length);
            let _ = writeln!(diff, "@@ -{old_range} +{new_range} @@");
            for (sign, text) in hunk {
                let _ = writeln!(diff, "{sign}{text}");
            }
        }
        old_lines_above += old_length;
        new_lines_above += new_length;
    }
    diff
}

/// Formats a hunk's first line and its length. An empty hunk is numbered by the line above it.
fn range(lines_above: usize, length: usize) -> String {
    format!("{},{length}", lines_above + usize::from(length > 0))
}

/// Finds the fewest removals and additions that turn `old` into `new`, by Myers's algorithm.
///
/// `rounds[edits][removals]` is how many lines of `old` can be passed with that many edits, of
/// which that many are removals.
fn fewest_edits<'a>(old: &[&'a str], new: &[&'a str]) -> Option<Vec<Line<'a>>> {
    let mut rounds: Vec<Vec<usize>> = Vec::new();
    let mut matches = 0;
    for edits in 0..=MAX_EDITS {
        let mut round = Vec::new();
        for removals in 0..=edits {
            let mut in_old = rounds.last().map_or(0, |last| last_edit(last, removals).1);
            let mut in_new = in_old + edits - 2 * removals;
            while in_old < old.len() && new.get(in_new) == Some(&old[in_old]) {
                in_old += 1;
                in_new += 1;
                matches += 1;
            }
            if in_old >= old.len() && in_new >= new.len() {
                return Some(trace_back(&rounds, removals, old, new));
            }
            if matches > MAX_MATCHES {
                return None;
            }
            round.push(in_old);
        }
        rounds.push(round);
    }
    None
}

/// Chooses the edit that gets furthest from the round `last`, and ends with this many removals.
/// Returns its sign, and the position in the old text just after it.
fn last_edit(last: &[usize], removals: usize) -> (char, usize) {
    if removals == last.len() || (removals > 0 && last[removals - 1] >= last[removals]) {
        (REMOVED, last[removals - 1] + 1)
    } else {
        (ADDED, last[removals])
    }
}

/// Follows the edits back from the end of both texts, and returns every line in order.
fn trace_back<'a>(
    rounds: &[Vec<usize>],
    mut removals: usize,
    old: &[&'a str],
    new: &[&'a str],
) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    let mut in_old = old.len();
    let mut in_new = new.len();
    for round in rounds.iter().rev() {
        let (sign, after_edit) = last_edit(round, removals);
        while in_old > after_edit {
            in_old -= 1;
            in_new -= 1;
            lines.push((KEPT, old[in_old]));
        }
        if sign == REMOVED {
            removals -= 1;
            in_old -= 1;
            lines.push((REMOVED, old[in_old]));
        } else {
            in_new -= 1;
            lines.push((ADDED, new[in_new]));
        }
    }
    lines.extend(old[..in_old].iter().rev().map(|text| (KEPT, *text)));
    lines.reverse();
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Does what `patch` would, and checks every line that the diff says was in `before`.
    fn patched<'a>(before: &'a str, diff: &'a str) -> Vec<&'a str> {
        let old: Vec<&str> = before.lines().collect();
        let mut new = Vec::new();
        let mut next = 0;
        for line in diff.lines() {
            if let Some(header) = line.strip_prefix("@@ -") {
                let first: usize = header.split(',').next().unwrap().parse().unwrap();
                new.extend(&old[next..first.saturating_sub(1)]);
                next = first.saturating_sub(1);
                continue;
            }
            if !line.starts_with(ADDED) {
                assert_eq!(old[next], &line[1..]);
                next += 1;
            }
            if !line.starts_with(REMOVED) {
                new.push(&line[1..]);
            }
        }
        new.extend(&old[next..]);
        new
    }

    #[test]
    fn distant_changes_are_shown_apart_each_with_its_neighbours() {
        let before = "a\nb\nc\nd\ne\nf\ng\nh # Old.\n";
        let after = "# New.\na\nb\nc\nd\ne\nf\ng\nh\n";
        assert_eq!(
            unified(before, after),
            "@@ -1,2 +1,3 @@\n+# New.\n a\n b\n@@ -6,3 +7,3 @@\n f\n g\n-h # Old.\n+h\n"
        );
        assert_eq!(unified("", "a\n"), "@@ -0,0 +1,1 @@\n+a\n");
        assert_eq!(unified("a\r\n", "a\n"), "");
    }

    #[test]
    fn a_long_text_shows_only_its_changes_unless_there_are_too_many() {
        let numbered = |word| String::from_iter((0..5000).map(|line| format!("{word}{line}\n")));
        let before = numbered("a");
        let commented = format!("# Top.\n{before}# End.\n");
        assert_eq!(unified(&before, &commented).lines().count(), 8);

        let after = numbered("b");
        let diff = unified(&before, &after);
        assert_eq!(patched(&before, &diff), Vec::from_iter(after.lines()));
    }

    proptest! {
        #[test]
        fn the_diff_turns_one_text_into_the_other(
            before in "([abc]?\n){0,20}",
            after in "([abc]?\n){0,20}",
        ) {
            let diff = unified(&before, &after);
            prop_assert_eq!(patched(&before, &diff), Vec::from_iter(after.lines()));
        }
    }
}
