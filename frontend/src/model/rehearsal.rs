//! This module words what the Rehearse tab shows around a verdict: how far the rehearsal has come,
//! how long it took, and which assumption stops it.

use fusebox_rehearsal::{Assumption, Judgement};
use fusebox_shared::text::{as_sentence, count, figure};

use super::tone::Tone;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// The rehearsal is reading the observed traffic.
    Preparing,
    /// `done` goes from 0 to 1.
    Running {
        simulations: u32,
        done: f64,
    },
    Finished {
        simulations: u32,
        seconds: f64,
    },
    Failed,
}

impl Progress {
    /// Returns the share that is done, or `None` if no rehearsal is under way.
    pub fn done(self) -> Option<f64> {
        match self {
            Self::Preparing => Some(0.0),
            Self::Running { done, .. } => Some(done),
            Self::Finished { .. } | Self::Failed => None,
        }
    }

    pub fn words(self) -> String {
        match self {
            Self::Preparing => "Preparing the rehearsal…".into(),
            Self::Running { simulations, done } => {
                let current = simulations.min((done * f64::from(simulations)) as u32 + 1);
                format!("Running simulation {current} of {simulations}…")
            }
            Self::Finished {
                simulations,
                seconds,
            } => format!(
                "{} took {} s.",
                count(simulations, "simulation"),
                figure(seconds)
            ),
            Self::Failed => "The rehearsal could not run.".into(),
        }
    }
}

pub fn tone(judgement: Option<Judgement>) -> Tone {
    match judgement {
        Some(Judgement::Better) => Tone::Quiet,
        Some(Judgement::Worse) => Tone::Failing,
        Some(Judgement::Mixed) => Tone::Degraded,
        Some(Judgement::NoClearDifference) | None => Tone::Unknown,
    }
}

/// Splits a verdict after its first sentence, which holds the figures that decided it.
pub fn split_verdict(verdict: &str) -> (&str, &str) {
    verdict.split_at(verdict.find(". ").map_or(verdict.len(), |stop| stop + 1))
}

/// Returns a name that tells an assumption's field from those of other services.
pub fn field_name(assumption: &Assumption) -> String {
    match assumption.service() {
        Some(service) => format!("{} ({service})", assumption.label()),
        None => assumption.label(),
    }
}

/// Says why a rehearsal failed. A wrong assumption is named by its field, in place of its key.
pub fn failure(why: &str, assumptions: &[Assumption]) -> String {
    for assumption in assumptions {
        if let Some(mistake) = &assumption.mistake {
            return as_sentence(&format!("{}: {mistake}", field_name(assumption)));
        }
    }
    as_sentence(&format!("There is no result, because {why}"))
}

#[cfg(test)]
mod tests {
    use fusebox_rehearsal::Basis;

    use super::*;

    #[test]
    fn progress_counts_simulations_and_then_says_how_long_they_took() {
        let simulations = 30;
        let running = |done| Progress::Running { simulations, done }.words();
        assert_eq!(running(0.0), "Running simulation 1 of 30…");
        assert_eq!(running(1.0), "Running simulation 30 of 30…");

        let finished = Progress::Finished {
            simulations,
            seconds: 4.24,
        };
        assert_eq!(finished.words(), "30 simulations took 4.2 s.");
        assert_eq!(finished.done(), None);
    }

    #[test]
    fn a_verdict_is_not_split_inside_a_figure() {
        assert_eq!(
            split_verdict("Worse: 1.1 s. Also this."),
            ("Worse: 1.1 s.", " Also this.")
        );
        assert_eq!(split_verdict("Only this."), ("Only this.", ""));
    }

    #[test]
    fn a_wrong_assumption_is_named_by_its_field() {
        let wrong = |key: &str| Assumption {
            key: key.into(),
            value: String::new(),
            basis: Basis::Default,
            about: String::new(),
            choices: Vec::new(),
            mistake: Some("it needs a unit".into()),
        };
        assert_eq!(
            failure("", &[wrong("patience")]),
            "Client timeout: it needs a unit."
        );
        assert_eq!(
            failure("", &[wrong("db/latency")]),
            "Median latency (db): it needs a unit."
        );
    }
}
