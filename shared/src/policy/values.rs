//! Readers for the values and small blocks that several parts of a policy use.

use std::{ops::RangeInclusive, time::Duration};

use super::{RateLimit, Rule, Waivers};
use crate::{
    Name,
    document::Field,
    quantity::{self, Rate, Ratio},
    text::quoted,
};

/// The most of anything counted: calls in flight, queued, in a window or in a burst.
pub const MOST: u32 = 1_000_000;
/// More than there are rules, since a later release may have others.
const MOST_WAIVERS: usize = 100;

pub fn whole(range: RangeInclusive<u32>) -> impl Fn(&Field<'_>) -> Option<u32> {
    move |field| {
        field.scalar(|text| {
            text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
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

pub fn prose(field: &Field<'_>) -> Option<String> {
    field.text(|text| match text {
        "" => Err("is empty: write something, or remove the line".into()),
        _ => Ok(text.into()),
    })
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    match quantity::duration(text)? {
        Duration::ZERO => Err(format!("{} leaves no time: make it longer than zero", quoted(text))),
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

/// A `rate_limit` block that may have these fields.
pub fn rate_limit(known: &'static [&'static str]) -> impl Fn(&Field<'_>) -> Option<RateLimit> {
    move |field| {
        let block = field.block_or_empty(known)?;
        let rate = block.required("rate", "200/s", |field| match field.parsed::<Rate>()? {
            rate if rate.per_second() > 0.0 => Some(rate),
            _ => field.refuse("would refuse every call: make it larger, or use a kill switch"),
        });
        let burst = block.optional("burst", whole(1..=MOST));
        let per_key = block.optional("per_key", flag).unwrap_or(false);
        let rate = rate?;
        Some(RateLimit { rate, burst: burst.unwrap_or(rate.per_second().ceil() as u32), per_key })
    }
}

pub fn waivers(field: &Field<'_>) -> Option<Waivers> {
    let waivers = field.named(MOST_WAIVERS, |rule, reason| {
        let rule = match rule.parse::<Rule>() {
            Ok(rule) => rule,
            Err(_) if reason.pass_over() => return None,
            Err(message) => {
                reason.refuse_key(message);
                return None;
            }
        };
        Some((rule, prose(&reason)?))
    })?;
    Some(waivers.into_values().collect())
}
