//! Reads the values and small blocks that appear in several parts of a policy, so that each has the
//! same rules and the same error messages everywhere.

use std::{ops::RangeInclusive, time::Duration};

use super::{RateLimit, Rule, Scope, Waivers};
use crate::{
    Name,
    document::Field,
    name::suggestion,
    quantity::{self, Rate, Ratio},
    text::quoted,
};

/// The largest count that a policy may give, such as of calls in flight, in a queue, in a window or
/// in a burst.
pub const MAX_COUNT: u32 = 1_000_000;
/// This is more than the number of lint rules, because a later release may have more of them.
const MAX_WAIVERS: usize = 100;

/// Returns a reader for a whole number within `range`.
pub fn integer(range: RangeInclusive<u32>) -> impl Fn(&Field<'_>) -> Option<u32> {
    move |field| {
        field.scalar(|text| {
            text.parse()
                .ok()
                .filter(|number| range.contains(number))
                .ok_or_else(|| {
                    format!(
                        "{} will not do: write a whole number from {} to {}",
                        quoted(text),
                        range.start(),
                        range.end()
                    )
                })
        })
    }
}

pub fn parse_flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" => Ok(true),
        "false" | "no" => Ok(false),
        _ => Err(format!("{} will not do: write true or false", quoted(text))),
    }
}

pub fn flag(field: &Field<'_>) -> Option<bool> {
    field.scalar(parse_flag)
}

pub fn name(field: &Field<'_>) -> Option<Name> {
    field.text(str::parse)
}

/// Returns a reader for the name of one of the policy's `switches`.
pub fn switch_name(switches: &[&str]) -> impl Fn(&Field<'_>) -> Option<Name> {
    move |field| match name(field)? {
        name if switches.contains(&name.as_str()) => Some(name),
        name => field.refuse(format!(
            "\"{name}\" is not among this policy's switches: {}",
            suggestion(&name, switches)
        )),
    }
}

/// Reads free text that must not be empty.
pub fn prose(field: &Field<'_>) -> Option<String> {
    field.text(|text| match text {
        "" => Err("is empty: write something, or remove the line".into()),
        _ => Ok(text.into()),
    })
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    match quantity::duration(text)? {
        Duration::ZERO => Err(format!(
            "{} leaves no time: make it longer than zero",
            quoted(text)
        )),
        duration => Ok(duration),
    }
}

pub fn positive_duration(field: &Field<'_>) -> Option<Duration> {
    field.scalar(parse_positive_duration)
}

pub fn duration_or_zero(field: &Field<'_>) -> Option<Duration> {
    field.scalar(quantity::duration)
}

pub fn positive_ratio(field: &Field<'_>) -> Option<Ratio> {
    match field.parsed::<Ratio>()? {
        ratio if ratio.percent() > 0.0 => Some(ratio),
        _ => field.refuse("0% is always reached: make it larger"),
    }
}

/// Returns a reader for a `rate_limit` block that may have the `known` fields.
pub fn rate_limit(known: &'static [&'static str]) -> impl Fn(&Field<'_>) -> Option<RateLimit> {
    move |field| {
        let block = field.block_or_empty(known)?;
        let rate = block.required("rate", "200/s", |field| match field.parsed::<Rate>()? {
            rate if rate.per_second() > 0.0 => Some(rate),
            _ => field.refuse("would refuse every call: make it larger, or use a kill switch"),
        });
        let burst = block.optional("burst", integer(1..=MAX_COUNT));
        let per_key = block.optional("per_key", flag).unwrap_or(false);
        let scope = block
            .optional("scope", |field| field.keyword(str::parse))
            .unwrap_or(Scope::Instance);
        let rate = rate?;
        let usual_burst = match scope {
            Scope::Instance => rate.per_second().ceil(),
            Scope::Fleet => (rate.per_second() * RateLimit::QUOTA_BURST_SECONDS).max(1.0),
        };
        Some(RateLimit {
            rate,
            burst: burst.unwrap_or(usual_burst as u32),
            per_key,
            scope,
        })
    }
}

pub fn waivers(field: &Field<'_>) -> Option<Waivers> {
    let waivers = field.named(MAX_WAIVERS, |rule, reason| {
        let rule = match rule.parse::<Rule>() {
            Ok(rule) => rule,
            Err(_) if reason.ignore_if_allowed() => return None,
            Err(message) => {
                reason.refuse_key(message);
                return None;
            }
        };
        Some((rule, prose(&reason)?))
    })?;
    Some(waivers.into_values().collect())
}
