//! This module builds a rehearsal's charts. Their time axis counts seconds from the start of the
//! rehearsal.

use fusebox_rehearsal::{Outcome, Rehearsal};
use fusebox_shared::Time;

use super::{Axis, Marker, Plot, Series, SeriesColor, Shape, Unit};

/// The colours of the live version's lines, which are dull, and of the draft's, which are bright.
const COLORS: [[SeriesColor; 3]; 2] = [
    [SeriesColor::Slate, SeriesColor::Calm, SeriesColor::Brown],
    [SeriesColor::Blue, SeriesColor::Teal, SeriesColor::Rose],
];

/// A suffix for the line's name, and its value for each second.
type Line = (String, Vec<Option<f64>>);

pub fn axis(rehearsal: &Rehearsal) -> Axis {
    let steps = rehearsal.draft.series.requests.len();
    Axis {
        from: Time(0),
        until: Time(steps as i64 * 1000),
        step_ms: 1000,
        steps,
    }
}

pub fn ticks(axis: Axis) -> Vec<(f64, String)> {
    let gap = [1, 2, 5, 10, 20, 60, 120, 300, 600]
        .into_iter()
        .find(|gap| axis.steps <= gap * 6)
        .unwrap_or(1800);
    (gap..axis.steps)
        .step_by(gap)
        .map(|second| (axis.edges(second).0, format!("{second} s")))
        .collect()
}

/// Marks where the simulated fault begins and ends.
pub fn markers(rehearsal: &Rehearsal) -> Vec<Marker> {
    let marker = |second: u32| Marker {
        position: axis(rehearsal).edges(second as usize).0,
        label: None,
    };
    [rehearsal.trouble_from_s, rehearsal.trouble_until_s]
        .map(marker)
        .into()
}

/// `own` is the label of the policy that was rehearsed, as opposed to the one that it is compared
/// with.
pub fn plots(rehearsal: &Rehearsal, own: &str) -> Vec<Plot> {
    let sides = rehearsal
        .against
        .iter()
        .map(|live| ("Live", COLORS[0], live))
        .chain([(own, COLORS[1], &rehearsal.draft)]);
    let lines = |of: &dyn Fn(&Outcome) -> Vec<Line>| {
        Vec::from_iter(sides.clone().flat_map(|(side, colors, outcome)| {
            let line = move |((name, values), color)| {
                Series::new(&format!("{side}{name}"), color, Shape::Line, values)
            };
            of(outcome).into_iter().zip(colors).map(line)
        }))
    };
    let counted = |counts: &[u64]| Vec::from_iter(counts.iter().map(|count| Some(*count as f64)));
    let mut useful = lines(&|outcome| vec![(String::new(), counted(&outcome.series.useful))]);
    useful.insert(
        0,
        Series::new(
            "Requests",
            SeriesColor::Calm,
            Shape::Line,
            counted(&rehearsal.draft.series.requests),
        ),
    );
    let load = lines(&|outcome| vec![(String::new(), counted(&outcome.series.load))]);
    let latency = lines(&|outcome| {
        vec![
            (" p99".into(), outcome.series.p99_ms.clone()),
            (" median".into(), outcome.series.p50_ms.clone()),
        ]
    });
    let breakers = lines(&|outcome| {
        let percent = |open: &[f64]| open.iter().map(|share| Some(100.0 * share)).collect();
        outcome
            .series
            .breakers_open
            .iter()
            .map(|(call, open)| (format!(", {call}"), percent(open)))
            .collect()
    });
    let unshown: usize = sides
        .clone()
        .map(|(.., outcome)| {
            outcome
                .series
                .breakers_open
                .len()
                .saturating_sub(COLORS[0].len())
        })
        .sum();
    let opened = match (breakers.len(), unshown) {
        (0, _) => "No breaker opened.".into(),
        (_, 0) if rehearsal.draft.series.breakers_open.is_empty() => {
            "No breaker opened in the draft.".into()
        }
        (_, 0) => "The share that is open or half-open".into(),
        _ => format!("The breakers of {unshown} more dependencies opened, and are not drawn."),
    };
    let plot = |question, answer: &str, unit, series| Plot {
        question,
        answer: answer.into(),
        note: "",
        unit,
        series,
    };
    let mut plots = vec![
        plot(
            "How many users are served?",
            "Useful answers",
            Unit::PerSecond,
            useful,
        ),
        plot(
            "How much load is there?",
            &format!("Requests to {}", rehearsal.target),
            Unit::PerSecond,
            load,
        ),
        Plot {
            note: "Half of the requests were faster than the median, and 99% faster than p99.",
            ..plot(
                "How long do users wait?",
                "Failed requests count too",
                Unit::Millis,
                latency,
            )
        },
        plot("Are breakers open?", &opened, Unit::Percent, breakers),
    ];
    let has_degraded = |outcome: &Outcome| outcome.series.degraded.iter().any(|count| *count > 0);
    if sides.clone().any(|(.., outcome)| has_degraded(outcome)) {
        let degraded = lines(&|outcome| vec![(String::new(), counted(&outcome.series.degraded))]);
        let question = "How many answers are degraded?";
        let answer = "They used a fallback, or lack an optional part";
        plots.insert(1, plot(question, answer, Unit::PerSecond, degraded));
    }
    plots
}
