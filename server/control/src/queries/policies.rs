//! Reads policy versions.

use std::sync::Arc;

use axum::response::IntoResponse;
use fusebox_api::Version;
use fusebox_domain::{Error, Result, model::current::Edition};
use fusebox_store as store;
use fusebox_store::Connection;

use crate::registry::Live;

fn unknown(live: &Live, version: u64) -> Error {
    Error::not_found("unknown_version", format!("{} has no version {version}.", live.id.name))
}

pub async fn find(db: &mut Connection, live: &Live, version: u64) -> Result<Version> {
    store::policies::version(db, &live.id, version).await?.ok_or_else(|| unknown(live, version))
}

pub async fn edition(db: &mut Connection, live: &Live, version: u64) -> Result<Arc<Edition>> {
    if let Some(held) = live.current().edition(version) {
        return Ok(held.clone());
    }
    store::policies::edition(db, &live.id, version).await?.ok_or_else(|| unknown(live, version))
}
