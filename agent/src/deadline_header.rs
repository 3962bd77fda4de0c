//! A deadline travels from one service to the next in an HTTP header. The HTTP layer and the
//! inbound layer both read it and write it.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{
    grpc,
    scope::{Deadline, MAX_DEADLINE},
};

/// The milliseconds that a request has left. It can shorten a deadline, and never lengthens one.
pub const DEADLINE: HeaderName = HeaderName::from_static("fusebox-deadline-ms");

/// Returns the time that a request's header allows it. If there are several values, on separate
/// lines, joined by commas or in `grpc-timeout`, the shortest counts. A value that is not a whole
/// number is ignored.
pub fn time_allowed(headers: &HeaderMap) -> Option<Duration> {
    let lines = headers
        .get_all(DEADLINE)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    let values = lines.flat_map(|line| line.split(','));
    let shortest = values
        .filter_map(|value| value.trim().parse().ok().map(Duration::from_millis))
        .chain(grpc::timeout(headers))
        .min()?;
    Some(MAX_DEADLINE.min(shortest))
}

/// Returns the deadline that the headers of a request which has just arrived give it.
pub fn deadline_in(headers: &HeaderMap) -> Option<Deadline> {
    time_allowed(headers).map(Deadline::after)
}

/// The value is rounded up, so that the callee never gives up before its caller has.
pub fn header_for(time_left: Duration) -> HeaderValue {
    (time_left.as_micros().div_ceil(1000) as u64).into()
}
