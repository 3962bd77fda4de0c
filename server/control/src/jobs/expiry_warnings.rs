//! Warns once of each override's coming expiry.

use std::{collections::HashSet, sync::Arc, time::Duration};

use fusebox_api::{AtExpiry, Notice, Override, SourceKind, links};
use fusebox_domain::{
    Result,
    audit::fusebox,
    ids::ServiceId,
    notifications::{about, notice},
};
use fusebox_host::clock::now;
use fusebox_shared::time::spoken;
use fusebox_store as store;

use crate::app::App;

const WARNING: Duration = Duration::from_secs(600);

/// The overrides of one bulk change share a warning.
fn key(held: &Override) -> String {
    let id = if held.source.kind == SourceKind::Bulk { &held.source.id } else { &held.id };
    format!("expiring {id} {}", held.until.0)
}

/// `warned` spares the store the question, each second, of what it has already been told.
pub async fn warn(app: &Arc<App>, warned: &mut HashSet<String>) -> Result<()> {
    let is_near = |held: &Override| {
        now() < held.until && held.until.since(now()) <= WARNING.min(held.until.since(held.engaged_at) / 3)
    };
    let services = app.registry.all();
    let near =
        Vec::from_iter(services.iter().flat_map(|live| {
            Vec::from_iter(live.current().overrides.iter().filter(|it| is_near(it)).cloned())
        }));
    let keys = HashSet::<_>::from_iter(near.iter().map(key));
    warned.retain(|key| keys.contains(key));
    for held in &near {
        let key = key(held);
        if warned.contains(&key) {
            continue;
        }
        let mut change = app.writer.begin(fusebox()).await?;
        let at = change.now;
        if store::once::claim(change.db(), &key, at).await? {
            let then = match held.at_expiry {
                AtExpiry::Hold => "held as overdue",
                AtExpiry::Release if held.kind.is_permissive() => "released",
                AtExpiry::Release => "released, unless its service pages for another cause",
            };
            let ending = format!("in {}, and will then be {then}.", spoken(held.until.since(at)));
            let id = ServiceId { environment: held.environment.clone(), name: held.service.clone() };
            let warning = match held.source.kind {
                SourceKind::Bulk => Notice {
                    link: links::bulk(&id.environment, &held.source.id),
                    ..notice(
                        "override.expiring",
                        at,
                        &id.environment,
                        None,
                        &format!("the change by {} expires {ending}", held.source.name),
                    )
                },
                _ => about(
                    &id,
                    "override.expiring",
                    at,
                    &format!("{} at {} expires {ending}", held.control(), held.position()),
                ),
            };
            change.notify(Notice { reason: Some(held.reason.clone()), ..warning });
        }
        change.commit(()).await?;
        warned.insert(key);
    }
    Ok(())
}
