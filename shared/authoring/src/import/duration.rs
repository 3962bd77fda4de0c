//! Parses durations as Spring Boot does, which is not as a policy does. Spring takes a whole number
//! with one unit, or an ISO 8601 duration whose largest unit is days.

const SECOND: i128 = 1_000_000_000;

/// Parses a duration into nanoseconds. A bare number means milliseconds.
pub fn nanoseconds(text: &str) -> Option<i128> {
    let text = text.to_ascii_lowercase();
    let (sign, unsigned) = text
        .strip_prefix('-')
        .map_or((1, text.strip_prefix('+').unwrap_or(&text)), |rest| {
            (-1, rest)
        });
    if let Some(iso) = unsigned.strip_prefix('p') {
        return Some(sign * iso_8601(iso)?);
    }
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "ns" => 1,
        "us" => 1000,
        "ms" | "" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        "d" => 86_400 * SECOND,
        _ => return None,
    };
    Some(integer(number)? * unit)
}

fn integer(text: &str) -> Option<i128> {
    text.parse::<i64>().ok().map(Into::into)
}

/// Parses the text after the `P` of an ISO 8601 duration.
fn iso_8601(text: &str) -> Option<i128> {
    let (days, mut time) = text.split_once('t').unwrap_or((text, ""));
    if text.is_empty() || text.ends_with('t') {
        return None;
    }
    let mut sum = if days.is_empty() {
        0
    } else {
        integer(days.strip_suffix('d')?)? * 86_400 * SECOND
    };
    for (unit, seconds) in [('h', 3600), ('m', 60)] {
        if let Some((number, rest)) = time.split_once(unit) {
            sum += integer(number)? * seconds * SECOND;
            time = rest;
        }
    }
    if !time.is_empty() {
        let number = time.strip_suffix('s')?;
        let (seconds, fraction) = number.split_once(['.', ',']).unwrap_or((number, ""));
        let is_fraction = fraction.len() <= 9 && fraction.bytes().all(|byte| byte.is_ascii_digit());
        let nanos = integer(&format!("{fraction:0<9}")).filter(|_| is_fraction)?;
        sum += integer(seconds)? * SECOND
            + if seconds.starts_with('-') {
                -nanos
            } else {
                nanos
            };
    }
    Some(sum)
}
