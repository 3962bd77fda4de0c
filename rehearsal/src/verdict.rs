//! A judgement alone cannot be checked. This module puts it into sentences that quote the figures
//! which decided it, for both sides.

use fusebox_shared::{
    Name,
    text::{capitalized, listed},
};

use crate::{
    report::{Change, Figure, Judgement, Measure, Rehearsal, TargetResult},
    scenario::Scenario,
};

/// With fewer requests than this in the outage, chance alone moves a share by several points.
const MIN_REQUESTS: u64 = 300;
/// A service that serves a smaller share in normal times has more wrong with it than the outage.
const MIN_HEALTHY_SHARE: f64 = 0.95;

impl Judgement {
    pub fn title(self) -> &'static str {
        match self {
            Self::Better => "Better",
            Self::Worse => "Worse",
            Self::Mixed => "Mixed",
            Self::NoClearDifference => "No clear difference",
        }
    }
}

/// Joins clauses, as in "a, b, and c".
fn joined(clauses: &[String]) -> String {
    match clauses {
        [] => String::new(),
        [only] => only.clone(),
        [first @ .., last] => format!("{}, and {last}", first.join(", ")),
    }
}

fn recovery(seconds: f64) -> String {
    match seconds {
        0.0 => "at once".into(),
        f64::INFINITY => "never".into(),
        _ => format!("in {seconds} s"),
    }
}

/// Writes about one target's figures.
struct Writer<'a> {
    scenario: Scenario,
    entry: &'a Name,
    result: &'a TargetResult,
}

impl Writer<'_> {
    fn figure(&self, name: Measure) -> Option<&Figure> {
        self.result
            .figures
            .iter()
            .find(|figure| figure.name == name)
    }

    fn change(&self, name: Measure) -> Option<Change> {
        self.figure(name)?.change
    }

    /// Returns the words that come before a figure in a sentence.
    fn subject(&self, name: Measure) -> String {
        let target = &self.result.target;
        match name {
            Measure::UsefulBefore | Measure::Useful => "useful answers are".into(),
            Measure::UsefulOverall => format!(
                "useful answers during and after the {} are",
                self.scenario.event()
            ),
            Measure::Degraded => "degraded answers are".into(),
            Measure::P99Ms => "the p99 latency is".into(),
            Measure::RecoversInS => format!("{} recovers", self.entry),
            Measure::PeakLoad => format!("the peak load on {target} is"),
            Measure::Load => format!("the mean load on {target} is"),
            Measure::AttemptsPerCall => format!("the attempts for each call to {target} are"),
        }
    }

    /// Quotes the draft's median, and the other side's if there is one.
    fn clause(&self, figure: &Figure) -> Option<String> {
        let draft = figure.draft_spread()?.median;
        let against = figure.against_spread().map(|spread| spread.median);
        let is_recovery = figure.name == Measure::RecoversInS;
        if is_recovery && draft.is_infinite() {
            let instead =
                against.map(|other| format!(" instead of recovering {}", recovery(other)));
            let instead = instead.unwrap_or_default();
            return Some(format!("{} never recovers{instead}", self.entry));
        }
        let as_text = |value| {
            if is_recovery {
                recovery(value)
            } else {
                figure.name.format(value)
            }
        };
        let mut clause = format!("{} {}", self.subject(figure.name), as_text(draft));
        if let Some(against) = against {
            clause += &format!(" instead of {}", as_text(against));
        }
        Some(clause)
    }

    /// Quotes those of the figures that changed in this way, unless another says much the same.
    fn changes(&self, change: Change, is_wanted: fn(Measure) -> bool) -> Vec<String> {
        let has = |name| self.change(name) == Some(change);
        let mut clauses = Vec::new();
        for figure in &self.result.figures {
            let is_said_elsewhere = match figure.name {
                Measure::UsefulBefore => true,
                Measure::UsefulOverall => has(Measure::Useful) || has(Measure::UsefulBefore),
                Measure::Load => has(Measure::PeakLoad),
                _ => false,
            };
            if figure.change == Some(change) && is_wanted(figure.name) && !is_said_elsewhere {
                clauses.extend(self.clause(figure));
            }
        }
        clauses
    }

    /// Quotes the useful answers of both sides, for when they do not clearly differ.
    fn unchanged_answers(&self) -> String {
        let Some((draft, against)) = self.figure(Measure::Useful).and_then(Figure::spreads) else {
            return "too few requests arrive to compare the two".into();
        };
        let [draft, against] = [draft, against].map(|side| Measure::Useful.format(side.median));
        format!("useful answers are {draft} with the draft and {against} without it")
    }

    /// Describes a loss of useful answers that only some of the seeds show.
    fn doubt(&self) -> Option<String> {
        let mut figures = self.result.figures.iter();
        let figure = figures.find(|figure| figure.may_be_a_loss())?;
        let (draft, against) = figure.spreads()?;
        let [draft, against] = [draft, against].map(|side| figure.name.format_range(side));
        let situation = match figure.name {
            Measure::UsefulBefore => "in normal times".into(),
            _ => self.scenario.situation(&self.result.target),
        };
        Some(format!(
            "the draft may serve fewer users {situation}: depending on the seed, {} {draft} with it \
             and {against} without it",
            self.subject(figure.name)
        ))
    }

    /// Explains the judgement in sentences that still lack their capitals and full stops. The
    /// first one holds the figures that decided it.
    fn reasons(&self) -> Vec<String> {
        let situation = self.scenario.situation(&self.result.target);
        let judgement = self.result.judgement;
        if judgement == Some(Judgement::NoClearDifference) {
            let mut sentences = vec![format!("{situation}, {}", self.unchanged_answers())];
            sentences.extend(self.doubt());
            return sentences;
        }
        let (leading, opposite, turn) = match judgement {
            Some(Judgement::Better) => (Change::Better, Change::Worse, "the cost is that"),
            _ => (Change::Worse, Change::Better, "in return,"),
        };
        let mut deciding = self.changes(leading, Measure::is_of_useful_answers);
        let mut further = self.changes(leading, |name| !name.is_of_useful_answers());
        if deciding.is_empty() {
            deciding.append(&mut further);
        }
        let mut opposing = self.changes(opposite, |_| true);

        let mut sentences = Vec::new();
        if let Some(normal) = self.figure(Measure::UsefulBefore)
            && normal.change.is_some()
            && let Some(clause) = self.clause(normal)
        {
            sentences.push(format!("in normal times, {clause}"));
        }
        if deciding.is_empty() {
            deciding.append(&mut opposing);
        }
        if !deciding.is_empty() {
            let mut sentence = format!("{situation}, {}", joined(&deciding));
            if judgement == Some(Judgement::Mixed) && !opposing.is_empty() {
                sentence += &format!(", but {}", joined(&opposing));
                opposing.clear();
            }
            sentences.push(sentence);
        }
        if !further.is_empty() {
            sentences.push(format!("also, {}", joined(&further)));
        }
        if !opposing.is_empty() {
            sentences.push(format!("{turn} {}", joined(&opposing)));
        }
        if let Some(doubt) = self.doubt() {
            sentences.push(doubt);
        } else if self.change(Measure::Useful).is_none() {
            let period = self.scenario.period();
            sentences.push(format!("{period}, {}", self.unchanged_answers()));
        }
        sentences
    }

    /// Describes a draft that is compared with nothing.
    fn summary(&self) -> String {
        let mut clauses = Vec::new();
        for figure in &self.result.figures {
            let is_worth_saying = match figure.name {
                Measure::Useful | Measure::RecoversInS | Measure::PeakLoad => true,
                Measure::Degraded => figure
                    .draft_spread()
                    .is_some_and(|spread| spread.median > 0.005),
                _ => false,
            };
            if is_worth_saying {
                clauses.extend(self.clause(figure));
            }
        }
        let situation = self.scenario.situation(&self.result.target);
        format!("{situation}, {}", joined(&clauses))
    }
}

/// Puts the judgement, if there is one, in front of the first sentence.
fn paragraph(judgement: Option<Judgement>, sentences: &[String]) -> String {
    let mut written = Vec::new();
    for sentence in sentences {
        written.push(match judgement.filter(|_| written.is_empty()) {
            Some(judgement) => format!("{}: {sentence}.", judgement.title()),
            None => format!("{}.", capitalized(sentence)),
        });
    }
    written.join(" ")
}

/// Returns the verdict for one target.
pub fn for_target(scenario: Scenario, entry: &Name, result: &TargetResult) -> String {
    let writer = Writer {
        scenario,
        entry,
        result,
    };
    match result.judgement {
        Some(_) => paragraph(result.judgement, &writer.reasons()),
        None => paragraph(None, &[writer.summary()]),
    }
}

impl Rehearsal {
    fn writer<'a>(&'a self, result: &'a TargetResult) -> Writer<'a> {
        Writer {
            scenario: self.scenario,
            entry: &self.entry,
            result,
        }
    }

    /// Returns the verdict for all the targets. `skipped` are the changed dependencies that were
    /// not rehearsed.
    pub(crate) fn describe(&self, skipped: &[Name]) -> String {
        let first = self.writer(&self.targets[0]);
        let mut sentences = match self.judgement {
            Some(_) => first.reasons(),
            None => vec![first.summary()],
        };
        sentences.extend(self.about_other_targets());
        sentences.extend(self.about_recovery(&first));
        sentences.extend(self.warnings(&first));
        if !skipped.is_empty() {
            sentences.push(format!(
                "the draft also changes the calls to {}, which this verdict does not cover: choose \
                 one as the target to rehearse it",
                listed(skipped)
            ));
        }
        paragraph(self.judgement, &sentences)
    }

    /// Returns what the other targets add to the reasons of the first.
    fn about_other_targets(&self) -> Vec<String> {
        let (first, others) = (&self.targets[0], &self.targets[1..]);
        let mut sentences = Vec::new();
        if first.judgement == Some(Judgement::Worse)
            && let Some(better) = others
                .iter()
                .find(|other| other.judgement == Some(Judgement::Better))
            && let Some(reason) = self.writer(better).reasons().first()
        {
            sentences.push(format!("on the other hand, {reason}"));
        }
        if self.judgement == Some(Judgement::NoClearDifference) && !others.is_empty() {
            let names = listed(others.iter().map(|other| &other.target));
            sentences.push(format!("there is no clear difference for {names} either"));
        }
        if self.judgement != Some(Judgement::Worse) {
            sentences.extend(others.iter().find_map(|other| self.writer(other).doubt()));
        }
        sentences
    }

    /// Says what "never" means, or that neither side recovers.
    fn about_recovery(&self, first: &Writer<'_>) -> Option<String> {
        let figure = first.figure(Measure::RecoversInS)?;
        let draft_fails = figure.draft_spread()?.median.is_infinite();
        let other_fails = figure
            .against_spread()
            .is_some_and(|spread| spread.median.is_infinite());
        let after = self.seconds_after();
        let is_quoted = figure.change.is_some() || self.judgement.is_none();
        if draft_fails && other_fails {
            Some(format!(
                "with the draft or without it, {} does not recover in the {after} s that follow",
                self.entry
            ))
        } else if is_quoted && (draft_fails || other_fails) {
            Some(format!("never means not in the {after} s that followed"))
        } else {
            None
        }
    }

    /// Returns the reasons to distrust the verdict.
    fn warnings(&self, first: &Writer<'_>) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(normal) = first
            .figure(Measure::UsefulBefore)
            .or(first.figure(Measure::Useful))
            && normal.change.is_none()
            && let Some(useful) = normal.draft_spread()
            && useful.median < MIN_HEALTHY_SHARE
        {
            warnings.push(format!(
                "even in normal times, useful answers are only {}: check the limits and timeouts \
                 against the assumed rate and latency",
                normal.name.format(useful.median)
            ));
        }
        let outage = self.trouble_from_s as usize..self.trouble_until_s as usize;
        if self.draft.series.requests[outage].iter().sum::<u64>() < MIN_REQUESTS {
            warnings.push(
                "with so few requests, much of this is chance: assume a longer outage".into(),
            );
        } else if self.judgement.is_some() && self.seeds.len() == 1 {
            warnings.push("with only one seed, a small difference may be chance".into());
        }
        warnings
    }
}
