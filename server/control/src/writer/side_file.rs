//! Keeps a copy of who has access, in a file beside a SQLite database.
//!
//! People restore such a database by moving the database away or by copying an older one over it,
//! while the server is stopped. This file stays where it is, so the next start or restore still
//! knows what was revoked. It holds hashes, as the database does, and only its owner can read it.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use fusebox_domain::access::Directory;
use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_store::{Connection, DatabaseUrl, SideFileRecord};

use super::recovery;

fn path(place: &DatabaseUrl) -> Option<PathBuf> {
    place
        .sqlite_file()
        .map(|file| file.with_added_extension("access"))
}

fn read_contents(place: &DatabaseUrl) -> Option<SideFileRecord> {
    serde_json::from_slice(&fs::read(path(place)?).ok()?).ok()
}

/// Returns None if there is no such file, or if it is damaged.
pub fn read(place: &DatabaseUrl) -> Option<Directory> {
    read_contents(place).map(SideFileRecord::into_directory)
}

/// If the copy cannot be written, the old one is removed, because it would vouch for tokens that
/// have been revoked.
pub fn save(place: &DatabaseUrl, directory: &Directory, generation: u64) {
    let Some(path) = path(place) else { return };
    if let Err(error) = write(&path, &SideFileRecord::new(generation, directory)) {
        tracing::warn!(%error, file = %path.display(), "the copy of users and tokens cannot be written");
        remove(place);
    }
}

fn write(path: &Path, contents: &SideFileRecord) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(&serde_json::to_vec(contents)?)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}

pub fn remove(place: &DatabaseUrl) {
    if let Some(path) = path(place) {
        let _ = fs::remove_file(path);
    }
}

/// Withdraws access again if the database is older than the copy, and tells whether it is. The
/// server calls this in its first transaction, which has raised the store to `generation`.
pub async fn check_at_start(
    db: &mut Connection,
    place: &DatabaseUrl,
    generation: u64,
) -> store::Result<bool> {
    let Some(copy) = read_contents(place).filter(|copy| copy.generation >= generation) else {
        return Ok(false);
    };
    let withdrawn = recovery::withdraw_again(db, &copy.into_directory(), now()).await?;
    if !withdrawn.is_empty() {
        tracing::warn!(
            users = ?withdrawn.users,
            tokens = ?withdrawn.tokens,
            "the database is an older copy, so access that had been withdrawn is withdrawn again"
        );
    }
    Ok(true)
}
