//! This module formats times in the user's time zone.

use fusebox_shared::Time;
use jiff::{Timestamp, civil::DateTime, tz::Offset};

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

/// A date and time in the user's time zone.
#[derive(Clone, Copy)]
pub struct LocalDateTime(DateTime);

impl LocalDateTime {
    pub fn new(at: Time, minutes_east: i32) -> Self {
        let offset = Offset::from_seconds(minutes_east * 60).unwrap_or(Offset::UTC);
        Self(offset.to_datetime(Timestamp::from_millisecond(at.0).unwrap_or(Timestamp::MAX)))
    }

    /// Formats the day, such as "31 Jan".
    pub fn day(self) -> String {
        format!(
            "{} {}",
            self.0.day(),
            MONTHS[usize::from(self.0.month().unsigned_abs()) - 1]
        )
    }

    /// Formats the time, such as "14:02", with as much of the date as differs from `now`.
    pub fn minute(self, now: Self) -> String {
        let Self(at) = self;
        let day = self.day();
        let time = format!("{:02}:{:02}", at.hour(), at.minute());
        if at.date() == now.0.date() {
            time
        } else if at.year() == now.0.year() {
            format!("{day} {time}")
        } else {
            format!("{day} {} {time}", at.year())
        }
    }

    /// Formats the whole date and time, such as "31 Jan 2027 14:02", for text that will be read
    /// later.
    pub fn dated(self) -> String {
        format!("{} {} {}", self.day(), self.0.year(), self.minute(self))
    }

    pub fn second(self, now: Self) -> String {
        format!("{}:{:02}", self.minute(now), self.0.second())
    }

    /// Formats the value of a `datetime-local` input.
    pub fn input(self) -> String {
        let Self(at) = self;
        format!(
            "{:04}-{:02}-{:02}T{:02}:{:02}",
            at.year(),
            at.month(),
            at.day(),
            at.hour(),
            at.minute()
        )
    }
}

/// Names a time zone by its offset, such as "UTC" or "UTC+5:30".
pub fn zone(minutes_east: i32) -> String {
    let sign = if minutes_east < 0 { '−' } else { '+' };
    match (minutes_east.abs() / 60, minutes_east.abs() % 60) {
        (0, 0) => "UTC".into(),
        (hours, 0) => format!("UTC{sign}{hours}"),
        (hours, minutes) => format!("UTC{sign}{hours}:{minutes:02}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_date_is_shown_only_where_it_differs_on_the_readers_clock() {
        let in_delhi = |time: &str| LocalDateTime::new(time.parse().unwrap(), 330);
        let now = in_delhi("2027-01-31T20:00:00Z");

        assert_eq!(in_delhi("2027-01-31T18:30:05Z").second(now), "00:00:05");
        assert_eq!(in_delhi("2027-01-31T18:29:00Z").minute(now), "31 Jan 23:59");
        assert_eq!(
            in_delhi("2026-12-01T00:00:00Z").minute(now),
            "1 Dec 2026 05:30"
        );
        assert_eq!(now.input(), "2027-02-01T01:30");
    }

    #[test]
    fn a_zone_is_named_by_its_offset() {
        assert_eq!([0, 60, -210].map(zone), ["UTC", "UTC+1", "UTC−3:30"]);
    }
}
