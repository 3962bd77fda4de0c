//! Tells a restarted instance from two processes that share a name.
//!
//! If a second process were taken for a restart, one could acknowledge for the other and complete a
//! receipt too early. If a restart were taken for a second process, the instance would be listed
//! twice and its receipts would keep waiting.

use std::time::{Duration, Instant};

use fusebox_shared::protocol::STALE_AFTER;

use super::agent_state::AgentState;

/// How long an old process may go on reporting while its replacement starts.
const MAX_OVERLAP: Duration = Duration::from_secs(60);
/// A silent agent whose stream is still open is paused, or its machine has died behind a proxy that
/// keeps the stream open. It is still counted beside a new agent of the same name for this long.
const OPEN_STREAM_TIMEOUT: Duration = Duration::from_secs(60);

/// How another agent of the same name relates to this one.
#[derive(Clone, Copy, PartialEq)]
pub enum SameNameAgent {
    /// It ended before this one started, so this one's acknowledgements count for it.
    EarlierBoot,
    /// It seems to have been replaced, but that is not certain. It is no longer counted, and its
    /// receipts stay unconfirmed.
    ProbablyReplaced,
    /// It is a separate process, as far as is known.
    Separate,
}

/// Classifies `other`, which has the same name as `agent`.
pub fn classify(other: &AgentState, agent: &AgentState, now: Instant) -> SameNameAgent {
    let Some(started_at) = agent.started_at.filter(|_| agent.is_live(now)) else {
        return SameNameAgent::Separate;
    };
    if !other.heard {
        // Two processes that ran side by side before this server started would both be in the
        // stored list.
        return if !agent.is_remembered {
            SameNameAgent::EarlierBoot
        } else if other.is_silent(now) {
            SameNameAgent::ProbablyReplaced
        } else {
            SameNameAgent::Separate
        };
    }
    let overlap = other.last_seen.duration_since(started_at);
    if overlap.is_zero() && other.streams == 0 && other.connected_elsewhere_at.is_none() {
        return SameNameAgent::EarlierBoot;
    }
    // A replica that has died cannot say that a stream has closed. It only stops saying that the
    // stream is open.
    let is_connected = other.streams > 0
        || other
            .connected_elsewhere_at
            .is_some_and(|at| now.duration_since(at) < STALE_AFTER);
    let has_gone = if is_connected {
        now.duration_since(other.last_seen) >= OPEN_STREAM_TIMEOUT
    } else {
        other.is_silent(now)
    };
    if has_gone && overlap <= MAX_OVERLAP {
        SameNameAgent::ProbablyReplaced
    } else {
        SameNameAgent::Separate
    }
}
