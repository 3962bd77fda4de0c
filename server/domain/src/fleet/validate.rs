//! Checks an agent's status before anything else reads it.
//!
//! A faulty agent must not be able to fill the server's memory or distort a service's figures.

use fusebox_shared::{
    counters::Served,
    limits::{
        DEPENDENCIES, NAME_CHARS, REPORTED_SLICES, REPORTED_SWITCHES, SLOS, SWITCHES,
        UNDECLARED_DEPENDENCIES,
    },
    protocol::{AdaptiveStatus, Status},
    text::truncate,
};

use super::checks;
use crate::error::{Error, Result};

const MAX_TRANSITIONS: usize = 8;
const MAX_WARNINGS: usize = 16;
const MAX_VERSION_CHARS: usize = 64;
const MAX_MESSAGE_CHARS: usize = 600;

/// Refuses a status that is over a limit or cannot be true, and shortens its text to what a page
/// can show.
pub fn validate(status: &mut Status) -> Result<()> {
    if status.switches.len() > REPORTED_SWITCHES || status.emergency.len() > SWITCHES {
        return Err(Error::invalid(
            "switches",
            "an agent reports at most 1,000 switches, and 500 in its emergency file",
        ));
    }
    if let Some((name, _)) = status
        .switches
        .iter()
        .find(|(_, counts)| counts.degraded > counts.evaluations)
    {
        return Err(Error::invalid(
            &format!("switches.{name}"),
            "more checks were degraded than were made",
        ));
    }
    if status.dependencies.len() > DEPENDENCIES + UNDECLARED_DEPENDENCIES {
        return Err(Error::invalid(
            "dependencies",
            "an agent reports at most 600 dependencies",
        ));
    }
    let is_bad_name =
        |name: &String| name.len() > 2 * NAME_CHARS + 2 || name.contains(char::is_control);
    if status.slices.len() > REPORTED_SLICES || status.slices.keys().any(is_bad_name) {
        return Err(Error::invalid(
            "slices",
            "an agent reports at most 300 routes and partitions, each with a short, printable name",
        ));
    }
    // A service may call an undeclared dependency that has the full name of a route.
    status
        .slices
        .retain(|name, _| !status.dependencies.contains_key(name.as_str()));
    if let Some(inbound) = &mut status.inbound {
        if inbound.slos.len() > SLOS {
            return Err(Error::invalid(
                "inbound.slos",
                "an agent reports at most 100 SLOs",
            ));
        }
        inbound
            .served
            .retain(|served, _| served.parse::<Served>().is_ok());
    }
    checks::check(status)?;
    shorten(status);
    Ok(())
}

fn shorten(status: &mut Status) {
    status.agent_version = truncate(&status.agent_version, MAX_VERSION_CHARS);
    status.warnings.truncate(MAX_WARNINGS);
    for warning in &mut status.warnings {
        shorten_message(warning);
    }
    if let Some(ack) = &mut status.ack {
        if let Some(reason) = &mut ack.policy_rejected {
            shorten_message(reason);
        }
        for rejection in &mut ack.overrides_rejected {
            shorten_message(&mut rejection.reason);
        }
    }
    for dependency in status
        .dependencies
        .values_mut()
        .chain(status.slices.values_mut())
    {
        let excess = dependency.transitions.len().saturating_sub(MAX_TRANSITIONS);
        dependency.transitions.drain(..excess);
        for transition in &mut dependency.transitions {
            shorten_message(&mut transition.why);
        }
        tidy_move(&mut dependency.adaptive, status.uptime_ms);
    }
    if let Some(inbound) = &mut status.inbound {
        tidy_move(&mut inbound.adaptive, status.uptime_ms);
    }
}

/// Also keeps the move out of the future, where it would hide every later one.
fn tidy_move(adaptive: &mut Option<AdaptiveStatus>, uptime_ms: u64) {
    if let Some(last_move) = adaptive.as_mut().and_then(|own| own.last_move.as_mut()) {
        shorten_message(&mut last_move.why);
        last_move.uptime_ms = last_move.uptime_ms.min(uptime_ms);
    }
}

/// Also replaces NUL characters, which PostgreSQL cannot store in text.
fn shorten_message(message: &mut String) {
    *message = truncate(message, MAX_MESSAGE_CHARS).replace('\0', " ");
}
