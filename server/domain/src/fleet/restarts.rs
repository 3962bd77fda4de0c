//! Tells a restarted instance from two processes that share a name.
//!
//! Taking a second process for a restart would let one answer for the other, and complete a receipt that is not.
//! Taking a restart for a second process would list the instance twice, and leave its receipts waiting.

use std::time::{Duration, Instant};

use fusebox_shared::protocol::SILENCE;

use super::member::Member;

/// How long an old process may go on reporting while its replacement starts.
const MAX_OVERLAP: Duration = Duration::from_secs(60);
/// A silent agent whose stream is still open is paused, or its machine has died behind a proxy that keeps the stream
/// open. It stays beside its namesake for this long.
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
    if overlap.is_zero() && other.streams == 0 && other.connected_elsewhere_at.is_none() {
        return Namesake::EarlierBoot;
    }
    // A replica that has died cannot say that a stream has closed. It only stops saying that the stream is open.
    let is_connected =
        other.streams > 0 || other.connected_elsewhere_at.is_some_and(|at| now.duration_since(at) < SILENCE);
    let has_gone = if is_connected {
        now.duration_since(other.quiet_since) >= OPEN_STREAM_TIMEOUT
    } else {
        other.is_silent(now)
    };
    if has_gone && overlap <= MAX_OVERLAP { Namesake::ProbablyReplaced } else { Namesake::Separate }
}
