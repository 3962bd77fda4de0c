//! Reads a row's cells as the domain's types. A cell that does not fit is an error, never a default.

use std::str::FromStr;

use fusebox_shared::{Time, api::Source};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Any, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use super::{Connection, Result};

pub fn damaged(column: &str, why: impl ToString) -> sqlx::Error {
    sqlx::Error::ColumnDecode { index: column.into(), source: why.to_string().into() }
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| sqlx::Error::Encode(error.into()))
}

/// The JSON in the `body` column of each row.
pub async fn bodies<T: DeserializeOwned>(
    db: &mut Connection,
    select: Query<'_, Any, AnyArguments>,
) -> Result<Vec<T>> {
    select.fetch_all(db).await?.iter().map(|row| row.json("body")).collect()
}

pub trait Cells {
    fn text(&self, column: &str) -> Result<Option<String>>;
    fn integer(&self, column: &str) -> Result<Option<i64>>;

    fn maybe<T: FromStr<Err: ToString>>(&self, column: &str) -> Result<Option<T>> {
        self.text(column)?.map(|text| text.parse().map_err(|why| damaged(column, why))).transpose()
    }

    fn parsed<T: FromStr<Err: ToString>>(&self, column: &str) -> Result<T> {
        self.maybe(column)?.ok_or_else(|| damaged(column, "null"))
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_str(&self.parsed::<String>(column)?).map_err(|why| damaged(column, why))
    }

    fn number<T: TryFrom<u64, Error: ToString>>(&self, column: &str) -> Result<T> {
        let number = self.integer(column)?.and_then(|number| u64::try_from(number).ok());
        T::try_from(number.ok_or_else(|| damaged(column, "null or negative"))?)
            .map_err(|why| damaged(column, why))
    }

    fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.number::<u64>(column)? != 0)
    }

    fn time(&self, column: &str) -> Result<Time> {
        self.number(column).map(Time)
    }

    fn source(&self) -> Result<Source> {
        Ok(Source {
            kind: self.parsed("source_kind")?,
            id: self.parsed("source_id")?,
            name: self.parsed("source_name")?,
        })
    }
}

impl Cells for AnyRow {
    fn text(&self, column: &str) -> Result<Option<String>> {
        self.try_get(column)
    }

    fn integer(&self, column: &str) -> Result<Option<i64>> {
        self.try_get(column)
    }
}

pub trait BindSource {
    /// Binds `source_kind`, `source_id` and `source_name`.
    fn bind_source(self, source: &Source) -> Self;
}

impl BindSource for Query<'_, Any, AnyArguments> {
    fn bind_source(self, source: &Source) -> Self {
        self.bind(source.kind.as_str()).bind(source.id.as_str()).bind(source.name.as_str())
    }
}
