//! Reads and writes any number of rows in one statement.
//!
//! A statement for each row costs a round trip for each row, which is too slow for thousands of
//! services on a database that is a few milliseconds away. So the rows are sent as one JSON
//! parameter, which the statement sees as a table called `given`. That table has a column for each
//! cell, and the column `ordinal`, which counts the rows from 0.
//!
//! To look rows up, write `given CROSS JOIN some_table`. SQLite takes that as the order of the
//! join, and uses the index.

use fusebox_domain::ids::ServiceId;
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

/// One column's value in one row.
pub struct Cell {
    column: &'static str,
    sql_type: &'static str,
    value: Value,
}

/// A `TEXT` cell. `None` is `NULL`.
pub fn text(column: &'static str, value: impl Into<Value>) -> Cell {
    Cell {
        column,
        sql_type: "TEXT",
        value: value.into(),
    }
}

/// A `BIGINT` cell. `None` is `NULL`.
pub fn integer(column: &'static str, value: impl Into<Value>) -> Cell {
    Cell {
        column,
        sql_type: "BIGINT",
        value: value.into(),
    }
}

/// Rows that all have the same columns. While there are none, no statement is sent.
#[derive(Default)]
pub struct Rows {
    /// Each column's name and type, taken from the first row.
    columns: Vec<(&'static str, &'static str)>,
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
        let mut columns = String::from("CAST(value ->> 0 AS BIGINT) AS ordinal");
        for (index, (column, sql_type)) in self.columns.iter().enumerate() {
            columns += &format!(", CAST(value ->> {} AS {sql_type}) AS {column}", index + 1);
        }
        Ok(Statement {
            columns,
            body: statement.to_owned(),
            rows: serde_json::to_string(&self.values).map_err(encode_error)?,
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
        let query = self.encode(select)?.into_query(db);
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
    /// The select list that makes the table `given`.
    columns: String,
    body: String,
    /// The rows, encoded as JSON.
    rows: String,
}

impl Statement {
    /// The SQL is made only of this program's own literals. Every value travels in the parameter.
    fn into_query(self, db: &Connection) -> Query<'static, Any, AnyArguments> {
        let elements = if db.is_sqlite() {
            "json_each($1)"
        } else {
            "jsonb_array_elements(CAST($1 AS JSONB))"
        };
        let Self {
            columns,
            body,
            rows,
        } = self;
        let sql = format!("WITH given AS MATERIALIZED (SELECT {columns} FROM {elements}) {body}");
        query(AssertSqlSafe(sql)).bind(rows)
    }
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
            let query = statement.into_query(db);
            query.execute(&mut *db).await?;
        }
        Ok(())
    }
}
