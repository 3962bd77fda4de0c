//! Converts between database columns and the domain's types. A value that does not fit is an error,
//! and is never silently replaced by a default.
//!
//! A newer replica may store values that this release does not know. Code that reads several rows
//! must not fail because of one of them: use [`readable`] to skip such a row, or [`readable_part`]
//! to keep what can be understood.

use std::str::FromStr;

use fusebox_api::{Source, SourceKind};
use fusebox_shared::Time;
use serde_json::{Map, Value, json};
use sqlx::{
    Any, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::{Connection, Error, Result, records::Storable};

pub fn decode_error(column: &str, why: impl ToString) -> Error {
    Error(sqlx::Error::ColumnDecode {
        index: column.into(),
        source: why.to_string().into(),
    })
}

pub fn encode_error(why: serde_json::Error) -> Error {
    Error(sqlx::Error::Encode(why.into()))
}

/// Encodes a value as its record.
pub fn to_json(value: &impl Storable) -> Result<String> {
    value.to_json().map_err(encode_error)
}

/// Encodes JSON that has no record, or that must be stored again as it was read.
pub fn to_raw_json(value: &Value) -> Result<String> {
    serde_json::to_string(value).map_err(encode_error)
}

/// Decodes each row, and leaves out those that cannot be decoded.
pub fn readable<T>(table: &str, rows: &[AnyRow], decode: impl Fn(&AnyRow) -> Result<T>) -> Vec<T> {
    let mut items = Vec::new();
    for row in rows {
        match decode(row) {
            Ok(item) => items.push(item),
            // Jobs read some tables every second, so a warning would flood the log.
            Err(error) => tracing::debug!(%error, table, "a row that cannot be read was skipped"),
        }
    }
    items
}

/// Copies each field of `stored` into the object `kept`, unless that would make `kept` unreadable.
/// If a field is itself an object, such as a policy's switches, its readable entries are copied.
pub fn readable_part(
    mut kept: Value,
    stored: &Value,
    is_readable: impl Fn(&Value) -> bool,
) -> Value {
    for (field, value) in stored.as_object().into_iter().flatten() {
        let mut attempt = kept.clone();
        attempt[field] = value.clone();
        if !is_readable(&attempt)
            && let Some(entries) = value.as_object()
        {
            let mut good_entries = Map::new();
            for (name, entry) in entries {
                attempt[field] = json!({ name.as_str(): entry });
                if is_readable(&attempt) {
                    good_entries.insert(name.clone(), entry.clone());
                }
            }
            attempt[field] = Value::Object(good_entries);
        }
        if is_readable(&attempt) {
            kept = attempt;
        }
    }
    kept
}

/// Decodes the JSON in the `body` column of the selected row, if there is one.
pub async fn body<T: Storable>(
    db: &mut Connection,
    select: Query<'_, Any, AnyArguments>,
) -> Result<Option<T>> {
    select
        .fetch_optional(db)
        .await?
        .map(|row| row.json("body"))
        .transpose()
}

/// Decodes the JSON in the `body` column of each selected row, and skips rows that cannot be
/// decoded.
pub async fn bodies<T: Storable>(
    db: &mut Connection,
    select: Query<'_, Any, AnyArguments>,
) -> Result<Vec<T>> {
    let rows = select.fetch_all(db).await?;
    Ok(readable(std::any::type_name::<T>(), &rows, |row| {
        row.json("body")
    }))
}

/// Reads typed values from a row by column name.
pub trait RowExt {
    fn text(&self, column: &str) -> Result<Option<String>>;
    fn integer(&self, column: &str) -> Result<Option<i64>>;

    fn optional<T: FromStr<Err: ToString>>(&self, column: &str) -> Result<Option<T>> {
        self.text(column)?
            .map(|text| text.parse().map_err(|why| decode_error(column, why)))
            .transpose()
    }

    fn parsed<T: FromStr<Err: ToString>>(&self, column: &str) -> Result<T> {
        self.optional(column)?
            .ok_or_else(|| decode_error(column, "null"))
    }

    /// Decodes a column that holds the record of a `T`.
    fn json<T: Storable>(&self, column: &str) -> Result<T> {
        serde_json::from_str(&self.parsed::<String>(column)?)
            .map(T::from_record)
            .map_err(|why| decode_error(column, why))
    }

    /// Reads JSON that has no record, or that this release may understand only in part.
    fn raw_json(&self, column: &str) -> Result<Value> {
        self.parsed(column)
    }

    fn number<T: TryFrom<u64, Error: ToString>>(&self, column: &str) -> Result<T> {
        let number = self
            .integer(column)?
            .and_then(|number| u64::try_from(number).ok());
        T::try_from(number.ok_or_else(|| decode_error(column, "null or negative"))?)
            .map_err(|why| decode_error(column, why))
    }

    fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.number::<u64>(column)? != 0)
    }

    fn time(&self, column: &str) -> Result<Time> {
        self.number(column).map(Time)
    }

    fn source(&self) -> Result<Source> {
        Ok(Source {
            kind: self.parsed("source_kind").unwrap_or(SourceKind::Unknown),
            id: self.parsed("source_id")?,
            name: self.parsed("source_name")?,
        })
    }
}

impl RowExt for AnyRow {
    fn text(&self, column: &str) -> Result<Option<String>> {
        Ok(self.try_get(column)?)
    }

    fn integer(&self, column: &str) -> Result<Option<i64>> {
        Ok(self.try_get(column)?)
    }
}

pub trait BindSource {
    /// Binds `source_kind`, `source_id` and `source_name`.
    fn bind_source(self, source: &Source) -> Self;
}

impl BindSource for Query<'_, Any, AnyArguments> {
    fn bind_source(self, source: &Source) -> Self {
        self.bind(source.kind.as_str())
            .bind(source.id.as_str())
            .bind(source.name.as_str())
    }
}
