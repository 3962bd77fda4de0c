//! This module reads the API's JSON into its types, with as little compiled code as possible.
//!
//! Serde compiles a reader for each type, and with a general deserializer those readers take a
//! seventh of the bundle. This deserializer keeps them small in two ways. Its error holds no
//! message, so no code is compiled to format one. It also hands a struct its fields in the order of
//! their declaration, so no code is compiled to match their names.
//!
//! In return, a field may not have an alias, and the keys of a map must be strings.

use std::{fmt, slice};

use serde::{
    de::{
        self, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
        VariantAccess, Visitor, value::BorrowedStrDeserializer,
    },
    forward_to_deserialize_any,
};
use serde_json::{Map, Value, map};

/// Returns `None` if `text` is not JSON of this type.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(Reader(&parse(text)?)).ok()
}

fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok()
}

static NULL: Value = Value::Null;

#[derive(Debug)]
struct Mismatch;

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the JSON is not of the expected type")
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

struct Reader<'de>(&'de Value);

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => {
                if let Some(whole) = number.as_u64() {
                    visitor.visit_u64(whole)
                } else if let Some(negative) = number.as_i64() {
                    visitor.visit_i64(negative)
                } else {
                    visitor.visit_f64(number.as_f64().ok_or(Mismatch)?)
                }
            }
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_seq(Items(self.0.as_array().ok_or(Mismatch)?.iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_map(Entries {
            rest: self.0.as_object().ok_or(Mismatch)?.iter(),
            value: &NULL,
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let mut fields = Fields {
            object: self.0.as_object().ok_or(Mismatch)?,
            names: names.iter(),
        };
        let value = visitor.visit_seq(&mut fields)?;
        // Serde lists aliases among the names. They would shift values into the wrong fields.
        if fields.names.len() == 0 {
            Ok(value)
        } else {
            Err(Mismatch)
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_enum(Variant::of(self.0).ok_or(Mismatch)?)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

struct Items<'de>(slice::Iter<'de, Value>);

impl<'de> SeqAccess<'de> for Items<'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        self.0
            .next()
            .map(|item| seed.deserialize(Reader(item)))
            .transpose()
    }
}

/// An object's values, in the order in which a struct declares its fields.
struct Fields<'de> {
    object: &'de Map<String, Value>,
    names: slice::Iter<'static, &'static str>,
}

impl<'de> Fields<'de> {
    /// Returns `None` if the object lacks the next field.
    fn next_value(&mut self) -> Option<&'de Value> {
        self.object.get(*self.names.next()?)
    }
}

impl<'de> SeqAccess<'de> for Fields<'de> {
    type Error = Mismatch;

    /// A missing field is read as null. If its type has no null, the struct takes the field's
    /// default, or fails.
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let value = self.next_value();
        match seed.deserialize(Reader(value.unwrap_or(&NULL))) {
            Ok(field) => Ok(Some(field)),
            Err(Mismatch) if value.is_none() => Ok(None),
            Err(Mismatch) => Err(Mismatch),
        }
    }
}

struct Entries<'de> {
    rest: map::Iter<'de>,
    /// The value of the key that was read last.
    value: &'de Value,
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let Some((key, value)) = self.rest.next() else {
            return Ok(None);
        };
        self.value = value;
        seed.deserialize(BorrowedStrDeserializer::new(key))
            .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        seed.deserialize(Reader(self.value))
    }
}

/// An enum's value: `"name"`, or `{ "name": content }`.
struct Variant<'de> {
    name: &'de str,
    content: &'de Value,
}

impl<'de> Variant<'de> {
    fn of(value: &'de Value) -> Option<Self> {
        if let Some(name) = value.as_str() {
            return Some(Self {
                name,
                content: &NULL,
            });
        }
        let (name, content) = value.as_object()?.iter().next()?;
        Some(Self { name, content })
    }
}

impl<'de> EnumAccess<'de> for Variant<'de> {
    type Error = Mismatch;
    type Variant = Reader<'de>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Reader<'de>), Mismatch> {
        let variant = seed.deserialize(BorrowedStrDeserializer::<Mismatch>::new(self.name))?;
        Ok((variant, Reader(self.content)))
    }
}

impl<'de> VariantAccess<'de> for Reader<'de> {
    type Error = Mismatch;

    fn unit_variant(self) -> Result<(), Mismatch> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Mismatch> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_struct("", names, visitor)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct Wrapper(i64);

    #[derive(Debug, Deserialize, PartialEq)]
    enum External {
        Unit,
        One(u8),
        Pair(u8, f64),
        Named { flag: bool },
    }

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(tag = "kind")]
    enum Tagged {
        Only { number: u32 },
    }

    #[derive(Debug, Deserialize, PartialEq)]
    struct Plain {
        #[serde(default)]
        list: Vec<External>,
        optional: Option<String>,
        #[serde(rename = "for")]
        renamed: Wrapper,
        tagged: Tagged,
        map: BTreeMap<String, (f64, Value)>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    struct Flattened {
        #[serde(flatten)]
        plain: Plain,
    }

    #[test]
    fn it_agrees_with_serde_json_on_missing_null_and_mistyped_fields() {
        let whole = json!({
            "list": ["Unit", { "One": 1 }, { "Pair": [2, 3] }, { "Named": { "flag": true } }],
            "optional": "é",
            "for": -5,
            "tagged": { "kind": "Only", "number": 7 },
            "map": { "key": [0.5, { "any": [null, u64::MAX] }] },
            "from_a_newer_server": [1],
        });
        assert!(from_json::<Plain>(&whole.to_string()).is_some());
        let mut texts = vec![whole.to_string(), "{".to_owned()];
        for name in whole.as_object().unwrap().keys() {
            let mut changed = whole.clone();
            for other in [Value::Null, json!("text"), json!(1.5), json!({})] {
                changed[name] = other;
                texts.push(changed.to_string());
            }
            changed.as_object_mut().unwrap().remove(name);
            texts.push(changed.to_string());
        }
        for text in texts {
            assert_eq!(
                from_json::<Plain>(&text),
                serde_json::from_str(&text).ok(),
                "{text}"
            );
            assert_eq!(
                from_json::<Flattened>(&text),
                serde_json::from_str(&text).ok(),
                "{text}"
            );
        }
    }

    #[test]
    fn a_struct_with_an_alias_is_refused_and_not_misread() {
        #[derive(Debug, Deserialize, PartialEq)]
        struct Aliased {
            #[serde(alias = "old")]
            first: Option<u8>,
            second: Option<u8>,
        }
        assert_eq!(from_json::<Aliased>(r#"{ "first": 1, "second": 2 }"#), None);
    }
}
