//! The backup file: gzipped JSON lines that hold each table's rows, under the version of the tables.
//!
//! A restore makes the tables of that version, so a backup goes through the same migrations as a database.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use fusebox_shared::{Time, limits::MIB};
use serde::{Deserialize, Serialize};

use crate::{
    app::now,
    store::{
        Place,
        backup::{Part, Row, Tables},
    },
};

const FORMAT: u32 = 1;
const LONGEST_LINE: u64 = 256 * MIB as u64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    FuseboxBackup { format: u32, made_at: Time },
    Part { name: Part, version: i64 },
    Table(String),
    Row(Row),
    End { rows: u64 },
}

#[derive(Serialize)]
pub struct Summary {
    pub made_at: Time,
    pub rows: u64,
    pub history: bool,
}

struct Lines(BufReader<GzDecoder<Box<dyn Read>>>);

impl Lines {
    /// With the time at which it was made.
    fn open(file: &Path) -> anyhow::Result<(Self, Time)> {
        let source: Box<dyn Read> = match file.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?),
        };
        let mut lines = Self(BufReader::new(GzDecoder::new(source)));
        match lines.next() {
            Ok(Some(Line::FuseboxBackup { format: FORMAT, made_at })) => Ok((lines, made_at)),
            Ok(Some(Line::FuseboxBackup { .. })) => {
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
        line.context("the backup is damaged or cut short, so nothing was restored")
    }
}

/// A backup holds secrets, so only its owner may read it. It takes the place of nothing but another backup.
pub async fn back_up(place: &Place, file: &Path, history: bool) -> anyhow::Result<Summary> {
    if file == "-" {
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
    put(Line::FuseboxBackup { format: FORMAT, made_at: summary.made_at })?;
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

/// All of it or nothing.
pub async fn restore(place: &Place, file: &Path) -> anyhow::Result<Summary> {
    let ((mut lines, made_at), blame) = (Lines::open(file)?, |error| place.blame(error));
    let (_claim, mut parts, mut table, mut rows) = (place.claim()?, Vec::new(), String::new(), 0);
    loop {
        match (lines.next()?, parts.last_mut()) {
            (Some(Line::Part { name, version }), _) => {
                parts.push(Tables::to_fill(place, name, version).await.map_err(blame)?)
            }
            (Some(Line::Table(name)), _) => table = name,
            (Some(Line::Row(row)), Some(tables)) => {
                tables.add(&table, row).await.map_err(blame)?;
                rows += 1;
            }
            (Some(Line::End { rows: whole }), Some(_)) if whole == rows => break,
            _ => bail!("the backup is damaged or cut short, so nothing was restored"),
        }
    }
    // Only at its end is the file's checksum compared.
    ensure!(lines.next()?.is_none(), "the backup goes on after its end, so nothing was restored");
    let history = parts.len() > 1;
    for tables in parts {
        tables.commit().await.map_err(blame)?;
    }
    Ok(Summary { made_at, rows, history })
}
