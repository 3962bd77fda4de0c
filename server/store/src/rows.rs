//! Reads and writes any number of rows in one statement.
//!
//! A statement for each row costs a round trip for each row, which is too slow for thousands of
//! services on a database that is a few milliseconds away. So the rows are sent as one JSON
//! parameter, which the statement sees as a table called `given`. That table has a column for each
//! cell, and the column `ordinal`, which counts the rows from 0.
//!
//! A single row is sent as ordinary parameters instead. It can hold the names of a whole fleet, and
//! escaping and parsing those as JSON would delay a flip.
//!
//! To look rows up, write `given CROSS JOIN some_table`. SQLite takes that as the order of the
//! join, and uses the index.

use fusebox_domain::ids::ServiceId;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::{
    Any, AssertSqlSafe,
    any::{AnyArguments, AnyRow},
    query,
    query::Query,
};

use crate::{
    Connection, Result,
    codec::{RowExt, encode_error},
};

#[derive(Clone, Copy)]
enum SqlType {
    Text,
    BigInt,
}

impl SqlType {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "TEXT",
            Self::BigInt => "BIGINT",
        }
    }
}

/// One column's value in one row.
pub struct Cell {
    column: &'static str,
    sql_type: SqlType,
    value: Value,
}

/// A `TEXT` cell. `None` is `NULL`.
pub fn text(column: &'static str, value: impl Into<Value>) -> Cell {
    Cell {
        column,
        sql_type: SqlType::Text,
        value: value.into(),
    }
}

/// A `BIGINT` cell. `None` is `NULL`.
pub fn integer(column: &'static str, value: impl Into<Value>) -> Cell {
    Cell {
        column,
        sql_type: SqlType::BigInt,
        value: value.into(),
    }
}

/// Rows that all have the same columns. While there are none, no statement is sent.
#[derive(Default)]
pub struct Rows {
    /// Each column's name and type, taken from the first row.
    columns: Vec<(&'static str, SqlType)>,
    /// Each row's ordinal, followed by its cells.
    values: Vec<Vec<Value>>,
}

impl Rows {
    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let mut row = vec![Value::from(self.values.len())];
        for cell in cells {
            if self.values.is_empty() {
                self.columns.push((cell.column, cell.sql_type));
            }
            row.push(cell.value);
        }
        self.values.push(row);
    }

    /// Adds a row that begins with the columns `environment` and `service`.
    pub fn push_for(&mut self, id: &ServiceId, cells: impl IntoIterator<Item = Cell>) {
        let service = [
            text("environment", id.environment.as_str()),
            text("service", id.name.as_str()),
        ];
        self.push(service.into_iter().chain(cells));
    }

    fn encode(&self, statement: &str) -> Result<Statement> {
        let given = match self.values.as_slice() {
            [row] => Given::One(row[1..].to_vec()),
            rows => Given::Many(serde_json::to_string(rows).map_err(encode_error)?),
        };
        Ok(Statement {
            columns: self.columns.clone(),
            given,
            body: statement.to_owned(),
        })
    }

    pub async fn execute(&self, db: &mut Connection, statement: &'static str) -> Result<()> {
        let mut statements = Statements::default();
        statements.add(self, statement)?;
        statements.send(db).await
    }

    /// Runs `select`, and groups its results by the given row that each belongs to. The statement
    /// must select `ordinal`.
    pub async fn look_up(
        &self,
        db: &mut Connection,
        select: &'static str,
    ) -> Result<Vec<Vec<AnyRow>>> {
        let mut found = vec![Vec::new(); self.values.len()];
        if self.values.is_empty() {
            return Ok(found);
        }
        let query = self.encode(select)?.into_query(db)?;
        for row in query.fetch_all(db).await? {
            let ordinal: usize = row.number("ordinal")?;
            if let Some(rows) = found.get_mut(ordinal) {
                rows.push(row);
            }
        }
        Ok(found)
    }
}

struct Statement {
    columns: Vec<(&'static str, SqlType)>,
    given: Given,
    body: String,
}

enum Given {
    /// The cells of the only row.
    One(Vec<Value>),
    /// The rows, encoded as JSON.
    Many(String),
}

impl Statement {
    /// The SQL is made only of this program's own literals. Every value travels in a parameter.
    fn into_query(self, db: &Connection) -> Result<Query<'static, Any, AnyArguments>> {
        let Self {
            columns,
            given,
            body,
        } = self;
        let select_list = |cell: fn(usize) -> String| {
            let mut list = String::new();
            for (number, (column, sql_type)) in (1..).zip(&columns) {
                list += &format!(
                    ", CAST({} AS {}) AS {column}",
                    cell(number),
                    sql_type.name()
                );
            }
            list
        };
        match given {
            Given::One(cells) => {
                let list = select_list(|number| format!("${number}"));
                let sql =
                    format!("WITH given AS (SELECT CAST(0 AS BIGINT) AS ordinal{list}) {body}");
                let mut query = query(AssertSqlSafe(sql));
                for ((_, sql_type), cell) in columns.iter().zip(cells) {
                    query = match sql_type {
                        SqlType::Text => query.bind(parameter::<String>(cell)?),
                        SqlType::BigInt => query.bind(parameter::<i64>(cell)?),
                    };
                }
                Ok(query)
            }
            Given::Many(rows) => {
                let elements = if db.is_sqlite() {
                    "json_each($1)"
                } else {
                    "jsonb_array_elements(CAST($1 AS JSONB))"
                };
                let list = select_list(|number| format!("value ->> {number}"));
                let select =
                    format!("SELECT CAST(value ->> 0 AS BIGINT) AS ordinal{list} FROM {elements}");
                let sql = format!("WITH given AS MATERIALIZED ({select}) {body}");
                Ok(query(AssertSqlSafe(sql)).bind(rows))
            }
        }
    }
}

fn parameter<T: DeserializeOwned>(cell: Value) -> Result<Option<T>> {
    serde_json::from_value(cell).map_err(encode_error)
}

/// Statements that are ready to send. Encoding many rows takes time, and this type lets a caller do
/// it before taking the write lock.
#[derive(Default)]
pub struct Statements(Vec<Statement>);

impl Statements {
    pub fn add(&mut self, rows: &Rows, statement: &'static str) -> Result<()> {
        self.push(rows, statement)
    }

    /// Inserts the rows into the columns of the same names. `on_conflict` may be empty.
    pub fn insert(
        &mut self,
        rows: &Rows,
        table: &'static str,
        on_conflict: &'static str,
    ) -> Result<()> {
        let names: Vec<_> = rows.columns.iter().map(|(name, _)| *name).collect();
        let names = names.join(", ");
        // Without a WHERE clause, SQLite would read the ON of ON CONFLICT as part of a join.
        self.push(
            rows,
            &format!(
                "INSERT INTO {table} ({names}) SELECT {names} FROM given WHERE true {on_conflict}"
            ),
        )
    }

    fn push(&mut self, rows: &Rows, statement: &str) -> Result<()> {
        if !rows.values.is_empty() {
            self.0.push(rows.encode(statement)?);
        }
        Ok(())
    }

    pub async fn send(self, db: &mut Connection) -> Result<()> {
        for statement in self.0 {
            let query = statement.into_query(db)?;
            query.execute(&mut *db).await?;
        }
        Ok(())
    }
}
