//! The command line and the dashboard show the same table of figures under a verdict. This module
//! words its rows, and the notes that explain them.

use fusebox_shared::text::count;

use crate::{
    figures::Spread,
    report::{Change, Measure, Rehearsal},
    scenario::Scenario,
};

/// One figure, for the draft and for the policies that it is compared with.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub label: String,
    pub draft: Cell,
    pub against: Option<Cell>,
    pub change: Option<Change>,
}

/// One side's figure.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub median: String,
    /// The range over the seeds, in brackets. It is empty if every seed gave the same figure.
    pub range: String,
}

impl Cell {
    fn new(name: Measure, spread: Option<Spread>) -> Self {
        let median = spread.map_or("–".into(), |spread| name.format(spread.median));
        let range = spread
            .map(|spread| name.format_range(spread))
            .filter(|range| *range != median);
        Self {
            median,
            range: range.map(|range| format!("({range})")).unwrap_or_default(),
        }
    }
}

impl Change {
    pub fn word(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
        }
    }
}

impl Rehearsal {
    fn label(&self, name: Measure) -> String {
        let target = &self.target;
        let event = self.scenario.event();
        match name {
            Measure::UsefulBefore => "Useful answers in normal times".into(),
            Measure::Useful => format!("Useful answers {}", self.scenario.period()),
            Measure::UsefulOverall => format!("Useful answers during and after the {event}"),
            Measure::Degraded => "Degraded answers".into(),
            Measure::P99Ms => "p99 latency".into(),
            Measure::RecoversInS => "Time to recover".into(),
            Measure::PeakLoad => format!("Peak load on {target}"),
            Measure::Load => format!("Mean load on {target}"),
            Measure::AttemptsPerCall => format!("Attempts for each call to {target}"),
        }
    }

    /// Returns the figures for the target that decided the verdict.
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for figure in &self.targets[0].figures {
            let cell = |spread| Cell::new(figure.name, spread);
            rows.push(Row {
                label: self.label(figure.name),
                draft: cell(figure.draft_spread()),
                against: self.against.as_ref().map(|_| cell(figure.against_spread())),
                change: figure.change,
            });
        }
        rows
    }

    /// Returns sentences that explain the table's terms.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = vec![
            "A useful answer is a good one that comes before the client timeout. A degraded answer \
             is a useful one that used a fallback or lacks an optional part."
                .to_owned(),
            "The p99 latency is the time within which 99% of requests end. Load is a multiple of \
             the normal load without retries."
                .to_owned(),
        ];
        if self.scenario != Scenario::Steady {
            notes.push(format!(
                "Degraded answers, latency, mean load and attempts are measured {}. Recovery is \
                 watched for {} s after it.",
                self.scenario.period(),
                self.seconds_after()
            ));
        }
        if self.seeds.len() > 1 {
            notes.push(format!(
                "Each figure is the median of {}, with their range in brackets. It is called \
                 better or worse only if all the seeds agree.",
                count(self.seeds.len() as u64, "random seed")
            ));
        }
        notes
    }

    /// Returns how long the simulation went on after the outage.
    pub(crate) fn seconds_after(&self) -> u32 {
        self.draft.series.requests.len() as u32 - self.trouble_until_s
    }
}
