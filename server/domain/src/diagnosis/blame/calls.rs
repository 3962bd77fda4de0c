//! Decides how much of a service's failures and slowness each of its calls accounts for.

use fusebox_telemetry::health::symptoms::MIN_BAD;

use super::{Complaint, Explains};
use crate::diagnosis::facts::{Call, ServiceFacts};

/// A service's failing requests, each as a number for each second.
#[derive(Default)]
pub struct Failures {
    total: f64,
    failed: f64,
    /// The failures that are left after each lost call to a required dependency has explained one.
    pub unexplained: f64,
    /// The failures that come from waiting: requests that were shed, or that ran out of time.
    from_waiting: f64,
}

impl Failures {
    pub fn of(service: &ServiceFacts, complaint: Complaint) -> Self {
        let Some(requests) = service.requests().filter(|_| complaint.fails) else {
            return Self::default();
        };
        let failed = requests.span.rate(requests.failed);
        let mut failures = Self {
            total: requests.span.rate(requests.total),
            failed,
            unexplained: failed,
            from_waiting: requests.span.rate(requests.shed),
        };
        for call in service.calls().filter(|call| !call.is_cut_off()) {
            let attempts = call.attempts();
            if call.is_required() {
                failures.unexplained -= call.rate(attempts.lost());
            }
            failures.from_waiting +=
                call.rate(attempts.abandoned) + call.rate(attempts.rejected_by_deadline);
        }
        failures
    }

    /// Whether the unexplained failures would be trouble even without the others.
    pub fn are_partly_unexplained(&self) -> bool {
        self.unexplained > 0.0 && self.unexplained >= self.total * 0.05
    }

    pub fn are_mostly_unexplained(&self) -> bool {
        self.are_partly_unexplained() && self.unexplained > self.failed / 2.0
    }
}

/// Whether the service spends its time waiting for these calls.
pub fn is_slow(call: Call<'_>, complaint: Complaint, failures: &Failures) -> bool {
    let attempts = call.attempts();
    let times_out = call.trouble().is_some() && attempts.timeouts > 0;
    let hangs = attempts.abandoned >= MIN_BAD
        && failures.are_mostly_unexplained()
        && call.rate(attempts.abandoned) >= failures.unexplained / 3.0;
    let requests_and_limit = call.caller.requests().zip(complaint.slower_than);
    times_out
        || hangs
        || requests_and_limit
            .is_some_and(|(requests, limit)| call.symptoms.takes_the_time(requests, limit))
}

pub fn explained_by(call: Call<'_>, complaint: Complaint, failures: &Failures) -> Explains {
    let attempts = call.attempts();
    let is_troubled = call.trouble().is_some();
    let is_slow = is_slow(call, complaint, failures);
    // A few lost calls are not trouble in themselves, but they can be all that burns an SLO.
    let loses_enough = failures.failed > 0.0 && call.rate(attempts.lost()) >= failures.failed / 2.0;
    let loses_calls = call.is_required() && attempts.lost() > 0 && (is_troubled || loses_enough);
    let makes_requests_wait = is_slow
        && failures.are_partly_unexplained()
        && failures.from_waiting >= failures.unexplained / 2.0;
    Explains {
        failures: complaint.fails && (loses_calls || makes_requests_wait),
        slowness: complaint.slower_than.is_some() && is_slow,
        degradation: complaint.is_too_degraded && is_troubled && attempts.fallbacks > 0,
    }
}
