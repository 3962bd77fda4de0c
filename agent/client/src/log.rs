//! The engine does no I/O, so it queues what it has to say as events. This module logs them.

use fusebox_engine::{AgentState, Event};
use fusebox_shared::protocol::Transition;

pub fn log_events(state: &AgentState) {
    for event in state.take_events() {
        match event {
            Event::Warning(warning) => tracing::warn!("{warning}"),
            Event::PartRejected { origin, why } => {
                tracing::warn!(%origin, why, "part of the snapshot is passed over");
            }
            Event::EmergencyChanged(positions) => {
                tracing::warn!(?positions, "the emergency file changed")
            }
            Event::BreakerChanged {
                dependency,
                transition,
            } => log_transition(&dependency, &transition),
        }
    }
}

#[cold]
pub fn log_transition(dependency: &str, Transition { to, why, .. }: &Transition) {
    tracing::warn!(
        dependency,
        breaker = to.as_str(),
        why,
        "a breaker changed its state"
    );
}
