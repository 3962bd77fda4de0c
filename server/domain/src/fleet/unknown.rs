//! Removes the enum values that this release does not know from a newer agent's or replica's
//! message.
//!
//! Refusing the whole message would show a working agent as stale and lose all its figures, so only
//! the items with such a value are taken out.
//!
//! This works on JSON that has already failed to parse, so an ordinary message pays nothing for it.

use std::collections::BTreeSet;

use fusebox_shared::{
    control::{ControlMode, OverrideKind},
    priority::Priority,
    protocol::{BreakerState, Origin},
    text::quoted,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const MAX_NAMED_VALUES: usize = 8;

#[derive(Default)]
struct UnknownValues(BTreeSet<String>);

impl UnknownValues {
    /// Whether `value` is a string that is not a valid `T`. If so, it is recorded. A value of
    /// another type is left for the parser to refuse.
    fn find<T: DeserializeOwned>(&mut self, value: &Value) -> bool {
        let Some(text) = value.as_str().filter(|_| T::deserialize(value).is_err()) else {
            return false;
        };
        self.0.insert(quoted(text));
        true
    }
}

fn fields<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Map<String, Value>> {
    value.pointer_mut(pointer)?.as_object_mut()
}

fn items<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Vec<Value>> {
    value.pointer_mut(pointer)?.as_array_mut()
}

/// Takes the unknown values out of an agent's status, names them in its warnings, and returns
/// whether there were any.
pub fn strip_status(status: &mut Value) -> bool {
    let mut unknown = UnknownValues::default();
    if unknown.find::<Origin>(&status["origin"]) {
        status["origin"] = Value::Null;
    }
    for dependency in fields(status, "/dependencies")
        .into_iter()
        .flat_map(Map::values_mut)
    {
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
        kept.retain(|active| !unknown.find::<OverrideKind>(kind_of(active)));
    }
    // A receipt must still know that the emergency file holds the switch, so its share is kept.
    for position in fields(status, "/emergency")
        .into_iter()
        .flat_map(Map::values_mut)
    {
        if unknown.find::<ControlMode>(&position["state"]) {
            let state = if position["percent"] == 0 {
                ControlMode::Normal
            } else {
                ControlMode::Degraded
            };
            position["state"] = state.as_str().into();
        }
    }
    if unknown.0.is_empty() {
        return false;
    }

    let words = unknown
        .0
        .into_iter()
        .take(MAX_NAMED_VALUES)
        .collect::<Vec<_>>()
        .join(", ");
    let warning = format!(
        "It is newer than the server, which passes over these words in its reports: {words}"
    );
    match items(status, "/warnings") {
        Some(warnings) => warnings.insert(0, warning.into()),
        None => status["warnings"] = vec![warning].into(),
    }
    true
}

/// Does the same as [`strip_status`] for a message from another replica. A scraped reading needs
/// nothing here, because unknown series and breakers are left out as it is parsed.
pub fn strip_gossip(message: &mut Value) {
    if let Some(status) = message.pointer_mut("/status/status") {
        strip_status(status);
    }
}

/// Returns the kind of an override in a snapshot, whether or not it is scoped.
pub fn kind_of(entry: &Value) -> &Value {
    entry.get("scoped_kind").unwrap_or(&entry["kind"])
}
