//! The dashboard shows times in the browser's time zone, or in UTC if the user prefers. The choice
//! is a signal, so every time on the page changes with it.

use fusebox_shared::Time;
use js_sys::Date;

use leptos::prelude::*;

use super::preferences;
use crate::model::clock::LocalDateTime;

thread_local! {
    static UTC: ArcRwSignal<bool> = ArcRwSignal::new(preferences::is_utc());
}

pub fn is_utc() -> bool {
    UTC.with(Get::get)
}

pub fn set_utc(utc: bool) {
    preferences::set_utc(utc);
    UTC.with(|signal| signal.set(utc));
}

pub fn minutes_east(at: Time) -> i32 {
    if is_utc() {
        0
    } else {
        -Date::new(&(at.0 as f64).into()).get_timezone_offset() as i32
    }
}

pub fn date_time(at: Time) -> LocalDateTime {
    LocalDateTime::new(at, minutes_east(at))
}

/// Formats a time as "14:02", with the date unless that is today.
pub fn minute(at: Time, now: Time) -> String {
    date_time(at).minute(date_time(now))
}

/// Formats a time as "14:02:05", with the date unless that is today.
pub fn second(at: Time, now: Time) -> String {
    date_time(at).second(date_time(now))
}

/// Parses the value of a `datetime-local` input.
pub fn from_input(value: &str) -> Option<Time> {
    let zone = if is_utc() { "Z" } else { "" };
    Some(Date::parse(&format!("{value}{zone}")))
        .filter(|millis| millis.is_finite())
        .map(|millis| Time(millis as i64))
}
