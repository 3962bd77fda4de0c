//! Parses and formats quantities that have a unit, such as `400ms`, `50%` and `200/s`. A bare
//! number is refused, because its unit could be misread. Spaces and letter case in units do not
//! matter.

use std::{fmt, str::FromStr, time::Duration};

use crate::text::{grouped, quoted};

const MAX_SECONDS: f64 = 365.0 * 86_400.0;

/// Splits `text` into its leading decimal number and the rest, without the spaces around them.
pub fn split_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let number = text[..end]
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())?;
    Some((number, text[end..].trim_start()))
}

pub fn is_bare_number(text: &str) -> bool {
    matches!(split_number(text), Some((_, "")))
}

fn seconds_in(unit: &str) -> Option<f64> {
    match unit.trim().to_ascii_lowercase().as_str() {
        "ms" | "millisecond" | "milliseconds" => Some(0.001),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(86_400.0),
        _ => None,
    }
}

/// Parses a duration such as `400ms`, `1.5s` or `1h30m`, to the microsecond and up to a year. Each
/// unit must be smaller than the one before it.
pub fn duration(text: &str) -> Result<Duration, String> {
    if is_bare_number(text) {
        return Err(format!(
            "{} needs a unit: write {text}ms or {text}s",
            quoted(text)
        ));
    }
    let unreadable = || {
        format!(
            "{} is not a duration: write it like 400ms, 1.5s, 2m, 1h or 30d",
            quoted(text)
        )
    };
    let mut rest = text;
    let mut seconds = 0.0;
    let mut last_unit = f64::INFINITY;
    loop {
        let (number, tail) = split_number(rest).ok_or_else(unreadable)?;
        let (unit, tail) = tail.split_at(
            tail.find(|c: char| c.is_ascii_digit())
                .unwrap_or(tail.len()),
        );
        last_unit = seconds_in(unit)
            .filter(|unit| *unit < last_unit)
            .ok_or_else(unreadable)?;
        seconds += number * last_unit;
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    if seconds > MAX_SECONDS {
        return Err(format!("{} is too long: the most is 365d", quoted(text)));
    }
    Ok(Duration::from_micros((seconds * 1e6).round() as u64))
}

/// Formats a duration for a policy file, in the largest unit that gives a whole number: "400ms",
/// "90s" or "30d".
pub fn format_duration(duration: Duration) -> String {
    let micros = duration.as_micros() as u64;
    for (unit, seconds) in [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)] {
        let unit_micros = seconds * 1_000_000;
        if micros > 0 && micros.is_multiple_of(unit_micros) {
            return format!("{}{unit}", micros / unit_micros);
        }
    }
    format!("{}ms", micros as f64 / 1000.0)
}

/// Formats a duration as a number of milliseconds with no unit, such as "1,800" or "0.5".
pub fn millis(duration: Duration) -> String {
    let micros = ((duration.as_nanos() + 500) / 1000) as u64;
    let fraction = format!(".{:03}", micros % 1000);
    grouped(micros / 1000) + fraction.trim_end_matches('0').trim_end_matches('.')
}

/// A percentage from 0% to 100%.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Ratio(pub f64);

impl Ratio {
    pub fn percent(self) -> f64 {
        self.0
    }
}

impl FromStr for Ratio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = quoted(text);
        match split_number(text) {
            Some((percent, "%")) if percent <= 100.0 => Ok(Self(percent)),
            Some((_, "%")) => Err(format!("{shown} is too large: the most is 100%")),
            Some((number, "")) if number > 0.0 && number <= 1.0 => {
                let percent = (number * 1e8).round() / 1e6;
                Err(format!(
                    "{shown} needs a unit: write {percent}% or {number}%"
                ))
            }
            Some((number, "")) => Err(format!("{shown} needs a unit: write {number}%")),
            _ => Err(format!(
                "{shown} is not a percentage: write it like 50% or 99.9%"
            )),
        }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

/// A number of events per second.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rate(pub f64);

impl Rate {
    pub fn per_second(self) -> f64 {
        self.0
    }
}

/// Uses the smallest unit of time that gives a whole number, as in "200/s" or "10/m".
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (unit, seconds) in [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)] {
            let number = (self.0 * seconds * 1e6).round() / 1e6;
            if number.fract() == 0.0 && (number > 0.0 || self.0 == 0.0) {
                return write!(f, "{number}/{unit}");
            }
        }
        write!(f, "{}/s", self.0)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = quoted(text);
        if is_bare_number(text) {
            return Err(format!("{shown} needs a unit: write {text}/s or {text}/m"));
        }
        match split_number(text)
            .and_then(|(number, unit)| Some(number / seconds_in(unit.strip_prefix('/')?)?))
        {
            Some(rate) if rate <= 1e9 => Ok(Self(rate)),
            Some(_) => Err(format!("{shown} is too large: the most is 1000000000/s")),
            None => Err(format!(
                "{shown} is not a rate: write it like 200/s or 6000/m"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_and_case_in_units_do_not_matter() {
        for text in [
            "1.5s",
            "1500ms",
            " 1500 MS ",
            "1s500ms",
            "1 Sec 500 ms",
            "0.025m",
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(1500)), "{text}");
        }
        for text in ["100/s", "6000 / M", "6000/min"] {
            assert_eq!(text.parse(), Ok(Rate(100.0)), "{text}");
        }
        assert_eq!("99.9 %".parse(), Ok(Ratio(99.9)));
    }

    #[test]
    fn a_bare_number_is_refused_with_both_readings() {
        assert_eq!(
            duration("400").unwrap_err(),
            "\"400\" needs a unit: write 400ms or 400s"
        );
        assert_eq!(
            "0.5".parse::<Ratio>().unwrap_err(),
            "\"0.5\" needs a unit: write 50% or 0.5%"
        );
        assert_eq!(
            "0.999".parse::<Ratio>().unwrap_err(),
            "\"0.999\" needs a unit: write 99.9% or 0.999%"
        );
        assert_eq!(
            "200".parse::<Rate>().unwrap_err(),
            "\"200\" needs a unit: write 200/s or 200/m"
        );
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in [
            "", "s", "-1s", "1,5s", "1 500ms", "1h30", "1s1s", "1e3s", "1.2.3s", "366d", "5 months",
        ] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!("101%".parse::<Ratio>().is_err());
        assert!("1,000/s".parse::<Rate>().is_err());
    }
}
