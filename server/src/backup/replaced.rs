//! Finds the store that a restore replaces, so that what was revoked there since the backup stays revoked.

use anyhow::{Context, ensure};
use fusebox_control::writer::{recovery, side_file};
use fusebox_domain::access::{Directory, withdrawals::Names};
use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_store::{
    Connection, Place,
    backup::{Part, Tables},
};
use serde::Serialize;

/// Where to look for the store that is being replaced.
pub enum Search {
    /// Someone has named it, so it is an error if it cannot be used.
    Named(Place),
    /// It may be at any of these, or nowhere.
    Likely(Vec<Place>),
}

/// The users and tokens of each store that could be read, with words for where they were found.
pub struct Candidates {
    found: Vec<(String, Directory)>,
    is_named: bool,
}

/// What a restore did about access.
#[derive(Serialize)]
pub struct Access {
    /// The store whose revocations were kept, if one was found.
    pub compared_with: Option<String>,
    /// Those that were revoked, disabled, demoted or given a new password after the backup, and still are.
    pub withdrawn: Names,
    /// Those that have access again, although nothing shows that they still should.
    pub to_review: Names,
}

async fn read_database(place: &Place) -> anyhow::Result<Directory> {
    let tables = Tables::to_read(place, Part::Main).await.map_err(|error| place.blame(error))?;
    let mut tables = tables.with_context(|| format!("there is no database at {place}"))?;
    tables.directory().await.map_err(|error| place.blame(error))
}

impl Search {
    /// `target` is the database that is being filled. Only the file beside it can tell of the one that was there before.
    pub async fn run(self, target: &Place) -> anyhow::Result<Candidates> {
        let mut found = Vec::new();
        let places = match self {
            Self::Named(place) => {
                let directory = read_database(&place)
                    .await
                    .context("nothing was restored. If the replaced store is lost, leave --replaces out")?;
                return Ok(Candidates { found: vec![(place.to_string(), directory)], is_named: true });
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
        Ok(Candidates { found, is_named: false })
    }
}

impl Candidates {
    /// Withdraws access again in the restored database, by the newest store that is a later state of the backup.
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
        let (compared_with, newer) = usable.into_iter().max_by_key(|(_, directory)| directory.as_of).unzip();
        let withdrawn = recovery::withdraw_again(db, &newer.unwrap_or_default(), now()).await?;
        let to_review = store::access::directory(db).await?.awaiting_review();
        Ok(Access { compared_with, withdrawn, to_review })
    }
}
