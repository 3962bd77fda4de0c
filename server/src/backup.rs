//! The backup file: gzipped JSON lines that hold each table's rows, under the version of the tables.
//!
//! A restore makes the tables of that version, so a backup goes through the same migrations as a database.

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
    Place,
    backup::{Part, Row, Tables, origin_of, reach_origin},
};
pub use replaced::Access;
use replaced::Search;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const DAMAGED: &str = "the backup is damaged or cut short, so nothing was restored";
const LONGEST_LINE: u64 = 256 * MIB as u64;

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
    /// The database that it was made from.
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

struct Lines(BufReader<GzDecoder<Box<dyn Read>>>);

impl Lines {
    fn open(file: &Path) -> anyhow::Result<(Self, Header)> {
        let source: Box<dyn Read> = match file.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?),
        };
        let mut lines = Self(BufReader::new(GzDecoder::new(source)));
        match lines.next() {
            Ok(Some(Line::FuseboxBackup(header))) if header.format == FORMAT => Ok((lines, header)),
            Ok(Some(Line::FuseboxBackup(_))) => {
                bail!("a newer release of Fusebox made {}: use that release", file.display())
            }
            _ => bail!("{} is not a file that fusebox backup made", file.display()),
        }
    }

    fn next(&mut self) -> anyhow::Result<Option<Line>> {
        let mut line = Vec::new();
        let read = self.0.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
        let line =
            read.and_then(|length| Ok((length > 0).then(|| serde_json::from_slice(&line)).transpose()?));
        line.context(DAMAGED)
    }
}

/// A backup holds secrets, so only its owner may read it. It takes the place of nothing but another backup.
pub async fn back_up(place: &Place, file: &Path, history: bool) -> anyhow::Result<Summary> {
    if file == "-" {
        // Some file systems have no modes, and whoever redirects the output has chosen where it goes.
        #[cfg(unix)]
        let _ = files::make_standard_output_private();
        return write(place, io::stdout(), history).await;
    }
    if file.metadata().is_ok_and(|it| it.len() > 0) {
        Lines::open(file).context("it would be overwritten, so choose another name")?;
    }
    let cannot = || format!("cannot write {}", file.display());
    let folder = std::path::absolute(file)?.parent().map(Path::to_owned).with_context(cannot)?;
    let draft = tempfile::NamedTempFile::new_in(folder).with_context(cannot)?;
    let summary = write(place, draft.as_file(), history).await?;
    draft.as_file().sync_all().and_then(|()| Ok(draft.persist(file)?)).with_context(cannot)?;
    Ok(summary)
}

async fn write(place: &Place, to: impl Write, history: bool) -> anyhow::Result<Summary> {
    let open = async |part| Tables::to_read(place, part).await.map_err(|error| place.blame(error));
    let main = open(Part::Main)
        .await?
        .ok_or_else(|| anyhow!("there is no database at {place}: pass the server's --database"))?;
    let history = if history { open(Part::History).await? } else { None };
    let mut summary = Summary { made_at: now(), rows: 0, history: history.is_some() };

    let mut packing = BufWriter::new(GzEncoder::new(to, Compression::default()));
    let mut put = |line: Line| {
        let written = serde_json::to_writer(&mut packing, &line)
            .map_err(io::Error::from)
            .and_then(|()| packing.write_all(b"\n"));
        written.map_err(|error| io::Error::other(format!("the backup cannot be written: {error}")))
    };
    put(Line::FuseboxBackup(Header {
        format: FORMAT,
        made_at: summary.made_at,
        origin: Some(origin_of(place)),
    }))?;
    for (name, mut tables) in [(Part::Main, main)].into_iter().chain(history.map(|it| (Part::History, it))) {
        put(Line::Part { name, version: tables.version })?;
        for table in tables.names.clone() {
            put(Line::Table(table.into()))?;
            let take = |row| {
                summary.rows += 1;
                put(Line::Row(row))
            };
            tables.each_row(table, take).await.map_err(|error| place.blame(error))?;
        }
    }
    put(Line::End { rows: summary.rows })?;
    packing.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.flush()?;
    Ok(summary)
}

/// Restores all of a backup or nothing.
///
/// `replaces` is the store whose revocations are to be kept. Without it, that store is looked for where the backup was
/// made, at the `usual` database of this shell, and beside `place`.
pub async fn restore(
    place: &Place,
    file: &Path,
    replaces: Option<Place>,
    usual: Option<Place>,
) -> anyhow::Result<Restored> {
    let (lines, header) = Lines::open(file)?;
    let origin = header.origin.and_then(|origin| reach_origin(&origin, place));
    let search = match replaces {
        Some(named) => Search::Named(named),
        None => Search::Likely(origin.into_iter().chain(usual).collect()),
    };
    let _claim = place.claim()?;
    let restored = fill(place, lines, header.made_at, search).await;
    if restored.is_ok() {
        // It tells of the database that was here before. The server writes a new one.
        side_file::remove(place);
    }
    // A restore that failed has made files too, and they must not keep the server from starting.
    #[cfg(unix)]
    if let Some(database) = place.sqlite_file()
        && let Err(error) = files::hand_over(database)
        && restored.is_ok()
    {
        bail!("{place} is restored, but its files' mode or owner cannot be set ({error}): set them by hand");
    }
    restored
}

async fn fill(place: &Place, mut lines: Lines, made_at: Time, search: Search) -> anyhow::Result<Restored> {
    let blame = |error| place.blame(error);
    let candidates = search.run(place).await?;
    let mut main: Option<Tables> = None;
    let mut history: Option<Tables> = None;
    let mut table = String::new();
    let mut rows = 0;
    let mut main = loop {
        match lines.next()? {
            Some(Line::Part { name: Part::Main, version }) if main.is_none() => {
                main = Some(Tables::to_fill(place, Part::Main, version).await.map_err(blame)?);
            }
            Some(Line::Part { name: Part::History, version }) if main.is_some() && history.is_none() => {
                history = Some(Tables::to_fill(place, Part::History, version).await.map_err(blame)?);
            }
            Some(Line::Table(name)) => table = name,
            Some(Line::Row(row)) => {
                let tables = history.as_mut().or(main.as_mut()).context(DAMAGED)?;
                tables.add(&table, row).await.map_err(blame)?;
                rows += 1;
            }
            Some(Line::End { rows: whole }) if whole == rows => break main.context(DAMAGED)?,
            _ => bail!(DAMAGED),
        }
    };
    // Only at its end is the file's checksum compared.
    ensure!(lines.next()?.is_none(), "the backup goes on after its end, so nothing was restored");
    let summary = Summary { made_at, rows, history: history.is_some() };
    let access = candidates.apply(main.db()).await?;
    main.commit(history).await.map_err(blame).context("the restore did not finish, and can be run again")?;
    Ok(Restored { summary, access })
}
