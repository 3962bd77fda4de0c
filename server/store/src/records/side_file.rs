//! Defines the contents of the side file, which is the copy of who has access that a server keeps
//! beside a SQLite database.

use fusebox_domain::access::Directory;
use serde::{Deserialize, Serialize};

use super::{Storable, directory::DirectoryRecord};

#[derive(Serialize, Deserialize)]
pub struct SideFileRecord {
    /// The store's generation when the copy was made.
    pub generation: u64,
    directory: DirectoryRecord,
}

impl SideFileRecord {
    pub fn new(generation: u64, directory: &Directory) -> Self {
        Self {
            generation,
            directory: directory.to_record(),
        }
    }

    pub fn into_directory(self) -> Directory {
        Directory::from_record(self.directory)
    }
}
