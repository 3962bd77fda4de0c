//! Every row of a database, read out at one moment or written into an empty one, in a form that both engines share.

use std::{collections::BTreeMap, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Column, Executor, Row as _, any::AnyRow, query, query_scalar};

use super::{Connection, Place, Result, Schema, changes, place::newer};

/// Each after those that it refers to. A table that a migration adds must be added here, and none is ever removed.
const MAIN: &[&str] = &[
    "meta",
    "users",
    "sessions",
    "tokens",
    "environments",
    "services",
    "policy_versions",
    "fates",
    "overrides",
    "revisions",
    "settled_revisions",
    "audit",
    "answers",
    "targets",
    "switch_uses",
    "stepped_releases",
    "bulk_changes",
    "alert_rules",
    "done_once",
    "destinations",
    "outbox",
    "burn_episodes",
    "handoff_notes",
    "handoffs",
];
const HISTORY: &[&str] = &["history_cursors", "history_cursor_pages", "history_blocks", "history_spans"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Main,
    History,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    Number(i64),
    Text(String),
    Bytes { base64: String },
}

/// By column, without its nulls.
pub type Row = BTreeMap<String, Cell>;

/// One part of a database, in a transaction.
pub struct Tables {
    db: Connection,
    /// Those that it has at its version.
    pub names: Vec<&'static str>,
    /// Of its last migration.
    pub version: i64,
}

fn refusal(why: impl Into<String>) -> sqlx::Error {
    io::Error::other(why.into()).into()
}

impl Part {
    fn of(self, place: &Place) -> (Place, Schema, &'static [&'static str]) {
        match self {
            Self::Main => (place.clone(), Schema::Main, MAIN),
            Self::History => (place.of_history(), Schema::History, HISTORY),
        }
    }
}

impl Tables {
    async fn within(mut db: Connection, place: &Place, part: Part) -> Result<Self> {
        let ((_, schema, known), mut version) = (part.of(place), 0);
        let (migrations, all) = (
            schema.migrations(),
            query_scalar::<_, String>(place.to_list_tables()).fetch_all(&mut db).await?,
        );
        if all.iter().any(|name| *name == migrations.table_name) {
            let select = format!("SELECT COALESCE(MAX(version), 0) FROM {}", migrations.table_name);
            version = query_scalar(AssertSqlSafe(select)).fetch_one(&mut db).await?;
        }
        if version > 0 && !migrations.version_exists(version) {
            return Err(newer());
        }
        Ok(Self {
            db,
            names: known.iter().copied().filter(|name| all.iter().any(|it| it == name)).collect(),
            version,
        })
    }

    /// Changes nothing, so it suits a database that an older release is running on. None if the part does not exist.
    pub async fn to_read(place: &Place, part: Part) -> Result<Option<Self>> {
        let (own, ..) = part.of(place);
        if own.is_missing() {
            return Ok(None);
        }
        let mut db = own.connect(false).await?;
        db.execute(own.to_read()).await?;
        Ok(Some(Self::within(db, place, part).await?).filter(|it| it.version > 0))
    }

    /// Gives an empty database the tables of `version`. The server migrates them further when it starts.
    pub async fn to_fill(place: &Place, part: Part, version: i64) -> Result<Self> {
        let (own, schema, _) = part.of(place);
        if !schema.migrations().version_exists(version) {
            return Err(refusal("a newer release of Fusebox made the backup: restore it with that release"));
        }
        let mut tables = Self::within(own.connect(true).await?, place, part).await?;
        let mut is_used = tables.version > version;
        for table in tables.names.iter().filter(|name| **name != "meta") {
            is_used |= query(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1")))
                .fetch_optional(&mut tables.db)
                .await?
                .is_some();
        }
        if is_used {
            let what = if part == Part::Main { "it is not empty" } else { "it already has history" };
            return Err(refusal(format!("{what}, and a restore overwrites nothing: name a new database")));
        }
        schema.migrate(&mut tables.db, Some(version)).await?;
        if !own.is_sqlite() {
            // A server that is still running would find no table for its lease.
            Schema::Replicas.migrate(&mut tables.db, None).await?;
        }
        tables.db.execute(own.to_write()).await?;
        if part == Part::Main {
            tables.db.execute("DELETE FROM meta").await?;
        }
        Self::within(tables.db, place, part).await
    }

    pub async fn each_row(
        &mut self,
        table: &'static str,
        mut take: impl FnMut(Row) -> io::Result<()>,
    ) -> Result<()> {
        let mut rows = query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(&mut self.db);
        while let Some(row) = rows.try_next().await? {
            let mut cells = Row::new();
            for column in row.columns() {
                cells.extend(cell(&row, column.ordinal())?.map(|cell| (column.name().into(), cell)));
            }
            take(cells)?;
        }
        Ok(())
    }

    pub async fn add(&mut self, table: &str, row: Row) -> Result<()> {
        let is_column = |name: &String| name.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        if !self.names.contains(&table) || !row.keys().all(is_column) {
            return Err(refusal("the backup names a table or a column that Fusebox never had"));
        }
        let columns = Vec::from_iter(row.keys().map(String::as_str)).join(", ");
        let places = Vec::from_iter((1..=row.len()).map(|place| format!("${place}"))).join(", ");
        let mut insert = query(AssertSqlSafe(format!("INSERT INTO {table} ({columns}) VALUES ({places})")));
        for cell in row.into_values() {
            insert = match cell {
                Cell::Number(number) => insert.bind(number),
                Cell::Text(text) => insert.bind(text),
                Cell::Bytes { base64 } => {
                    insert.bind(BASE64_STANDARD.decode(base64).map_err(io::Error::other)?)
                }
            };
        }
        insert.execute(&mut self.db).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.names.contains(&"services") {
            changes::draw_the_line(&mut self.db, true).await?;
        }
        self.db.execute("COMMIT").await?;
        sqlx::Connection::close(self.db).await
    }
}

fn cell(row: &AnyRow, column: usize) -> Result<Option<Cell>> {
    let number = row.try_get::<Option<i64>, _>(column).map(|it| it.map(Cell::Number));
    let text = |_| row.try_get::<Option<String>, _>(column).map(|it| it.map(Cell::Text));
    let bytes = |_| {
        row.try_get::<Vec<u8>, _>(column).map(|it| Some(Cell::Bytes { base64: BASE64_STANDARD.encode(it) }))
    };
    number.or_else(text).or_else(bytes)
}

#[tokio::test]
async fn every_table_but_the_log_of_changes_is_backed_up() {
    let folder = tempfile::tempdir().unwrap();
    let place: Place = format!("sqlite://{}/a.db", folder.path().display()).parse().unwrap();
    let mut db = place.connect(true).await.unwrap();
    for schema in [Schema::Main, Schema::History] {
        schema.migrate(&mut db, None).await.unwrap();
    }
    let mut left: Vec<String> = query_scalar(place.to_list_tables()).fetch_all(&mut db).await.unwrap();
    left.retain(|name| !name.starts_with("_sqlx") && !MAIN.contains(&&**name) && !HISTORY.contains(&&**name));
    assert_eq!(left, ["changes"]);
}
