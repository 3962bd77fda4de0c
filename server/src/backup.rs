//! Writes a database to a backup file, and restores one into an empty database of either engine.
//!
//! A backup is gzipped JSON lines that hold each table's rows and the version of the schema. A
//! restore creates the tables of that version, so a backup goes through the same migrations as a
//! database.

#[cfg(unix)]
mod files;
mod replaced;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use fusebox_control::writer::side_file;
use fusebox_host::clock::now;
use fusebox_shared::{Time, limits::MIB};
use fusebox_store::{
    DatabaseUrl,
    backup::{Part, Row, Tables, origin_of, reach_origin},
};
pub use replaced::Access;
use replaced::Search;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const DAMAGED: &str = "the backup is damaged or cut short, so nothing was restored";
const MAX_LINE_BYTES: u64 = 256 * MIB as u64;

/// One line of a backup. The header comes first. Each part is followed by its tables, and each
/// table by its rows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    FuseboxBackup(Header),
    Part { name: Part, version: i64 },
    Table(String),
    Row(Row),
    End { rows: u64 },
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    made_at: Time,
    /// The database that the backup was made from.
    origin: Option<String>,
}

#[derive(Serialize)]
pub struct Summary {
    pub made_at: Time,
    pub rows: u64,
    pub history: bool,
}

#[derive(Serialize)]
pub struct Restored {
    #[serde(flatten)]
    pub summary: Summary,
    pub access: Access,
}

struct BackupReader(BufReader<GzDecoder<Box<dyn Read>>>);

impl BackupReader {
    fn open(file: &Path) -> anyhow::Result<(Self, Header)> {
        let source: Box<dyn Read> = match file.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(
                File::open(file).with_context(|| format!("cannot read {}", file.display()))?,
            ),
        };
        let mut lines = Self(BufReader::new(GzDecoder::new(source)));
        match lines.next() {
            Ok(Some(Line::FuseboxBackup(header))) if header.format == FORMAT => Ok((lines, header)),
            Ok(Some(Line::FuseboxBackup(_))) => {
                bail!(
                    "a newer release of Fusebox made {}: use that release",
                    file.display()
                )
            }
            _ => bail!("{} is not a file that fusebox backup made", file.display()),
        }
    }

    fn next(&mut self) -> anyhow::Result<Option<Line>> {
        let mut line = Vec::new();
        let length = self
            .0
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .context(DAMAGED)?;
        if length == 0 {
            return Ok(None);
        }
        serde_json::from_slice(&line).map(Some).context(DAMAGED)
    }
}

/// Writes a backup to `file`, which may replace only another backup. A backup holds secrets, so
/// only its owner may read it.
pub async fn back_up(place: &DatabaseUrl, file: &Path, history: bool) -> anyhow::Result<Summary> {
    if file == "-" {
        // Some file systems have no modes, and whoever redirects the output has chosen where it
        // goes.
        #[cfg(unix)]
        let _ = files::make_standard_output_private();
        return write(place, io::stdout(), history).await;
    }
    if file.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        BackupReader::open(file).context("it would be overwritten, so choose another name")?;
    }
    let cannot_write = || format!("cannot write {}", file.display());
    let folder = std::path::absolute(file)?
        .parent()
        .map(Path::to_owned)
        .with_context(cannot_write)?;
    let temporary = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let summary = write(place, temporary.as_file(), history).await?;
    temporary
        .as_file()
        .sync_all()
        .and_then(|()| Ok(temporary.persist(file)?))
        .with_context(cannot_write)?;
    Ok(summary)
}

async fn write(place: &DatabaseUrl, to: impl Write, history: bool) -> anyhow::Result<Summary> {
    let open = async |part| {
        Tables::to_read(place, part)
            .await
            .map_err(|error| place.with_context(error))
    };
    let main = open(Part::Main)
        .await?
        .ok_or_else(|| anyhow!("there is no database at {place}: pass the server's --database"))?;
    let history = if history {
        open(Part::History).await?
    } else {
        None
    };
    let mut summary = Summary {
        made_at: now(),
        rows: 0,
        history: history.is_some(),
    };

    let mut encoder = BufWriter::new(GzEncoder::new(to, Compression::default()));
    let mut write_line = |line: Line| {
        let written = serde_json::to_writer(&mut encoder, &line)
            .map_err(io::Error::from)
            .and_then(|()| encoder.write_all(b"\n"));
        written.map_err(|error| io::Error::other(format!("the backup cannot be written: {error}")))
    };
    write_line(Line::FuseboxBackup(Header {
        format: FORMAT,
        made_at: summary.made_at,
        origin: Some(origin_of(place)),
    }))?;
    for (name, mut tables) in [(Part::Main, main)]
        .into_iter()
        .chain(history.map(|tables| (Part::History, tables)))
    {
        write_line(Line::Part {
            name,
            version: tables.version,
        })?;
        for table in tables.names.clone() {
            write_line(Line::Table(table.into()))?;
            let take = |row| {
                summary.rows += 1;
                write_line(Line::Row(row))
            };
            tables
                .each_row(table, take)
                .await
                .map_err(|error| place.with_context(error))?;
        }
    }
    write_line(Line::End { rows: summary.rows })?;
    encoder
        .into_inner()
        .map_err(io::IntoInnerError::into_error)?
        .finish()?
        .flush()?;
    Ok(summary)
}

/// Restores all of a backup or nothing.
///
/// Access that was revoked in the database `replaces` stays revoked. If none is given, that
/// database is looked for where the backup was made, at `default_database`, and in the side files
/// of those two and of the target.
pub async fn restore(
    place: &DatabaseUrl,
    file: &Path,
    replaces: Option<DatabaseUrl>,
    default_database: Option<DatabaseUrl>,
) -> anyhow::Result<Restored> {
    let (lines, header) = BackupReader::open(file)?;
    let origin = header
        .origin
        .and_then(|origin| reach_origin(&origin, place));
    let search = match replaces {
        Some(named) => Search::Named(named),
        None => Search::Likely(origin.into_iter().chain(default_database).collect()),
    };
    let _claim = place.lock_file()?;
    let restored = fill(place, lines, header.made_at, search).await;
    if restored.is_ok() {
        // The side file describes the database that was here before. The server writes a new one.
        side_file::remove(place);
    }
    // A restore that failed has made files too, and they must not keep the server from starting.
    #[cfg(unix)]
    if let Some(database) = place.sqlite_file()
        && let Err(error) = files::hand_over(database)
        && restored.is_ok()
    {
        bail!(
            "{place} is restored, but its files' mode or owner cannot be set ({error}): set them by hand"
        );
    }
    restored
}

async fn fill(
    place: &DatabaseUrl,
    mut lines: BackupReader,
    made_at: Time,
    search: Search,
) -> anyhow::Result<Restored> {
    let blame = |error| place.with_context(error);
    let candidates = search.run(place).await?;
    let mut main: Option<Tables> = None;
    let mut history: Option<Tables> = None;
    let mut table = String::new();
    let mut rows = 0;
    let mut main = loop {
        match lines.next()? {
            Some(Line::Part {
                name: Part::Main,
                version,
            }) if main.is_none() => {
                main = Some(
                    Tables::to_fill(place, Part::Main, version)
                        .await
                        .map_err(blame)?,
                );
            }
            Some(Line::Part {
                name: Part::History,
                version,
            }) if main.is_some() && history.is_none() => {
                history = Some(
                    Tables::to_fill(place, Part::History, version)
                        .await
                        .map_err(blame)?,
                );
            }
            Some(Line::Table(name)) => table = name,
            Some(Line::Row(row)) => {
                let tables = history.as_mut().or(main.as_mut()).context(DAMAGED)?;
                tables.add(&table, row).await.map_err(blame)?;
                rows += 1;
            }
            Some(Line::End { rows: expected }) if expected == rows => {
                break main.context(DAMAGED)?;
            }
            _ => bail!(DAMAGED),
        }
    };
    // The gzip checksum is verified only when the file is read to its end.
    ensure!(
        lines.next()?.is_none(),
        "the backup goes on after its end, so nothing was restored"
    );
    let summary = Summary {
        made_at,
        rows,
        history: history.is_some(),
    };
    let access = candidates.apply(main.db()).await?;
    main.commit(history)
        .await
        .map_err(blame)
        .context("the restore did not finish, and can be run again")?;
    Ok(Restored { summary, access })
}
