//! This crate holds all of the server's SQL, so that no other crate has to know which database it
//! runs on.
//!
//! The `database` module connects to SQLite or PostgreSQL and hides the differences between them.
//! Each of the other public modules reads and writes one group of tables, on a connection or a
//! transaction that the caller provides. The `records` module defines the JSON that is stored.
//!
//! One set of statements runs on both databases. Statements use `$1` placeholders, and every column
//! is `BIGINT`, `TEXT` or `BYTEA`, because sqlx's `Any` driver reads no other type in the same way
//! on both.

pub mod access;
pub mod alert_periods;
pub mod answers;
pub mod audit;
pub mod backup;
pub mod bulk;
pub mod changes;
mod codec;
pub mod conflicts;
mod database;
pub mod dedup_keys;
mod edit;
pub mod environments;
#[cfg(test)]
mod format_tests;
pub mod glass_breaks;
pub mod handoffs;
pub mod history;
pub mod identity;
pub mod outbox;
pub mod overrides;
pub mod policies;
pub mod recent_changes;
mod records;
pub mod replicas;
pub mod reviews;
pub mod revisions;
mod rows;
pub mod rules;
pub mod services;
pub mod switches;
pub mod targets;
pub mod teams;
pub mod version_status;
pub mod writes;

pub use database::url::DatabaseUrl;
use fusebox_domain::ids::ServiceId;
pub use records::side_file::SideFileRecord;
use sqlx::Any;

pub use self::database::{
    Store,
    connection::{Connection, Transaction},
    errors::Error,
    pools::within,
    postgres::Probe,
};

pub type Result<T> = std::result::Result<T, Error>;

/// Builds a statement whose first two parameters are the service's environment and name.
fn service_query(
    id: &ServiceId,
    sql: &'static str,
) -> sqlx::query::Query<'static, Any, sqlx::any::AnyArguments> {
    sqlx::query(sql)
        .bind(id.environment.to_string())
        .bind(id.name.to_string())
}
