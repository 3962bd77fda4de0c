//! This module builds the charts of a service's SLOs: how fast they burn, and what is left of their
//! error budgets.

use fusebox_api::{Alert, AlertState, History, Severity, SloChart, SloStatus};
use fusebox_shared::text::listed;

use super::{
    Axis, Plot, Series, SeriesColor, Shape, Unit,
    peaks::{highest, paired, peak_line},
};

const COLORS: [SeriesColor; 5] = [
    SeriesColor::Blue,
    SeriesColor::Orange,
    SeriesColor::Teal,
    SeriesColor::Brown,
    SeriesColor::Slate,
];

fn colored(history: &History) -> impl Iterator<Item = (&SloChart, SeriesColor)> {
    history.slos.iter().zip(COLORS.into_iter().cycle())
}

/// Builds a line for each alert that pages, and for a ticket alert if it is the fastest that fires.
/// SLOs that have the same threshold share its line.
fn thresholds(statuses: &[SloStatus], axis: Axis) -> Vec<Series> {
    let is_alike = |one: &Alert, other: &Alert| {
        (one.factor, one.long.seconds) == (other.factor, other.long.seconds)
    };
    let mut drawn = Vec::<&Alert>::new();
    for status in statuses {
        for alert in &status.alerts {
            let matters = alert.severity == Severity::Page || status.firing() == Some(alert);
            if matters && !drawn.iter().any(|other| is_alike(alert, other)) {
                drawn.push(alert);
            }
        }
    }
    let line = |alert: &Alert| {
        let mut names = Vec::new();
        let mut is_firing = false;
        for status in statuses {
            if let Some(own) = status.alerts.iter().find(|own| is_alike(alert, own)) {
                names.push(&status.name);
                is_firing |= own.state == AlertState::Firing;
            }
        }
        let raises = match alert.severity {
            Severity::Page => "pages",
            Severity::Ticket => "raises a ticket",
        };
        let mut name = format!(
            "{raises} above {}× over {}",
            alert.factor,
            alert.long.length()
        );
        if names.len() < statuses.len() {
            name = format!("{} {name}", listed(names));
        }
        if is_firing {
            name += ", firing now";
        }
        let is_fastest = statuses
            .iter()
            .any(|status| status.alerts.first() == Some(alert));
        let color = match alert.severity {
            Severity::Page if is_fastest => SeriesColor::Wine,
            Severity::Page => SeriesColor::Red,
            Severity::Ticket => SeriesColor::Amber,
        };
        Series {
            color,
            ..Series::threshold(&name, alert.factor, axis)
        }
    };
    drawn.into_iter().map(line).collect()
}

pub fn burn(history: &History, statuses: &[SloStatus]) -> Plot {
    let axis = Axis::from(history);
    let mut series = Vec::new();
    for (slo, color) in colored(history) {
        series.push(Series::new(&slo.name, color, Shape::Line, slo.burn.clone()));
        let name = format!("{} peak", slo.name);
        series.extend(peak_line(axis, &name, color, &slo.peak_burn));
    }
    series.extend(thresholds(statuses, axis));
    let steps = history
        .slos
        .iter()
        .flat_map(|slo| paired(&slo.burn, &slo.peak_burn));
    Plot {
        question: "How fast do the SLOs burn?",
        answer: match highest(Unit::Times, steps) {
            Some(burn) => format!("The burn reached {burn}"),
            None => "No request was counted".into(),
        },
        note: "Burn is how fast the error budget is spent: at 1×, it lasts exactly the SLO's \
               period. An alert compares its line with the average burn, as far as there is data.",
        unit: Unit::Times,
        series,
    }
}

pub fn budget(history: &History, statuses: &[SloStatus]) -> Plot {
    let mut series = Vec::new();
    for (slo, color) in colored(history) {
        if slo.budget_left.iter().any(Option::is_some) {
            let percent = slo.budget_left.iter().map(|left| Some((*left)? * 100.0));
            series.push(Series::new(
                &slo.name,
                color,
                Shape::Line,
                percent.collect(),
            ));
        }
    }
    if !series.is_empty() {
        series.push(Series::threshold("all spent", 0.0, history.into()));
    }
    let mut sentences = Vec::new();
    for status in statuses {
        sentences.push(format!("{}: {}.", status.name, status.budget()));
    }
    let answer = match statuses {
        [first, others @ ..] if others.iter().all(|other| other.budget() == first.budget()) => {
            format!("{}.", first.budget())
        }
        _ => sentences.join(" "),
    };
    Plot {
        question: "How much of the error budget is left?",
        answer,
        note: "The error budget is the share of requests that an SLO allows to be bad over its \
               whole period.",
        unit: Unit::Percent,
        series,
    }
}
