//! Prints the results of rehearsals as text.

use std::ops::Range;

use fusebox_rehearsal::{Assumption, Cell, Change, Rehearsal, Series};
use fusebox_shared::text::{figure, share};

use crate::{failure::Outcome, output};

/// How many rows the table over time has, at most.
const MAX_TIMELINE_ROWS: usize = 12;

/// Prints a single rehearsal in full, or one line for each of several. `other_heading` labels the
/// policies that the draft is compared with.
pub fn print(rehearsals: &[Rehearsal], other_heading: &str) -> Outcome {
    if let [only] = rehearsals {
        print_in_full(only, other_heading)?;
    } else {
        for rehearsal in rehearsals {
            output::line(&format!(
                "{:<11} {}",
                rehearsal.scenario.name(),
                rehearsal.verdict
            ))?;
        }
    }
    print_assumptions(rehearsals)
}

fn print_in_full(rehearsal: &Rehearsal, other_heading: &str) -> Outcome {
    output::line(&rehearsal.verdict)?;
    if rehearsal.targets.len() > 1 {
        let rows = rehearsal
            .targets
            .iter()
            .map(|result| [result.target.to_string(), result.verdict.clone()]);
        output::blank_line()?;
        output::table(["TARGET", "VERDICT"], rows)?;
    }
    output::blank_line()?;
    output::line(&rehearsal.story)?;
    output::blank_line()?;
    print_figures(rehearsal, other_heading)?;
    output::blank_line()?;
    for note in rehearsal.notes() {
        output::line(&note)?;
    }
    if let [first, _, ..] = rehearsal.seeds[..] {
        output::line(&format!("The figures over time are those of seed {first}."))?;
    }
    print_timeline("DRAFT", &rehearsal.draft.series)?;
    if let Some(other) = &rehearsal.against {
        print_timeline(other_heading, &other.series)?;
    }
    Ok(())
}

fn print_figures(rehearsal: &Rehearsal, other_heading: &str) -> Outcome {
    let as_text = |cell: Cell| format!("{} {}", cell.median, cell.range);
    let rows = rehearsal.rows().into_iter();
    if rehearsal.against.is_none() {
        let rows = rows.map(|row| [row.label, as_text(row.draft)]);
        return output::table(["FIGURE", "DRAFT"], rows);
    }
    let rows = rows.map(|row| {
        [
            row.label,
            as_text(row.draft),
            row.against.map(as_text).unwrap_or_default(),
            row.change.map_or("", Change::word).into(),
        ]
    });
    output::table(["FIGURE", "DRAFT", other_heading, "THE DRAFT IS"], rows)
}

fn print_timeline(heading: &str, series: &Series) -> Outcome {
    let seconds = series.requests.len();
    let seconds_per_row = seconds.div_ceil(MAX_TIMELINE_ROWS);
    let mut rows = Vec::new();
    for start in (0..seconds).step_by(seconds_per_row) {
        rows.push(timeline_row(
            series,
            start..seconds.min(start + seconds_per_row),
        ));
    }
    output::blank_line()?;
    output::table(
        [
            heading,
            "REQUESTS/S",
            "USEFUL/S",
            "LOAD/S",
            "WORST P99",
            "BREAKERS OPEN",
        ],
        rows,
    )
}

fn timeline_row(series: &Series, seconds: Range<usize>) -> [String; 6] {
    let length = seconds.len() as f64;
    let per_second =
        |counts: &[u64]| figure(counts[seconds.clone()].iter().sum::<u64>() as f64 / length);
    let worst_p99 = series.p99_ms[seconds.clone()]
        .iter()
        .flatten()
        .copied()
        .reduce(f64::max);
    let mut open_breakers = Vec::new();
    for (call, open_shares) in &series.breakers_open {
        let mean = open_shares[seconds.clone()].iter().sum::<f64>() / length;
        if mean > 0.0 {
            // The share is rounded up, so that a breaker that opened briefly does not show as 0%.
            open_breakers.push(format!(
                "{call} {}",
                share((mean * 1e4).ceil() as u64, 10_000)
            ));
        }
    }
    [
        format!("{} to {} s", seconds.start, seconds.end),
        per_second(&series.requests),
        per_second(&series.useful),
        per_second(&series.load),
        worst_p99.map_or("–".into(), |millis| format!("{} ms", figure(millis))),
        open_breakers.join(", "),
    ]
}

fn print_assumptions(rehearsals: &[Rehearsal]) -> Outcome {
    let mut assumptions: Vec<&Assumption> = Vec::new();
    for assumption in rehearsals
        .iter()
        .flat_map(|rehearsal| &rehearsal.assumptions)
    {
        if assumptions
            .iter()
            .all(|earlier| earlier.key != assumption.key)
        {
            assumptions.push(assumption);
        }
    }
    // General assumptions come before those about one service or dependency.
    assumptions.sort_by_key(|assumption| assumption.key.contains('/'));
    let rows = assumptions.into_iter().map(|assumption| {
        [
            format!("{}={}", assumption.key, assumption.value),
            assumption.basis.word().into(),
            format!("{}. {}", assumption.label(), assumption.about),
        ]
    });
    output::blank_line()?;
    output::table(["--assume", "BASIS", "MEANING"], rows)?;
    for note in &rehearsals[0].left_out {
        output::line(&format!("Left out: {note}"))?;
    }
    Ok(())
}
