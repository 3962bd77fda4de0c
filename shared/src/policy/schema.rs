//! The JSON Schema of one policy document, for editors.
//!
//! It knows each field, its kind and its default. It asks for names and words in lower case, which the reader does
//! not, and leaves rules between fields to the reader.

use serde_json::{Value, json};

use super::{
    Rule,
    fields::{Absent, Field, Kind, PARTS, Part},
};

const NAME: &str = "^[A-Za-z0-9._-]{1,128}$";
const NUMBER: &str = r"[0-9]*\.?[0-9]+";
const UNIT: &str = "(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hr|hours?|d|days?)";

fn block() -> Value {
    json!({ "type": "object", "additionalProperties": false, "properties": {} })
}

fn named(entry: Value) -> Value {
    json!({ "type": ["object", "null"], "propertyNames": { "pattern": NAME }, "additionalProperties": entry })
}

/// A word as JSON would hold it.
fn literal(word: &str) -> Value {
    serde_json::from_str(word).unwrap_or_else(|_| word.into())
}

fn of_kind(kind: Kind) -> Value {
    let text = |pattern: String| json!({ "type": "string", "pattern": format!("^({pattern})$") });
    let one_or_more = |item: Value| json!({ "anyOf": [{ "type": "array", "items": item }, item] });
    let (duration, name) = (format!("({NUMBER} *{UNIT} *)+"), json!({ "type": "string", "pattern": NAME }));
    match kind {
        Kind::Text => json!({ "type": "string", "minLength": 1 }),
        Kind::Name => name,
        Kind::Duration => text(duration),
        Kind::Percent => text(format!("{NUMBER} *%")),
        Kind::Rate => text(format!("{NUMBER} */ *{UNIT}")),
        Kind::Whole(least, most) => json!({ "type": "integer", "minimum": least, "maximum": most }),
        Kind::Multiplier => json!({ "type": "number", "minimum": 1, "maximum": 100 }),
        Kind::Choice(words) => json!({ "enum": Vec::from_iter(words.iter().map(|word| literal(word))) }),
        Kind::Window => text(format!("[0-9]+ *calls?|{duration}")),
        Kind::HedgeAfter => text(format!("p95|p99|{duration}")),
        Kind::Errors => one_or_more(json!({ "anyOf": [
            { "enum": ["connect", "timeout", "5xx", "transient", "rejected"] },
            { "type": "integer", "minimum": 400, "maximum": 599 },
        ] })),
        Kind::Names => one_or_more(name),
        Kind::Layers => named(of_kind(Kind::Whole(1, 100))),
    }
}

fn add(mut parent: &mut Value, keys: &[&str], field: &Field) {
    let Some((last, above)) = keys.split_last() else { return };
    for key in above {
        parent = &mut parent["properties"][key];
        if parent.is_null() {
            *parent = block();
        }
        // A block that may also be one word, as in `budget: none`.
        if let Some(words) = parent.as_object_mut().and_then(|it| it.remove("enum")) {
            parent["anyOf"] = json!([{ "enum": words }, { "type": "object" }]);
            parent["additionalProperties"] = false.into();
        }
    }
    let mut schema = of_kind(field.kind);
    schema["description"] = format!("{}. {}", field.label, field.help).into();
    match field.absent {
        Absent::Default(words) if field.kind == Kind::Errors => {
            schema["default"] = words.split(", ").map(literal).collect();
        }
        Absent::Default(word) => schema["default"] = literal(word),
        Absent::Required(example) => {
            schema["examples"] = json!([example]);
            parent["required"] = json!([last]);
        }
        Absent::Means(_) => {}
    }
    parent["properties"][last] = schema;
}

fn of_part(part: &Part) -> Value {
    let mut schema = block();
    for group in part.groups {
        group.fields.iter().for_each(|field| add(&mut schema, &Vec::from_iter(group.keys(field)), field));
    }
    if part.takes_waivers {
        schema["properties"]["waive"] = json!({
            "description": "Lint rules that are accepted here, each with its reason.",
            "type": ["object", "null"],
            "propertyNames": { "enum": Rule::ALL },
            "additionalProperties": of_kind(Kind::Text),
        });
    }
    if part.entry.is_some() { named(schema) } else { schema }
}

pub fn schema() -> Value {
    let mut root = of_part(&PARTS[0]);
    PARTS[1..].iter().for_each(|part| root["properties"][part.key] = of_part(part));
    root["properties"]["service"] = of_kind(Kind::Name);
    root["required"] = json!(["service"]);
    root["title"] = "Fusebox policy".into();
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root
}
