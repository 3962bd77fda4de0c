//! The tree of values, and its conversions from and to JSON.

use serde_json::Value as Json;

#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub line: u64,
    pub column: u64,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub place: Place,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(String),
    List(Vec<Node>),
    /// In the order written, repeated keys included.
    Map(Vec<Entry>),
}

impl Node {
    pub fn from_json(json: &Json) -> Self {
        let place = Place::default();
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.clone()),
            Json::String(text) => Value::Text(text.clone()),
            Json::Array(items) => Value::List(items.iter().map(Self::from_json).collect()),
            Json::Object(map) => Value::Map(
                map.iter()
                    .map(|(key, json)| Entry { key: key.clone(), place, node: Self::from_json(json) })
                    .collect(),
            ),
        };
        Self { place, value }
    }

    pub fn placeless(value: Value) -> Self {
        Self { place: Place::default(), value }
    }
}

impl Entry {
    pub fn placeless(key: &str, value: Value) -> Self {
        Self { key: key.into(), place: Place::default(), node: Node::placeless(value) }
    }
}

impl Value {
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(number) => Json::Number(number.clone()),
            Self::Text(text) => Json::String(text.clone()),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Map(entries) => {
                entries.iter().map(|it| (it.key.clone(), it.node.value.to_json())).collect()
            }
        }
    }
}
