//! All the SQL. One set of statements runs on SQLite and PostgreSQL; `place`, `sqlite` and `postgres` hold the
//! differences.
//!
//! Statements are static, with `$1` placeholders, and columns are `BIGINT`, `TEXT` or `BYTEA`: through sqlx's `Any`
//! driver nothing else reads the same on both.

pub mod access;
pub mod answers;
pub mod audit;
pub mod backup;
pub mod bulk;
mod cells;
pub mod changes;
pub mod conflicts;
mod database;
mod edit;
pub mod environments;
pub mod episodes;
pub mod fates;
pub mod handoffs;
pub mod history;
pub mod identity;
pub mod once;
pub mod outbox;
pub mod overrides;
pub mod policies;
pub mod replicas;
pub mod reviews;
pub mod revisions;
mod rows;
pub mod rules;
pub mod services;
pub mod switches;
pub mod targets;
pub mod writes;

use fusebox_domain::ids::ServiceId;
use sqlx::Any;

pub use self::database::{
    Store,
    connection::{Connection, Transaction},
    errors::Error,
    place::Place,
    pools::within,
    postgres::Probe,
};

pub type Result<T> = std::result::Result<T, Error>;

/// A statement whose first two parameters are the service.
fn about(id: &ServiceId, sql: &'static str) -> sqlx::query::Query<'static, Any, sqlx::any::AnyArguments> {
    sqlx::query(sql).bind(id.environment.to_string()).bind(id.name.to_string())
}
