//! Tells a restarted instance from two processes that share a name.
//!
//! Taking a second process for a restart would let one answer for the other, and complete a receipt that is not.
//! Taking a restart for a second process would list the instance twice, and leave its receipts waiting.

use std::time::{Duration, Instant};

use super::Member;

/// How long an old process may go on reporting while its replacement starts.
const MAX_OVERLAP: Duration = Duration::from_secs(60);
/// A silent agent whose stream is still open is paused or cut off, or its machine has died without closing the stream.
/// It stays beside its namesake for this long.
const OPEN_STREAM_TIMEOUT: Duration = Duration::from_secs(60);

/// What another agent of the same name is.
#[derive(Clone, Copy, PartialEq)]
pub enum Namesake {
    /// It ended before this one started, so this one answers for it.
    EarlierBoot,
    /// It seems to have been replaced, but that is not certain. It leaves the count, and nobody answers for it.
    ProbablyReplaced,
    /// A process of its own, as far as is known.
    Separate,
}

/// Judges `other`, which has the same name as `agent`.
pub fn classify(other: &Member, agent: &Member, now: Instant) -> Namesake {
    let Some(started_at) = agent.started_at.filter(|_| agent.is_live(now)) else { return Namesake::Separate };
    if !other.heard {
        // Two that ran side by side before this server started would both be in the stored roster.
        return if !agent.is_remembered {
            Namesake::EarlierBoot
        } else if other.is_silent(now) {
            Namesake::ProbablyReplaced
        } else {
            Namesake::Separate
        };
    }
    let overlap = other.quiet_since.duration_since(started_at);
    let is_connected = other.streams > 0 || other.is_connected_elsewhere;
    if overlap.is_zero() && !is_connected {
        return Namesake::EarlierBoot;
    }
    let has_gone = if is_connected {
        now.duration_since(other.quiet_since) >= OPEN_STREAM_TIMEOUT
    } else {
        other.is_silent(now)
    };
    if has_gone && overlap <= MAX_OVERLAP { Namesake::ProbablyReplaced } else { Namesake::Separate }
}
