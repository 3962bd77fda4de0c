//! The browser's time zone.

use fusebox_shared::Time;
use js_sys::Date;

use crate::model::clock::Wall;

pub fn minutes_east(at: Time) -> i32 {
    -Date::new(&(at.0 as f64).into()).get_timezone_offset() as i32
}

pub fn wall(at: Time) -> Wall {
    Wall::new(at, minutes_east(at))
}

/// "14:02", with the date unless that is today.
pub fn minute(at: Time, now: Time) -> String {
    wall(at).minute(wall(now))
}

/// The instant that a `datetime-local` input names.
pub fn from_input(value: &str) -> Option<Time> {
    Some(Date::parse(value)).filter(|millis| millis.is_finite()).map(|millis| Time(millis as i64))
}
