//! Decides which HTTP and gRPC statuses are failures, in the same way for every source and as
//! agents do.

/// Whether a service made the call or answered it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Outbound,
    Inbound,
}

/// A 5xx is a failure, and so is a 429 from a dependency. A service that answers a client with 429
/// has not failed.
pub fn is_http_failure(status: &str, direction: Direction) -> bool {
    status.starts_with('5') || (status == "429" && direction == Direction::Outbound)
}

/// The gRPC codes that stand for a 5xx or a 429 are failures. The rest, such as `NOT_FOUND`, are
/// real answers.
pub fn is_grpc_failure(code: &str, direction: Direction) -> bool {
    match code {
        // UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and DATA_LOSS.
        "2" | "4" | "12" | "13" | "14" | "15" => true,
        // RESOURCE_EXHAUSTED.
        "8" => direction == Direction::Outbound,
        _ => false,
    }
}
