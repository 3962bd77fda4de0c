//! Generates the JSON Schema of a policy document, so that a text editor can complete and check a
//! policy.
//!
//! The schema knows each field, its kind and its default. It is stricter than the parser about
//! letter case, and it does not check the rules that involve more than one field.

use serde_json::{Value, json};

use super::{
    Rule,
    fields::{Absent, Field, Kind, PARTS, Part},
};
use crate::limits::{GUARD_MEMBERS, GUARDS};

const NAME: &str = "^[A-Za-z0-9._-]{1,128}$";
const NUMBER: &str = r"[0-9]*\.?[0-9]+";
const UNIT: &str = "(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hr|hours?|d|days?)";

fn block() -> Value {
    json!({ "type": "object", "additionalProperties": false, "properties": {} })
}

fn map_of(entry: Value) -> Value {
    json!({ "type": ["object", "null"], "propertyNames": { "pattern": NAME }, "additionalProperties": entry })
}

/// Converts a keyword to the JSON value that YAML would read it as, such as a boolean for `true`.
fn literal(word: &str) -> Value {
    serde_json::from_str(word).unwrap_or_else(|_| word.into())
}

fn kind_schema(kind: Kind) -> Value {
    let text = |pattern: String| json!({ "type": "string", "pattern": format!("^({pattern})$") });
    let one_or_more = |item: Value| json!({ "anyOf": [{ "type": "array", "items": item }, item] });
    let duration = format!("({NUMBER} *{UNIT} *)+");
    let name = json!({ "type": "string", "pattern": NAME });
    match kind {
        Kind::Text => json!({ "type": "string", "minLength": 1 }),
        Kind::Name => name,
        Kind::Duration => text(duration),
        Kind::Percent => text(format!("{NUMBER} *%")),
        Kind::Rate => text(format!("{NUMBER} */ *{UNIT}")),
        Kind::Integer(min, max) => json!({ "type": "integer", "minimum": min, "maximum": max }),
        Kind::Multiplier => json!({ "type": "number", "minimum": 1, "maximum": 100 }),
        Kind::Choice(words) => {
            json!({ "enum": Vec::from_iter(words.iter().map(|word| literal(word))) })
        }
        Kind::Window => text(format!("[0-9]+ *calls?|{duration}")),
        Kind::HedgeAfter => text(format!("p95|p99|{duration}")),
        Kind::Errors => one_or_more(json!({ "anyOf": [
            { "enum": ["connect", "timeout", "5xx", "transient", "rejected"] },
            { "type": "integer", "minimum": 400, "maximum": 599 },
        ] })),
        Kind::Body => json!({}),
        Kind::Names => one_or_more(name),
        Kind::Layers => map_of(kind_schema(Kind::Integer(1, 100))),
    }
}

/// Adds `field` to the schema `parent` at the path `keys`, and creates the blocks on the way.
fn add_field(mut parent: &mut Value, keys: &[&str], field: &Field, inherits: bool) {
    let Some((last, above)) = keys.split_last() else {
        return;
    };
    for key in above {
        parent = &mut parent["properties"][key];
        if parent.is_null() {
            *parent = block();
        }
        // Some blocks may also be a single keyword, as in `budget: none`.
        if let Some(words) = parent
            .as_object_mut()
            .and_then(|object| object.remove("enum"))
        {
            parent["anyOf"] = json!([{ "enum": words }, { "type": "object" }]);
            parent["additionalProperties"] = false.into();
        }
    }
    let mut schema = kind_schema(field.kind);
    schema["description"] = format!("{}. {}", field.label, field.help).into();
    match field.absent {
        Absent::Default(_) if inherits => {}
        Absent::Default(words) if field.kind == Kind::Errors => {
            schema["default"] = words.split(", ").map(literal).collect();
        }
        Absent::Default(word) => schema["default"] = literal(word),
        Absent::Required(example) => {
            schema["examples"] = json!([example]);
            match parent["required"].as_array_mut() {
                Some(required) => required.push(json!(last)),
                None => parent["required"] = json!([last]),
            }
        }
        Absent::RequiredUnless(example, flag) => {
            schema["examples"] = json!([example]);
            let is_set = json!({ "required": [flag], "properties": { flag: { "const": true } } });
            parent["anyOf"] = json!([{ "required": [last] }, is_set]);
        }
        Absent::Means(_) => {}
    }
    parent["properties"][last] = schema;
}

fn part_schema(part: &Part) -> Value {
    let mut schema = block();
    for group in part.groups {
        for field in part.fields(group) {
            let keys: Vec<_> = group.keys(field).collect();
            add_field(&mut schema, &keys, field, part.inherits);
        }
        if part.can_drop(group) {
            let block = &mut schema["properties"][group.block];
            *block = json!({ "anyOf": [{ "enum": ["none"] }, block.take()] });
        }
    }
    if let Some(route) = part.routes {
        schema["properties"][route.key] = json!({ "type": ["array", "null"], "maxItems": crate::limits::ROUTES, "items": part_schema(route) });
    }
    if part.takes_waivers {
        schema["properties"]["waive"] = json!({
            "description": "Lint rules that are accepted here, each with its reason.",
            "type": ["object", "null"],
            "propertyNames": { "enum": Rule::ALL },
            "additionalProperties": kind_schema(Kind::Text),
        });
    }
    if part.entry.is_some() {
        map_of(schema)
    } else {
        schema
    }
}

fn guards_schema() -> Value {
    json!({
        "description": "Limits on how many switches and dependencies may be out of use at once.",
        "type": ["array", "null"],
        "maxItems": GUARDS,
        "items": {
            "type": "object",
            "additionalProperties": false,
            "required": ["at_most", "of", "because"],
            "properties": {
                "at_most": kind_schema(Kind::Integer(0, GUARD_MEMBERS as u32)),
                "of": kind_schema(Kind::Names),
                "because": kind_schema(Kind::Text),
            },
        },
    })
}

pub fn schema() -> Value {
    let mut root = part_schema(&PARTS[0]);
    for part in &PARTS[1..] {
        root["properties"][part.key] = part_schema(part);
    }
    root["properties"]["service"] = kind_schema(Kind::Name);
    root["properties"]["guards"] = guards_schema();
    root["required"] = json!(["service"]);
    root["title"] = "Fusebox policy".into();
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root
}
