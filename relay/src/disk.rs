//! Keeps the cache on disk, so that the relay can restart while the server is down.
//!
//! It is one file with a checksum, which is replaced whole. A cache that is partly right could give a
//! new pod a snapshot without its kill switch, so a damaged one is not used at all.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fusebox_api::relay::{RelayedService, RelayedToken};
use fusebox_domain::secret;
use fusebox_shared::{Name, protocol::HEARTBEAT_INTERVAL};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::watch,
    task::block_in_place,
    time::{sleep, timeout},
};

use crate::cache::Cache;

const FORMAT: u32 = 1;
/// A disk that is stuck must not hide from the server that a change is in force.
const SAVE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    /// The SHA-256 of the text of `contents`.
    sha256: String,
    #[serde(borrow)]
    contents: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Contents<Service> {
    tokens: Vec<RelayedToken>,
    services: Vec<Service>,
}

pub struct DiskCopy {
    pub path: PathBuf,
    /// Why the file cannot be read or written, if it cannot.
    trouble: Mutex<Option<String>>,
    /// The cache's version at the last write that has ended, whether or not it succeeded.
    written: watch::Sender<u64>,
}

impl DiskCopy {
    pub fn new(folder: &Path, environment: &Name) -> Self {
        Self {
            path: folder.join(format!("relay@{environment}.cache")),
            trouble: Mutex::default(),
            written: watch::Sender::default(),
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    fn report(&self, trouble: Option<String>) {
        let earlier = std::mem::replace(&mut *self.trouble.lock(), trouble.clone());
        if let Some(trouble) = trouble.filter(|trouble| Some(trouble) != earlier.as_ref()) {
            tracing::error!("{trouble}");
        }
    }

    pub fn load_into(&self, cache: &Cache) {
        let Contents { tokens, services } = match self.read() {
            Ok(contents) => contents,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            Err(error) => {
                let path = self.path.display();
                return self.report(Some(format!(
                    "The cache {path} is damaged, so nothing is served from it: {error}."
                )));
            }
        };
        cache.set_tokens(tokens);
        let mut names = Vec::new();
        for mut service in services {
            // After a restart, nothing says how long a permissive override has left.
            for overrides in [
                &mut service.snapshot.overrides,
                &mut service.conflict_overrides,
            ] {
                if let Some(entries) = overrides.as_array_mut() {
                    entries.retain(|entry| entry.get("until").is_none());
                }
            }
            names.push(service.snapshot.service.clone());
            cache.set_service(service);
        }
        cache.keep_only(&names);
        self.written.send_replace(*cache.version.borrow());
    }

    fn read(&self) -> io::Result<Contents<RelayedService>> {
        let bytes = std::fs::read(&self.path)?;
        let Envelope {
            format,
            sha256,
            contents,
        } = serde_json::from_slice(&bytes)?;
        if format != FORMAT {
            return Err(io::Error::other(format!(
                "it is in format {format}, which this release cannot read"
            )));
        }
        if secret::hash(contents.get()) != sha256 {
            return Err(io::Error::other("its checksum does not match"));
        }
        Ok(serde_json::from_str(contents.get())?)
    }

    fn write(&self, cache: &Cache) -> io::Result<()> {
        let served = cache.all_services();
        let services = served.iter().map(|served| &*served.relayed).collect();
        let contents = to_raw_value(&Contents {
            tokens: cache.all_tokens(),
            services,
        })?;
        let envelope = Envelope {
            format: FORMAT,
            sha256: secret::hash(contents.get()),
            contents: &contents,
        };
        fusebox_client::write_json(&self.path, &envelope)
    }

    pub async fn keep_saving(self: Arc<Self>, cache: Arc<Cache>) {
        let mut versions = cache.version.subscribe();
        let mut saved = *self.written.borrow();
        loop {
            let version = *versions.borrow_and_update();
            if version == saved || !cache.is_filled() {
                let _ = versions.changed().await;
                continue;
            }
            let error = block_in_place(|| self.write(&cache)).err();
            self.written.send_replace(version);
            let path = self.path.display();
            self.report(error.as_ref().map(|error| {
                format!("The cache {path} cannot be written, so a restart loses changes: {error}.")
            }));
            match error {
                None => saved = version,
                Some(_) => sleep(HEARTBEAT_INTERVAL).await,
            }
        }
    }

    /// Waits, for a second at most, until the disk has what the cache has now.
    pub async fn wait_until_saved(&self, cache: &Cache) {
        let version = *cache.version.borrow();
        if cache.is_filled() && self.trouble().is_none() {
            let mut written = self.written.subscribe();
            let _ = timeout(
                SAVE_TIMEOUT,
                written.wait_for(|written| *written >= version),
            )
            .await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = include_bytes!("../../tests/formats/relay-cache-1.json");

    fn loaded(bytes: &[u8]) -> (Cache, Option<String>) {
        let folder = tempfile::tempdir().unwrap();
        let (disk, cache) = (
            DiskCopy::new(folder.path(), &Name::production()),
            Cache::default(),
        );
        std::fs::write(&disk.path, bytes).unwrap();
        disk.load_into(&cache);
        (cache, disk.trouble())
    }

    #[test]
    fn a_cache_of_format_1_opens_without_its_permissive_overrides() {
        let (cache, trouble) = loaded(GOLDEN);
        assert_eq!(trouble, None);
        let checkout = "checkout".parse().unwrap();
        let served = cache.service(&checkout).unwrap();
        let overrides = served.relayed.snapshot.overrides.as_array().unwrap();
        assert_eq!(
            Vec::from_iter(overrides.iter().map(|entry| &entry["kind"])),
            ["kill"]
        );
        assert_eq!(
            cache.allows(&secret::hash("a token"), &checkout),
            Some(true)
        );
        let revision = &served.relayed.snapshot.revision.id;
        assert!(
            served.knows(fusebox_domain::model::known_revisions::RevisionHash::of(
                revision
            ))
        );
    }

    #[test]
    fn a_cache_that_is_cut_short_or_has_any_byte_changed_gives_nothing() {
        let whole = GOLDEN.trim_ascii_end();
        for position in 0..whole.len() {
            let mut changed = whole.to_vec();
            changed[position] ^= 1;
            for damaged in [&changed, &whole[..position]] {
                let (cache, trouble) = loaded(damaged);
                assert!(
                    trouble.is_some() && !cache.is_filled(),
                    "at byte {position}"
                );
                assert!(cache.all_services().is_empty() && cache.all_tokens().is_empty());
            }
        }
    }
}
