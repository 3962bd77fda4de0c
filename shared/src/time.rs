//! Represents points in time and the lifetimes of overrides, in the forms that the API uses.
//! Nothing here reads a clock, so the module also works in the browser.

use std::{fmt, ops::Add, str::FromStr, time::Duration};

use crate::{limits::MAX_OVERRIDE_DURATION, quantity, string_form, text::quoted};

/// A point in time, as milliseconds since 1970. In JSON it is an RFC 3339 string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

string_form!(Time, "An RFC 3339 time.", "2027-01-31T04:10:00Z");

impl Time {
    /// Returns the time from `earlier` to this, or zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(
            self.0
                .saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}

impl From<i64> for Time {
    fn from(millis: i64) -> Self {
        Self(millis)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<jiff::Timestamp>()
            .map(|time| Self(time.as_millisecond()))
            .map_err(|_| {
                format!(
                    "{} is not a time: write it like 2027-01-31T04:10:00Z",
                    quoted(text)
                )
            })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.0)
            .unwrap_or(jiff::Timestamp::MAX)
            .fmt(f)
    }
}

/// How long an override lasts, from 1 second to 30 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime(Duration);

string_form!(
    Lifetime,
    "A duration with its unit, from `1s` to `30d`.",
    "30m"
);

impl Lifetime {
    /// Returns the allowed lifetime that is nearest to `duration`.
    pub fn clamped(duration: Duration) -> Self {
        Self(duration.clamp(Duration::from_secs(1), MAX_OVERRIDE_DURATION))
    }

    pub fn duration(self) -> Duration {
        self.0
    }
}

impl FromStr for Lifetime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if quantity::is_bare_number(text) {
            return Err(format!(
                "{} needs a unit: write {text}m or {text}h",
                quoted(text)
            ));
        }
        let duration = quantity::duration(text)?;
        match Self::clamped(duration) {
            lifetime if lifetime.0 == duration => Ok(lifetime),
            _ => Err(format!(
                "{} is out of range: an override lasts from 1s to 30d",
                quoted(text)
            )),
        }
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}ms", self.0.as_millis())
    }
}

/// Formats a duration for people, in at most two units: "40 s", "12 min", "1 h 5 min" or "3 d 2 h".
pub fn humanize(duration: Duration) -> String {
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    let seconds = duration.as_secs();
    let minutes = (seconds + 30) / 60;
    match minutes {
        _ if seconds < 60 => format!("{seconds} s"),
        0..60 => format!("{minutes} min"),
        60..1440 => pair(minutes / 60, "h", minutes % 60, "min"),
        _ => pair(minutes / 1440, "d", minutes % 1440 / 60, "h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_survives_its_text_form() {
        let time: Time = "2027-01-31T05:10:00.25+01:00".parse().unwrap();
        assert_eq!(time.to_string(), "2027-01-31T04:10:00.25Z");
    }

    #[test]
    fn a_lifetime_needs_a_unit_and_stays_in_range() {
        assert_eq!(
            "30".parse::<Lifetime>().unwrap_err(),
            "\"30\" needs a unit: write 30m or 30h"
        );
        assert!("999ms".parse::<Lifetime>().is_err());
        assert!("30d1s".parse::<Lifetime>().is_err());
        let longest: Lifetime = "30d".parse().unwrap();
        assert_eq!(longest.to_string().parse(), Ok(longest));
    }

    #[test]
    fn durations_are_shown_in_two_units() {
        let texts =
            [0, 59, 60, 3599, 3900, 266_400].map(|seconds| humanize(Duration::from_secs(seconds)));
        assert_eq!(
            texts,
            ["0 s", "59 s", "1 min", "1 h", "1 h 5 min", "3 d 2 h"]
        );
    }
}
