//! Finds the database that a restore replaces, so that access which was revoked there after the
//! backup stays revoked.

use anyhow::{Context, ensure};
use fusebox_control::writer::{recovery, side_file};
use fusebox_domain::access::{Directory, withdrawals::Names};
use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_store::{
    Connection, DatabaseUrl,
    backup::{Part, Tables},
};
use serde::Serialize;

/// Where to look for the store that is being replaced.
pub enum Search {
    /// The user named this database, so it is an error if it cannot be used.
    Named(DatabaseUrl),
    /// The replaced database may be any of these, or may be gone.
    Likely(Vec<DatabaseUrl>),
}

/// The users and tokens of each store that could be read, with a name for where they were found.
pub struct Candidates {
    found: Vec<(String, Directory)>,
    is_named: bool,
}

/// What a restore did about access.
#[derive(Serialize)]
pub struct Access {
    /// The store whose revocations were kept, if one was found.
    pub compared_with: Option<String>,
    /// The users and tokens that were revoked, disabled, demoted or given a new password after the
    /// backup. The restore has kept those changes.
    pub withdrawn: Names,
    /// The users and tokens that have access again, although nothing shows that they still should.
    pub to_review: Names,
}

async fn read_database(place: &DatabaseUrl) -> anyhow::Result<Directory> {
    let tables = Tables::to_read(place, Part::Main)
        .await
        .map_err(|error| place.with_context(error))?;
    let mut tables = tables.with_context(|| format!("there is no database at {place}"))?;
    tables
        .directory()
        .await
        .map_err(|error| place.with_context(error))
}

impl Search {
    /// Reads every database and side file that may be the replaced one. `target` is the database
    /// being restored into. It is empty, so only its side file can describe what was there before.
    pub async fn run(self, target: &DatabaseUrl) -> anyhow::Result<Candidates> {
        let mut found = Vec::new();
        let places = match self {
            Self::Named(place) => {
                let directory = read_database(&place).await.context(
                    "nothing was restored. If the replaced store is lost, leave --replaces out",
                )?;
                return Ok(Candidates {
                    found: vec![(place.to_string(), directory)],
                    is_named: true,
                });
            }
            Self::Likely(places) => places,
        };
        let mut tried = vec![target.to_string()];
        for place in &places {
            if tried.contains(&place.to_string()) {
                continue;
            }
            tried.push(place.to_string());
            if let Ok(directory) = read_database(place).await {
                found.push((place.to_string(), directory));
            }
        }
        for place in places.iter().chain([target]) {
            if let Some(directory) = side_file::read(place) {
                found.push((format!("{place}.access"), directory));
            }
        }
        Ok(Candidates {
            found,
            is_named: false,
        })
    }
}

impl Candidates {
    /// Repeats, in the restored database, the withdrawals of access that came after the backup. It
    /// takes them from the newest candidate that is a later state of the same database.
    pub async fn apply(self, db: &mut Connection) -> anyhow::Result<Access> {
        let restored = store::access::directory(db).await?;
        let mut usable = Vec::new();
        for (name, directory) in self.found {
            let is_related = directory.count_shared_with(&restored) > 0;
            if is_related && !store::reviews::has_access_change_after(db, directory.as_of).await? {
                usable.push((name, directory));
            }
        }
        let has_access = !restored.users.is_empty() || !restored.tokens.is_empty();
        ensure!(
            !(self.is_named && has_access && usable.is_empty()),
            "--replaces names another store than the backup's, or an older copy of it, so nothing was restored"
        );
        let (compared_with, newer) = usable
            .into_iter()
            .max_by_key(|(_, directory)| directory.as_of)
            .unzip();
        let withdrawn = recovery::withdraw_again(db, &newer.unwrap_or_default(), now()).await?;
        let to_review = store::access::directory(db).await?.awaiting_review();
        Ok(Access {
            compared_with,
            withdrawn,
            to_review,
        })
    }
}
