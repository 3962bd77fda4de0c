//! This module builds the chart of each instance's breaker over time.
//!
//! A breaker goes on measuring while an override forces it, but what it measures then decides
//! nothing. So the chart draws and explains the override in its place.

use std::cmp::Reverse;

use fusebox_api::{BreakerTimeline, ForcedSpan, History};
use fusebox_shared::{
    Time,
    protocol::BreakerState,
    text::{as_sentence, count},
};

use crate::model::order::sorted;

#[derive(Clone, Debug, PartialEq)]
pub struct BreakerChart {
    pub answer: String,
    pub lanes: Vec<Lane>,
    /// The newest comes first.
    pub transitions: Vec<Transition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lane {
    pub name: String,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bar {
    pub from: Time,
    pub until: Time,
    /// The measured or the forced state, as the API spells it.
    pub state: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    pub at: Time,
    pub lane: String,
    /// Says what happened, and why.
    pub sentence: String,
}

/// Returns the state that the strongest of the overrides forced at `time`.
fn forced_at(forced: &[&ForcedSpan], time: Time) -> Option<&'static str> {
    forced
        .iter()
        .filter(|span| span.from <= time && span.until.is_none_or(|until| time < until))
        .map(|span| span.state)
        .max()
        .map(|state| state.as_str())
}

/// Adds the bars from `from` to `until`. Where nothing forces the breaker, it has the `measured`
/// state, if there is one.
fn add_bars(
    bars: &mut Vec<Bar>,
    (mut from, until): (Time, Time),
    measured: Option<BreakerState>,
    forced: &[&ForcedSpan],
) {
    while from < until {
        let edges = forced.iter().flat_map(|span| [Some(span.from), span.until]);
        let end = edges
            .flatten()
            .filter(|edge| *edge > from)
            .fold(until, Time::min);
        if let Some(state) = forced_at(forced, from).or(measured.map(BreakerState::as_str)) {
            match bars.last_mut() {
                Some(last) if last.until == from && last.state == state => last.until = end,
                _ => bars.push(Bar {
                    from,
                    until: end,
                    state,
                }),
            }
        }
        from = end;
    }
}

fn entered(state: BreakerState) -> &'static str {
    match state {
        BreakerState::Open => "Opened",
        BreakerState::HalfOpen => "Half-opened",
        BreakerState::Closed => "Closed",
    }
}

fn answer(history: &History, lanes: &[Lane]) -> String {
    let strongest = history
        .forced_breakers
        .iter()
        .max_by_key(|span| (span.until.is_none(), span.state));
    let mut sentences = Vec::new();
    if let Some(span) = strongest {
        sentences.push(format!(
            "The breaker for {} {} {} by {}.",
            span.dependency,
            if span.until.is_none() { "is" } else { "was" },
            span.state.words(),
            span.owner
        ));
    }
    if lanes.is_empty() {
        sentences.push("No breaker was reported in this range. States are kept for 3 days.".into());
    }
    if history.spans_left_out {
        sentences.push("There are too many transitions, so the oldest are left out.".into());
    }
    if history.breakers_left_out > 0 {
        let left_out = count(history.breakers_left_out, "quieter breaker");
        sentences.push(format!("This leaves out {left_out}."));
    }
    sentences.join(" ")
}

impl BreakerChart {
    /// `is_one` is true if the history is of one dependency. `scraped` names the instances that are
    /// scrape targets, which no override reaches. `routes` has the full names of the service's routes.
    pub fn of(history: &History, is_one: bool, scraped: &[String], routes: &[String]) -> Self {
        let name = |instance: &str, dependency: &str| {
            if is_one {
                instance.to_owned()
            } else {
                format!("{instance} → {dependency}")
            }
        };
        let obeys = |lane: &BreakerTimeline, dependency: &str| {
            // The history of one dependency has only the overrides that cover it, its routes and
            // its partitions.
            let owner = fusebox_shared::slice::without_partition(&lane.dependency);
            let is_its_route = (is_one || routes.iter().any(|route| route == owner))
                && owner
                    .rsplit_once('.')
                    .is_some_and(|(whole, _)| whole == dependency);
            (owner == dependency || is_its_route) && !scraped.contains(&lane.instance)
        };
        let mut lanes = Vec::<Lane>::new();
        let mut transitions = Vec::new();
        for lane in &history.breakers {
            let name = name(&lane.instance, &lane.dependency);
            let forced = history.forced_breakers.iter();
            let forced = Vec::from_iter(forced.filter(|span| obeys(lane, &span.dependency)));
            let mut bars = Vec::new();
            for span in &lane.spans {
                add_bars(
                    &mut bars,
                    (span.from, span.until),
                    Some(span.state),
                    &forced,
                );
                if let Some(why) = &span.why
                    && forced_at(&forced, span.from).is_none()
                {
                    transitions.push(Transition {
                        at: span.from,
                        lane: name.clone(),
                        sentence: format!("{}: {why}.", entered(span.state)),
                    });
                }
            }
            lanes.push(Lane { name, bars });
        }

        for span in &history.forced_breakers {
            let name = name("all agents", &span.dependency);
            let state = span.state.words();
            transitions.push(Transition {
                at: span.from,
                lane: name.clone(),
                sentence: format!(
                    "Forced {} by {}: {}",
                    state.trim_start_matches("forced "),
                    span.owner,
                    as_sentence(&span.reason)
                ),
            });
            transitions.extend(span.until.map(|at| Transition {
                at,
                lane: name.clone(),
                sentence: format!("{}'s override ({state}) ended.", span.owner),
            }));

            // A dependency that has no breaker of its own can still be forced open.
            let mut measured = history.breakers.iter();
            if !measured.any(|lane| obeys(lane, &span.dependency))
                && !lanes.iter().any(|lane| lane.name == name)
            {
                let forced = history.forced_breakers.iter();
                let forced =
                    Vec::from_iter(forced.filter(|other| other.dependency == span.dependency));
                let mut bars = Vec::new();
                add_bars(&mut bars, (history.from, history.until), None, &forced);
                lanes.push(Lane { name, bars });
            }
        }
        Self {
            answer: answer(history, &lanes),
            lanes,
            transitions: sorted(transitions.into_iter().rev(), |transition| {
                Reverse(transition.at)
            }),
        }
    }
}
