//! An agent or a replica of a later release may use words that this one does not know. Refusing its whole message
//! would show a working agent as stale and lose all its figures, so each item with such a word is taken out alone.
//!
//! This works on JSON that has already failed to parse, so an ordinary message pays nothing for it.

use std::collections::BTreeSet;

use fusebox_shared::{
    lever::{OverrideKind, Stance},
    priority::Priority,
    protocol::{BreakerState, Origin},
    text::quoted,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const NAMED_WORDS: usize = 8;

#[derive(Default)]
struct UnknownWords(BTreeSet<String>);

impl UnknownWords {
    /// Whether `value` is a word that is no `T`, which is then noted. What is not a word at all is left to be refused.
    fn find<T: DeserializeOwned>(&mut self, value: &Value) -> bool {
        let Some(word) = value.as_str().filter(|_| T::deserialize(value).is_err()) else { return false };
        self.0.insert(quoted(word));
        true
    }
}

fn fields<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Map<String, Value>> {
    value.pointer_mut(pointer)?.as_object_mut()
}

fn items<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Vec<Value>> {
    value.pointer_mut(pointer)?.as_array_mut()
}

/// Takes the unknown words out of an agent's status, and names them in its warnings. Tells whether there were any.
pub fn strip_status(status: &mut Value) -> bool {
    let mut unknown = UnknownWords::default();
    if unknown.find::<Origin>(&status["origin"]) {
        status["origin"] = Value::Null;
    }
    for dependency in fields(status, "/dependencies").into_iter().flat_map(Map::values_mut) {
        if unknown.find::<BreakerState>(&dependency["breaker"]) {
            dependency["breaker"] = Value::Null;
        }
        if let Some(transitions) = items(dependency, "/transitions") {
            transitions.retain(|transition| !unknown.find::<BreakerState>(&transition["to"]));
        }
    }
    if let Some(shed) = fields(status, "/inbound/shed") {
        shed.retain(|priority, _| !unknown.find::<Priority>(&Value::from(priority.as_str())));
    }
    if let Some(kept) = items(status, "/ack/conflict") {
        kept.retain(|held| !unknown.find::<OverrideKind>(&held["kind"]));
    }
    // A receipt must still know that the emergency file holds the switch, so its share is carried.
    for position in fields(status, "/emergency").into_iter().flat_map(Map::values_mut) {
        if unknown.find::<Stance>(&position["state"]) {
            let state = if position["percent"] == 0 { Stance::Normal } else { Stance::Degraded };
            position["state"] = state.as_str().into();
        }
    }
    if unknown.0.is_empty() {
        return false;
    }

    let words = Vec::from_iter(unknown.0.into_iter().take(NAMED_WORDS)).join(", ");
    let warning =
        format!("It is newer than the server, which passes over these words in its reports: {words}");
    match items(status, "/warnings") {
        Some(warnings) => warnings.insert(0, warning.into()),
        None => status["warnings"] = vec![warning].into(),
    }
    true
}

/// Does the same for a message that another replica has relayed. A scraped reading needs nothing
/// here, because it leaves out unknown series and breakers as it is parsed.
pub fn strip_relayed(word: &mut Value) {
    if let Some(status) = word.pointer_mut("/status/status") {
        strip_status(status);
    }
}
