//! Works out how many of an Envoy cluster's calls failed, from counters that overlap.
//!
//! Envoy counts each response by its status and again by its class, and each gRPC response a third
//! time by its gRPC code. Any of these may have been switched off.

use super::{
    status::{Direction, is_grpc_failure, is_http_failure},
    sum::Sum,
};

#[derive(Default)]
pub struct Outcomes {
    by_class: Responses,
    by_status: Responses,
    /// Responses with status 429, which are among `by_status.others`.
    throttled: Sum,
    grpc: GrpcResponses,
    pub by_host: HostCounts,
}

/// The attempts at all of a cluster's hosts. The errors include gRPC codes that stand for a 5xx,
/// even in trailers.
#[derive(Default)]
pub struct HostCounts {
    pub successes: Sum,
    pub errors: Sum,
}

#[derive(Clone, Copy, Default)]
struct Responses {
    server_errors: Sum,
    others: Sum,
}

#[derive(Default)]
struct GrpcResponses {
    total: Sum,
    success: Sum,
    /// The calls with any code but 0, including codes that are valid answers.
    failure: Sum,
    /// The calls with each code, from 0 to 16.
    codes: [Sum; 17],
}

#[derive(Clone, Copy)]
pub struct Ended {
    pub succeeded: u64,
    pub failed: u64,
}

impl Responses {
    fn total(self) -> Sum {
        self.server_errors + self.others
    }
}

impl Outcomes {
    /// Adds a count of HTTP responses. `status` is a status such as `503`, or a class such as `5xx`
    /// or `5`.
    pub fn add_http(&mut self, status: &str, count: Option<u64>) {
        let is_class = status.len() == 1 || status.ends_with("xx");
        let responses = if is_class {
            &mut self.by_class
        } else {
            &mut self.by_status
        };
        if status.starts_with('5') {
            responses.server_errors += count;
        } else {
            responses.others += count;
        }
        if status == "429" {
            self.throttled += count;
        }
    }

    /// Adds a count of gRPC calls. `ending` is the last part of the counter's name.
    pub fn add_grpc(&mut self, ending: &str, count: Option<u64>) {
        match ending {
            "total" => self.grpc.total += count,
            "success" => self.grpc.success += count,
            "failure" => self.grpc.failure += count,
            code => {
                if let Some(sum) = code
                    .parse::<usize>()
                    .ok()
                    .and_then(|code| self.grpc.codes.get_mut(code))
                {
                    *sum += count;
                }
            }
        }
    }

    /// Counts the responses, using whichever counter is exported.
    pub fn total(&self) -> Sum {
        self.responses().total().or(self.grpc.total)
    }

    /// Classes and statuses count the same responses, so the larger of the two counts is used, and
    /// never their sum.
    fn responses(&self) -> Responses {
        if self.by_status.total().get() > self.by_class.total().get() {
            self.by_status
        } else {
            self.by_class
        }
    }

    pub fn show_grpc_errors(&self) -> bool {
        self.grpc.ended(Direction::Outbound).is_some() || self.by_host.errors.get().is_some()
    }

    /// Splits the calls into successes and failures, or returns `None` if the counters do not say
    /// how they ended. `completed` is the number of responses of any kind.
    pub fn ended(&self, completed: Sum, direction: Direction) -> Option<Ended> {
        let http = self.http_ended(completed, direction);
        let Some(grpc) = self.grpc.ended(direction) else {
            // A gRPC call that failed has HTTP status 200 too.
            if let (Some(http), Some(errors)) = (http, self.by_host.errors.get()) {
                // The hosts' errors also include 5xx responses and retried attempts. So only as
                // many are added as there are HTTP successes that the hosts did not count as
                // successes.
                let hidden = errors.min(
                    http.succeeded
                        .saturating_sub(self.by_host.successes.or_zero()),
                );
                return Some(Ended {
                    succeeded: http.succeeded - hidden,
                    failed: http.failed.saturating_add(hidden),
                });
            }
            return if self.grpc.total.or_zero() > 0 {
                None
            } else {
                http
            };
        };
        let Some(http) = http else { return Some(grpc) };

        // When Envoy itself fails a gRPC call, as on a timeout, it counts both a 5xx and a gRPC
        // failure. So only those HTTP successes that are not known to be gRPC successes can hide a
        // further failure.
        let hidden = grpc
            .failed
            .min(http.succeeded.saturating_sub(grpc.succeeded));
        Some(Ended {
            succeeded: http.succeeded - hidden,
            // A stream's HTTP status may have been counted by an earlier scrape.
            failed: http.failed.saturating_add(hidden).max(grpc.failed),
        })
    }

    fn http_ended(&self, completed: Sum, direction: Direction) -> Option<Ended> {
        let responses = self.responses();
        let total = responses.total().get()?;
        let mut failed = responses.server_errors.or_zero();
        if is_http_failure("429", direction) {
            failed = failed.saturating_add(self.throttled.or_zero()).min(total);
        }
        // If only the 5xx class is exported, the other responses were not 5xx. A small difference
        // is no sign of that: it comes from counters being read one after another.
        let has_only_5xx =
            self.by_class.server_errors != Sum::Absent && responses.others == Sum::Absent;
        let unlisted = completed.or_zero().saturating_sub(total);
        let succeeded = if has_only_5xx && unlisted > 1 + total / 10 {
            unlisted
        } else {
            total - failed
        };
        Some(Ended { succeeded, failed })
    }
}

impl GrpcResponses {
    fn ended(&self, direction: Direction) -> Option<Ended> {
        let mut failures = Sum::Absent;
        let mut other_errors = Sum::Absent;
        for (code, count) in self.codes.iter().enumerate().skip(1) {
            if is_grpc_failure(&code.to_string(), direction) {
                failures = failures + *count;
            } else {
                other_errors = other_errors + *count;
            }
        }
        let successes = self.codes[0].or(self.success);
        (successes + failures + other_errors + self.failure).get()?;

        // An error whose code is not exported is taken for a failure.
        let unexplained = self
            .failure
            .or_zero()
            .saturating_sub(other_errors.or_zero());
        Some(Ended {
            succeeded: (successes + other_errors).or_zero(),
            failed: failures.or_zero().max(unexplained),
        })
    }
}
