//! Holds a parsed document as a tree. Unlike a JSON value, the tree keeps the location of each key
//! and value, the order of the keys, and keys that are repeated.

use serde_json::Value as Json;

/// Where something was written in its document. Both numbers count from 1, and are 0 if the value
/// was not parsed from text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Location {
    pub line: u64,
    pub column: u64,
}

/// A value and its location.
#[derive(Clone, Debug)]
pub struct Node {
    pub location: Location,
    pub value: Value,
}

/// One `key: value` pair of a map.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    /// The location of the key.
    pub location: Location,
    pub node: Node,
}

/// Any value that a YAML or JSON document can hold.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(String),
    List(Vec<Node>),
    /// The entries in the order that they were written, including repeated keys.
    Map(Vec<Entry>),
}

impl Node {
    /// Converts JSON into a tree that has no locations.
    pub fn from_json(json: &Json) -> Self {
        let location = Location::default();
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.clone()),
            Json::String(text) => Value::Text(text.clone()),
            Json::Array(items) => Value::List(items.iter().map(Self::from_json).collect()),
            Json::Object(map) => Value::Map(
                map.iter()
                    .map(|(key, json)| Entry {
                        key: key.clone(),
                        location,
                        node: Self::from_json(json),
                    })
                    .collect(),
            ),
        };
        Self { location, value }
    }

    /// Makes a node for a value that was built in code.
    pub fn without_location(value: Value) -> Self {
        Self {
            location: Location::default(),
            value,
        }
    }
}

impl Entry {
    /// Makes an entry for a value that was built in code.
    pub fn without_location(key: &str, value: Value) -> Self {
        Self {
            key: key.into(),
            location: Location::default(),
            node: Node::without_location(value),
        }
    }
}

impl Value {
    /// Converts the tree to JSON. If a key is repeated, its last value wins.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(number) => Json::Number(number.clone()),
            Self::Text(text) => Json::String(text.clone()),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|entry| (entry.key.clone(), entry.node.value.to_json()))
                .collect(),
        }
    }
}
