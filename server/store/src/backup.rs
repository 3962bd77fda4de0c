//! Reads every row of a database at one moment, or writes rows into an empty database. Rows have
//! the same form for SQLite and PostgreSQL, so a backup of one can be restored to the other.

use std::{collections::BTreeMap, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use fusebox_domain::access::Directory;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Column, Executor, Row as _, any::AnyRow, query, query_scalar};

use crate::{
    Connection, DatabaseUrl, Error, Result, access, conflicts,
    database::migrations::{Schema, newer_release_error},
    reviews, teams,
};

/// The tables that are backed up, each listed after those that it refers to. Add every new table
/// here, and never remove one. The few that are left out describe one particular database, and
/// would be wrong in a restored one.
const MAIN: &[&str] = &[
    "meta",
    "users",
    "sessions",
    "tokens",
    "access_reviews",
    "access_checks",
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
    "teams",
    "grants",
    "user_groups",
    "token_teams",
    "service_teams",
    "destination_teams",
    "note_teams",
    "handoff_teams",
    "override_scopes",
    "glass_breaks",
    "service_lifecycles",
    "version_sources",
];
const HISTORY: &[&str] = &[
    "history_cursors",
    "history_cursor_pages",
    "history_blocks",
    "history_spans",
];

/// A marker table in the history database. It exists from when a restore commits the history until
/// it has also committed the main tables, and it holds the number of rows that the restore wrote.
const UNFINISHED: &str = "unfinished_restore";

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

/// A row's values by column name. Nulls are left out.
pub type Row = BTreeMap<String, Cell>;

/// One part of a database, in a transaction.
pub struct Tables {
    db: Connection,
    /// The tables that exist at this version.
    pub names: Vec<&'static str>,
    /// The version of the last migration that was applied.
    pub version: i64,
}

fn refusal(why: impl Into<String>) -> Error {
    io::Error::other(why.into()).into()
}

/// Describes where a backup is from, without any credentials.
pub fn origin_of(place: &DatabaseUrl) -> String {
    match place
        .sqlite_file()
        .and_then(|file| std::path::absolute(file).ok())
    {
        Some(file) => format!("sqlite://{}", file.display()),
        None => place.to_string(),
    }
}

/// Returns the database that a backup is from, if it is a file or is on the same PostgreSQL server
/// as `target`. A backup never makes a restore connect to any other server.
pub fn reach_origin(origin: &str, target: &DatabaseUrl) -> Option<DatabaseUrl> {
    if origin.starts_with("sqlite:") {
        return origin.parse().ok();
    }
    let (server, name) = origin.rsplit_once('/')?;
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_plain || target.to_string().rsplit_once('/')?.0 != server {
        return None;
    }
    let (address, options) = target
        .url
        .split_at(target.url.find('?').unwrap_or(target.url.len()));
    format!("{}/{name}{options}", address.rsplit_once('/')?.0)
        .parse()
        .ok()
}

impl Part {
    fn of(self, place: &DatabaseUrl) -> (DatabaseUrl, Schema, &'static [&'static str]) {
        match self {
            Self::Main => (place.clone(), Schema::Main, MAIN),
            Self::History => (place.of_history(), Schema::History, HISTORY),
        }
    }
}

impl Tables {
    async fn from_connection(mut db: Connection, place: &DatabaseUrl, part: Part) -> Result<Self> {
        let (_, schema, known) = part.of(place);
        let migrations = schema.migrations();
        let all: Vec<String> = query_scalar(place.list_tables_sql())
            .fetch_all(&mut db)
            .await?;
        let mut version = 0;
        if all.iter().any(|name| *name == migrations.table_name) {
            let select = format!(
                "SELECT COALESCE(MAX(version), 0) FROM {}",
                migrations.table_name
            );
            version = query_scalar(AssertSqlSafe(select))
                .fetch_one(&mut db)
                .await?;
        }
        if version > 0 && !migrations.version_exists(version) {
            return Err(newer_release_error());
        }
        Ok(Self {
            db,
            names: known
                .iter()
                .copied()
                .filter(|name| all.iter().any(|table| table == name))
                .collect(),
            version,
        })
    }

    /// Opens a part for reading, or returns `None` if it does not exist. This changes nothing, so
    /// it is safe while an older release is running on the database.
    pub async fn to_read(place: &DatabaseUrl, part: Part) -> Result<Option<Self>> {
        let (own, ..) = part.of(place);
        if own.is_missing() {
            return Ok(None);
        }
        let mut db = own.connect(false).await?;
        db.begin(own.begin_read_sql()).await?;
        Ok(Some(Self::from_connection(db, place, part).await?).filter(|tables| tables.version > 0))
    }

    /// Gives an empty database the tables of `version`. The server migrates them further when it
    /// starts.
    pub async fn to_fill(place: &DatabaseUrl, part: Part, version: i64) -> Result<Self> {
        let (own, schema, _) = part.of(place);
        if !schema.migrations().version_exists(version) {
            return Err(refusal(
                "a newer release of Fusebox made the backup: restore it with that release",
            ));
        }
        let mut tables = Self::from_connection(own.connect(true).await?, place, part).await?;
        let mut is_used = tables.version > version;
        let is_leftover = part == Part::History && tables.is_from_unfinished_restore(place).await?;
        for table in tables
            .names
            .iter()
            .filter(|name| !is_leftover && **name != "meta")
        {
            is_used |= query(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1")))
                .fetch_optional(&mut tables.db)
                .await?
                .is_some();
        }
        if is_used {
            let what = if part == Part::Main {
                "it is not empty"
            } else {
                "it already has history"
            };
            return Err(refusal(format!(
                "{what}, and a restore overwrites nothing: name a new database"
            )));
        }
        schema.migrate(&mut tables.db, Some(version)).await?;
        if !own.is_sqlite() {
            // A server that is still running would find no table for its lease.
            Schema::Replicas.migrate(&mut tables.db, None).await?;
        }
        tables.db.begin(own.begin_write_sql()).await?;
        if part == Part::Main {
            tables.db.execute("DELETE FROM meta").await?;
        }
        if is_leftover {
            for table in &tables.names {
                tables
                    .db
                    .execute(AssertSqlSafe(format!("DELETE FROM {table}")))
                    .await?;
            }
        }
        if part == Part::Main {
            reviews::create_tables(&mut tables.db).await?;
        }
        Self::from_connection(tables.db, place, part).await
    }

    /// Whether this history is only what a restore wrote before it failed, which the next one may
    /// write over.
    async fn is_from_unfinished_restore(&mut self, place: &DatabaseUrl) -> Result<bool> {
        let all: Vec<String> = query_scalar(place.list_tables_sql())
            .fetch_all(&mut self.db)
            .await?;
        if !all.iter().any(|name| name == UNFINISHED) {
            return Ok(false);
        }
        let select = AssertSqlSafe(format!("SELECT row_count FROM {UNFINISHED}"));
        let written: i64 = query_scalar(select).fetch_one(&mut self.db).await?;
        Ok(written == self.count_rows().await?)
    }

    async fn count_rows(&mut self) -> Result<i64> {
        let mut total = 0;
        for table in &self.names {
            let select = AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}"));
            total += query_scalar::<_, i64>(select)
                .fetch_one(&mut self.db)
                .await?;
        }
        Ok(total)
    }

    pub fn db(&mut self) -> &mut Connection {
        &mut self.db
    }

    /// Loads the users and tokens of the main part.
    pub async fn directory(&mut self) -> Result<Directory> {
        let mut directory = access::users_and_tokens(&mut self.db).await?;
        if self.names.contains(&"access_reviews") {
            directory.unreviewed = reviews::all(&mut self.db).await?;
        }
        if self.names.contains(&"teams") {
            teams::add_to(&mut self.db, &mut directory).await?;
        }
        Ok(directory)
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
                if let Some(cell) = cell(&row, column.ordinal())? {
                    cells.insert(column.name().into(), cell);
                }
            }
            take(cells)?;
        }
        Ok(())
    }

    pub async fn add(&mut self, table: &str, row: Row) -> Result<()> {
        let is_column = |name: &String| {
            name.bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        if !self.names.contains(&table) || !row.keys().all(is_column) {
            return Err(refusal(
                "the backup names a table or a column that Fusebox never had",
            ));
        }
        let columns = Vec::from_iter(row.keys().map(String::as_str)).join(", ");
        let placeholders =
            Vec::from_iter((1..=row.len()).map(|number| format!("${number}"))).join(", ");
        let mut insert = query(AssertSqlSafe(format!(
            "INSERT INTO {table} ({columns}) VALUES ({placeholders})"
        )));
        for cell in row.into_values() {
            insert = match cell {
                Cell::Number(number) => insert.bind(number),
                Cell::Text(text) => insert.bind(text),
                Cell::Bytes { base64 } => {
                    insert.bind(BASE64_STANDARD.decode(base64).map_err(io::Error::other)?)
                }
            };
        }
        insert.execute(&mut self.db).await?;
        Ok(())
    }

    /// Commits the main part, and its history if there is any.
    ///
    /// SQLite cannot commit two files as one. So the history goes first, marked as unfinished, and
    /// the commit of the main part decides whether the restore has happened. Wherever it stops
    /// before that, it can simply be run again.
    pub async fn commit(mut self, mut history: Option<Self>) -> Result<()> {
        conflicts::set_recovery_baseline_at_restore(&mut self.db).await?;
        if let Some(history) = &mut history {
            let rows = history.count_rows().await?;
            let create_marker = format!(
                "DROP TABLE IF EXISTS {UNFINISHED};
                 CREATE TABLE {UNFINISHED} (row_count BIGINT NOT NULL);
                 INSERT INTO {UNFINISHED} (row_count) VALUES ({rows})"
            );
            history.db.execute(AssertSqlSafe(create_marker)).await?;
            history.db.commit().await?;
        }
        self.db.commit().await?;

        // The restore has happened, so nothing that fails from here on may say otherwise.
        if let Some(mut history) = history {
            let _ = history
                .db
                .execute(AssertSqlSafe(format!("DROP TABLE {UNFINISHED}")))
                .await;
            let _ = history.db.close().await;
        }
        let _ = self.db.close().await;
        Ok(())
    }
}

fn cell(row: &AnyRow, column: usize) -> Result<Option<Cell>> {
    if let Ok(number) = row.try_get::<Option<i64>, _>(column) {
        return Ok(number.map(Cell::Number));
    }
    if let Ok(text) = row.try_get::<Option<String>, _>(column) {
        return Ok(text.map(Cell::Text));
    }
    let bytes: Vec<u8> = row.try_get(column)?;
    Ok(Some(Cell::Bytes {
        base64: BASE64_STANDARD.encode(bytes),
    }))
}

#[tokio::test]
async fn every_table_is_backed_up_or_known_to_be_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let place: DatabaseUrl = format!("sqlite://{}/a.db", folder.path().display())
        .parse()
        .unwrap();
    let mut db = place.connect(true).await.unwrap();
    for schema in [Schema::Main, Schema::History] {
        schema.migrate(&mut db, None).await.unwrap();
    }
    let mut left: Vec<String> = query_scalar(place.list_tables_sql())
        .fetch_all(&mut db)
        .await
        .unwrap();
    left.retain(|name| {
        !name.starts_with("_sqlx") && !MAIN.contains(&&**name) && !HISTORY.contains(&&**name)
    });
    assert_eq!(left, ["changes", "restored_revisions", "store_identity"]);
}

#[test]
fn a_backup_leads_a_restore_to_no_other_server_than_its_target() {
    let target: DatabaseUrl = "postgres://ana:secret@db:5432/new?sslrootcert=/etc/ca.pem"
        .parse()
        .unwrap();
    let reached = |origin: &str| reach_origin(origin, &target).map(|place| place.url);
    let old: DatabaseUrl = "postgres://ben:other@db:5432/old".parse().unwrap();

    assert_eq!(origin_of(&old), "postgres://db:5432/old");
    assert_eq!(
        reached(&origin_of(&old)).unwrap(),
        "postgres://ana:secret@db:5432/old?sslrootcert=/etc/ca.pem"
    );
    for origin in [
        "postgres://elsewhere:5432/old",
        "postgres://db:5432/old?host=elsewhere",
        "nonsense",
    ] {
        assert_eq!(reached(origin), None, "{origin}");
    }
}
